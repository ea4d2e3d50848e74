"""Products of one row or a few, whose time is that of reading B from main memory.

A core reads several sequences at once faster than one, since the hardware prefetches each. So the
panels of B are divided into streams:

    for each turn of this task:
        sums = A's rows times the next panel of every stream
        C = epilogue(sums)
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from torchlin_ir.size import Dim, Size, bounds, ceil_div, maximum, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Buffer, Load
from torchlin_schedule.graph.kernel import Epilogue, Kernel, Store
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.graph.traits import Fused, Storing
from torchlin_schedule.kernels.gemm.blocking import KLoop, KRange, RegisterTile
from torchlin_schedule.kernels.gemm.microkernels.base import Accumulators, ATile, BPanel
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.kernels.gemm.operands import PrepackedB
from torchlin_schedule.kernels.tasks import power_of_two_below
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import fma, zeros


@dataclass(frozen=True)
class GemvOperands(ABC):
    """The rows of A, and a B that they can be multiplied by panel after panel."""

    #: It gives the columns of a panel.
    tile: RegisterTile

    @abstractmethod
    def multiply(
        self, k: KernelBuilder, batch: Size, rows: Size, panels: Sequence[Size], sums: Tensor
    ) -> None:
        """Fills ``sums``, which is [row, stream, NR]. ``panels`` has one for each stream."""


@dataclass(frozen=True)
class PrepackedOperands(GemvOperands):
    #: As [batch, M, anything], at the start of K.
    a: Load
    b: PrepackedB
    loops: tuple[KLoop, ...]

    def multiply(
        self, k: KernelBuilder, batch: Size, rows: Size, panels: Sequence[Size], sums: Tensor
    ) -> None:
        """Calls the GEMM's microkernel on one row, with the panels side by side."""
        lanes = self.tile.packed_lanes
        weights = k.tensor(self.b.tensor)
        starts = [k.pin(weights[batch, panel].view.offset) for panel in panels]
        b = BPanel(weights.memory, 0, [x.shifted(start) for start in starts for x in lanes])
        for row in k.range(rows):
            a = k.tensor(self.a)[batch, row]
            acc = Accumulators(k, [[zeros(self.tile.width, sums.element)] * len(b.lanes)])
            a_tile = ATile(a.memory, [k.pin(a.view.offset)])
            Fma(sums.element, unroll=1).accumulate(k, acc, a_tile, b, KRange(self.loops))
            for n, x in enumerate(acc.row(0)):
                sums[row, n // len(lanes)].store(lanes[n % len(lanes)], x)


@dataclass(frozen=True)
class TransposedOperands(GemvOperands):
    """Both operands are contiguous along K, so each result is a dot product of them as they lie."""

    #: As [batch, M, K] and [batch, N, K].
    a: Load
    b: Load

    def multiply(
        self, k: KernelBuilder, batch: Size, rows: Size, panels: Sequence[Size], sums: Tensor
    ) -> None:
        b = k.tensor(self.b)[batch]
        n = b.shape[0]
        width = self.tile.width
        firsts = [k.pin(Lanes.at(panel * width, n, width).start) for panel in panels]
        together = min(max(tuning.FMA_CHAINS // len(panels), 1), width)
        for turn in k.range(ceil_div(width, together)):
            lanes = [k.pin(minimum(turn * together + i, width - 1)) for i in range(together)]
            places = [(stream, lane) for stream in range(len(panels)) for lane in lanes]
            columns = [b[minimum(firsts[stream] + lane, n - 1)] for stream, lane in places]
            columns = [column.in_register() for column in columns]
            for row in k.range(rows):
                totals = self._dot_products(k, k.tensor(self.a)[batch, row], columns, sums.element)
                for (stream, lane), total in zip(places, totals.row(0), strict=True):
                    sums[row, stream].store(Lanes(lane, 1), total.sum())

    def _dot_products(
        self, k: KernelBuilder, a: Tensor, columns: Sequence[Tensor], element: str
    ) -> Accumulators:
        """Multiplies a row by each of ``columns``. The lanes are still to be added up."""
        (size,) = a.shape
        width = k.machine.width_of(element)
        acc = Accumulators(k, [[zeros(width, element)] * len(columns)])
        whole = size // width
        for is_last in False, True:
            whole_steps = k.summing(whole, acc.variables, tuning.PARTIAL_SUM)
            for step in k.range(whole, ceil_div(size, width)) if is_last else whole_steps:
                lanes = Lanes(step * width, width, size - step * width if is_last else None)
                x = a.load_widened(lanes)
                for n, column in enumerate(columns):
                    acc[0, n] = fma(x, column.load_widened(lanes), acc[0, n])
        return acc


@dataclass(frozen=True)
class GemvConfig:
    #: The most rows, the sequences that are read side by side, and the tasks.
    rows: int
    streams: int
    tasks: Size

    def __str__(self) -> str:
        return f"gemv {self.streams} stream{'s' * (self.streams > 1)}"


def choose_gemv(
    tile: RegisterTile, epilogue: Epilogue, rows: int, b_bytes: int, most_streams: int
) -> GemvConfig:
    """Chooses the number of streams that takes two threads the least time."""
    batch, _, n = epilogue.out.view.shape
    panels = tile.panels(n)
    if isinstance(panels, Dim):
        streams = most_streams // 2
        turns = batch * ceil_div(panels, streams)
        return GemvConfig(rows, streams, minimum(maximum(turns, 1), tuning.MOST_TASKS))
    wanted = max(min(b_bytes // tuning.GEMV_TASK_BYTES, tuning.MOST_TASKS), 1)
    options = range(1, max(min(most_streams, panels), 1) + 1)
    turns_of = {count: estimate(batch) * ceil_div(panels, count) for count in options}
    times = {
        count: ceil_div(turns_of[count], min(wanted, 2)) * (count + tuning.STREAM_LATENCY)
        for count in options
    }
    streams = min(times, key=times.__getitem__)
    return GemvConfig(rows, streams, power_of_two_below(min(wanted, turns_of[streams])))


@dataclass(frozen=True)
class Gemv(Fused):
    """Its epilogue is over [batch, M, N]."""

    config: GemvConfig
    factors: GemvOperands

    def task(self, k: KernelBuilder) -> None:
        batches, m, n = self.epilogue.out.view.shape
        tile = self.factors.tile
        streams = self.config.streams
        panels = tile.panels(n)
        turns = ceil_div(panels, streams)
        sums = k.scratch(self.epilogue.result.element, self.config.rows, streams, tile.nr)
        task = 0 if self.config.tasks == 1 else k.task
        start, stop = ((task + i) * batches * turns // self.config.tasks for i in (0, 1))
        for number in k.range(start, stop):
            batch, turn = k.coordinates(number, [batches, turns])
            each = [k.pin(minimum(turn + stream * turns, panels - 1)) for stream in range(streams)]
            self.factors.multiply(k, batch, m, each, sums)
            for row in k.range(m):
                for place in k.range(streams * tile.vectors):
                    stream, vector = k.coordinates(place, [streams, tile.vectors])
                    first = (turn + stream * turns) * tile.nr + vector * tile.width
                    x = sums[row, stream].load(Lanes(vector * tile.width, tile.width))
                    with k.when(k.less(first, tile.covered(n))):
                        k.finish(self.epilogue, [batch, row], tile.lanes_at(first, n), x)


@dataclass(frozen=True)
class GemvOrGemm(Storing):
    """Picks by the number of rows when it runs. Both read the same packed weights."""

    gemv: Gemv
    gemm: Fused

    def task(self, k: KernelBuilder) -> None:
        with k.when(k.less(self.gemv.config.rows, self.gemv.epilogue.out.view.shape[1])):
            self.gemm.task(k)
        with k.otherwise():
            self.gemv.task(k)

    def stores(self) -> Sequence[Store]:
        return [*self.gemv.stores(), *self.gemm.stores()]

    def with_stores(self, stores: Sequence[Store]) -> Self:
        return type(self)(self.gemv.with_stores(stores[:1]), self.gemm.with_stores(stores[1:]))

    def operands(self) -> set[Buffer]:
        return self.gemv.operands() | self.gemm.operands()


def by_rows(gemv: Gemv, gemm: Fused, gemm_tasks: Size) -> tuple[Kernel, Size]:
    """Gives the kernel for all the numbers of rows that may come, and its tasks."""
    m = gemv.epilogue.out.view.shape[1]
    if bounds(m)[1] <= gemv.config.rows:
        return gemv, gemv.config.tasks
    if bounds(m)[0] > gemv.config.rows:
        return gemm, gemm_tasks
    has_many = minimum(maximum(m - gemv.config.rows, 0), 1)
    return GemvOrGemm(gemv, gemm), has_many * gemm_tasks + (1 - has_many) * gemv.config.tasks
