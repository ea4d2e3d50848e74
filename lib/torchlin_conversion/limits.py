"""Limits that no real model reaches, and that keep a bad one from taking all time or memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from torchlin_conversion.builders.tensor import FOLD_LIMIT, Tensor
from torchlin_ir import constants

#: Operations in a model, once its functions are inlined.
MAX_OPS = 500_000
#: Subgraphs and calls inside one another.
MAX_NESTING = 30
#: The bytes of constants that may be computed at compile time, besides four times the weights.
MAX_FOLDED_BYTES = 2**28


def max_conversions(ops: int) -> int:
    """How often rules may run for ``ops`` ops. Calls and loops convert a body more than once."""
    return 30_000 + 30 * ops


def _large_constants(values: Iterable[Any]) -> list[Tensor]:
    flat = (x for value in values for x in (value if isinstance(value, list) else [value]))
    return [x for x in flat if type(x) is Tensor and x.is_constant and x.array.size > FOLD_LIMIT]


class FoldBudget:
    """Once it is spent, rules no longer see large constants, and compute with them at run time."""

    def __init__(self) -> None:
        self.left = MAX_FOLDED_BYTES

    def admit(self, operands: Sequence[Any]) -> list[Any]:
        large = _large_constants(operands)
        if sum(x.array.nbytes for x in large) <= self.left:
            return list(operands)
        hidden = {id(x): Tensor(x.value, x.shape, x.dtype) for x in large}
        return [
            [hidden.get(id(x), x) for x in value]
            if isinstance(value, list)
            else hidden.get(id(value), value)
            for value in operands
        ]

    def account(self, operands: Sequence[Any], results: Sequence[Any]) -> None:
        """An op without operands is a weight, and adds to the budget."""
        made = [x for x in _large_constants(results) if not any(x is old for old in operands)]
        size = sum(x.array.nbytes for x in made if not constants.is_splat(x.array))
        self.left += -size if operands else 4 * size
