"""Two kernels in one, where the second reads the rows that the first writes.

for each few rows of this task:
    the first kernel, and then the second, while they are in L1
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size, maximum
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.traits import ByRows
from torchlin_schedule.tiles.builder import KernelBuilder


@dataclass(frozen=True)
class InTurns(Kernel):
    first: ByRows
    second: ByRows
    rows: Size

    def task(self, k: KernelBuilder) -> None:
        start, stop = k.share_of(self.rows)
        for some in k.blocks(maximum(stop - start, 0), k.machine.lanes):
            first = k.pin(start + some.start)
            for kernel in self.first, self.second:
                kernel.compute_rows(k, first, first + some.size)
