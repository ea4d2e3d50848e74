"""Two kernels that only the packing of weights at load needs. Each is one task."""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.memory import Memory


def _copy(k: KernelBuilder, source: Memory, target: Memory, size: Size) -> None:
    for lanes in k.masked_vectors(size, 4 * k.machine.lanes):
        target.store(lanes.start, source.load(lanes.start, lanes.width, lanes.active), lanes.active)


@dataclass(frozen=True)
class CopyBytes(Kernel):
    """Fills a buffer with the bytes of one that has other elements."""

    source: Buffer
    out: Buffer
    size: int

    def task(self, k: KernelBuilder) -> None:
        _copy(k, k.memory(self.source).as_type("i8"), k.memory(self.out).as_type("i8"), self.size)


@dataclass(frozen=True)
class CompressRows(Kernel):
    """Copies the rows that ``mask`` keeps to the start of ``out``, and touches no more."""

    source: Buffer
    mask: Buffer
    out: Buffer
    rows: int
    row_bytes: int

    def task(self, k: KernelBuilder) -> None:
        source, out = k.memory(self.source).as_type("i8"), k.memory(self.out).as_type("i8")
        count = k.var(k.scalar(0))
        for row in k.range(self.rows):
            with k.when(k.memory(self.mask).load(row, 1).any()):
                place = out.as_type("i8", k.symbol(count.value.value) * self.row_bytes)
                _copy(k, source.as_type("i8", row * self.row_bytes), place, self.row_bytes)
                count.value += 1
