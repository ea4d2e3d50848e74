"""Eigenvalues of a real symmetric tridiagonal matrix, with one in each lane.

for each few vectors of values:
    until every interval is narrow:  count the values under its middle, and keep one half
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchlin_ir.scalar import Scalar
from torchlin_ir.size import bounds, ceil_div, minimum
from torchlin_schedule import tuning
from torchlin_schedule.kernels.algebra.matrix import Matrix, any_lane
from torchlin_schedule.tiles.flow import Flow
from torchlin_schedule.tiles.number import Number
from torchlin_schedule.tiles.vector import Vector, at_least, at_most, where

#: Added to a pivot of Sturm's sequence, it changes only 0.
_TINY = 1e-300
#: Squares have lost the values under this share of the norm, so those count as 0.
_FLOOR = 1e-140


class _Interval:
    """Holds the value that has ``rank`` others before it.

    ``low`` may be that value, so one that is exact is found exactly.
    """

    def __init__(self, k: Flow, rank: Vector, norm: Vector, digits: int) -> None:
        self.rank = rank
        self.norm = norm
        self.digits = digits
        self.low = k.var(norm * 0 - norm)  # An infinite norm gives NaN.
        self.high = k.var(norm)

    def middle(self) -> Vector:
        """Gives where to cut. Toward 0 it takes long strides."""
        low, high = self.low.value, self.high.value
        is_near_zero = (low.equals(0) | high.equals(0)) & (high - low < self.norm * 2.0**-10)
        return (low + high) * where(is_near_zero, low.like(2.0**-8), 0.5)

    def is_open(self) -> Vector:
        low, high = self.low.value, self.high.value
        enough = at_least(abs(low) * 2.0 ** -(self.digits + 2), self.norm * _FLOOR)
        return (high - low > enough) & (low < self.middle()) & (self.middle() < high)

    def cut(self, below: Vector) -> None:
        """Keeps one side of the middle, which has ``below`` values under it."""
        middle = self.middle()
        is_open = self.is_open()
        self.low.value = where(is_open & (below <= self.rank), middle, self.low.value)
        self.high.value = where(is_open & (below > self.rank), middle, self.high.value)

    def value(self) -> Vector:
        low = self.low.value
        return where(abs(low) <= self.norm * _FLOOR, low.like(0), low)


@dataclass(frozen=True)
class Tridiagonal:
    """Two rows: the diagonal, and the squares of what lies left of it."""

    diagonal: Matrix
    squares: Matrix

    def _norm(self) -> Vector:
        """Gives a bound above the size of every eigenvalue."""
        k = self.diagonal.k
        total = k.var(self.diagonal.zero().real)
        for i in k.range(self.diagonal.columns):
            entry = self.diagonal[0, i].real
            total.value += entry * entry + 2 * self.squares[0, i].real
        return total.value.apply("math.sqrt") * 1.01

    def _count_below(self, limits: Sequence[Vector]) -> list[Vector]:
        """Counts the eigenvalues under each limit, as the negative pivots of Sturm's sequence."""
        k = self.diagonal.k
        pivots = k.vars(x.like(1) for x in limits)
        counts = k.vars(x.like(0) for x in limits)
        for i in k.range(self.diagonal.columns):
            entry = self.diagonal[0, i].real
            square = self.squares[0, i].real
            for pivot, count, x in zip(pivots, counts, limits, strict=True):
                pivot.value = entry - x - square / (pivot.value + _TINY)
                count.value = where(pivot.value < 0, count.value + 1, count.value)
        return [count.value for count in counts]

    def _narrow(self, intervals: Sequence[_Interval]) -> None:
        def is_open() -> Scalar:
            return any_lane(*(x.is_open() for x in intervals))

        for _ in self.diagonal.k.while_(is_open):
            counts = self._count_below([x.middle() for x in intervals])
            for interval, below in zip(intervals, counts, strict=True):
                interval.cut(below)

    def eigenvalues(
        self, out: Matrix, rank: Callable[[Vector], Vector], digits: int, scale: Vector
    ) -> None:
        """Fills the row ``out``, times ``scale``. Each has ``rank(column)`` others before it."""
        norm = self._norm()
        vectors = ceil_div(out.columns, out.side)
        count = int(max(min(tuning.SIDE_BY_SIDE, bounds(vectors)[1]), 1))
        for first in out.steps(0, out.columns, count * out.side):
            starts = [minimum(first + n * out.side, (vectors - 1) * out.side) for n in range(count)]
            columns = [at_most(out.column_numbers(j), out.number(out.columns - 1)) for j in starts]
            intervals = [_Interval(out.k, rank(j), norm, digits) for j in columns]
            self._narrow(intervals)
            for j, interval in zip(starts, intervals, strict=True):
                out.store(0, j, Number(interval.value() * scale))
