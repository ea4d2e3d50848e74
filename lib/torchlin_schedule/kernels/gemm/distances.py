"""The distances between all rows of two matrices: a GEMM with another term in place of a product.

    acc[row, n] += (A[row] - B[n]) ** 2,  or its magnitude

Each difference is taken as written. Expanding the square would cancel for rows that are close.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.kernels.gemm.jobs import RuntimeProduct
from torchlin_schedule.kernels.gemm.microkernels.base import RegisterUse
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.tiles.vector import Vector, fma


@dataclass(frozen=True, kw_only=True)
class Differences(Fma):
    are_squared: bool

    @property
    def registers(self) -> RegisterUse:
        return RegisterUse(1, 2, tuning.MOST_ROWS)

    def multiply_add(self, a: Vector, b: Vector, total: Vector) -> Vector:
        gap = a - b
        return fma(gap, gap, total) if self.are_squared else total + abs(gap)

    def __str__(self) -> str:
        return "squares" if self.are_squared else "magnitudes"


class Distances(RuntimeProduct):
    """It has more rows than a GEMV takes, since that only multiplies."""

    def __init__(
        self, shape: Shape, order: Sequence[int], a: Load, b: Load, are_squared: bool
    ) -> None:
        super().__init__(shape, order, a, b, b, in_place=False)
        self.are_squared = are_squared
        self.kind = "distances"

    @property
    def _fma(self) -> Fma:
        return Differences(self.element, unroll=1, are_squared=self.are_squared)
