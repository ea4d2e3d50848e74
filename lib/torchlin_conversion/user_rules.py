"""Runs a user's rule or rewrite, which may decline, fail, or return the wrong thing."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from torch_mlir import ir

from torchlin_conversion.builders.foreign import tentatively
from torchlin_conversion.registry import Rule
from torchlin_conversion.torch_types import tensor_type_of
from torchlin_ir.errors import Decline, Refusal
from torchlin_ir.extensions import events, title_of, users_code, users_line
from torchlin_ir.locations import place


def _is_ours(result: Any) -> bool:
    """Whether ``result`` is something that builders give or that operands are."""
    if isinstance(result, list):
        return all(map(_is_ours, result))
    is_plain = result is None or isinstance(result, (numbers.Number, np.generic, str, ir.Value))
    return is_plain or type(result).__module__.startswith("torchlin_")


def attempt(rule: Rule, op: ir.Operation, run: Callable[[], Any], types: str = "") -> list[Any]:
    """Gives the results of ``run``, which calls ``rule``. If that declines, it leaves no IR."""
    title = title_of(rule.function)
    doing = f"lowering {place(op.location)}: {rule.name}{types and ' on '}{types}"
    try:
        with tentatively(), users_code(rule.name, doing):
            returned = run()
    except Decline as decline:
        events[f"{rule.name}: declines, as {decline.reason}"] += 1
        raise
    except Refusal as refusal:
        if refusal.hint is None and (line := users_line(refusal)):
            refusal.hint = f"that is from {title}, at {line}"
        raise
    results = list(returned) if isinstance(returned, tuple) else [returned]
    if returned is None and not len(op.results):
        return []
    for new, old in zip(results, op.results, strict=False):
        needs_value = tensor_type_of(old.type) is not None or isinstance(old.type, ir.ShapedType)
        if not _is_ours(new) or (returned is None and needs_value):
            raise Refusal(
                f"{title} returns {'None' if new is None else type(new).__name__}",
                "return a builders.Tensor, or raise builders.Decline to leave the op alone",
            )
    return results
