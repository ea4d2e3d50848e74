"""Reads at computed places, with vectors along an axis that is read straight through.

Resizing, reflected padding and gathers are such reads. Channels stay last across them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_ir.size import Size, product
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.graph.expression import Expr, Leaf, nodes, regrouped, views
from torchlin_schedule.graph.job import Epilogue, Job, Packing
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.tasks import along, share, task_count
from torchlin_schedule.machine import Machine


def _is_straight(index: Expr, loop: int) -> bool:
    return isinstance(index, Leaf) and index.op == "position" and index.view.stride(loop) == 1


def axes_along(read: Expr, loop: int) -> list[int]:
    """The axes of an "extract" whose index steps along with ``loop``."""
    return [n for n, index in enumerate(read.args) if _is_straight(index, loop)]


def passes_through(body: Expr, loop: int) -> bool:
    """Whether no index is computed from ``loop``, so that whole vectors can be read along it."""
    reads = [node for node in nodes(body) if node.op == "extract"]
    others = (index for read in reads for index in read.args if not _is_straight(index, loop))
    is_simple = all(len(axes_along(read, loop)) <= 1 for read in reads)
    return is_simple and not any(view.varies(loop) for index in others for view in views(index))


class LookUp(Job):
    """``body`` passes through the last axis in ``order``. Its views are of ``shape``."""

    def __init__(self, shape: Shape, order: Sequence[int], body: Expr) -> None:
        super().__init__(shape, order, body.element)
        self.body = body

    def steps(self, machine: Machine, epilogue: Epilogue, packing: Packing) -> list[Step]:
        tasks = task_count(product(self.shape))
        lines = _Lines(
            regrouped(self.body, lambda view: view.permuted(self.order)),
            epilogue.viewed(lambda view: view.permuted(self.order)),
            tasks,
        )
        return [Step("look_up", lines, [epilogue.out], tasks, (), [epilogue.expr])]


@dataclass(frozen=True)
class _Lines:
    body: Expr
    epilogue: Epilogue
    tasks: Size

    def task(self, kernel: Kernel) -> None:
        outer = self.epilogue.out.view.shape[:-1]
        lines = share(kernel, product(outer), self.tasks)
        kernel.loop(*lines, lambda n: self._line(kernel, kernel.coordinates(n, outer)))

    def _line(self, kernel: Kernel, at: list[Size]) -> None:
        """What is the same all along the line, above all where each read starts, is found once."""
        reads = [node for node in nodes(self.body) if node.op == "extract"]
        indices = dict.fromkeys(index for read in reads for index in read.args)
        found = kernel.evaluate_all(list(indices), at, Lanes(0, 1), {})
        places = dict(zip(indices, map(kernel.as_index, found), strict=True))
        starts = {x: kernel.pin(x.detail.view.address([places[i] for i in x.args])) for x in reads}
        outermost = [node for node in nodes(self.body, starts) if node in starts]

        def step(lanes: Lanes) -> None:
            given = {}
            for read in outermost:
                stride = sum(read.detail.view.stride(axis) for axis in axes_along(read, -1))
                start, memory = (
                    starts[read] + lanes.start * stride,
                    kernel.memory(read.detail.buffer),
                )
                given[read] = memory.load(start, lanes.width, lanes.active, stride)
            kernel.finish(self.epilogue, at, lanes, kernel.evaluate(self.body, at, lanes, given))

        along(kernel, self.epilogue.out.view.shape[-1], kernel.machine.lanes, step)
