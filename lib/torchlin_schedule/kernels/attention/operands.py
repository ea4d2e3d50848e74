"""What the kernels of attention read, and the parts of a softmax that they share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from torchlin_schedule.graph.expression import Expr, Load
from torchlin_schedule.tiles.vector import Vector, where

#: Which rows of the softmax are zeros, not NaN: none, those that are all -inf, or all of them.
Guard = Literal["none", "masked", "nan"]

#: Larger heads would not fit in scratch memory.
MOST_FEATURES = 256
LOWEST = -float("inf")


@dataclass(frozen=True)
class AttentionOperands:
    """Views of [batch axes..., position, feature], and a score over [batch axes..., query, key].

    Keys and values may be f16 or bf16.
    """

    queries: Load
    keys: Load
    values: Load
    score: Expr
    #: The node of ``score`` that stands for the product of a query and a key.
    dot: Expr
    guard: Guard


def shift_for(peak: Vector) -> Vector:
    """Gives what to take from the scores. If all are -inf, their powers must be 0 and not NaN."""
    return where(peak.equals(LOWEST), peak.like(0), peak)


def normalized(sums: list[Vector], total: Vector, guard: Guard) -> list[Vector]:
    """Divides weighted sums by the softmax's denominator."""
    factor = 1 / total
    results = [x * factor for x in sums]
    if guard == "none":
        return results
    is_empty = total.compare("oeq" if guard == "masked" else "ule", 0)
    return [where(is_empty, x.like(0), x) for x in results]
