"""A scatter that applies its updates in turn, in the memory of the tensor that they change.

    for each outer index and each part of the columns, of this task:
        for each update, if its key is inside the tensor:
            out[key] = combine(out[key], update)

No two tasks touch one element, and each keeps the order of the updates.
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size, ceil_div, maximum, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Expr, Load, views
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import Shape, estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.combiners import Combiner
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector


@dataclass(frozen=True)
class Scatter(Kernel):
    """``keys`` and ``updates`` are views of [outer, update, column]. ``out`` has places there."""

    count: Size
    keys: Expr
    #: None sets the places to the combiner's neutral value.
    updates: Expr | None
    out: Load
    #: None if an update replaces the old value.
    combiner: Combiner | None

    @property
    def parts(self) -> int:
        """Counts the tasks that share the columns."""
        outer, _, columns = map(estimate, self.out.view.shape)
        most = ceil_div(tuning.SCATTER_MOST_PARTS, max(outer, 1))
        return min(max(columns // tuning.SCATTER_COLUMNS, 1), most)

    def task(self, k: KernelBuilder) -> None:
        outer, _, columns = self.out.view.shape
        line = per_line("f32")
        each = ceil_div(columns, line * self.parts) * line
        for row, part in k.share_grid([outer, self.parts]):
            first = k.pin(minimum(part * each, columns))
            length = columns if self.parts == 1 else k.pin(minimum(each, columns - first))
            count = self.count * minimum(length, 1)
            if any(view.varies(2) for view in views(self.keys)):
                for update in k.range(count):
                    for column in k.unrolled(first, length, tuning.UNROLL):
                        self._apply(k, row, update, column, 1)
            else:
                for update in k.unrolled(0, count, tuning.UNROLL if columns == 1 else 1):
                    self._apply(k, row, update, first, length)

    def _apply(self, k: KernelBuilder, row: Size, update: Size, first: Size, length: Size) -> None:
        """Applies an update to ``length`` columns that have one key."""
        key = k.evaluate(self.keys, [row, update], Lanes(first, 1))
        with k.when(k.is_inside(key, self.out.view.shape[1])):
            out = k.tensor(self.out)[row, k.as_index(key)]
            for vector in k.vectors(length, k.machine.lanes):
                lanes = vector.shifted(first)
                out.store(lanes, self._updated(k, [row, update], lanes, out))

    def _updated(self, k: KernelBuilder, index: Shape, lanes: Lanes, old: Tensor) -> Vector:
        combiner = self.combiner
        if self.updates is None:
            assert combiner is not None
            return combiner.pack(combiner.neutral(lanes.width, zero=-0.0))
        new = k.evaluate(self.updates, index, lanes)
        if combiner is None:
            return new
        return combiner.pack(combiner(combiner.unpack(old.load(lanes)), combiner.unpack(new)))


def scatter_step(kernel: Scatter) -> Step:
    outer, _, columns = kernel.out.view.shape
    tasks = minimum(task_count(outer * kernel.count * columns), maximum(outer * kernel.parts, 1))
    if kernel.updates is None:
        return Step("scatter", kernel, [kernel.out], tasks, ["clear"], [kernel.keys])
    choices = [kernel.combiner.name if kernel.combiner else "replace"]
    return Step("scatter", kernel, [kernel.out], tasks, choices, [kernel.keys, kernel.updates])
