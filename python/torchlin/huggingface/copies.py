"""Copies of a module that share the memory of its weights, and its config."""

from __future__ import annotations

import copy
import types
from collections.abc import Callable
from typing import Any

import torch

from torchlin.frontends.torch import private


class Override:
    """Stands in a module's attributes, in the place of a method. A copy gets the method back."""


def frozen(weight: Any) -> Any:
    """For the copy that the user gets."""
    is_plain = type(weight) is torch.nn.Parameter
    return torch.nn.Parameter(weight.detach(), requires_grad=False) if is_plain else weight


def disposable(weight: Any) -> Any:
    """For a copy that is run or traced, which may write to its buffers."""
    return frozen(weight) if isinstance(weight, torch.nn.Parameter) else weight.clone()


def copy_of(model: Any, weight_of: Callable[[Any], Any]) -> Any:
    """Copies a tree of modules. ``weight_of`` gives what stands for a parameter or a buffer."""
    copies = {id(module): object.__new__(type(module)) for module in model.modules()}
    copies |= {id(x): weight_of(x) for x in (*model.parameters(), *model.buffers())}

    def copied(value: Any) -> Any:
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, copied(value.__self__))
        if isinstance(value, dict):  # Such as those of its weights, its children and its hooks.
            entries = copy.copy(value)
            entries.update({key: copied(item) for key, item in value.items()})
            return entries
        return copy.copy(value) if isinstance(value, set) else copies.get(id(value), value)

    for module in model.modules():
        vars(copies[id(module)]).update(
            (name, copied(value))
            for name, value in vars(module).items()
            if name != private.CALL_OVERRIDE and not isinstance(value, Override)
        )
    return copies[id(model)]
