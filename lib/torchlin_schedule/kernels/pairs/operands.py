"""The sources of words for a GEMM, and a GEMV over them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchlin_ir.size import Size, ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Buffer, Load
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import View
from torchlin_schedule.kernels.gemm.blocking import (
    KBlock,
    KBlocks,
    KLoop,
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
)
from torchlin_schedule.kernels.pairs.formats import PairFormat
from torchlin_schedule.kernels.pairs.microkernel import PairMicrokernel
from torchlin_schedule.kernels.pairs.rounding import round_columns, round_row, words_of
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
    k: KernelBuilder, format_: PairFormat, row: Tensor, k_blocks: KBlocks, out: Tensor
) -> None:
    """Rounds all of one row of A to ``out``, which is [block, word]."""
    assert k_blocks.kc is not None
    start = k.pin(row.view.offset)
    for block in k_blocks.each(k):
        round_row(k, format_, row.memory, start, block.span, out[block.number], k_blocks.kc)


def _in_block(words: Tensor, number: Size) -> Tensor:
    """Takes one block of [row, block, word]."""
    return Tensor(words.memory, words.view.permuted([1, 0, 2]))[number]


@dataclass(frozen=True)
class RoundRows(Kernel):
    """Rounds A in a step of its own, where the tasks of a GEMM share their rows."""

    format: PairFormat
    #: As [batch, M, anything] and [batch, M, block, word].
    a: Load
    out: Load
    loops: tuple[KLoop, ...]
    kc: int

    def task(self, k: KernelBuilder) -> None:
        k_blocks = KBlocks(self.loops, self.kc)
        for index in k.share_grid(self.a.view.shape[:2]):
            _round_blocks(
                k, self.format, k.tensor(self.a)[index], k_blocks, k.tensor(self.out)[index]
            )


@dataclass(frozen=True)
class RoundedA(ASource):
    """Its tensor is what ``RoundRows`` has written."""

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        return _RowsOfWords(_in_block(k.tensor(self.tensor)[task.batch], block.number), 0)


@dataclass(frozen=True)
class TaskRoundedA(ASource):
    """A task rounds all of its rows before it starts. ``words`` stands for its scratch memory."""

    format: PairFormat
    words: Buffer

    @staticmethod
    def _shape(task: GemmTask) -> tuple[int, int, int]:
        assert task.config.kc is not None
        return task.config.mc, int(task.k_blocks.count), words_of(task.config.kc) + 1

    def begin(self, k: KernelBuilder, task: GemmTask) -> None:
        words = k.scratch("i32", *self._shape(task))
        k.bind(self.words, words.memory)
        rows = task.row_tiles.rows_of(k, task.tiles)
        for n in k.range(rows.size):
            row = k.tensor(self.tensor)[task.batch, rows.start + n]
            _round_blocks(k, self.format, row, task.k_blocks, words[n])

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        words = Tensor(k.memory(self.words), View.dense(self._shape(task)))
        first = task.row_tiles.rows_of(k, task.tiles).start
        return _RowsOfWords(_in_block(words, block.number), first)


@dataclass(frozen=True)
class BlockRoundedA(ASource):
    """Each block of A is rounded beside that of a run-time B."""

    format: PairFormat

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        kc = task.config.kc
        assert kc is not None
        source = k.tensor(self.tensor)[task.batch]
        words = k.scratch("i32", task.config.mc, words_of(kc) + 1)
        rows = task.row_tiles.rows_of(k, task.tiles)
        for n in k.range(rows.size):
            start = k.pin(source[rows.start + n].view.offset)
            round_row(k, self.format, source.memory, start, block.span, words[n], kc)
        return _RowsOfWords(words, rows.start)


@dataclass(frozen=True)
class TransposedRoundedA(ASource):
    """The same for an A that is contiguous along M. A block is copied, and rounded as B's is."""

    format: PairFormat

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        kc = task.config.kc
        assert kc is not None
        source = k.tensor(self.tensor)[task.batch]
        width = k.machine.lanes
        pitch = odd_lines(task.config.mc, "f32")
        copy = k.scratch("f32", kc + 1, pitch)
        rows = task.row_tiles.rows_of(k, task.tiles)
        first = k.pin(source[rows.start].view.offset)
        ahead = tuning.PACKING_LEAD * block.span.loops[-1].a
        for step in block.span.steps(k):
            for lanes in k.masked_vectors(rows.size, width):
                offset = first + step.a + lanes.start
                source.memory.prefetch(offset + ahead)
                x = source.memory.load(offset, width, lanes.active).widened(source.element)
                copy[step.number].store(Lanes(lanes.start, width), x)
        for n in k.range(ceil_div(rows.size, width)):
            round_columns(k, self.format, copy, [Lanes(n * width, width)], block.span.terms, kc)
        return _RowsOfWords(copy.as_type("i32").transposed(), rows.start)


# B


@dataclass(frozen=True)
class PrepackedWords(PrepackedB):
    """Each panel holds what ``rounded_panels`` gives."""

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span) -> BBlock:
        _, _, pitch = self.tensor.view.shape
        first = k.tensor(self.tensor)[task.batch, panels.start]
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
        weights = k.tensor(self.b.tensor)
        starts = [k.pin(weights[batch, panel].view.offset) for panel in panels]
        columns = [x.shifted(start) for start in starts for x in lanes]
        words = k.scratch("i32", words_of(self.kc) + 1)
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
