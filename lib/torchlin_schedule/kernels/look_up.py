"""Reads at computed places, with vectors along an axis that is read straight through.

Resizing, reflected padding and gathers are such reads. Channels stay last across them.

    for each line of this task:
        find where each read starts
        for each vector of the line:  result = epilogue(body(the reads))
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_ir.size import product
from torchlin_schedule.graph.expression import Expr, Leaf, nodes, permuted, views
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes


def _is_straight(index: Expr, loop: int) -> bool:
    return isinstance(index, Leaf) and index.op == "position" and index.view.stride(loop) == 1


def axes_along(read: Expr, loop: int) -> list[int]:
    """Lists the axes of an "extract" whose index steps along with ``loop``."""
    return [n for n, index in enumerate(read.args) if _is_straight(index, loop)]


def passes_through(body: Expr, loop: int) -> bool:
    """Tells whether no index is computed from ``loop``, so that vectors can be read along it."""
    reads = [node for node in nodes(body) if node.op == "extract"]
    others = (index for read in reads for index in read.args if not _is_straight(index, loop))
    is_simple = all(len(axes_along(read, loop)) <= 1 for read in reads)
    return is_simple and not any(view.varies(loop) for index in others for view in views(index))


class LookUp(Job):
    """``body`` passes through the last axis in ``order``. Its views are of ``shape``."""

    def __init__(self, shape: Shape, order: Sequence[int], body: Expr) -> None:
        super().__init__(shape, order, body.element)
        self.body = body

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        kernel = LookUpKernel(
            permuted(self.body, self.order), epilogue=epilogue.permuted(self.order)
        )
        tasks = task_count(product(self.shape))
        return [Step("look_up", kernel, [epilogue.out], tasks, (), [epilogue.expr])]


@dataclass(frozen=True)
class LookUpKernel(Fused):
    body: Expr

    def task(self, k: KernelBuilder) -> None:
        *outer, length = self.epilogue.out.view.shape
        # A read that a pass has pointed at packed weights may have no stride, and is gathered.
        reads = [x for x in nodes(self.body) if x.op == "extract" and passes_through(x, -1)]
        outermost = [node for node in nodes(self.body, reads) if node in reads]
        indices = list(dict.fromkeys(index for read in reads for index in read.args))
        for line in k.share_grid(outer):
            found = k.evaluate_all(indices, line, Lanes(0, 1), {})
            places = dict(zip(indices, map(k.as_index, found), strict=True))
            starts = [k.pin(x.detail.view.address([places[i] for i in x.args])) for x in outermost]
            for lanes in k.vectors(length, k.machine.lanes):
                given = {}
                for read, start in zip(outermost, starts, strict=True):
                    stride = sum(read.detail.view.stride(axis) for axis in axes_along(read, -1))
                    memory = k.memory(read.detail.buffer)
                    first = start + lanes.start * stride
                    given[read] = memory.load(first, lanes.width, lanes.active, stride)
                k.finish(self.epilogue, line, lanes, k.evaluate(self.body, line, lanes, given))
