"""Floats times quantized weights. Each weight is computed as the model writes it.

A GEMM dequantizes each block of B into L1, and multiplies floats. A GEMV does so in registers:

    for each block of K:
        for each word of codes, and each code in it:
            block sums += A[k] * (the weight without its scale)
        sums += block sums * scale
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Size, ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, Load, nodes
from torchlin_schedule.kernels.gemm.blocking import KBlock
from torchlin_schedule.kernels.gemm.gemv import GemvOperands
from torchlin_schedule.kernels.gemm.operands import BBlock, BSource, GemmTask
from torchlin_schedule.kernels.weight_only.weights import WORD_BITS, PackedCodes, Record
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, fma, intrinsic, of_lanes, where, zeros

#: Codes of up to this many bits may index a table in registers.
_TABLE_BITS = 4


def _code(weights: PackedCodes, word: Vector, number: int) -> Vector:
    """Extracts one code from each word."""
    bits = weights.bits
    offset = weights.formula.offset
    if offset == -(1 << bits - 1):  # Two shifts extend a sign.
        signs = sum(1 << n - 1 for n in range(bits, WORD_BITS + 1, bits)) - (1 << WORD_BITS)
        return (word ^ signs) << WORD_BITS - (number + 1) * bits >> WORD_BITS - bits
    return (word.shift_right_unsigned(number * bits) & 2**bits - 1) + offset


def _pays_to_look_up(machine: Machine, level: Expr) -> bool:
    """A permutation is one instruction with AVX-512. With AVX2 it beats only a long formula."""
    is_long = len(nodes(level)) > tuning.SHORT_FORMULA
    return machine.lanes == 16 or (machine.has("avx2") and is_long)


def _look_up(table: Array, index: Vector) -> Vector:
    """Picks from up to 16 floats by the low bits of each lane."""
    entries = np.resize(table, 2**_TABLE_BITS)
    if index.width == 16:
        return intrinsic("llvm.x86.avx512.permvar.sf.512", 16, "f32", of_lanes(entries), index)
    halves = (of_lanes(half) for half in np.split(entries, 2))
    low, high = (intrinsic("llvm.x86.avx2.permps", 8, "f32", half, index) for half in halves)
    return where(index << WORD_BITS - _TABLE_BITS < 0, high, low)


def _dequantized(
    k: KernelBuilder,
    weights: PackedCodes,
    part: Expr,
    word: Vector,
    number: int,
    parameters: dict[Expr, Vector],
) -> Vector:
    """Computes ``part`` of the formula for one code of each word."""
    levels = weights.formula.levels(weights.bits) if weights.bits <= _TABLE_BITS else None
    if levels is not None and _pays_to_look_up(k.machine, levels[0]):
        node, table = levels
        level = _look_up(table, word.shift_right_unsigned(number * weights.bits))
        return weights.evaluate(k, part, parameters | {node: level})
    code = _code(weights, word, number)
    return weights.evaluate(k, part, parameters | {weights.formula.code: code})


@dataclass(frozen=True)
class DequantizedB(BSource):
    weights: PackedCodes

    def block(self, k: KernelBuilder, task: GemmTask, block: KBlock, panels: Span) -> BBlock:
        config = task.config
        assert config.kc is not None
        w = self.weights
        vectors = config.tile.vectors
        widened = k.scratch("f32", config.panels, config.kc, config.nr)
        first_word = block.number * (config.kc // w.per_word)
        for panel, vector, n in k.grid(
            [panels.size, vectors, ceil_div(block.span.terms, w.per_word)]
        ):
            record, number = k.coordinates(first_word + n, [w.blocks, w.words])
            start = w.start((panels.start + panel) * vectors + vector, record)
            word = w.word(k, start, number, ahead=vectors)
            parameters = w.parameters(k, start)
            for i in range(w.per_word):
                x = _dequantized(k, w, w.formula.weight, word, i, parameters)
                widened[panel, n * w.per_word + i].store(Lanes(vector * w.width, w.width), x)
        return BBlock(widened.memory, 0, [config.nr], config.kc * config.nr)


@dataclass(frozen=True)
class DequantizingOperands(GemvOperands):
    #: As [M, K], with one stride along K.
    a: Load
    weights: PackedCodes

    def multiply(
        self, k: KernelBuilder, batch: Size, rows: Size, panels: Sequence[Size], sums: Tensor
    ) -> None:
        w = self.weights
        _, scale = w.formula.factors()
        for row in k.range(rows):
            a = k.tensor(self.a)[row]
            totals = k.vars([zeros(w.width)] * len(panels))
            for block in k.range(w.blocks):
                starts = [w.start(panel, block) for panel in panels]
                parameters = [w.parameters(k, start) for start in starts]
                found = self._block_sums(k, a.part(block * w.block, w.block), starts, parameters)
                for total, x, given in zip(totals, found, parameters, strict=True):
                    if scale is None:
                        total.value = x + total.value
                    else:
                        total.value = fma(x, w.evaluate(k, scale, given), total.value)
            for stream, total in enumerate(totals):
                sums[row, stream].store(Lanes(0, w.width), total.value)

    def _block_sums(
        self,
        k: KernelBuilder,
        a: Tensor,
        starts: Sequence[Record],
        parameters: Sequence[dict[Expr, Vector]],
    ) -> list[Vector]:
        """Multiplies ``a`` by the record at each of ``starts``, but not yet by its scale."""
        w = self.weights
        unscaled, _ = w.formula.factors()
        sums = k.vars([zeros(w.width)] * len(starts))
        whole, rest = divmod(w.block, w.per_word)
        most = tuning.PARTIAL_SUM // w.per_word
        whole_words = k.summing(whole, sums, most) if whole > most else k.range(whole)
        for numbers, codes in (whole_words, w.per_word), (k.range(whole, w.words), rest):
            for number in numbers:
                words = [w.word(k, start, number) for start in starts]
                for i in range(codes):
                    x = a.broadcast(number * w.per_word + i, w.width)
                    for total, word, given in zip(sums, words, parameters, strict=True):
                        weight = _dequantized(k, w, unscaled, word, i, given)
                        total.value = fma(x, weight, total.value)
        return [total.value for total in sums]
