"""The table of rules, and the decorator that fills it."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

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
_users: dict[str, list[Rule]] = {}


def lowers(*names: str, since: int = 1, **fixed: Any) -> Callable[[_Function], _Function]:
    """Registers a function as the rule for the ops ``names``.

    A name is ``aten.add.Tensor``, ``mylib.my_op``, ``onnx.Resize`` or, in another ONNX domain,
    ``com.example.MyOp``. Of several rules for an ONNX op, the one with the highest ``since`` that
    is not above the model's opset applies. ``fixed`` is passed on as keyword arguments. A user's
    rule takes precedence over a built-in one.
    """

    def register(function: _Function) -> _Function:
        built_in = getattr(function, "__module__", "").startswith("torchlin_conversion.")
        for name in names:
            name = name.removeprefix("torch.").removesuffix(".default")
            rules = (_ours if built_in else _users).setdefault(name, [])
            if built_in and any(rule.since == since for rule in rules):
                raise ValueError(f"{name} has two built-in rules")
            rules.insert(0, Rule(name, function, since, fixed, built_in))
        return function

    return register


@functools.cache
def _load_family(family: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(family).__path__):
        importlib.import_module(f"{family}.{module.name}")


def _load_built_in() -> None:
    _load_family(_ATEN)
    _load_family(_ONNX)


def find_rule(name: str, opset: int | None = None) -> Rule | None:
    """Imports only the family that has ``name``, since most models need just one."""
    _load_family(_ONNX if name.startswith(("onnx.", "ai.onnx.", "com.")) else _ATEN)
    if name not in _ours:
        _load_built_in()
    for table in _users, _ours:
        rules = [rule for rule in table.get(name, ()) if opset is None or rule.since <= opset]
        if rules:
            return max(rules, key=lambda rule: rule.since)
    return None


def supported_ops() -> list[str]:
    _load_built_in()
    return sorted({*_ours, *_users})


def built_in_rules() -> list[Rule]:
    _load_built_in()
    return [rule for name in sorted(_ours) for rule in _ours[name]]


def has_user_rules() -> bool:
    return any(_users.values())


@contextmanager
def temporary_rules() -> Iterator[None]:
    """Forgets, on leaving, the user's rules that were registered inside."""
    saved = {name: list(rules) for name, rules in _users.items()}
    try:
        yield
    finally:
        _users.clear()
        _users.update(saved)
