"""Adds windows into an image, as ``fold`` and Col2Im do.

for each plane of this task:
    clear it
    for each tap, and each row of the windows whose tap falls on the plane:  plane += that row
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size, ceil_div, maximum, minimum, product
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import zeros


@dataclass(frozen=True)
class Fold(Kernel):
    """``columns`` is [plane, taps..., windows...], and ``out`` [plane, cells...]."""

    columns: Load
    out: Load
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[int, ...]

    def _cell(self, axis: int, window: Size, tap: Size) -> Size:
        return window * self.strides[axis] + tap * self.dilations[axis] - self.before[axis]

    def _inside(self, k: KernelBuilder, axis: int, tap: Size, counts: Shape) -> Span:
        """Finds the windows along an axis whose tap falls on the plane."""
        origin, size = self._cell(axis, 0, tap), self.out.view.shape[1 + axis]
        first, end = (ceil_div(maximum(n - origin, 0), self.strides[axis]) for n in (0, size))
        return Span(k.pin(first), k.pin(maximum(minimum(end, counts[axis]) - first, 0)))

    def task(self, k: KernelBuilder) -> None:
        planes, *sizes = self.out.view.shape
        rank = len(sizes)
        kernel, counts = self.columns.view.shape[1:-rank], self.columns.view.shape[-rank:]
        width = k.machine.width_of(self.out.element)
        flat = k.tensor(self.out.through(self.out.view.grouped([[0], range(1, 1 + rank)])))
        for plane in k.share(planes):
            for lanes in k.vectors(product(sizes), width):
                flat[plane].store(lanes, zeros(lanes.width, self.out.element))
            for taps in k.grid(kernel):
                *outer, last = (self._inside(k, n, tap, counts) for n, tap in enumerate(taps))
                for steps in k.grid([span.size for span in outer]):
                    at = [span.start + n for span, n in zip(outer, steps, strict=True)]
                    row = k.tensor(self.columns)[plane, *taps, *at]
                    out = k.tensor(self.out)[plane, *map(self._cell, range(rank), at, taps)]
                    for lanes in k.vectors(last.size, width if self.strides[-1] == 1 else 1):
                        windows = lanes.shifted(last.start)
                        first = self._cell(-1, windows.start, taps[-1])
                        cells = Lanes(first, lanes.width, lanes.active)
                        out.store(cells, out.load(cells) + row.load(windows))


def fold_step(kernel: Fold) -> Step:
    tasks = task_count(product(kernel.columns.view.shape))
    return Step("fold", kernel, [kernel.out], tasks)
