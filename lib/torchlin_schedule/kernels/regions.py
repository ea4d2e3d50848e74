"""Pools bins of regions in images, from a list of taps for each bin's rows and one for its columns.

    for each bin of this task, and each few vectors of channels:
        for each tap of its rows, and each tap of its columns:
            totals = combine(totals, x[image, row, column] * the two weights)
        result = epilogue(totals)

Channels are last, so what a tap costs to find is shared by all of them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from torchlin_ir.size import Size, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.kernels.combiners import Combiner
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, fma


@dataclass(frozen=True)
class Taps:
    """``cells`` and ``weights`` are [region, bin, tap], and ``counts`` is [region, bin].

    A tap whose cell is negative gives 0.
    """

    cells: Load
    weights: Load
    counts: Load

    def each(self, k: KernelBuilder, region: Size, at: Size) -> Iterator[tuple[Size, Vector]]:
        """Loops over the cells and weights of one bin."""
        for tap in k.range(k.as_index(k.tensor(self.counts)[region].load(Lanes(at, 1)))):
            cell, weight = (
                k.tensor(x)[region, at].load(Lanes(tap, 1)) for x in (self.cells, self.weights)
            )
            yield k.as_index(cell, -float("inf")), weight


@dataclass(frozen=True)
class Regions:
    #: [image, row, column, channel]
    x: Load
    images: Load
    rows: Taps
    columns: Taps
    combiner: Combiner


@dataclass(frozen=True)
class RegionKernel(Fused):
    """The result is [region, bin down, bin across, channel]."""

    of: Regions

    def task(self, k: KernelBuilder) -> None:
        *bins, channels = self.epilogue.out.view.shape
        of = self.of
        vectors = k.machine.registers // 4 if of.x.view.is_unit(-1) else 1
        for region, down, across in k.share_grid(bins):
            image = k.tensor(of.x)[k.as_index(k.tensor(of.images).load(Lanes(region, 1)))]
            for lanes in k.wide_vectors(channels, vectors):
                total = k.var(of.combiner.neutral(lanes.width)[0])
                for row, height in of.rows.each(k, region, down):
                    for column, width in of.columns.each(k, region, across):
                        weight = (height * width).broadcast(lanes.width)
                        with k.when((k.scalar(row) | k.scalar(column)) >= 0):
                            x = image[row, column].load_widened(lanes)
                            total.value = self._with(total.value, x, weight)
                        with k.otherwise():
                            total.value = self._with(total.value, weight.like(0), weight.like(0))
                k.finish(self.epilogue, [region, down, across], lanes, total.value)

    def _with(self, total: Vector, x: Vector, weight: Vector) -> Vector:
        combiner = self.of.combiner
        return (
            fma(x, weight, total) if combiner.name == "sum" else combiner([total], [x * weight])[0]
        )


class RegionPooling(Job):
    """``shape`` is [region, channel, bin down, bin across]."""

    def __init__(self, shape: Shape, of: Regions) -> None:
        super().__init__(shape, [0, 2, 3, 1], of.combiner.element)
        self.of = of

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        kernel = RegionKernel(self.of, epilogue=epilogue.permuted(self.order))
        tasks = task_count(product(self.shape) * tuning.TYPICAL_LOOP_STEPS)
        choices = [self.of.combiner.name]
        return [Step("regions", kernel, [epilogue.out], tasks, choices, [epilogue.expr])]
