"""Lets a tensor that remembers how it was made take a shortcut through a builder.

A dequantized tensor is the case in point: a convolution that receives two of them can work on their
integers. The builder only carries ``@fusible``; the shortcut lives with the kind of tensor.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

from torchlin_conversion.builders.tensor import Origin, Tensor

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Shortcut = TypeVar("_Shortcut", bound=Callable[..., Any])
_shortcuts: dict[Callable[..., Any], Callable[..., Any]] = {}


@dataclass(frozen=True)
class Derived(Origin):
    """An origin that shortcuts can use. What a shortcut leaves unused is dead code."""

    #: The same tensor without this origin, which takes no shortcut.
    plain: Tensor


def is_derived(argument: object) -> bool:
    """Whether ``argument`` is a tensor of ``Derived`` origin, or a list that holds one."""
    if isinstance(argument, (list, tuple)):
        return any(map(is_derived, argument))
    return isinstance(argument, Tensor) and argument.origin_as(Derived) is not None


def fusible(builder: Callable[_P, _R]) -> Callable[_P, _R]:
    """Offers each call with a ``Derived`` positional argument to the builder's shortcut first."""

    @functools.wraps(builder)
    def call(*args: _P.args, **keywords: _P.kwargs) -> _R:
        if call in _shortcuts and any(map(is_derived, args)):
            result = _shortcuts[call](*args, **keywords)
            if result is not None:
                return result
        return builder(*args, **keywords)

    return call


def shortcut(builder: Callable[..., Any]) -> Callable[[_Shortcut], _Shortcut]:
    """Registers a function that takes ``builder``'s arguments, and returns None to decline."""

    def register(function: _Shortcut) -> _Shortcut:
        _shortcuts[builder] = function
        return function

    return register
