"""The sources of words for a GEMM, and a GEMV over them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchlin_ir.size import Size, ceil_div, maximum
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import BYTES
from torchlin_schedule.graph.expression import Buffer, Load
from torchlin_schedule.graph.layout import Run, View, merged
from torchlin_schedule.graph.traits import ByRows
from torchlin_schedule.kernels.gemm.blocking import (
    KBlock,
    KBlocks,
    KLoop,
    KRange,
    RowTile,
    odd_lines,
)
from torchlin_schedule.kernels.gemm.gemv import GemvOperands
from torchlin_schedule.kernels.gemm.microkernels.base import Accumulators, ATile, BPanel
from torchlin_schedule.kernels.gemm.operands import (
    ABlock,
    ASource,
    BBlock,
    GemmTask,
    PackedB,
    PrepackedB,
    RowsInPlace,
)
from torchlin_schedule.kernels.pairs.formats import PairFormat, words_of
from torchlin_schedule.kernels.pairs.microkernel import PairMicrokernel
from torchlin_schedule.kernels.pairs.rounding import round_columns, round_row, round_rows
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import zeros

# A


@dataclass
class _RowsOfWords(ABlock):
    #: As [row, word], from the row ``first`` on.
    words: Tensor
    first: Size

    def __post_init__(self) -> None:
        self.strides = [self.words.view.stride(1)]

    def tile(self, k: KernelBuilder, rows: RowTile) -> ATile:
        offsets = [self.words[row - self.first].view.offset for row in rows.rows]
        return ATile(self.words.memory, offsets)


def _round_blocks(
    k: KernelBuilder, format_: PairFormat, a: Tensor, rows: Span, k_blocks: KBlocks, out: Tensor
) -> None:
    """Rounds all of some rows of A. ``out`` is [row, block, word], and starts at their first."""
    assert k_blocks.kc is not None
    for block in k_blocks.each(k):
        round_rows(k, format_, a, rows, block.span, _in_block(out, block.number), k_blocks.kc)


def _in_block(words: Tensor, number: Size) -> Tensor:
    """Takes one block of [row, block, word]."""
    return Tensor(words.memory, words.view.permuted([1, 0, 2]))[number]


@dataclass(frozen=True)
class RoundRows(ByRows):
    """Rounds A in a step of its own, where the tasks of a GEMM share their rows."""

    format: PairFormat
    #: As [row, anything] and [row, block, word].
    a: Load
    out: Load
    loops: tuple[KLoop, ...]
    kc: int

    def task(self, k: KernelBuilder) -> None:
        self.compute_rows(k, *k.share_of(self.a.view.shape[0]))

    def compute_rows(self, k: KernelBuilder, start: Size, stop: Size) -> None:
        for some in k.blocks(maximum(stop - start, 0), k.machine.lanes):
            rows = Span(k.pin(start + some.start), some.size)
            out = k.tensor(self.out).part(rows.start, rows.size)
            k_blocks = KBlocks(self.loops, self.kc)
            _round_blocks(k, self.format, k.tensor(self.a), rows, k_blocks, out)

    def rows_read(self) -> Load | None:
        if [loop.a for loop in self.loops] != [1]:
            return None
        row = merged([Run(self.loops[0].size, 1)])
        return self.a.through(View((self.a.view.axes[0], row), self.a.view.offset))


@dataclass(frozen=True)
class RoundedA(ASource):
    """Its tensor views what ``RoundRows`` has written, whose rows have ``blocks`` blocks.

    Those may be a convolution's pixels. The GEMM's outer loops along K then go from one to another.
    """

    format: PairFormat
    blocks: int

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        assert task.config.kc is not None
        start = block.span.start.a + block.number % self.blocks * self.format.room(task.config.kc)
        return RowsInPlace(k.tensor(self.tensor)[task.batch], k.pin(start), [1], task.config)


@dataclass(frozen=True)
class TaskRoundedA(ASource):
    """A task rounds all of its rows before it starts. ``words`` stands for its scratch memory."""

    format: PairFormat
    words: Buffer

    def _shape(self, task: GemmTask) -> tuple[int, int, int]:
        assert task.config.kc is not None
        return task.config.mc, int(task.k_blocks.count), self.format.room(task.config.kc)

    def begin(self, k: KernelBuilder, task: GemmTask) -> None:
        words = k.scratch("i32", *self._shape(task))
        k.bind(self.words, words.memory)
        rows = task.row_tiles.rows_of(k, task.tiles)
        _round_blocks(k, self.format, k.tensor(self.tensor)[task.batch], rows, task.k_blocks, words)

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        words = Tensor(k.memory(self.words), View.dense(self._shape(task)))
        first = task.row_tiles.rows_of(k, task.tiles).start
        return _RowsOfWords(_in_block(words, block.number), first)


@dataclass(frozen=True)
class BlockRoundedA(ASource):
    """Each block of A is rounded beside that of a run-time B."""

    format: PairFormat

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        assert task.config.kc is not None
        rows = task.row_tiles.rows_of(k, task.tiles)
        a = k.tensor(self.tensor)[task.batch]
        words = self._rounded(k, a, rows, block.span, task.config.mc, task.config.kc)
        return _RowsOfWords(words, rows.start)

    def _rounded(
        self, k: KernelBuilder, a: Tensor, rows: Span, span: KRange, mc: int, kc: int
    ) -> Tensor:
        """Gives one block as [row, word], in scratch memory."""
        words = k.scratch("i32", mc, self.format.room(kc))
        round_rows(k, self.format, a, rows, span, words, kc)
        return words


@dataclass(frozen=True)
class TransposedRoundedA(BlockRoundedA):
    """The same for an A that is contiguous along M. A block is copied, and rounded as B's is."""

    def _rounded(
        self, k: KernelBuilder, a: Tensor, rows: Span, span: KRange, mc: int, kc: int
    ) -> Tensor:
        width = k.machine.lanes
        copy = k.scratch("f32", kc + 1, odd_lines(mc, "f32"))
        first = k.pin(a[rows.start].view.offset)
        ahead = tuning.PACKING_LEAD * span.loops[-1].a
        for step in span.steps(k):
            for lanes in k.masked_vectors(rows.size, width):
                offset = first + step.a + lanes.start
                a.memory.prefetch(offset + ahead)
                x = a.memory.load(offset, width, lanes.active).widened(a.element)
                copy[step.number].store(Lanes(lanes.start, width), x)
        for n in k.range(ceil_div(rows.size, width)):
            round_columns(k, self.format, copy, [Lanes(n * width, width)], span.terms, kc)
        return copy.as_type("i32").transposed()


