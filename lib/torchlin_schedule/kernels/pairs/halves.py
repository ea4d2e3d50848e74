"""The sources of words for bf16 that is in memory already. It needs no scale, and no rounding.

Neighbours along K are a word as they lie. Where K is strided, two steps are interleaved.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchlin_ir.size import Size, bounds, ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.layout import View
from torchlin_schedule.kernels.gemm.blocking import (
    KBlock,
    KLoop,
    KRange,
    KStep,
    RowTile,
    odd_lines,
    one_per_line,
)
from torchlin_schedule.kernels.gemm.microkernels.base import ATile
from torchlin_schedule.kernels.gemm.operands import (
    ABlock,
    BBlock,
    BSource,
    GemmTask,
    RowsInPlace,
    StridedA,
    pack_transposed,
)
from torchlin_schedule.kernels.pairs.formats import words_of
from torchlin_schedule.kernels.pairs.operands import BlockRoundedA
from torchlin_schedule.kernels.pairs.rounding import pairs_of
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector


def _is_even(size: Size) -> bool:
    return bounds(size % 2) == (0, 0)


def has_whole_words(loops: Sequence[KLoop]) -> bool:
    """Tells whether A can be multiplied where it lies."""
    return loops[-1].a == 1 and _is_even(loops[-1].size)


def can_interleave(loops: Sequence[KLoop]) -> bool:
    """Tells whether the two terms of every word are in one run of the innermost loop."""
    return len(loops) == 1 or _is_even(loops[-1].size)


def can_pack(b: Load, loops: Sequence[KLoop]) -> bool:
    """Tells whether ``HalvesB`` takes ``b``: contiguous along N, or in whole words along K."""
    if b.view.is_unit(2):
        return can_interleave(loops)
    return (
        [loop.b for loop in loops] == [1] and _is_even(loops[0].size) and _is_even(b.view.stride(2))
    )


def _word_steps(k: KernelBuilder, span: KRange) -> Iterator[tuple[Size, list[KStep]]]:
    """Loops over the words of a block of K, each with the steps of its terms."""
    *outer, inner = span.loops
    for step in KRange(tuple(outer), span.start).steps(k):
        for pair, terms in pairs_of(k, inner.size):
            yield step.number * (inner.size // 2) + pair, [step.after(n, inner) for n in terms]


def _interleaved(rows: Sequence[Vector]) -> Vector:
    low, *high = (x.cast("extui", "i32") for x in rows)
    return low | high[0] << 16 if high else low


class _HalvesTile(ATile):
    def broadcast(self, row: int, offset: Size, width: int) -> Vector:
        return self.memory.as_type("i32", self.rows[row] + offset).broadcast(0, width)


class _RowsOfHalves(RowsInPlace):
    def tile(self, k: KernelBuilder, rows: RowTile) -> ATile:
        halves = super().tile(k, rows)
        return _HalvesTile(halves.memory, halves.rows)


@dataclass(frozen=True)
class HalvesInPlace(StridedA):
    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        strides = [*(loop.a for loop in block.span.loops[:-1]), 2]
        matrix = k.tensor(self.tensor)[task.batch]
        return _RowsOfHalves(matrix, block.span.start.a, strides, task.config)


@dataclass(frozen=True)
class TransposedHalvesA(BlockRoundedA):
    """A is contiguous along M."""

    def _rounded(
        self, k: KernelBuilder, a: Tensor, rows: Span, span: KRange, mc: int, kc: int
    ) -> Tensor:
        width = k.machine.lanes
        words = k.scratch("i32", words_of(kc), odd_lines(mc, "i32"))
        first = k.pin(a[rows.start].view.offset)
        ahead = tuning.PACKING_LEAD * 2 * span.loops[-1].a
        for word, steps in _word_steps(k, span):
            for lanes in k.masked_vectors(rows.size, width):
                offsets = [first + step.a + lanes.start for step in steps]
                for offset in offsets:
                    a.memory.prefetch(offset + ahead)
                halves = [a.memory.load(offset, width, lanes.active) for offset in offsets]
                words[word].store(Lanes(lanes.start, width), _interleaved(halves))
        return words.transposed()


@dataclass(frozen=True)
class HalvesB(BSource):
    """A run-time B, of which each block is packed into L2 as words."""

    #: As [batch, anything, N], at the start of K.
    tensor: Load

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span) -> BBlock:
        config = task.config
        assert config.kc is not None
        pitch = odd_lines(words_of(config.kc) * config.nr, "i32")
        packed = k.scratch("i32", config.panels, words_of(config.kc), config.nr, pitch=pitch)
        row = k.tensor(self.tensor)[task.batch, 0]
        if row.view.is_unit(0):
            self._interleave(k, task, row, block.span, panels, packed)
        else:
            words = row.memory.as_type("i32", row.view.offset + block.span.start.b)
            first = Tensor(words, View.strided(row.shape, [row.view.stride(0) // 2]))
            pack_transposed(k, task, first, ceil_div(block.span.terms, 2), panels, packed)
        return BBlock(packed.memory, 0, [config.nr], pitch)

    @staticmethod
    def _interleave(
        k: KernelBuilder, task: GemmTask, row: Tensor, span: KRange, panels: Span, packed: Tensor
    ) -> None:
        tile = task.config.tile
        row = row.in_register()
        ahead = tuning.PACKING_LEAD * 2 * span.loops[-1].b
        for word, steps in _word_steps(k, span):
            for n in k.range(panels.size):
                columns = tile.lanes(k, panels.start + n, task.n)
                for lanes in one_per_line(columns, row.element):
                    for step in steps:
                        row.prefetch(step.b + lanes.start + ahead)
                for lanes, place in zip(columns, tile.packed_lanes, strict=True):
                    halves = [row.load(lanes.shifted(step.b)) for step in steps]
                    packed[n, word].store(place, _interleaved(halves))
