"""The table of rules, and the decorator that fills it."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from torchlin_ir.errors import TorchlinError
from torchlin_ir.extensions import Table

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ATEN, _ONNX = "torchlin_conversion.aten", "torchlin_conversion.onnx"


@dataclass(frozen=True)
class Rule:
    name: str
    function: Callable[..., Any]
    since: int
    fixed: Mapping[str, Any]
    built_in: bool = False


_ours: dict[str, list[Rule]] = {}
_users: Table[Rule] = Table("rules")


def lowers(*names: str, since: int = 1, **fixed: Any) -> Callable[[_Function], _Function]:
    """Registers a function as the rule for the ops ``names``.

    A name is ``aten.add.Tensor``, ``mylib.my_op``, ``onnx.Resize`` or, in another ONNX domain,
    ``com.example.MyOp``. Of several rules for an ONNX op, the one with the highest ``since`` that
    is not above the model's opset applies. ``fixed`` is passed on as keyword arguments. A user's
    rule takes precedence over a built-in one, which is tried next if it declines.
    """
    if not names or not all(isinstance(name, str) for name in names):
        raise TorchlinError('lowers takes the names of ops, as in @lowers("aten.gelu")')

    def register(function: _Function) -> _Function:
        built_in = getattr(function, "__module__", "").startswith("torchlin_conversion.")
        for name in names:
            name = name.removeprefix("torch.").removesuffix(".default")
            rule = Rule(name, function, since, fixed, built_in)
            if not built_in:
                _users.add(name, rule)
            elif any(other.since == since for other in _ours.setdefault(name, [])):
                raise ValueError(f"{name} has two built-in rules")
            else:
                _ours[name].append(rule)
        return function

    return register


@functools.cache
def _load_family(family: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(family).__path__):
        importlib.import_module(f"{family}.{module.name}")


def _load_built_in() -> None:
    _load_family(_ATEN)
    _load_family(_ONNX)


def find_rules(name: str, opset: int | None = None) -> list[Rule]:
    """Lists the rules for an op, in the order in which they are tried.

    Imports only the family that has ``name``, since most models need just one.
    """
    _load_family(_ONNX if name.startswith(("onnx.", "ai.onnx.", "com.")) else _ATEN)
    if name not in _ours:
        _load_built_in()
    found = []
    for rules in _users[name], _ours.get(name, []):
        fitting = [rule for rule in rules if opset is None or rule.since <= opset]
        newest = max((rule.since for rule in fitting), default=0)
        found += [rule for rule in fitting if rule.since == newest]
    return found


def find_rule(name: str, opset: int | None = None) -> Rule | None:
    return next(iter(find_rules(name, opset)), None)


def supported_ops() -> list[str]:
    _load_built_in()
    return sorted({*_ours, *_users})


def built_in_rules() -> list[Rule]:
    _load_built_in()
    return [rule for name in sorted(_ours) for rule in _ours[name]]
