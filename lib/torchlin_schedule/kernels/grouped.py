"""The grouped GEMM of a mixture of experts: each group of rows has its own weights.

    task: one of the groups that have rows, and a piece of its work
    find that group's number, its first row and its count of rows
    few rows?  the GEMV  else  the GEMM      on those rows, and that group's weights

Both are the kernels of an ordinary product whose M is dynamic. Rows after the last group give 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import MAX_SIZE, Dim, Size, ceil_div, maximum, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import filled_up
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Buffer, Expr, Load, new_tensor, replaced, views
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue, Kernel, Store
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.template import local_size
from torchlin_schedule.kernels.elementwise import elementwise_step
from torchlin_schedule.kernels.gemm.driver import Gemm
from torchlin_schedule.kernels.gemm.gemv import Gemv, GemvOrGemm
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import at_least, at_most, full, splat, where, zeros


class Group(NamedTuple):
    """The group that a task works on. The kernel finds these sizes when it runs."""

    number: Dim
    first: Dim
    rows: Dim

    @staticmethod
    def among(count: int) -> Group:
        return Group(local_size(0, count), local_size(0, MAX_SIZE), local_size(1, MAX_SIZE))

    def rows_of(self, view: View) -> View:
        """Cuts the first axis of ``view``, which has one stride, down to the group."""
        rows = View.strided([self.rows], [view.stride(0)])
        return View((*rows.axes, *view.axes[1:]), view.offset + self.first * view.stride(0))


class StackedWeights(NamedTuple):
    """A constant that holds the packed weights of all groups, ``pitch`` apart."""

    buffer: Buffer
    pitch: int


@dataclass(frozen=True)
class GroupedGemm(Kernel):
    group: Group
    ends: Load
    #: For one group. They read the first part of each of ``stacks``.
    gemv: Gemv
    gemm: Gemm
    stacks: tuple[StackedWeights, ...]
    #: Over all rows, as [M, N].
    epilogue: Epilogue

    @property
    def grid(self) -> list[Size]:
        """Counts the groups that may have rows, with one for the rest, and the pieces."""
        slots = maximum(minimum(self.ends.view.shape[0] + 1, self.epilogue.out.view.shape[0]), 1)
        pieces = maximum(tuning.MOST_TASKS // slots, tuning.GROUP_PIECES)
        return [slots, minimum(pieces, self.gemv.config.tasks)]

    def task(self, k: KernelBuilder) -> None:
        slots, pieces = self.grid
        slot, piece = k.coordinates(k.task, [slots, pieces])
        number, first, rows = found = self._find(k, slot)
        with k.when(k.less(number, self.ends.view.shape[0])):
            for own, size in zip(self.group, found, strict=True):
                k.define(own, size)
            for buffer, pitch in self.stacks:
                k.bind(buffer, k.memory(buffer).after(number * pitch))
            self._multiply(k, piece, pieces)
        with k.otherwise(), k.as_task(piece, pieces):
            for row in k.share(rows):
                for lanes in k.vectors(self.epilogue.out.view.shape[1], k.machine.lanes):
                    k.finish(self.epilogue, [first + row], lanes, zeros(lanes.width))

    def _find(self, k: KernelBuilder, slot: Size) -> list[Size]:
        """Finds the ``slot``-th group that has rows. After the last comes the rest, once."""
        ends = k.tensor(self.ends)
        (count,) = ends.shape
        total = splat(k.index(self.epilogue.out.view.shape[0]), 1)
        zero = zeros(1, "i64")
        number, first, rows, start = k.vars([full(int(count), 1, "i64"), zero, zero, zero])
        to_pass = k.var(splat(k.index(slot), 1))
        for n in k.range(count):
            end = at_most(at_least(ends.load(Lanes(n, 1)), start.value), total)
            with k.when(end > start.value):
                with k.when(to_pass.value.equals(0)):
                    number.value = splat(k.index(n), 1)
                    first.value = start.value
                    rows.value = end - start.value
                to_pass.value -= 1
            start.value = end
        is_rest = to_pass.value.equals(0)
        first.value = where(is_rest, start.value, first.value)
        rows.value = where(is_rest, total - start.value, rows.value)
        return [k.as_index(x.value) for x in (number, first, rows)]

    def _multiply(self, k: KernelBuilder, piece: Size, pieces: Size) -> None:
        with k.as_task(piece, pieces):
            with k.when(k.less(self.gemv.config.rows, self.group.rows)):
                tasks = k.pin(product(self.gemm.grid))
                for task in k.share(tasks):
                    with k.as_task(task, tasks):
                        self.gemm.task(k)
            with k.otherwise():
                replace(self.gemv, config=replace(self.gemv.config, tasks=pieces)).task(k)


def _stacked(first: Step, others: Iterable[Step]) -> tuple[StackedWeights, ...]:
    """Joins the constants in which equal steps differ, in the buffers of the first."""
    stacks: dict[Buffer, list[Array]] = {}
    for step in others:
        assert step.template.key == first.template.key
        for own, other in zip(first.reads, step.reads, strict=True):
            if own is not other:
                assert own.array is not None and other.array is not None
                stacks.setdefault(own, [own.array]).append(other.array)
    stacked = []
    for buffer, arrays in stacks.items():
        stack = np.stack([filled_up(x, 0, per_line(buffer.element)) for x in arrays])
        buffer.array, buffer.size = stack.reshape(-1), stack.size
        stacked.append(StackedWeights(buffer, stack.shape[1]))
    return tuple(stacked)


def _in_pieces(gemm: Gemm) -> Gemm:
    """Gives each piece a share of the columns, since a group has few rows to share out."""
    config = gemm.config
    blocks = ceil_div(int(gemm.shape[2]), config.nc * tuning.GROUP_PIECES)
    return replace(gemm, config=replace(config, task_columns=blocks * config.nc))


class GroupedProduct(Job):
    """The result is [M, N]. ``product_of`` gives the job for the rows of a group, by its number.

    If the weights are not constant, it is called with ``group.number``.
    """

    def __init__(
        self,
        shape: tuple[Size, int],
        ends: Load,
        group: Group,
        product_of: Callable[[Size], Job],
        has_constants: bool,
    ) -> None:
        super().__init__(shape, [0, 1], "f32")
        self.ends = ends
        self.group = group
        self.product_of = product_of
        self.has_constants = has_constants

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        if any(len(view.axes[0]) > 1 for view in (*views(epilogue.expr), epilogue.out.view)):
            return self._steps_apart(epilogue, context)
        own = epilogue.viewed(self.group.rows_of)
        alone = replace(context, rectified=set())

        def step_of(number: Size) -> Step:
            (step,) = self.product_of(number).steps(own, replace(alone, matrices=[]))
            return step

        count = int(self.ends.view.shape[0])
        first = step_of(0 if self.has_constants else self.group.number)
        stacks = _stacked(first, map(step_of, range(1, count if self.has_constants else 1)))
        both = first.kernel
        assert isinstance(both, GemvOrGemm) and isinstance(both.gemm, Gemm)
        gemm = _in_pieces(both.gemm)
        kernel = GroupedGemm(self.group, self.ends, both.gemv, gemm, stacks, epilogue)
        kind = f"grouped_{first.kind}"
        choices = [f"{count} groups", *first.choices]
        flops = first.flops // self.group.rows * self.shape[0]
        tasks = product(kernel.grid)
        return [Step(kind, kernel, [epilogue.out], tasks, choices, [epilogue.expr], flops)]

    def _steps_apart(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        """Stores the sums first, for an epilogue whose rows cannot be cut anywhere."""
        sums = new_tensor(self.element, self.view)
        result = Expr("argument", self.element)
        rest = Store(replaced(epilogue.expr, {epilogue.result: sums}), epilogue.out)
        bare = self.steps(Epilogue(result, result, sums), context)
        return [*bare, elementwise_step("elementwise", [rest])]
