"""The loops of a product over [batch, row, column]: tasks, cache blocks and register tiles."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import partial

from torchlin_ir.size import Dim, Size, ceil_div, minimum, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Buffer, Load
from torchlin_schedule.graph.job import Epilogue
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.kernels.dots.dot import Dot, Pass
from torchlin_schedule.kernels.dots.packing import Operand
from torchlin_schedule.kernels.dots.tile import (
    Depth,
    Prefetch,
    Rows,
    Tile,
    pieces_of,
    rows_of_piece,
)
from torchlin_schedule.machine import Machine

#: Enough tasks to keep several threads busy, if each still gets this many multiplications.
_TASKS, _LEAST_SHARE = 16, 50_000
#: The multiplications in a block of rows.
_LEAST_WORK = 400_000
_FIRST_LEVEL_BYTES, _CHUNK_BYTES = 16384, 105_000
#: The steps of a tile in which a line arrives from memory.
_LEAD_STEPS = 128


@dataclass(frozen=True)
class Blocks:
    """A task covers ``tiles`` tiles of rows and ``panels`` panels of columns."""

    tiles: int
    panels: int
    #: A deep panel is used in this many parts, so that one and the next fit in the cache.
    chunks: int
    prefetches: bool
    #: By how many rows a tile looks ahead for what its epilogue touches; None if that is cached.
    lead: int | None = 0


def choose_blocks(machine: Machine, tile: Tile, left: Load, right: Operand) -> Blocks:
    batch, rows, columns = left.view.shape
    item = 4 if left.element == "f32" else 1
    depth = max(estimate(product(loop.size for loop in right.depth)) * right.each_step, 1)
    tiles, panels = -(-estimate(rows) // tile.rows) or 1, estimate(tile.panels(columns)) or 1
    tile_work, panel_bytes = (
        tile.rows * tile.columns * depth * item // 4 or 1,
        tile.columns * depth * item,
    )
    # The windows of a convolution overlap, so a row adds less than its depth to the cache.
    reach = min(depth, 2 * estimate(left.buffer.size) // (tiles * tile.rows)) or 1
    tile_bytes, chunks = reach * item * tile.rows, 1
    if right.packed and item == 4 and tiles > 1 and panel_bytes > machine.cache // 4:
        outer = int(right.depth[0].size)
        wanted = -(-panel_bytes // min(machine.cache // 5, _CHUNK_BYTES))
        chunks = next((n for n in range(wanted, 2 * wanted) if outer % n == 0), 1)
        chunks = outer if outer <= wanted else chunks
    streams = panels * panel_bytes > machine.cache // 3
    if chunks > 1:  # The partial sums stay in the cache, and the rows pass once for each panel.
        most = min(machine.scratch // (4 * tile.rows * tile.columns), 48)
    elif streams:  # The rows stay in the cache while the weights pass.
        most = max(machine.cache * 3 // 8 // tile_bytes, 8)
    else:  # The weights stay, and rows pass through the first-level cache.
        most = max(_FIRST_LEVEL_BYTES // tile_bytes, 4, _LEAST_WORK // (tile_work * panels))
    blocks = -(-tiles // most)
    height = most if isinstance(rows, Dim) else -(-tiles // blocks)
    groups = min(-(-_TASKS // (blocks * estimate(batch) or 1)), panels)
    each = max(-(-panels // groups), min(_LEAST_SHARE // (tile_work * min(height, tiles)), panels))
    prefetches = right.packed and bool(right.depth) and (streams or tiles <= 64) and tiles > 1
    return Blocks(height, each, chunks, prefetches, _LEAD_STEPS // depth * tile.rows)


@dataclass(frozen=True)
class _Pass:
    """One chunk of one panel, over which the tiles of a task run."""

    batch: Size
    panel: Size
    lanes: list[Lanes]
    chunk: Size
    first_tile: Size
    tiles: Size
    partial_sums: Memory | None


@dataclass(frozen=True)
class Loops:
    dot: Dot
    tile: Tile
    blocks: Blocks
    left: Load
    right: Operand
    #: For integers: the first value of the sums in each column, if it is not 0.
    start: Buffer | None
    epilogue: Epilogue
    #: For integers: whether ``left`` is signed.
    signed: bool
    #: Whether the last tile may compute some rows again.
    may_overlap: bool = True

    @property
    def tasks(self) -> list[Size]:
        batch, rows, columns = self.left.view.shape
        blocks = ceil_div(Rows(rows, self.tile.rows).tiles, self.blocks.tiles)
        return [batch, blocks, ceil_div(self.tile.panels(columns), self.blocks.panels)]

    def task(self, kernel: Kernel) -> None:
        _, count, columns = self.left.view.shape
        tile, blocks, rows = self.tile, self.blocks, Rows(count, self.tile.rows, self.may_overlap)
        batch, block, group = kernel.coordinates(kernel.task, self.tasks)
        first, stop = block * blocks.tiles, minimum((block + 1) * blocks.tiles, rows.tiles)
        sums = None
        if blocks.chunks > 1:
            (sums,) = kernel.scratch(blocks.tiles * tile.rows * tile.columns)

        def run(panel: Size, lanes: list[Lanes], chunk: Size) -> None:
            tiles = minimum(blocks.tiles, rows.tiles)
            where = _Pass(batch, panel, lanes, chunk, first, tiles, sums)
            rows.visit(kernel, first, stop, partial(self._tile, kernel, where))

        def each_panel(n: Size) -> None:
            lanes = tile.lanes(kernel, n, columns)
            if sums is not None:
                initial = self._initial(kernel, batch, lanes)
                kernel.loop(
                    0, (stop - first) * tile.rows, lambda row: tile.set_row(sums, row, initial)
                )
            kernel.loop(0, blocks.chunks, partial(run, n, lanes))

        last = minimum((group + 1) * blocks.panels, tile.panels(columns))
        kernel.loop(group * blocks.panels, last, each_panel)

    def line(self, kernel: Kernel, batch: Size) -> None:
        """All rows and columns of one ``batch``, with weights that every batch shares."""
        (_, count, columns), batch = self.left.view.shape, kernel.pin(batch)
        rows = Rows(count, self.tile.rows)

        def each_panel(n: Size) -> None:
            where = _Pass(batch, n, self.tile.lanes(kernel, n, columns), 0, 0, rows.tiles, None)
            rows.visit(kernel, 0, rows.tiles, partial(self._tile, kernel, where))

        kernel.loop(0, self.tile.panels(columns), each_panel)

    def _initial(self, kernel: Kernel, batch: Size, lanes: list[Lanes]) -> list[Vector]:
        if self.start is None:
            return [vector.splat(0, self.tile.width, self.dot.gives)] * len(lanes)
        first = batch * self.left.view.shape[2]
        return [kernel.memory(self.start).load(first + x.start, self.tile.width) for x in lanes]

    def _tile(self, kernel: Kernel, at: _Pass, number: Size, rows: list[Size]) -> None:
        tile, turn, kept = self.tile, number - at.first_tile, at.partial_sums
        sums = self._initial(kernel, at.batch, at.lanes) * len(rows)
        is_last, lead = kernel.less(self.blocks.chunks - 2, at.chunk), self.blocks.lead
        vectors = per_line(self.epilogue.out.element) // tile.width

        def prefetch(row: Size) -> None:
            for lanes in at.lanes[:: max(vectors, 1)]:
                kernel.prefetch(self.epilogue, [at.batch, rows[0] + row + (lead or 0)], lanes)

        def piece(n: Size, sums: list[Vector]) -> list[Vector]:
            first, stop = rows_of_piece(n, self._pieces, len(rows))
            kernel.when(lead is not None and is_last, partial(kernel.loop, first, stop, prefetch))
            return self._multiply(kernel, at, turn, offsets, n, sums)

        offsets = [self.left.view.address([at.batch, row, 0]) for row in rows]
        if len(self.left.view.axes[1]) > 1:
            offsets = list(map(kernel.pin, offsets))
        sums = kernel.fold(0, self._pieces, sums, piece)
        if kept is not None:
            earlier = (x for n in range(len(rows)) for x in tile.row(kept, turn * tile.rows + n))
            sums = list(map(vector.add, sums, earlier))
        lines = [sums[n : n + tile.vectors] for n in range(0, len(sums), tile.vectors)]

        def finish() -> None:
            places = zip(itertools.product(rows, at.lanes), sums, strict=True)
            kernel.finish_all(self.epilogue, [([at.batch, r], x, y) for (r, x), y in places])

        if kept is not None:
            for n, line in enumerate(lines):
                tile.set_row(kept, turn * tile.rows + n, line)
        kernel.when(is_last, finish)

    @property
    def _pieces(self) -> int:
        if self.blocks.lead is None or self.dot.takes != "f32" or not self.right.depth:
            return 1
        outer, *inner = self.right.depth
        return pieces_of([outer._replace(size=outer.size // self.blocks.chunks), *inner])

    def _multiply(
        self,
        kernel: Kernel,
        at: _Pass,
        turn: Size,
        rows: list[Size],
        piece: Size,
        sums: list[Vector],
    ) -> list[Vector]:
        """``rows`` are offsets into ``left``."""
        operand, right, pieces = self.right, kernel.memory(self.right.buffer), self._pieces
        outer, *inner = operand.depth or [Depth(1, 0, 0)]
        depth = [outer._replace(size=outer.size // (self.blocks.chunks * pieces)), *inner]
        skipped = (at.chunk * pieces + piece) * depth[0].size
        offsets = [row + skipped * outer.left for row in rows]
        base = (
            operand.view.address([at.batch, at.panel if operand.packed else 0, 0])
            + skipped * outer.right
        )

        ahead = None
        if self.blocks.prefetches:
            chunk = int(operand.view.shape[2]) // self.blocks.chunks
            steps = int(product(loop.size for loop in depth))
            rate = kernel.pin(ceil_div(-(-chunk // (steps * pieces)), at.tiles))
            done = piece * depth[0].size * outer.right
            start = kernel.pin(base - done + chunk + (turn * pieces + piece) * steps * rate)
            ahead = Prefetch(right, start, rate, per_line(right.element))
        left, panel = kernel.memory(self.left.buffer), at.batch * operand.view.shape[1] + at.panel
        work = Pass(
            kernel, left, offsets, self.signed, operand, panel, at.lanes, base, depth, ahead
        )
        return self.dot.accumulate(work, sums)
