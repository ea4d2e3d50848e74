"""LU factors with partial pivoting, row swaps, and triangular systems.

for each panel of columns:
    for each block of it, in Crout's order:
        update its columns by the panel so far, and factor them: pivot, swap, eliminate
        update its rows by the panel so far, and substitute
    update the rest of the matrix by the whole panel
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size, minimum
from torchlin_schedule.kernels.algebra.blocks import eliminate, panels, substitute, subtract_product
from torchlin_schedule.kernels.algebra.matrix import Matrix
from torchlin_schedule.kernels.algebra.stacks import MatrixKernel, Operand, Stack, Workpiece
from torchlin_schedule.tiles.number import Number, NumberVar, pick
from torchlin_schedule.tiles.vector import Vector, at_least, where


def _swap_rows(a: Matrix, i: Size, other: Vector, least: Size = 0) -> None:
    """Swaps row ``i`` with the row ``other``, which is at ``least`` that."""
    k = a.k
    if not a.layout.is_interleaved:
        p = k.as_index(other.cast("fptosi", "i64"))
        for j in a.vectors():
            own = a.load(i, j)
            a.store(i, j, a.load(p, j))
            a.store(p, j, own)
        return
    for j in a.vectors():
        own = a[i, j]
        new = NumberVar(k, own)
        for p in k.range(least, a.rows):
            is_other = other.equals(a.number(p))
            new.value = pick(is_other, a[p, j], new.value)
            a[p, j] = pick(is_other, own, a[p, j])
        a[i, j] = new.value


def _pivot_row(a: Matrix, j: Size) -> Vector:
    """Finds the first row from ``j`` on that is largest in column ``j``."""
    largest = a.k.var(a[j, j].taxicab_norm())
    row = a.k.var(a.number(j))
    best = a.k.var(row.value)
    for i in a.k.range(j + 1, a.rows):
        size = a[i, j].taxicab_norm()
        row.value += 1
        best.value = where(size > largest.value, row.value, best.value)
        largest.value = at_least(largest.value, size)
    return best.value


@dataclass(frozen=True)
class Lu(MatrixKernel):
    pivots: Stack

    def work(self, item: Workpiece) -> None:
        a = item.read(self.a)
        pivots = item.matrix(self.pivots)
        side = a.side
        for panel in panels(a, pivots.columns):
            first = panel.start
            for c in a.steps(first, panel.stop):
                done = c - first
                columns = a.part(c, c, columns=side)
                subtract_product(columns, a.part(c, first), a.part(first, c, done))
                for n in a.k.range(minimum(pivots.columns - c, side)):
                    chosen = _pivot_row(a, c + n)
                    pivots[0, c + n] = Number(chosen)
                    _swap_rows(a, c + n, chosen, c + n + 1)
                    pivot = columns[n, n]
                    pivot = pick(pivot.is_zero(), pivot.like(1), pivot)
                    pivot_row = columns.load(n, 0)
                    for i in a.k.range(n + 1, columns.rows):
                        eliminate(columns, i, n, columns[i, n] / pivot, pivot_row)
                rows = a.part(c, c + side, side)
                subtract_product(rows, a.part(c, first), a.part(first, c + side, done))
                substitute(columns, rows)
            end = panel.stop
            with a.k.when(a.k.less(end, pivots.columns)):
                subtract_product(
                    a.part(end, end), a.part(end, first), a.part(first, end, end - first)
                )


@dataclass(frozen=True)
class SwapRows(MatrixKernel):
    pivots: Operand
    undo: bool

    def work(self, item: Workpiece) -> None:
        a = item.read(self.a)
        pivots = item.read(self.pivots)
        for step in a.k.range(pivots.columns):
            i = pivots.columns - 1 - step if self.undo else step
            _swap_rows(a, i, pivots[0, i].real)


@dataclass(frozen=True)
class SolveTriangular(MatrixKernel):
    b: Operand
    upper: bool
    unit: bool

    def work(self, item: Workpiece) -> None:
        t = item.read(self.a, "upper" if self.upper else "lower")
        x = item.read(self.b)
        for i in t.k.range(t.rows, t.layout.padded(t.rows)):
            t[i, i] = t.zero().like(1)
        if self.upper:
            t = t.reversed()
            x = x.upside_down()
        for panel in panels(t, t.rows):
            first = panel.start
            for c in t.steps(first, panel.stop):
                rows = x.part(c, 0, t.side)
                subtract_product(rows, t.part(c, first), x.part(first, 0, c - first))
                self._substitute(t.part(c, c), rows)
            end = panel.stop
            with t.k.when(t.k.less(end, t.rows)):
                subtract_product(x.part(end, 0), t.part(end, first), x.part(first, 0, end - first))

    def _substitute(self, corner: Matrix, rows: Matrix) -> None:
        substitute(corner, rows, lambda i, row: row if self.unit else row / corner[i, i])
