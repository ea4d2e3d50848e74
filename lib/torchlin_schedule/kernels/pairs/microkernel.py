"""The microkernel over words. It is that of floats, with another instruction and two scales."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchlin_ir.size import Size, ceil_div, product
from torchlin_schedule import tuning
from torchlin_schedule.kernels.gemm.blocking import KRange, dense_strides
from torchlin_schedule.kernels.gemm.microkernels.base import (
    Accumulators,
    ATile,
    BPanel,
    RegisterUse,
)
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.kernels.pairs.formats import PairFormat, words_of
from torchlin_schedule.tiles.vector import Vector, rounded


def pair_registers(format_: PairFormat) -> RegisterUse:
    return RegisterUse(1, 1 + format_.spare, tuning.MOST_ROWS)


@dataclass(frozen=True, kw_only=True)
class PairMicrokernel(Fma):
    format: PairFormat
    #: The most terms in a block of K, which says where the scales are.
    kc: int

    @staticmethod
    def of(format_: PairFormat, kc: int, unroll: int = tuning.UNROLL) -> PairMicrokernel:
        return PairMicrokernel(format_.accumulator, unroll, format=format_, kc=kc)

    @property
    def result(self) -> str:
        return "f32"

    def span_of(
        self, sizes: Sequence[Size], a_strides: Sequence[Size], b_strides: Sequence[Size]
    ) -> KRange:
        """Takes two terms in a step. Rounded rows have one stride, from word to word.

        An A in place has one for each loop, and the innermost of those has an even size.
        """
        if len(a_strides) == 1:
            sizes = [product(sizes)]
        words = [*sizes[:-1], ceil_div(sizes[-1], 2)]
        return super().span_of(words, a_strides, dense_strides(words, b_strides[-1]))

    def multiply_add(self, a: Vector, b: Vector, total: Vector) -> Vector:
        return self.format.multiply_add(a, b, total)

    def results(self, acc: Accumulators, a: ATile, b: BPanel, span: KRange) -> list[list[Vector]]:
        sums = super().results(acc, a, b, span)
        if not self.format.is_scaled:
            return sums
        (loop,) = span.loops
        of_columns = replace(b, memory=b.memory.as_type("f32")).load(words_of(self.kc) * loop.b)
        of_rows = replace(a, memory=a.memory.as_type("f32"))
        scaled = []
        for row, vectors in enumerate(sums):
            of_row = of_rows.broadcast(row, words_of(self.kc) * loop.a, vectors[0].width)
            pairs = zip(vectors, of_columns, strict=True)
            scaled.append([rounded(x.cast("sitofp", "f32") * scale * of_row) for x, scale in pairs])
        return scaled

    def __str__(self) -> str:
        return str(self.format)
