"""Reduces runs of rows whose ends are data, as an embedding bag does.

    for each run of this task, and each few vectors of columns:
        for each row of the run:  totals = combine(totals, terms)
        result = epilogue(totals)

The terms are an expression, so the rows of a bag are read straight from their table.
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size, bounds, maximum, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Expr, Load, nodes
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.kernels.combiners import Combiner
from torchlin_schedule.kernels.look_up import axes_along
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes


@dataclass(frozen=True)
class SegmentKernel(Fused):
    """``terms`` views [outer, row, column], and ``offsets`` [outer, run]."""

    terms: Expr
    rows: Size
    offsets: Load
    combiner: Combiner

    def task(self, k: KernelBuilder) -> None:
        outer, runs, columns = self.epilogue.out.view.shape
        combiner = self.combiner
        for at, run in k.share_grid([outer, runs]):
            offsets = (k.tensor(self.offsets)[at].load(Lanes(run + n, 1)) for n in (0, 1))
            first, end = (
                minimum(k.as_index(x.apply("arith.maxsi", 0)), self.rows) for x in offsets
            )
            for lanes in k.wide_vectors(columns, k.machine.registers // 4):
                totals = k.vars(combiner.neutral(lanes.width))
                for row in k.range(first, end):
                    self._prefetch(k, [at, minimum(row + tuning.ROWS_LEAD, self.rows - 1)], lanes)
                    terms = combiner.unpack(k.evaluate(self.terms, [at, row], lanes))
                    combined = combiner([total.value for total in totals], terms)
                    for total, x in zip(totals, combined, strict=True):
                        total.value = x
                result = combiner.pack([total.value for total in totals])
                k.finish(self.epilogue, [at, run], lanes, result)

    def _prefetch(self, k: KernelBuilder, index: Shape, lanes: Lanes) -> None:
        """Starts to fetch the rows that a later term reads from a table."""
        for read in (node for node in nodes(self.terms) if node.op == "extract"):
            table = read.detail
            is_small = bounds(table.buffer.bytes)[1] <= tuning.L1_BYTES
            if is_small or [table.view.stride(n) for n in axes_along(read, -1)] != [1]:
                continue
            place = k.evaluate_all(read.args, index, Lanes(lanes.start, 1), {})
            start = table.view.address(list(map(k.as_index, place)))
            for column in range(0, lanes.width, per_line(table.element)):
                k.memory(table.buffer).prefetch(start + column, level=1)


class SegmentReduction(Job):
    def __init__(self, space: Shape, terms: Expr, offsets: Load, combiner: Combiner) -> None:
        outer, self.rows, columns = space
        super().__init__([outer, offsets.view.shape[1] - 1, columns], range(3), terms.element)
        self.terms = terms
        self.offsets = offsets
        self.combiner = combiner

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        outer, runs, columns = self.shape
        kernel = SegmentKernel(
            self.terms, self.rows, self.offsets, self.combiner, epilogue=epilogue
        )
        tasks = minimum(task_count(outer * (self.rows + runs) * columns), maximum(outer * runs, 1))
        fused = [self.terms, epilogue.expr]
        return [Step("segments", kernel, [epilogue.out], tasks, [self.combiner.name], fused)]
