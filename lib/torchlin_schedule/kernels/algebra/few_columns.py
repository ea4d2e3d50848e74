"""A triangular system with a few right-hand sides, which reads its matrix just where it lies.

for each right-hand side, as a row, and each block of it in turn:
    if the matrix lies by rows: subtract their products with what is solved
    solve the block, a lane at a time
    if it lies by columns: subtract them, times the block, from what is left
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from torchlin_ir.size import Size, product
from torchlin_schedule.kernels.algebra.matrix import Matrix
from torchlin_schedule.kernels.algebra.stacks import MatrixKernel, Source, Workpiece
from torchlin_schedule.tiles.number import Number, NumberVar, pick, transposed
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import sum_each


@dataclass(frozen=True)
class SolveFewColumns(MatrixKernel):
    """``a`` holds the right-hand sides as rows. The layout is tiled."""

    triangle: Source
    upper: bool
    unit: bool

    @property
    def cost(self) -> Size:
        return product(self.triangle.shape)

    def work(self, item: Workpiece) -> None:
        sides = item.read(self.a)
        last = sides.layout.padded(sides.columns) - sides.side
        for row in item.k.range(sides.rows):
            x = sides.row(row)
            for done in x.vectors():
                c = last - done if self.upper else done
                if not self.triangle.is_transposed:
                    self._subtract_rows(item, x, c)
                self._solve_block(item, x, c)
                if self.triangle.is_transposed:
                    self._subtract_columns(item, x, c)

    def _lines(self, item: Workpiece, x: Matrix, c: Size, j: Size) -> list[Number]:
        """Reads a square of the matrix as it lies: the lines from ``c`` on, at ``j``."""
        lanes = Lanes(j, x.side, None if x.columns % x.side == 0 else x.columns - j)
        return [item.line(self.triangle, c + n, lanes) for n in range(x.side)]

    def _beside(self, x: Matrix, c: Size) -> Iterator[Size]:
        """Loops over the other squares of the triangle that have the lines from ``c`` on."""
        comes_after = self.upper != self.triangle.is_transposed
        return x.vectors(c + x.side) if comes_after else x.steps(0, c)

    def _subtract_rows(self, item: Workpiece, x: Matrix, c: Size) -> None:
        totals = [NumberVar(x.k, x.zero()) for _ in range(x.side)]
        for j in self._beside(x, c):
            for total, line in zip(totals, self._lines(item, x, c, j), strict=True):
                total.value = total.value.plus_product(line, x.load(0, j))
        planes = zip(*(total.value.parts for total in totals), strict=True)
        x.store(0, c, x.load(0, c) - Number.of(map(sum_each, planes)))

    def _subtract_columns(self, item: Workpiece, x: Matrix, c: Size) -> None:
        solved = [x[0, c + n] for n in range(x.side)]
        for j in self._beside(x, c):
            rest = x.load(0, j)
            for factor, line in zip(solved, self._lines(item, x, c, j), strict=True):
                rest = rest.minus_product(factor, line)
            x.store(0, j, rest)

    def _solve_block(self, item: Workpiece, x: Matrix, c: Size) -> None:
        square = self._lines(item, x, c, c)
        columns = square if self.triangle.is_transposed else transposed(square)
        numbers = x.column_numbers(c)
        block = x.load(0, c)
        for n in reversed(range(x.side)) if self.upper else range(x.side):
            solved = block.lane(n) if self.unit else block.lane(n) / columns[n].lane(n)
            solved = pick(x.number(c + n) < x.number(x.columns), solved, 0)
            is_left = numbers < x.number(c + n) if self.upper else numbers > x.number(c + n)
            block = pick(is_left, block.minus_product(solved, columns[n]), block)
            block = pick(numbers.equals(x.number(c + n)), solved, block)
        x.store(0, c, block)
