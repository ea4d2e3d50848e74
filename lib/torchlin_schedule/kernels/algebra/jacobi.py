"""Jacobi's rotations, which make the rows of a matrix orthogonal.

until a sweep rotates nothing:
    for each pair of rows that are not orthogonal yet:  rotate them
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size, ceil_div, maximum
from torchlin_schedule.kernels.algebra.matrix import Matrix, any_lane
from torchlin_schedule.kernels.algebra.stacks import MatrixKernel, Stack, Workpiece
from torchlin_schedule.tiles.number import Number, NumberVar, pick
from torchlin_schedule.tiles.vector import Vector, where


@dataclass(frozen=True)
class Orthogonalize(MatrixKernel):
    #: 1 for a matrix whose last sweep still rotated, and else 0.
    unfinished: Stack
    #: The columns that count. The others are rotated along.
    width: Size
    #: Two rows are orthogonal below this cosine, and a row is zero below this squared length.
    cosine: float
    negligible: float
    sweeps: int

    def work(self, item: Workpiece) -> None:
        a = item.read(self.a)
        k = a.k
        zero = a.zero().real
        moved = k.var(zero.like(1))
        done = k.var(k.scalar(0))
        for _ in k.while_(lambda: any_lane(moved.value > 0) & (done.value < self.sweeps)):
            moved.value = zero
            for total in k.range(1, 2 * a.rows - 2):  # These pairs share no row, so they overlap.
                for p in k.range(maximum(total - a.rows + 1, 0), ceil_div(total, 2)):
                    moved.value = where(self._rotate(a, p, total - p), zero.like(1), moved.value)
            done.value += 1
        item.matrix(self.unfinished)[0, 0] = Number(moved.value)

    def _rotate(self, a: Matrix, p: Size, q: Size) -> Vector:
        """Makes two rows orthogonal, and tells whether they needed it."""
        k = a.k
        lengths = k.vars([a.zero().real] * 2)
        total = NumberVar(k, a.zero())
        for j in a.steps(0, self.width):
            counts = a.column_numbers(j) < a.number(self.width)
            x, y = (pick(counts, a.load(i, j), 0) for i in (p, q))
            lengths[0].value += x.squared_magnitude()
            lengths[1].value += y.squared_magnitude()
            total.value = total.value.plus_product(x, y.conjugate())
        first, second = (a.across(length.value) for length in lengths)
        inner = total.value.each(a.across)
        overlap = inner.squared_magnitude()
        is_needed = overlap > first * second * self.cosine**2
        is_needed &= (first > self.negligible) & (second > self.negligible)
        with k.when(any_lane(is_needed)):
            half = (second - first) * 0.5
            root = (half * half + overlap).apply("math.sqrt").apply("math.copysign", half)
            tangent = pick(is_needed, inner / (half + root), 0)
            cosine = 1 / (tangent.squared_magnitude() + 1).apply("math.sqrt")
            sine = tangent * cosine
            for j in a.vectors():
                x, y = a.load(p, j), a.load(q, j)
                a.store(p, j, (x * cosine).minus_product(sine, y))
                a.store(q, j, (y * cosine).plus_product(sine.conjugate(), x))
        return is_needed