# B


@dataclass(frozen=True)
class PrepackedWords(PrepackedB):
    """Each panel holds what ``rounded_panels`` gives: as words, or as bf16 for a look-up."""

    def words(self, k: KernelBuilder) -> Tensor:
        batch, count, size = self.tensor.view.shape
        view = View.dense([batch, count, size * BYTES[self.tensor.element] // 4])
        return Tensor(k.memory(self.tensor.buffer).as_type("i32"), view)

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span) -> BBlock:
        first = self.words(k)[task.batch, panels.start]
        (pitch,) = first.shape
        start = first.view.offset + block.number * (pitch // task.k_blocks.count)
        return BBlock(first.memory, start, [task.config.nr], pitch)


@dataclass(frozen=True)
class RoundedB(PackedB):
    """A run-time B is packed as floats, and then rounded where it stands."""

    format: PairFormat

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span) -> BBlock:
        config = task.config
        assert config.kc is not None and words_of(config.kc) < config.kc
        floats = super().block(k, task, block, panels)
        view = View.strided([config.panels, config.kc, config.nr], [floats.pitch, config.nr, 1])
        for n in k.range(panels.size):
            panel = Tensor(floats.memory, view)[n]
            lanes = config.tile.packed_lanes
            round_columns(k, self.format, panel, lanes, block.span.terms, config.kc)
        return replace(floats, memory=floats.memory.as_type("i32"), strides=[config.nr])


@dataclass(frozen=True)
class PairOperands(GemvOperands):
    """Rounds each row again for every turn, which costs little beside reading its panels."""

    format: PairFormat
    #: As [batch, M, anything], at the start of K.
    a: Load
    b: PrepackedWords
    loops: tuple[KLoop, ...]
    kc: int

    def multiply(
        self, k: KernelBuilder, batch: Size, rows: Size, panels: Sequence[Size], sums: Tensor
    ) -> None:
        microkernel = PairMicrokernel.of(self.format, self.kc, unroll=1)
        k_blocks = KBlocks(self.loops, self.kc)
        lanes = self.tile.packed_lanes
        weights = self.b.words(k)
        starts = [k.pin(weights[batch, panel].view.offset) for panel in panels]
        columns = [x.shifted(start) for start in starts for x in lanes]
        words = k.scratch("i32", self.format.room(self.kc))
        for row in k.range(rows):
            for stream in range(len(panels)):
                sums[row, stream].fill(lanes, zeros(self.tile.width))
            source = k.tensor(self.a)[batch, row]
            for block in k_blocks.each(k):
                start = source.view.offset
                round_row(k, self.format, source.memory, start, block.span, words, self.kc)
                a = ATile(words.memory, [0])
                b = BPanel(weights.memory, block.number * words.shape[0] * self.tile.nr, columns)
                span = microkernel.span_of(block.span.sizes, [1], [self.tile.nr])
                first = zeros(self.tile.width, microkernel.accumulator)
                acc = Accumulators(k, [[first] * len(columns)])
                microkernel.accumulate(k, acc, a, b, span)
                (results,) = microkernel.results(acc, a, b, span)
                for n, x in enumerate(results):
                    stream, vector = divmod(n, len(lanes))
                    total = sums[row, stream]
                    total.store(lanes[vector], x + total.load(lanes[vector]))
