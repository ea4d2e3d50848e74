"""A product that packs its right operand as it goes.

A task takes a block of the result through the depth, chunk by chunk. It packs a chunk of its
columns into scratch memory, where that stays in the cache while all its rows pass. So the operand
is read from memory once for each block of rows, and no copy of it outlives the task.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from torchlin_ir.abi import SCRATCH_BYTES
from torchlin_ir.size import Dim, Size, ceil_div, minimum, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.job import Epilogue
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.kernels.changing.turning import turn
from torchlin_schedule.kernels.dots.tile import (
    Depth,
    Rows,
    Tile,
    accumulate,
    float_step,
    pieces_of,
    rows_of_piece,
)
from torchlin_schedule.machine import Machine

#: The most steps along the depth in a chunk. With few rows, reading long runs matters more.
_CHUNK, _LONG_CHUNK, _FEW_ROWS = 384, 2048, 48
_MOST_ROWS, _MOST_PARTIAL_SUMS = 576, 1 << 17
#: Blocks are halved for the first number of tasks while they stay large, and else for the second.
_TASKS, _LEAST_TASKS = 16, 4
_LARGE_BLOCK, _LEAST_SHARE = 256 * 256, 100_000
#: The rows in a block if their number is dynamic.
_SOME_ROWS = 192
#: In elements. Steps this far apart fall into few sets of the cache.
_FAR = 128
_LINE, _MOST_LINES = 16, 16
#: Packing prefetches this many steps ahead.
_AHEAD = 4


class Chunks(NamedTuple):
    """A chunk has ``each`` steps of the loop at ``level``, with all the loops inside that."""

    depth: tuple[Depth, ...]
    level: int
    each: int

    @staticmethod
    def of(depth: Sequence[Depth], most: int) -> Chunks:
        level, inside = len(depth) - 1, 1
        while level and isinstance(size := depth[level].size, int) and inside * size <= most:
            level, inside = level - 1, inside * size
        size, each = depth[level].size, most // inside
        if isinstance(size, int):
            count = -(-size // each)
            each = -(-size // next((n for n in range(count, 2 * count) if size % n == 0), count))
        return Chunks(tuple(depth), level, each)

    @property
    def counts(self) -> list[Size]:
        sizes = [loop.size for loop in self.depth]
        return [*sizes[: self.level], ceil_div(sizes[self.level], self.each)]

    @property
    def steps(self) -> int:
        return self.each * math.prod(int(loop.size) for loop in self.depth[self.level + 1 :])

    def chunk(self, kernel: Kernel, number: Size) -> tuple[Size, Size, list[Depth]]:
        """Where it starts in the left and in the right operand, and its loops."""
        *index, part = kernel.coordinates(number, self.counts)
        pairs = list(zip([*index, part * self.each], self.depth, strict=False))
        cut, *inner = self.depth[self.level :]
        is_even = cut.size % self.each == 0
        size = self.each if is_even else minimum(cut.size - part * self.each, self.each)
        return (
            kernel.pin(sum(i * loop.left for i, loop in pairs)),
            kernel.pin(sum(i * loop.right for i, loop in pairs)),
            [cut._replace(size=kernel.pin(size)), *inner],
        )


def choose_block(
    machine: Machine, tile: Tile, shape: Sequence[Size], depth: Sequence[Depth]
) -> tuple[Chunks, int, int]:
    """The chunks, and the tiles of rows and the panels of columns in a task."""
    batch, rows, columns = (max(estimate(size), 1) for size in shape)
    is_long = isinstance(shape[1], int) and rows <= _FEW_ROWS and depth[-1].right == 1
    room = machine.scratch // 4 // tile.columns
    chunks = Chunks.of(depth, min(_LONG_CHUNK if is_long else _CHUNK, room))
    tiles, panels = -(-rows // tile.rows), -(-columns // tile.columns)
    widest = min(room // chunks.steps, panels)
    tallest = _MOST_ROWS // tile.rows
    if is_across := estimate(depth[-1].left) >= _FAR:
        tallest = min(tallest, machine.scratch // 4 // (chunks.steps * tile.rows)) or 1
    if product(chunks.counts) != 1:
        tallest = min(tallest, _MOST_PARTIAL_SUMS // (tile.rows * tile.columns * widest))
    free = SCRATCH_BYTES // 4 - widest * (chunks.steps * tile.columns + 2 * _LINE) - 3 * _LINE
    each = tile.rows * (chunks.steps * is_across + tile.columns * widest) + 2 * _LINE
    if is_across:  # The packed rows, the packed columns and the partial sums share the scratch.
        tallest = max(min(tallest, free // each), 1)
    down, across = -(-tiles // tallest), -(-panels // widest)
    work = batch * rows * columns * estimate(product(loop.size for loop in depth))
    while (tasks := batch * down * across) < _TASKS and work // tasks >= 2 * _LEAST_SHARE:
        height, width = rows // down, columns // across
        if tasks >= _LEAST_TASKS and tasks % 2 == 0 and height * width < _LARGE_BLOCK:
            break
        if across < panels and ((1 if is_across else 4) * width >= height or down == tiles):
            across = min(2 * across, panels)
        elif down < tiles:
            down = min(2 * down, tiles)
        else:
            break
    height = min(tallest, _SOME_ROWS // tile.rows) if isinstance(shape[1], Dim) else tiles
    return chunks, height if isinstance(shape[1], Dim) else -(-tiles // down), -(-panels // across)


def _nest(kernel: Kernel, loops: Sequence[Depth], step: Callable[[Size, Size, Size], None]) -> None:
    """Calls ``step`` with the number of each step, and its offsets in the two operands."""

    def inward(level: int, number: Size, left: Size, right: Size) -> None:
        if level == len(loops):
            return step(number, left, right)
        size, a, b = loops[level]
        kernel.loop(
            0, size, lambda i: inward(level + 1, number * size + i, left + i * a, right + i * b)
        )

    inward(0, 0, 0, 0)


def _over_packed(loops: Sequence[Depth], columns: int) -> list[Depth]:
    """``loops`` with the strides of a packed panel, and as few as the left operand allows."""
    result: list[Depth] = []
    for size, left, _ in reversed(loops):
        if not result:
            result.append(Depth(size, left, columns))
        elif left == (inner := result[-1]).size * inner.left:
            result[-1] = inner._replace(size=size * inner.size)
        else:
            result.append(Depth(size, left, inner.size * inner.right))
    return result[::-1]


class _Place(NamedTuple):
    """What the tiles of one chunk of a task have in common."""

    batch: Size
    first_tile: Size
    first_panel: Size
    panels: Size
    chunk: Size
    #: Of the chunk in the left operand.
    start: Size
    loops: list[Depth]
    #: The packed columns, the packed rows of one tile, and the partial sums.
    areas: list[Memory]


@dataclass(frozen=True)
class Blocks:
    """``left`` and ``right`` are views of [batch, row, column], at the start of the depth."""

    tile: Tile
    chunks: Chunks
    tiles: int
    panels: int
    left: Load
    right: Load
    epilogue: Epilogue

    @property
    def tasks(self) -> list[Size]:
        batch, rows, columns = self.left.view.shape
        blocks = ceil_div(Rows(rows, self.tile.rows).tiles, self.tiles)
        return [batch, blocks, ceil_div(self.tile.panels(columns), self.panels)]

    @property
    def _panel_size(self) -> int:
        """An odd number of lines keeps the panels in different sets of the cache."""
        return (-(-self.chunks.steps * self.tile.columns // _LINE) | 1) * _LINE

    @property
    def packs_rows(self) -> bool:
        """Whether ``left`` is transposed, so that each step would touch a line of its own."""
        view, step = self.left.view, self.chunks.depth[-1].left
        is_across = isinstance(view.shape[1], int) and view.is_unit(1)
        return is_across and self.panels > 1 and estimate(step) >= _FAR

    def task(self, kernel: Kernel) -> None:
        _, count, columns = self.left.view.shape
        tile, rows, chunks = self.tile, Rows(count, self.tile.rows), product(self.chunks.counts)
        batch, block, group = kernel.coordinates(kernel.task, self.tasks)
        first, stop = block * self.tiles, minimum((block + 1) * self.tiles, rows.tiles)
        panels = kernel.pin(minimum(tile.panels(columns) - group * self.panels, self.panels))
        sums = self.tiles * self.panels * tile.rows * tile.columns if chunks != 1 else 0
        areas = kernel.scratch(
            self.panels * self._panel_size, self.tiles * self._tile_size * self.packs_rows, sums
        )

        def run(chunk: Size) -> None:
            left, right, loops = self.chunks.chunk(kernel, chunk)
            at = _Place(batch, first, group * self.panels, panels, chunk, left, loops, areas)
            self._pack(kernel, at, kernel.pin(self.right.view.address([batch, 0, 0]) + right))
            if self.packs_rows:
                self._pack_rows(kernel, at, stop)
            rows.visit(kernel, first, stop, partial(self._rows, kernel, at))

        kernel.loop(0, chunks, run)
        if isinstance(chunks, Dim):  # With no depth, the sums are 0.
            kernel.when(kernel.less(chunks, 1), lambda: self._zeros(kernel, batch, block, group))

    def _zeros(self, kernel: Kernel, batch: Size, block: Size, group: Size) -> None:
        _, rows, columns = self.left.view.shape
        tile, height = self.tile, self.tiles * self.tile.rows

        def finish(row: Size, n: Size) -> None:
            lanes = Lanes.at(n * tile.width, columns, tile.width)
            kernel.finish(self.epilogue, [batch, row], lanes, vector.splat(0, tile.width))

        each = self.panels * tile.vectors
        vectors = group * each, minimum((group + 1) * each, ceil_div(columns, tile.width))
        stop = minimum((block + 1) * height, rows)
        kernel.loop(block * height, stop, lambda row: kernel.loop(*vectors, partial(finish, row)))

    def _pack(self, kernel: Kernel, at: _Place, start: Size) -> None:
        tile, columns, stride = self.tile, self.left.view.shape[2], self.right.view.stride(2)
        source, packed, width = kernel.memory(self.right.buffer), at.areas[0], tile.width

        def read(offset: Size, active: Size | None, step: Size = 1) -> Vector:
            return vector.widen(source.load(offset, width, active, step), self.right.element)

        def straight(step: Size, _: Size, offset: Size) -> None:
            def each(panel: Size) -> None:
                lanes = tile.lanes(kernel, at.first_panel + panel, columns)
                for n, x in enumerate(lanes):
                    place = panel * self._panel_size + step * tile.columns + n * width
                    if stride == 1 and n * width % _LINE == 0:
                        source.prefetch(start + offset + x.start + _AHEAD * at.loops[-1].right)
                    packed.store(place, read(start + offset + x.start * stride, x.active, stride))

            kernel.loop(0, at.panels, each)

        def turned(number: Size) -> None:
            panel, n = kernel.coordinates(number, [self.panels, tile.vectors])
            first = Lanes.at((at.first_panel * tile.vectors + number) * width, columns, width).start
            each = (minimum(first + i, columns - 1) for i in range(width))
            starts = [kernel.pin(start + column * stride) for column in each]
            place, steps = kernel.pin(panel * self._panel_size + n * width), at.loops[0].size
            turn(
                kernel,
                self.right.buffer,
                starts,
                stride,
                steps,
                lambda k, x: packed.store(place + k * tile.columns, x),
            )

        if (
            stride not in (0, 1)
            and len(at.loops) == at.loops[0].right == 1
            and width == kernel.machine.lanes
        ):
            kernel.loop(0, at.panels * tile.vectors, turned)
        else:
            _nest(kernel, at.loops, straight)

    def _prefetch(self, kernel: Kernel, at: _Place, panel: Size, height: int, row: Size) -> None:
        """Fetches the results in ``row``, and this panel's part of that row of the next tile."""
        lanes = self.tile.lanes(kernel, at.first_panel + panel, self.left.view.shape[2])

        def results() -> None:
            for x in lanes[:: max(_LINE // self.tile.width, 1)]:
                kernel.prefetch(self.epilogue, [at.batch, row], x)

        kernel.when(kernel.less(product(self.chunks.counts) - 2, at.chunk), results)
        (_, step, _), *more = at.loops
        if more or step != 1 or len(self.left.view.axes[1]) != 1:
            return
        count = int(ceil_div(self.chunks.each, _LINE * self.panels))
        first = self.left.view.address([at.batch, row + height, 0]) + at.start
        for n in range(min(count, _MOST_LINES)):
            kernel.memory(self.left.buffer).prefetch(first + (panel * count + n) * _LINE)

    def _pack_rows(self, kernel: Kernel, at: _Place, stop: Size) -> None:
        """As [tile, step, row]."""
        source, rows = (
            kernel.memory(self.left.buffer),
            Rows(self.left.view.shape[1], self.tile.rows),
        )

        def step(n: Size, offset: Size, _: Size) -> None:
            def copy(number: Size, each: list[Size]) -> None:
                first = self.left.view.address([at.batch, each[0], 0]) + at.start + offset
                x = source.load(first, len(each))
                source.prefetch(first + _AHEAD * at.loops[-1].left)
                at.areas[1].store((number - at.first_tile) * self._tile_size + n * len(each), x)

            rows.visit(kernel, at.first_tile, stop, copy)

        _nest(kernel, at.loops, step)

    @property
    def _tile_size(self) -> int:
        return (-(-self.chunks.steps * self.tile.rows // _LINE) | 1) * _LINE

    def _rows(self, kernel: Kernel, at: _Place, number: Size, rows: list[Size]) -> None:
        tile, left, loops = self.tile, kernel.memory(self.left.buffer), at.loops
        offsets = [self.left.view.address([at.batch, row, 0]) + at.start for row in rows]
        if len(self.left.view.axes[1]) > 1:
            offsets = list(map(kernel.pin, offsets))
        if self.packs_rows:
            left, height = at.areas[1], len(rows)
            offsets = [(number - at.first_tile) * self._tile_size + n for n in range(height)]
            loops = [Depth(product(loop.size for loop in loops), height, 0)]
        depth, last = _over_packed(loops, tile.columns), product(self.chunks.counts) - 1
        pieces = pieces_of(depth)
        part = depth[0]._replace(size=depth[0].size // pieces)

        def each(panel: Size) -> None:
            fetch = partial(self._prefetch, kernel, at, panel, len(rows))

            def piece(n: Size, sums: list[Vector]) -> list[Vector]:
                first, stop = rows_of_piece(n, pieces, len(rows))
                kernel.loop(first, stop, lambda row: fetch(rows[0] + row))
                start = panel * self._panel_size + n * part.size * part.right
                step = float_step(
                    left,
                    [x + n * part.size * part.left for x in offsets],
                    lambda step: tile.vectors_at(at.areas[0], start + step),
                )
                return accumulate(kernel, [part, *depth[1:]], sums, step)

            zeros = [vector.splat(0, tile.width)] * (len(rows) * tile.vectors)
            sums = kernel.fold(0, pieces, zeros, piece)
            kept = ((number - at.first_tile) * self.panels + panel) * tile.rows * tile.columns
            places = [kept + n * tile.width for n in range(len(sums))]
            if last != 0:  # The first chunk masks what the scratch memory held before.
                _, is_first = kernel.inside(at.chunk - 1, last + 1)
                earlier = (kernel.keep(at.areas[2].load(x, tile.width), is_first) for x in places)
                sums = list(map(vector.add, sums, earlier))

            def keep() -> None:
                for place, x in zip(places, sums, strict=True):
                    at.areas[2].store(place, x)

            def finish() -> None:
                lanes = tile.lanes(kernel, at.first_panel + panel, self.left.view.shape[2])
                each = zip(itertools.product(rows, lanes), sums, strict=True)
                kernel.finish_all(self.epilogue, [([at.batch, r], x, y) for (r, x), y in each])

            kernel.when(kernel.less(at.chunk, last), keep, finish)

        kernel.loop(0, at.panels, each)
