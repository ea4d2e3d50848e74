"""Packs bytes into words: each block of B into L2, and each tile of A into L1.

The GEMM counts K in words. In B the last word is filled with zeros, so in A it may hold anything.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchlin_ir.size import Size, minimum
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.layout import round_up
from torchlin_schedule.kernels.gemm.blocking import KBlock, RowTile
from torchlin_schedule.kernels.gemm.microkernels.base import ATile
from torchlin_schedule.kernels.gemm.microkernels.dot_products import TOP_BITS
from torchlin_schedule.kernels.gemm.operands import ABlock, ASource, BBlock, BSource, GemmTask
from torchlin_schedule.kernels.gemm.transposing import transposed_quads
from torchlin_schedule.kernels.runtime_bytes.microkernel import WordMicrokernel
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, zeros

_TOP_BIT = -128


def _terms_of(k: KernelBuilder, task: GemmTask, block: KBlock, each: int, depth: Size) -> Span:
    """Finds the terms along K that a block of words holds."""
    return k.block(block.number, task.k_blocks.turns * each, depth)


@dataclass
class _RowsToPack(ABlock):
    matrix: Tensor
    terms: Span
    #: The room for each row, in terms.
    pitch: int
    microkernel: WordMicrokernel
    strides: Sequence[Size] = (1,)

    def tile(self, k: KernelBuilder, rows: RowTile) -> ATile:
        microkernel = self.microkernel
        height = len(rows.rows)
        packed = k.scratch(microkernel.element, height, self.pitch)
        for n in k.range(height):
            row = self.matrix[minimum(rows.rows[0] + n, self.matrix.shape[0] - 1)].in_register()
            for lanes in k.vectors(self.terms.size, k.machine.lanes * microkernel.terms):
                x = row.load(lanes.shifted(self.terms.start))
                x = x ^ _TOP_BIT if microkernel.flips else x
                x = microkernel.as_terms(x, microkernel.a_is_signed)
                packed[n].store(Lanes(lanes.start, lanes.width), x)
        words = self.pitch // microkernel.terms
        return ATile(packed.memory.as_type("i32"), [n * words for n in range(height)])


@dataclass(frozen=True)
class WordsOfA(ASource):
    """Its tensor is [batch, M, K]."""

    microkernel: WordMicrokernel

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock) -> ABlock:
        each = self.microkernel.terms
        matrix = k.tensor(self.tensor)[task.batch]
        terms = _terms_of(k, task, block, each, matrix.shape[1])
        pitch = round_up(task.k_blocks.turns, k.machine.lanes) * each
        return _RowsToPack(matrix, terms, pitch, self.microkernel)


@dataclass(frozen=True)
class WordsOfB(BSource):
    #: As [batch, K, N].
    tensor: Load
    microkernel: WordMicrokernel

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span) -> BBlock:
        microkernel = self.microkernel
        tile = task.config.tile
        matrix = k.tensor(self.tensor)[task.batch]
        terms = _terms_of(k, task, block, microkernel.terms, matrix.shape[0])
        rows = matrix.part(terms.start, terms.size).in_register()
        packed = k.scratch("i32", task.config.panels, 1 + task.k_blocks.turns, tile.nr)
        for panel, vector in k.grid([panels.size, tile.vectors]):
            place = Lanes(vector * tile.width, tile.width)
            columns = Lanes.at((panels.start + panel) * tile.nr + place.start, task.n, tile.width)
            excess = k.var(zeros(tile.width, "i32"))
            for step, word in self._words(k, rows, columns):
                packed[panel, 1 + step].store(place, word)
                if microkernel.flips:
                    flipped_zeros = word.like(TOP_BITS)
                    excess.value = microkernel.multiply_add(flipped_zeros, word, excess.value)
            packed[panel, 0].store(place, excess.value)
            for turn in k.range(block.span.terms // 2 if microkernel.joins_steps else 0):
                steps = [packed[panel, 1 + 2 * turn + n] for n in (0, 1)]
                first, second = (x.load(place) for x in steps)
                steps[0].store(place, first.shuffle([0, 4, 1, 5], second))
                steps[1].store(place, first.shuffle([2, 6, 3, 7], second))
        return BBlock(packed.memory, tile.nr, [tile.nr], packed.view.stride(0))

    def _words(self, k: KernelBuilder, b: Tensor, lanes: Lanes) -> Iterator[tuple[Size, Vector]]:
        """Loops along [K, N], and yields each step with the words of some columns."""
        each = self.microkernel.terms
        depth, n = b.shape
        whole = depth // each
        done: Size = 0
        if self.tensor.view.stride(1) == 1:
            done = whole // 4 * 4
            numbers = (minimum(lanes.start + lane, n - 1) for lane in range(lanes.width))
            columns = [b.transposed()[k.pin(number)] for number in numbers]
            for turn in k.range(whole // 4):
                runs = (self._terms(x, Lanes(turn * 4 * each, 4 * each)) for x in columns)
                for i, word in enumerate(transposed_quads([x.bitcast("i32") for x in runs])):
                    yield 4 * turn + i, word
        for step in k.range(done, whole):
            yield step, _joined([self._terms(b[step * each + i], lanes) for i in range(each)])
        with k.when(k.less(whole * each, depth)):
            places = [whole * each + i for i in range(each)]
            last = [self._terms(b[minimum(place, depth - 1)], lanes) for place in places]
            pairs = zip(places, last, strict=True)
            yield whole, _joined([k.select(k.less(i, depth), x, x.like(0)) for i, x in pairs])

    def _terms(self, line: Tensor, lanes: Lanes) -> Vector:
        return self.microkernel.as_terms(line.load(lanes), self.microkernel.b_is_signed)


def _joined(terms: Sequence[Vector]) -> Vector:
    """Makes a word of each lane's terms, with the first in the low bits."""
    word = terms[0].cast("extui", "i32")
    for n, x in enumerate(terms[1:], 1):
        word |= x.cast("extui", "i32") << n * 32 // len(terms)
    return word
