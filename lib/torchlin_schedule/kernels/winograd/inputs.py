"""The tiles of a Winograd convolution's input, and their transform.

for each tap along the other axes, and each vector of channels:
    points = B^T cells B
note whether the tile is safe
in int16, round each point along K
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torchlin_ir.size import Size, ceil_div, product
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import View, offset_along, round_up
from torchlin_schedule.graph.window import Windows
from torchlin_schedule.kernels.gemm.blocking import KLoop, KRange
from torchlin_schedule.kernels.pairs.formats import PairFormat, words_of
from torchlin_schedule.kernels.pairs.rounding import round_rows
from torchlin_schedule.kernels.winograd.outliers import SquaredNorms, Squares
from torchlin_schedule.kernels.winograd.transforms import down_columns, forward
from torchlin_schedule.tiles.builder import Clamped, KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, zeros

#: The planes of the points are this much longer than they need be, to use different cache sets.
SKEW = per_line("f32")


def without_padding(x: Vector, cells: Sequence[Clamped]) -> Vector:
    """Gives zeros in place of ``x`` if any of its coordinates is in the padding."""
    for cell in cells:
        x = cell.mask(x)
    return x


class TileBlock(NamedTuple):
    """A block of transformed tiles."""

    #: As [point, tile, K], or in int16 as [point, tile, word].
    points: Tensor
    #: For each tile, what ``SquaredNorms.excess`` gave.
    excess: Tensor


@dataclass(frozen=True)
class InputTiles:
    windows: Windows
    #: For each slide that is transformed, the outputs in a tile.
    outputs: dict[int, int]
    #: The tiles along each slide.
    grid: tuple[Size, ...]
    #: The K of each point's GEMM, and the tiles in a block.
    terms: int
    block: int
    #: What ``channel_factors`` gave.
    factors: Buffer
    #: What the points are rounded to, if anything.
    pairs: PairFormat | None

    @property
    def count(self) -> Size:
        return product(self.grid)

    @property
    def points(self) -> int:
        return math.prod(m + 2 for m in self.outputs.values())

    @property
    def channels(self) -> int:
        return int(self.windows.source.view.shape[self.windows.channels])

    @property
    def steps(self) -> int:
        """Counts the steps of the microkernel along K."""
        return words_of(self.terms) if self.pairs else self.terms

    @property
    def row_size(self) -> int:
        """Counts the floats or the words that one point of one tile takes."""
        return self.pairs.room(self.terms) if self.pairs else self.terms

    @property
    def _plane(self) -> int:
        return round_up(self.block * self.row_size, SKEW) + SKEW

    @property
    def block_size(self) -> int:
        return self.points * self._plane + round_up(self.block, SKEW)

    def block_at(self, memory: Memory, number: Size) -> TileBlock:
        start = number * self.block_size
        shape = [self.points, self.block, self.row_size]
        points = View.strided(shape, [self._plane, self.row_size, 1], start)
        excess = View.strided([self.block], [1], start + self.points * self._plane)
        of_points = memory.as_type("i32") if self.pairs else memory
        return TileBlock(Tensor(of_points, points), Tensor(memory, excess))

    def place(self, k: KernelBuilder, number: Size) -> list[Size]:
        """Finds a tile. Those that overlap follow each other, so shared cells are fetched once."""
        order = sorted(range(len(self.grid)), key=self.outputs.__contains__)
        found = k.coordinates(number, [self.grid[n] for n in order])
        return [found[order.index(n)] for n in range(len(order))]

    def output_at(self, place: Sequence[Size], steps: Sequence[Size]) -> list[Size]:
        """Finds the output that is ``steps`` into the tile at ``place``."""
        index = list(place)
        for (slide, m), step in zip(self.outputs.items(), steps, strict=True):
            index[slide] = place[slide] * m + step
        return index

    def cell(self, k: KernelBuilder, number: int, position: Size, tap: Size) -> Clamped:
        """Gives the offset of a cell along a slide. Padding has that of the nearest cell."""
        slide = self.windows.slides[number]
        cell = Clamped(slide.source(position, tap), None)
        if slide.tap_loop is not None or slide.before != 0:
            cell = k.clamp(cell.position, self.windows.size(slide))
        axis = self.windows.source.view.axes[slide.axis]
        return Clamped(offset_along(axis, cell.position), cell.bits)

    def transform(self, k: KernelBuilder, number: Size, out: TileBlock, row: Size) -> None:
        """Transforms one tile into ``row`` of a block."""
        points = Tensor(out.points.memory, out.points.view.permuted([1, 0, 2]))[row]
        floats = k.scratch("f32", self.points, self.terms) if self.pairs else points
        out.excess.store(Lanes(row, 1), self._transform(k, number, floats))
        if self.pairs:
            along_k = KRange((KLoop(self.terms, 1, 0),))
            round_rows(k, self.pairs, floats, Span(0, self.points), along_k, points, self.terms)

    def _transform(self, k: KernelBuilder, number: Size, out: Tensor) -> Vector:
        """Transforms one tile to [point, K], and gives its excess."""
        windows = self.windows
        place = self.place(k, number)
        lines = [
            [self.cell(k, slide, place[slide] * m, tap) for tap in range(m + 2)]
            for slide, m in self.outputs.items()
        ]
        others = [slide for slide in range(len(place)) if slide not in self.outputs]
        taps = [windows.slides[slide].taps for slide in others]
        width = min(k.machine.lanes, self.channels)
        norms = SquaredNorms(k, self.outputs, width)

        for tap in k.range(math.prod(taps) * windows.has_cells):
            pairs = zip(others, k.coordinates(tap, taps), strict=True)
            outer = [self.cell(k, slide, place[slide], each) for slide, each in pairs]
            origin = k.pin(windows.source.view.offset + sum(cell.position for cell in outer))
            for n in k.range(ceil_div(self.channels, width)):
                lanes = Lanes.at(n * width, self.channels, width)
                squares = Squares(norms.references)
                points = self._points(k, lines, Lanes(origin + lanes.start, width), squares)
                for point, x in enumerate(points):
                    terms = lanes.shifted(tap * self.channels)
                    out[point].store(terms, without_padding(x, outer))
                starts = lanes.start, self.channels + lanes.start
                factors = (k.memory(self.factors).load(start, width) for start in starts)
                norms.add([without_padding(x, outer) for x in squares.totals()], *factors)
        if windows.has_cells != 1:
            for plane, term in k.grid([self.points * (1 - windows.has_cells), self.terms]):
                out[plane].store(Lanes(term, 1), zeros(1))
        return norms.excess(self.points)

    def _points(
        self, k: KernelBuilder, lines: Sequence[Sequence[Clamped]], lanes: Lanes, squares: Squares
    ) -> list[Vector]:
        """Loads a vector of each cell, and transforms along the rows and then down the columns."""
        source = k.memory(self.windows.source.buffer)
        *first, columns = lines
        rows = []
        for i, row in enumerate(first[0] if first else [Clamped(0, None)]):
            cells = []
            for j, column in enumerate(columns):
                x = source.load(lanes.start + row.position + column.position, lanes.width)
                squares.add((i, j) if first else (j,), x)
                cells.append(column.mask(x))
            rows.append([row.mask(x) for x in forward(cells)])
        return down_columns(forward, rows)


@dataclass(frozen=True)
class TransformInputs(Kernel):
    """Transforms all tiles in a step of its own, where the tasks of the products share them."""

    tiles: InputTiles
    out: Buffer

    def task(self, k: KernelBuilder) -> None:
        tiles = self.tiles
        for n in k.share(tiles.count):
            block = tiles.block_at(k.memory(self.out), n // tiles.block)
            tiles.transform(k, n, block, n % tiles.block)
