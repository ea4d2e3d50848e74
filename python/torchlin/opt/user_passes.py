"""Passes that users write in Python, for ``torchlin-opt``."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

from torchlin.errors import UsageError

_Function = TypeVar("_Function", bound=Callable[..., Any])
_TRUTHS = {"": True, "true": True, "1": True, "false": False, "0": False}

USER_PASSES: dict[str, Callable[..., Any]] = {}


def register_pass(name: str) -> Callable[[_Function], _Function]:
    """Registers a function as the pass ``--name`` of ``torchlin-opt``.

    It gets the module's ``Operation``, and changes it in place. Its other parameters are the pass's
    options, with dashes for underscores. One that is annotated ``bool``, ``int`` or ``float`` is
    read as that, and any other as a string.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
        raise UsageError(f"the name of a pass has letters, digits and dashes, unlike {name!r}")

    def register(function: _Function) -> _Function:
        USER_PASSES[name] = function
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


def take_options(name: str, options: dict[str, str]) -> dict[str, Any]:
    """The keyword arguments for the pass ``name``, which leave ``options``."""
    _, *parameters = inspect.signature(USER_PASSES[name], eval_str=True).parameters.values()
    keywords = {}
    for parameter in parameters:
        option = parameter.name.replace("_", "-")
        if option in options:
            given = options.pop(option)
            keywords[parameter.name] = read_option(option, given, parameter.annotation)
        elif parameter.default is parameter.empty:
            raise UsageError(f"{name} needs the option '{option}'")
    return keywords
