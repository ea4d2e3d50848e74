"""The one blocked loop nest of all matrix products and direct convolutions.

task: one batch, MC rows and some columns
for each block of NC columns:
    for each block of KC steps along K:
        get that block of B, and of A          packs or dequantizes, if the source must
        for each tile of MR rows:
            for each panel of NR columns:
                acc = microkernel(A tile, B panel)   in several passes, if B is another CPU's
                last block of K?  C = epilogue(acc)  else  partial sums = acc
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from torchlin_ir.size import Dim, Size, ceil_div, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Buffer, Load, load, viewed
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.traits import ReadsBytes, RowWise, WritesOnce
from torchlin_schedule.kernels.gemm.blocking import (
    KBlocks,
    KLoop,
    KRange,
    RowTile,
    RowTiles,
    one_per_line,
    terms_of,
)
from torchlin_schedule.kernels.gemm.config import GemmConfig
from torchlin_schedule.kernels.gemm.microkernels.base import Accumulators, BPanel, Microkernel
from torchlin_schedule.kernels.gemm.operands import (
    ABlock,
    ASource,
    BBlock,
    BSource,
    GemmTask,
    StridedA,
)
from torchlin_schedule.kernels.gemm.prefetch import Prefetcher, StreamPrefetcher
from torchlin_schedule.tiles.builder import KernelBuilder, Result
from torchlin_schedule.tiles.flow import Condition, Span
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, zeros


@dataclass(frozen=True)
class Gemm(WritesOnce, ReadsBytes, RowWise):
    """Its epilogue is over [batch, M, N]."""

    config: GemmConfig
    microkernel: Microkernel
    a: ASource
    b: BSource
    loops: tuple[KLoop, ...]
    #: The first value of the accumulators in each [batch, column], if it is not 0.
    bias: Buffer | None = None

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.epilogue.out.view.shape

    @property
    def grid(self) -> list[Size]:
        """Counts the tasks along the batch, M and N."""
        batch, m, n = self.shape
        return [batch, ceil_div(m, self.config.mc), ceil_div(n, self.config.task_columns)]

    def task(self, k: KernelBuilder) -> None:
        config = self.config
        _, m, n = self.shape
        batch, down, across = k.coordinates(k.task, self.grid)
        tiles = k.block(down, config.tiles, ceil_div(m, config.mr))
        panels = k.block(across, config.task_columns // config.nr, config.tile.panels(n))
        self._compute(k, batch, tiles, panels)

    def _compute(self, k: KernelBuilder, batch: Size, tiles: Span, all_panels: Span) -> None:
        config = self.config
        tile = config.tile
        _, m, n = self.shape
        k_blocks = KBlocks(self.loops, config.kc)
        row_tiles = RowTiles(m, config.mr, config.overlaps)
        task = GemmTask(config, row_tiles, k_blocks, n, batch, tiles, all_panels)
        keeps_sums = k_blocks.count != 1 or config.defers_epilogue

        self.a.begin(k, task)
        for some in k.blocks(all_panels.size, config.panels):
            panels = Span(all_panels.start + some.start, some.size)
            sums = self._cleared_sums(k, task, panels) if keeps_sums else None
            for block in k_blocks.each(k):
                b = self.b.block(k, task, block, panels)
                a = self.a.block(k, task, block)
                span = self.microkernel.span_of(block.span.sizes, a.strides, b.strides)
                finishes = not config.defers_epilogue and k.less(k_blocks.count - 2, block.number)
                for rows in row_tiles.each(k, tiles):
                    a_tile = a.tile(k, rows)
                    for panel in k.range(panels.size):
                        columns = tile.lanes(k, panels.start + panel, n)
                        b_panel = b.panel(panel, columns)
                        kept = None if sums is None else sums[rows.number - tiles.start, panel]

                        results: list[list[Vector]] = [[] for _ in rows.rows]
                        for vectors in tile.passes:
                            # Loaded sooner, these would take an earlier pass's registers.
                            acc = Accumulators(
                                k, self._initial(k, task, rows, columns, kept, vectors)
                            )
                            strip = b_panel.columns(vectors)
                            if vectors != tile.passes[-1]:
                                self.microkernel.accumulate(k, acc, a_tile, strip, span)
                            else:
                                ahead = self._prefetchers_of_b(k, task, rows, b, b_panel)
                                slices = self._slice_count(span)
                                for number in k.range(slices):
                                    due = self._rows_to_prefetch(rows, number, slices)
                                    self._prefetch_rows(k, task, due, columns, finishes, a, panel)
                                    part = span.slice(number, slices)
                                    self.microkernel.accumulate(k, acc, a_tile, strip, part, ahead)
                            found = self.microkernel.results(acc, a_tile, strip, span)
                            results = [x + y for x, y in zip(results, found, strict=True)]
                        self._store(k, task, rows, columns, results, kept, finishes)

            if sums is not None and (config.defers_epilogue or isinstance(k_blocks.count, Dim)):
                with k.when(config.defers_epilogue or k.less(k_blocks.count, 1)):
                    self._finish_sums(k, task, panels, sums)

    # The sums

    def _cleared_sums(self, k: KernelBuilder, task: GemmTask, panels: Span) -> Tensor:
        """Makes the partial sums of a block of columns, as [tile, panel, MR, NR]."""
        config = self.config
        shape = config.tiles, config.panels, config.mr, config.nr
        sums = k.scratch(self.microkernel.result, *shape)
        for index in k.grid([task.tiles.size, panels.size, config.mr]):
            sums[index].fill(config.tile.packed_lanes, zeros(config.width, sums.element))
        return sums

    def _initial(
        self,
        k: KernelBuilder,
        task: GemmTask,
        rows: RowTile,
        columns: Sequence[Lanes],
        kept: Tensor | None,
        vectors: slice,
    ) -> list[list[Vector]]:
        """Gives the first values of the accumulators of one pass."""
        height = len(rows.rows)
        columns = columns[vectors]
        if kept is not None and self.config.resumes:
            lanes = self.config.tile.packed_lanes[vectors]
            return [kept[row].load_all(lanes) for row in range(height)]
        if self.bias is None:
            return [
                [zeros(self.config.width, self.microkernel.accumulator)] * len(columns)
            ] * height
        assert kept is None
        bias = k.memory(self.bias)
        return [[bias.load(task.batch * task.n + x.start, x.width) for x in columns]] * height

    def _store(
        self,
        k: KernelBuilder,
        task: GemmTask,
        rows: RowTile,
        columns: Sequence[Lanes],
        results: list[list[Vector]],
        kept: Tensor | None,
        finishes: Condition,
    ) -> None:
        """Takes a tile through the epilogue, or else keeps it for the next block of K."""
        lanes = self.config.tile.packed_lanes
        if kept is not None and not self.config.resumes:
            results = [
                [x + kept[i].load(some) for x, some in zip(vectors, lanes, strict=True)]
                for i, vectors in enumerate(results)
            ]
        with k.when(finishes):
            each = [
                Result([task.batch, row], some, x)
                for row, vectors in zip(rows.rows, results, strict=True)
                for some, x in zip(columns, vectors, strict=True)
            ]
            k.finish_all(self.epilogue, [] if self.config.defers_epilogue else each)
        if kept is not None:
            with k.otherwise():
                for i, vectors in enumerate(results):
                    kept[i].store_all(lanes, vectors)

    def _finish_sums(self, k: KernelBuilder, task: GemmTask, panels: Span, sums: Tensor) -> None:
        """Takes the partial sums through the epilogue, one vector at a time."""
        tile = self.config.tile
        for number, rows in task.row_tiles.each(k, task.tiles):
            height = minimum(len(rows), task.row_tiles.m - rows[0])
            for i, panel, n in k.grid([height, panels.size, tile.vectors]):
                x = sums[number - task.tiles.start, panel, i].load(
                    Lanes(n * tile.width, tile.width)
                )
                start = (panels.start + panel) * tile.nr + n * tile.width
                lanes = tile.lanes_at(start, task.n)
                k.finish(self.epilogue, [task.batch, rows[0] + i], lanes, x)

    # Prefetching

    def _prefetchers_of_b(
        self, k: KernelBuilder, task: GemmTask, rows: RowTile, b: BBlock, panel: BPanel
    ) -> list[Prefetcher]:
        """Shares the fetching of the next block of B out among the tiles that use this one."""
        if not self.config.prefetches_b:
            return []
        whole = int(terms_of(self.loops))
        terms = min(whole, self.config.kc or whole)
        size = int(b.pitch) * terms // whole
        steps = int(self.microkernel.span_of([terms], [1], [1]).terms)
        tiles = minimum(self.config.tiles, task.row_tiles.count)
        rate = k.pin(ceil_div(ceil_div(size, steps), tiles))
        turn = rows.number - task.tiles.start
        return [StreamPrefetcher(b.memory, k.pin(panel.start + size + turn * steps * rate), rate)]

    def _slice_count(self, span: KRange) -> int:
        is_sliced = self.config.lead is not None and self.microkernel.slices_k
        return span.slice_count() if is_sliced else 1

    @staticmethod
    def _rows_to_prefetch(rows: RowTile, number: Size, slices: int) -> tuple[Size, Size]:
        """Gives the first and the end of the rows whose turn it is before a slice of K."""
        height = len(rows.rows)
        each = ceil_div(height, slices)
        first, stop = (rows.rows[0] + minimum(n * each, height) for n in (number, number + 1))
        return first, stop

    def _prefetch_rows(
        self,
        k: KernelBuilder,
        task: GemmTask,
        rows: tuple[Size, Size],
        columns: Sequence[Lanes],
        finishes: Condition,
        a: ABlock,
        panel: Size,
    ) -> None:
        """Fetches what the epilogue touches in some rows, and those rows of A's next tile."""
        if (lead := self.config.lead) is not None:
            with k.when(finishes):
                for row in k.range(*rows):
                    for lanes in one_per_line(columns, self.epilogue.out.element):
                        k.prefetch_epilogue(self.epilogue, [task.batch, row + lead], lanes)
        if self.config.prefetches_a:
            for row in k.range(*rows):
                a.prefetch(row + task.row_tiles.height, panel)

    # Traits

    def without_overlap(self) -> Self | None:
        _, m, n = self.shape
        if isinstance(m, Dim) or isinstance(n, Dim) or n % self.config.nr != 0:
            return None
        return replace(self, config=replace(self.config, overlaps=False))

    def byte_operand(self) -> Load | None:
        return None if self.microkernel.flips_a() is None else self.a.tensor

    def flips_bytes(self) -> bool:
        return bool(self.microkernel.flips_a())

    def reading_flipped(self, copy: Buffer) -> Self:
        flipped = self.reading(load(copy, self.a.tensor.view))
        return replace(flipped, microkernel=self.microkernel.for_flipped_a())

    def source(self) -> Load:
        return self.a.tensor

    def reading(self, source: Load) -> Self:
        return replace(self, a=replace(self.a, tensor=source))

    def writing(self, ring: Load) -> Self:
        return replace(super().writing(ring), config=replace(self.config, lead=None))

    def row_length(self) -> Size | None:
        return self.loops[0].size if [loop.a for loop in self.loops] == [1] else None

    def by_lines(self, lines: int, width: int) -> Self | None:
        batch, m, n = self.shape
        weights = self.b.ready_bytes()
        if weights is None or weights > tuning.CHAIN_MOST_WEIGHT_BYTES or self.bias is not None:
            return None
        if (batch, m) != (1, lines * width) or not isinstance(self.a, StridedA):
            return None
        if KBlocks(self.loops, self.config.kc).count != 1:
            return None
        parts = self.a.tensor, self.epilogue.expr, self.epilogue.out
        a, expr, out = (viewed(x, lambda view: view.reshaped([lines, width, n])) for x in parts)
        if not isinstance(a, Load) or expr is None or not isinstance(out, Load):
            return None
        config = replace(self.config, lead=0, prefetches_b=False)
        epilogue = Epilogue(expr, self.epilogue.result, out)
        return replace(self.reading(a), config=config, epilogue=epilogue)

    def line(self, k: KernelBuilder, number: Size) -> None:
        _, m, n = self.shape
        tiles = Span(0, ceil_div(m, self.config.mr))
        self._compute(k, k.pin(number), tiles, Span(0, self.config.tile.panels(n)))
