"""A scatter that applies its updates in turn, in the memory of the tensor that they change.

    for each outer index and each part of the columns, of this task:
        for each update, if its key is inside the tensor:
            out[key] = combine(out[key], update)

No two tasks touch one element, and each keeps the order of the updates.
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size, ceil_div, maximum, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Expr, Load
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes


@dataclass(frozen=True)
class Scatter(Kernel):
    """``keys`` and ``updates`` are views of [outer, update, column]. ``out`` has places there."""

    keys: Load
    updates: Expr
    out: Load
    #: The op on the old value and the update, or None if the update replaces it.
    combiner: str | None

    @property
    def parts(self) -> int:
        """Counts the tasks that share the columns."""
        outer, _, columns = map(estimate, self.keys.view.shape)
        most = ceil_div(tuning.SCATTER_MOST_PARTS, max(outer, 1))
        return min(max(columns // tuning.SCATTER_COLUMNS, 1), most)

    def task(self, k: KernelBuilder) -> None:
        outer, count, columns = self.keys.view.shape
        line = per_line("f32")
        each = ceil_div(columns, line * self.parts) * line
        for row, part in k.share_grid([outer, self.parts]):
            first = k.pin(minimum(part * each, columns))
            length = columns if self.parts == 1 else k.pin(minimum(each, columns - first))
            for update in k.range(count * minimum(length, 1)):
                if self.keys.view.varies(2):
                    for column in k.range(first, first + length):
                        self._apply(k, row, update, column, 1)
                else:
                    self._apply(k, row, update, first, length)

    def _apply(self, k: KernelBuilder, row: Size, update: Size, first: Size, length: Size) -> None:
        """Applies an update to ``length`` columns that have one key."""
        key = k.as_index(k.tensor(self.keys)[row, update].load(Lanes(first, 1)), -float("inf"))
        with k.when(k.less(-1, key)), k.when(k.less(key, self.out.view.shape[1])):
            out = k.tensor(self.out)[row, key]
            for vector in k.vectors(length, k.machine.lanes):
                lanes = vector.shifted(first)
                x = k.evaluate(self.updates, [row, update], lanes)
                out.store(lanes, out.load(lanes).apply(self.combiner, x) if self.combiner else x)


def scatter_step(kernel: Scatter) -> Step:
    shape = kernel.keys.view.shape
    tasks = minimum(task_count(product(shape)), maximum(shape[0] * kernel.parts, 1))
    choices = [(kernel.combiner or "replace").removeprefix("arith.")]
    return Step("scatter", kernel, [kernel.out], tasks, choices, [kernel.updates])
