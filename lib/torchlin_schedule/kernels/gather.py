"""A gather with an index for each element, which checks the indices as it goes.

    for each block of rows and columns of this task, and each element of it:
        if its index is inside the axis:  out = x[..., index, ...]  else  note the failure

A vector gather is no faster than single loads, and a separate check would read the indices twice.
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size, ceil_div, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load, new_tensor
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Var
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, full, splat, zeros


@dataclass(frozen=True)
class Gather(Kernel):
    """The tensors have two axes or more, and the rows of ``indices`` are contiguous."""

    x: Load
    indices: Load
    out: Load
    axis: int
    #: Whether an index may count from the end.
    negative: bool
    #: For each task, 1 if it met an index that is out of range.
    failures: Load

    def task(self, k: KernelBuilder) -> None:
        *outer, rows, columns = self.out.view.shape
        steps = tuning.GATHER_ROWS, tuning.ELEMENTS_PER_TASK
        failed = k.var(zeros(1, "i32"))
        blocks = ceil_div(rows, steps[0]), ceil_div(columns, steps[1])
        for *at, down, across in k.share_grid([*outer, *blocks]):
            band = k.block(down, steps[0], rows)
            block = k.block(across, steps[1], columns)
            for row in k.range(band.start, band.stop):
                self._row(k, [*at, row, block.start], block.size, failed)
        k.tensor(self.failures).store(Lanes(k.task, 1), failed.value)

    def _row(self, k: KernelBuilder, start: Shape, length: Size, failed: Var[Vector]) -> None:
        view = self.x.view
        size = view.shape[self.axis]
        origin = [0 if n == self.axis else i for n, i in enumerate(start)]
        x = k.memory(self.x.buffer).after(view.address(origin))
        step = 0 if self.axis == len(start) - 1 else view.stride(-1)
        indices, out = (
            k.memory(each.buffer).after(each.view.address(start))
            for each in (self.indices, self.out)
        )
        for column in k.unrolled(0, length, tuning.UNROLL):
            key = indices.load(column, 1)
            key = key if key.element == "i64" else key.cast("extsi", "i64")
            if self.negative:
                key += key >> 63 & splat(k.index(size), 1)
            with k.when(k.is_inside(key, size)):
                place = k.as_index(key) * view.stride(self.axis) + column * step
                out.store(column, x.load(place, 1))
            with k.otherwise():
                failed.value = full(1, 1, "i32")


def gather_step(x: Load, indices: Load, axis: int, negative: bool) -> Step:
    """Makes a step that writes the result, and then the failures of each task."""
    out = new_tensor(x.element, View.dense(indices.view.shape))
    tasks = task_count(product(out.view.shape))
    failures = new_tensor("i32", View.dense([tasks]))
    tensors = [x, indices, out]
    if len(out.view.axes) == 1:
        tensors = [each.through(each.view.grouped([[], [0]])) for each in tensors]
        axis = 1
    kernel = Gather(tensors[0], tensors[1], tensors[2], axis, negative, failures)
    return Step("gather", kernel, [out, failures], tasks)
