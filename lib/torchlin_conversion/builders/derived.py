"""Lets a tensor that remembers how it was made take a shortcut through a builder.

A dequantized tensor is the case in point: a convolution that receives two of them can work on their
integers. The builder only carries ``@fusible``; the shortcut lives with the kind of tensor.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from torchlin_conversion.builders.tensor import Tensor

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Shortcut = TypeVar("_Shortcut", bound=Callable[..., Any])
_shortcuts: dict[Callable[..., Any], Callable[..., Any]] = {}


class Derived(Tensor):
    """An ordinary tensor that also knows its origin. What a shortcut leaves unused is dead code."""

    def __init__(self, plain: Tensor) -> None:
        vars(self).update(vars(plain))
        self.plain = plain


def _is_derived(argument: Any) -> bool:
    if isinstance(argument, (list, tuple)):
        return any(isinstance(item, Derived) for item in argument)
    return isinstance(argument, Derived)


def fusible(builder: Callable[_P, _R]) -> Callable[_P, _R]:
    """Offers each call with a ``Derived`` positional argument to the builder's shortcut first."""

    @functools.wraps(builder)
    def call(*args: _P.args, **keywords: _P.kwargs) -> _R:
        if call in _shortcuts and any(map(_is_derived, args)):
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
