"""Cholesky's factor, by way of ``A = L U`` with a unit ``L = (U / diag(U))*``.

    for each panel of rows:
        for each block of it:
            update its rows of U by the panel so far, eliminate in its corner, and substitute
            mirror them into columns of L
        update the rest of the upper triangle by the whole panel
    scale the columns of L by the roots of the diagonal

The roots come last, so that a semidefinite matrix such as [[2, 2], [2, 2]] has a pivot of just 0.
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_schedule.kernels.algebra.blocks import eliminate, panels, substitute, subtract_product
from torchlin_schedule.kernels.algebra.matrix import Matrix
from torchlin_schedule.kernels.algebra.stacks import MatrixKernel, Stack, Workpiece
from torchlin_schedule.tiles.number import Number, pick, transposed


def _factor_rows(a: Matrix) -> None:
    """Finishes the first block of rows of U, and of columns of L."""
    for j in a.k.range(a.side):
        for i in a.k.range(j + 1, a.side):
            eliminate(a, i, j, a[j, i].conjugate() / a[j, j].real, a.load(j, 0))
    substitute(a, a.part(0, a.side))
    for j in a.vectors(a.side):
        rows = [row.conjugate() / a[n, n].real for n, row in enumerate(a.load_square(0, j))]
        a.store_square(j, 0, rows if a.layout.is_interleaved else transposed(rows))


@dataclass(frozen=True)
class Cholesky(MatrixKernel):
    """``a`` is the matrix transposed, whose upper triangle gives the conjugate factor."""

    roots: Stack

    def work(self, item: Workpiece) -> None:
        a = item.read(self.a, "upper")
        for panel in panels(a, a.rows):
            first = panel.start
            for c in a.steps(first, panel.stop):
                rows = a.part(c, c, a.side)
                subtract_product(rows, a.part(c, first), a.part(first, c, c - first))
                _factor_rows(rows)
            end = panel.stop
            with a.k.when(a.k.less(end, a.rows)):
                above = a.part(first, end, end - first)
                subtract_product(a.part(end, end), a.part(end, first), above, only_upper=True)
        roots = item.matrix(self.roots)
        for i in a.k.range(a.rows):
            roots[0, i] = Number(a[i, i].real.apply("math.sqrt"))
        for i in a.k.range(a.rows):
            for j in a.vectors():
                root = roots.load(0, j)
                columns = a.column_numbers(j)
                rest = pick(columns.equals(a.number(i)), root, 0)
                a.store(i, j, pick(columns < a.number(i), a.load(i, j).conjugate() * root, rest))
