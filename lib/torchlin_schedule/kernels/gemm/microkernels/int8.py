"""The microkernel for bytes times constant signed bytes. Each lane takes four steps along K.

for each chain of groups along K:
    acc[row, n] += dot(broadcast(4 bytes of A[row]), B[n])
the same for the groups that are left of a run, and for the panel's outliers
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from torchlin_ir.size import Size
from torchlin_schedule.kernels.gemm.blocking import KRange
from torchlin_schedule.kernels.gemm.microkernels.base import (
    Accumulators,
    ATile,
    BPanel,
    Microkernel,
    innermost_runs,
    unrolled_steps,
)
from torchlin_schedule.kernels.gemm.microkernels.dot_products import TOP_BITS, DotProduct
from torchlin_schedule.kernels.gemm.microkernels.int8_packing import GROUP, Int8Layout
from torchlin_schedule.kernels.gemm.prefetch import Prefetcher
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.vector import Vector


def _resized(x: Vector, width: int) -> Vector:
    """Fills or cuts a vector. The instructions take whole registers, even for fewer columns."""
    return x if x.width == width else x.shuffle(min(n, x.width - 1) for n in range(width))


@dataclass(frozen=True)
class Int8Microkernel(Microkernel):
    instruction: DotProduct
    layout: Int8Layout
    #: Whether it flips the top bit of each byte of A, for an instruction of the other signedness.
    flips: bool

    def flips_a(self) -> bool:
        return self.flips

    def for_flipped_a(self) -> Self:
        return replace(self, flips=not self.flips)

    def accumulate(
        self,
        k: KernelBuilder,
        acc: Accumulators,
        a: ATile,
        b: BPanel,
        span: KRange,
        prefetchers: Sequence[Prefetcher] = (),
    ) -> None:
        layout = self.layout
        lanes = k.machine.lanes
        rows = range(len(a.rows))
        wide = Accumulators(k, [[_resized(x, lanes) for x in acc.row(row)] for row in rows])
        if layout.corrections is not None:
            starts = (b.number * (layout.group_bytes // GROUP) + x.start for x in b.lanes)
            corrections = [k.memory(layout.corrections).load(start, lanes) for start in starts]
            for row in rows:
                wide.add_to_row(row, corrections)

        for run in innermost_runs(k, wide, span):
            for step in unrolled_steps(k, wide, run, self.instruction.unroll, prefetchers):
                groups = [step.a + n * GROUP for n in range(layout.chain)]
                self._add_groups(k, wide, a, groups, b, step.b)
            if layout.tail:
                end = run.start.after(run.terms, run.loops[0])
                groups = [run.start.a + first for first in layout.tail]
                self._add_groups(k, wide, a, groups, b, end.b)

        if (outliers := layout.outliers) is not None:
            starts_of_panels = k.memory(outliers.starts)
            places = k.memory(outliers.places)
            first, stop = (k.as_index(starts_of_panels.load(b.number + n, 1)) for n in (0, 1))
            for n in k.range(first, stop):
                group = sum(
                    k.as_index(places.load(n * len(outliers.strides) + level, 1)) * stride
                    for level, stride in enumerate(outliers.strides)
                )
                weights = replace(b, memory=k.memory(outliers.weights), start=0)
                self._add_groups(k, wide, a, [group], weights, n * layout.group_bytes)

        for row in rows:
            for n, x in enumerate(wide.row(row)):
                acc[row, n] = _resized(x, b.lanes[n].width)

    def _add_groups(
        self,
        k: KernelBuilder,
        acc: Accumulators,
        a: ATile,
        groups: Sequence[Size],
        b: BPanel,
        offset: Size,
    ) -> None:
        """Multiplies the groups at these offsets in A by the weights from ``offset`` on."""
        instruction = self.instruction
        lanes = k.machine.lanes
        pitch = self.layout.group_bytes
        columns = []
        for first in (b.start + offset + x.start * GROUP for x in b.lanes):
            planes = range(len(groups) * instruction.planes)
            stored = (b.memory.load(first + n * pitch, lanes * GROUP) for n in planes)
            columns.append([factor for x in stored for factor in instruction.factors(x, True)])
        for row, start in enumerate(a.rows):
            factors: list[Vector] = []
            for group in groups:
                x = a.memory.load(start + group, GROUP).bitcast("i32").broadcast(lanes)
                x = x ^ TOP_BITS if self.flips else x
                factors += instruction.factors(x, False) * instruction.planes
            for n, column_factors in enumerate(columns):
                pairs = list(zip(factors, column_factors, strict=True))
                acc[row, n] = instruction.add_products(acc[row, n], pairs)

    def __str__(self) -> str:
        return str(self.instruction)
