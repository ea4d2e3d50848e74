"""Passes that users write in Python."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from torchlin.errors import UsageError
from torchlin_ir.extensions import Table

_Function = TypeVar("_Function", bound=Callable[..., Any])
_TRUTHS = {"": True, "true": True, "1": True, "false": False, "0": False}

#: The IR that a pass works on: that before the conversion, or that after it.
Stage = Literal["torch", "linalg"]


@dataclass(frozen=True)
class UserPass:
    function: Callable[..., Any]
    stages: tuple[Stage, ...]

    def keywords(self, name: str, options: dict[str, str]) -> dict[str, Any]:
        """Takes the function's keyword arguments out of ``options``."""
        _, *parameters = inspect.signature(self.function, eval_str=True).parameters.values()
        keywords = {}
        for parameter in parameters:
            option = parameter.name.replace("_", "-")
            if option in options:
                given = options.pop(option)
                keywords[parameter.name] = read_option(option, given, parameter.annotation)
            elif parameter.default is parameter.empty:
                raise UsageError(f"{name} needs the option '{option}'")
        return keywords


USER_PASSES: Table[UserPass] = Table("passes")


def check_pass_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
        raise UsageError(f"the name of a pass has letters, digits and dashes, unlike {name!r}")


def register_pass(name: str, *, stage: Stage = "torch") -> Callable[[_Function], _Function]:
    """Registers a function as a pass, for ``torchlin-opt --name`` and ``passes=[name]``.

    It gets the module's ``Operation``, and changes it in place. Its other parameters are the pass's
    options, with dashes for underscores. One that is annotated ``bool``, ``int`` or ``float`` is
    read as that, and any other as a string. With ``stage="linalg"``, ``passes=`` runs it after the
    conversion.
    """
    check_pass_name(name)
    if stage not in get_args(Stage):
        raise UsageError(f"stage must be 'torch' or 'linalg', not {stage!r}")

    def register(function: _Function) -> _Function:
        if not inspect.signature(function).parameters:
            raise UsageError(f"the pass {name} needs a parameter for the module")
        USER_PASSES.add(name, UserPass(function, (stage,)))
        return function

    return register


def read_option(name: str, text: str, kind: object) -> Any:
    try:
        if kind is bool:
            return _TRUTHS[text.lower()]
        return int(text) if kind is int else float(text) if kind is float else text
    except (KeyError, ValueError):
        wanted = "true or false" if kind is bool else "an integer" if kind is int else "a number"
        raise UsageError(f"{name} must be {wanted}, not '{text}'") from None
