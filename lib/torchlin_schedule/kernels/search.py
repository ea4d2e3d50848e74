"""Binary searches, many side by side, so that none waits for its loads or mispredicts a branch.

    for each few vectors of values of this task:
        for each bit of the length:  gather the middles, and halve every lane's range
        result = epilogue(the starts of the ranges)

Each lane looks at the same elements as a search on its own, even where they are not in order.
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import ceil_div, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, Load
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, splat, where, zeros


@dataclass(frozen=True)
class Sorted:
    """Rows in ascending order, each contiguous, and how a value is placed in one."""

    rows: Load
    #: Whether a value goes after the elements that equal it.
    right: bool
    unsigned: bool


@dataclass(frozen=True)
class SearchKernel(Fused):
    """``values`` views [row, value]."""

    ordered: Sorted
    values: Expr

    def _comparable(self, x: Vector) -> Vector:
        if self.ordered.unsigned:
            return x ^ -(1 << int(x.element[1:]) - 1)
        return x.widened(self.values.element)

    def task(self, k: KernelBuilder) -> None:
        rows, count = self.epilogue.out.view.shape
        width = tuning.SEARCH_VECTORS * k.machine.lanes
        size = splat(k.index(self.ordered.rows.view.shape[1]), 1)
        steps = k.as_index(64 - size.apply("math.ctlz"))
        for row, block in k.share_grid([rows, ceil_div(count, width)]):
            lanes = Lanes.at(block * width, count, width)
            if isinstance(count, int) and count < width:  # A loop carries a power of two whole.
                lanes = Lanes(0, 1 << (count - 1).bit_length(), count)
            line = k.tensor(self.ordered.rows)[row]
            memory = line.memory.after(line.view.offset)
            wanted = self._comparable(k.evaluate(self.values, [row], lanes))
            low = k.var(zeros(lanes.width, "i64"))
            high = k.var(size.broadcast(lanes.width))
            for _ in k.range(steps):
                # A lane that has finished looks at the first element, and stays.
                is_open = low.value < high.value
                middle = (low.value + high.value) >> 1
                place = where(is_open, middle, 0)
                found = self._comparable(memory.gather(place, lanes.active))
                follows = found > wanted if self.ordered.right else found >= wanted
                high.value = where(follows, middle, high.value)
                low.value = where(is_open, where(follows, low.value, middle + 1), low.value)
            k.finish(self.epilogue, [row], lanes, low.value)


class Search(Job):
    def __init__(self, shape: Shape, ordered: Sorted, values: Expr) -> None:
        super().__init__(shape, range(2), "i64")
        self.ordered = ordered
        self.values = values

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        kernel = SearchKernel(self.ordered, self.values, epilogue=epilogue)
        tasks = task_count(product(self.shape) * tuning.TYPICAL_LOOP_STEPS)
        return [Step("search", kernel, [epilogue.out], tasks, (), [self.values, epilogue.expr])]
