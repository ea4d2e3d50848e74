"""Pads a tensor with its own elements, where its contiguous axis is one of those padded.

for each row of the result:  copy the row that it reads in vectors, and its ends one by one
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.borders import BORDERS
from torchlin_ir.size import Size, product
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes


@dataclass(frozen=True)
class BorderPadding(Kernel):
    """The views have two axes or more, and the last is contiguous."""

    x: Load
    out: Load
    before: tuple[int, ...]
    mode: str

    def _source(self, axis: int, index: Size) -> Size:
        size = self.x.view.shape[axis]
        is_padded = size != self.out.view.shape[axis]
        return BORDERS[self.mode](index - self.before[axis], size) if is_padded else index

    def task(self, k: KernelBuilder) -> None:
        *outer, rows, length = self.out.view.shape
        size, start = self.x.view.shape[-1], self.before[-1]
        ends = [*range(start), *(start + size + n for n in range(int(length - size - start)))]
        sources = [k.pin(self._source(-1, column)) for column in ends]
        for at in k.share_grid(outer):
            plane = k.tensor(self.x)[[self._source(n, i) for n, i in enumerate(at)]].in_register()
            for row in k.range(rows):
                x, out = plane[k.pin(self._source(-2, row))], k.tensor(self.out)[*at, row]
                for lanes in k.vectors(size, k.machine.lanes):
                    out.store(lanes.shifted(start), x.load(lanes))
                for column, source in zip(ends, sources, strict=True):
                    out.store(Lanes(column, 1), x.load(Lanes(source, 1)))


def border_step(kernel: BorderPadding) -> Step:
    tasks = task_count(product(kernel.out.view.shape))
    return Step("pad", kernel, [kernel.out], tasks, [kernel.mode])
