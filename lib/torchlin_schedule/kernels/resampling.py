"""Resizes along one axis by a wide filter, as antialiasing does, with vectors along another axis.

for each line of this task, and each few vectors of it:
    for each tap with a weight:  acc += weight * the line that the tap reads
    result = epilogue(acc)
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import fma, zeros


class Resampling(Job):
    """``cells`` and ``weights`` are [position along ``axis``, tap]."""

    def __init__(self, x: Load, axis: int, across: int, cells: Load, weights: Load) -> None:
        shape = [cells.view.shape[0] if n == axis else size for n, size in enumerate(x.view.shape)]
        order = [*(n for n in x.view.order() if n != across), across]
        super().__init__(shape, order, weights.element)
        self.operands = x.through(x.view.permuted(order)), order.index(axis), cells, weights

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        kernel = WeightedLines(*self.operands, epilogue=epilogue.permuted(self.order))
        terms = product(self.shape) * kernel.cells.view.shape[1]
        tasks = task_count(terms)
        return [Step("resample", kernel, [epilogue.out], tasks, (), [epilogue.expr], 2 * terms)]


@dataclass(frozen=True)
class WeightedLines(Fused):
    x: Load
    axis: int
    cells: Load
    weights: Load

    def task(self, k: KernelBuilder) -> None:
        *outer, length = self.epilogue.out.view.shape
        width = tuning.ADDITION_CHAINS * k.machine.width_of(self.weights.element)
        for line in k.share_grid(outer):
            cells, weights = (k.tensor(x)[line[self.axis]] for x in (self.cells, self.weights))
            for lanes in k.masked_vectors(length, width):
                total = k.var(zeros(lanes.width, weights.element))
                for tap in k.range(cells.shape[0]):
                    weight = weights.load(Lanes(tap, 1))
                    with k.when(weight.differs_from(0)):
                        cell = k.as_index(cells.load(Lanes(tap, 1)))
                        x = k.tensor(self.x)[*line[: self.axis], cell, *line[self.axis + 1 :]]
                        total.value = fma(
                            x.load_widened(lanes), weight.broadcast(lanes.width), total.value
                        )
                k.finish(self.epilogue, line, lanes, total.value)
