"""Reads at computed places, with vectors along an axis that is read straight through.

Resizing, reflected padding and gathers are such reads. Channels stay last across them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from torch_mlir import ir

from torchlin_ir.size import Size, product
from torchlin_schedule.emitting.executables import Program
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Expr, Load, nodes, viewed
from torchlin_schedule.graph.job import Epilogue, Job
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.kernels.elementwise import along, share, task_count
from torchlin_schedule.reading.body import DIVISIONS


def axes_along(read: Expr, loop: int) -> list[int]:
    """The axes of an "extract" whose index is just ``loop``."""
    return [n for n, arg in enumerate(read.args) if arg.op == "position" and arg.detail == loop]


def passes_through(body: Expr, loop: int) -> bool:
    """Whether no index is computed from ``loop``, so that whole vectors can be read along it."""
    varying: set[Expr] = set()
    for node in nodes(body):
        straight = axes_along(node, loop) if node.op == "extract" else []
        others = [arg for n, arg in enumerate(node.args) if n not in straight]
        if len(straight) > 1 or any(x.op == "position" and x.detail == loop for x in others):
            return False
        if varying.intersection(others) and (node.op == "extract" or node.op in DIVISIONS):
            return False
        moves = isinstance(node, Load) and node.view.varies(loop)
        if straight or moves or varying.intersection(others):
            varying.add(node)
    return body in varying


class LookUp(Job):
    """``body`` passes through the last axis in ``order``. Its loads are views of ``shape``."""

    def __init__(
        self, shape: Shape, order: Sequence[int], body: Expr, sources: Mapping[ir.Value, Load]
    ) -> None:
        super().__init__(shape, order, body.element)
        permuted = viewed(body, lambda view: view.permuted(order))
        assert permuted is not None
        self.body, self.sources = permuted, sources
        self.reads = {node: node for node in nodes(permuted) if node.op == "extract"}

    def emit(self, program: Program, epilogue: Epilogue) -> None:
        *outer, _ = (self.shape[axis] for axis in self.order)
        epilogue = epilogue.viewed(lambda view: view.permuted(self.order))
        tasks = task_count(product(self.shape))

        def body(kernel: Kernel) -> None:
            def line(number: Size) -> None:
                self._line(kernel, kernel.coordinates(number, outer), epilogue)

            kernel.loop(*share(kernel, product(outer), tasks), line)

        program.run("look_up", tasks, epilogue.out.buffer, body)

    def _line(self, kernel: Kernel, at: list[Size], epilogue: Epilogue) -> None:
        position = dict(zip(self.order, [*at, 0], strict=True))
        starts: dict[Expr, Size] = {}

        def evaluate(root: Expr, lanes: Lanes) -> Vector:
            given = {}
            for node in nodes(root, self.reads):
                if node.op == "position":
                    given[node] = kernel.number(position[node.detail], "i64", lanes.width)
                elif node.op == "extract":
                    step = len(axes_along(node, self.order[-1]))
                    memory = kernel.memory(self.sources[node.detail].buffer)
                    start = starts[node] + lanes.start * step
                    given[node] = memory.load(start, lanes.width, lanes.active, step)
            return kernel.evaluate(root, at, lanes, given)

        def index(node: Expr) -> Size:
            if node.op == "position":
                return position[node.detail]
            return kernel.as_index(evaluate(node, Lanes(0, 1)))

        for read in self.reads:
            view = self.sources[read.detail].view
            starts[read] = kernel.pin(view.address(list(map(index, read.args))))

        def step(lanes: Lanes) -> None:
            epilogue.store(kernel, at, lanes, evaluate(self.body, lanes))

        along(kernel, self.shape[self.order[-1]], kernel.machine.lanes, step)
