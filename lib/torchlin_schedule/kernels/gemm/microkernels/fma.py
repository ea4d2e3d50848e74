"""The microkernel for operands of the accumulators' own type: f32, f64, i32 or i64."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_schedule import tuning
from torchlin_schedule.kernels.gemm.blocking import KRange
from torchlin_schedule.kernels.gemm.microkernels.base import (
    Accumulators,
    ATile,
    BPanel,
    Microkernel,
    RegisterUse,
    innermost_runs,
    unrolled_steps,
)
from torchlin_schedule.kernels.gemm.prefetch import Prefetcher
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.vector import Vector, fma


def _rows_share_elements(a: ATile, span: KRange) -> bool:
    """Tells whether rows read the same element a few steps apart, as a convolution's may."""
    gap = a.rows[1] - a.rows[0] if len(a.rows) > 1 else 0
    return any(gap == n * span.loops[-1].a != 0 for n in range(1, 2 * tuning.UNROLL))


@dataclass(frozen=True)
class Fma(Microkernel):
    """One multiply-add for each accumulator and step. B may be f16 or bf16 beside f32."""

    unroll: int = tuning.UNROLL

    @property
    def registers(self) -> RegisterUse:
        """Integers have no fused instruction, so their product needs a register too."""
        return RegisterUse(1, 1 if self.accumulator[0] == "f" else 2, tuning.MOST_ROWS)

    @property
    def slices_k(self) -> bool:
        return True

    def multiply_add(self, a: Vector, b: Vector, total: Vector) -> Vector:
        return fma(a, b, total)

    def accumulate(
        self,
        k: KernelBuilder,
        acc: Accumulators,
        a: ATile,
        b: BPanel,
        span: KRange,
        prefetchers: Sequence[Prefetcher] = (),
    ) -> None:
        # LLVM would keep a shared element for its next use, and spill accumulators for that.
        unroll = 1 if _rows_share_elements(a, span) else self.unroll
        for run in innermost_runs(k, acc, span):
            for step in unrolled_steps(k, acc, run, unroll, prefetchers):
                vectors = b.load(step.b)
                for row in range(len(a.rows)):
                    x = a.broadcast(row, step.a, vectors[0].width)
                    for n, y in enumerate(vectors):
                        acc[row, n] = self.multiply_add(x, y, acc[row, n])

    def __str__(self) -> str:
        return "fma" if self.accumulator == "f32" else f"fma.{self.accumulator}"
