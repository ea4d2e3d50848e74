"""Elementwise work that has no producer to fuse into, and copies, padding and concatenation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from torchlin_ir.size import Dim, Size, bounds, ceil_div, minimum, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.arithmetic import side_by_side
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.graph.expression import Expr, Load, loads, nodes, regrouped
from torchlin_schedule.graph.expression import views as views_of
from torchlin_schedule.graph.layout import View, common_runs, estimate, refined
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.tasks import along, contiguous_tail, share, task_count

_SHORT_EXPRESSION = 8


@dataclass(frozen=True)
class Part:
    """``expr`` is written to ``out``, which may be a slice of its buffer."""

    expr: Expr
    out: Load


def _emit_transposing(kernel: Kernel, expr: Expr, out: Load, tasks: Size) -> None:
    """The axes are: outer, contiguous in ``out``, contiguous in the input."""
    outer, columns, rows = out.view.shape
    side = kernel.machine.lanes
    counts = [outer, ceil_div(rows, side), ceil_div(columns, side)]
    turned = out.through(out.view.permuted([0, 2, 1]))

    def square(number: Size) -> None:
        at, row, column = kernel.coordinates(number, counts)
        down, across = Lanes.at(row * side, rows, side), Lanes.at(column * side, columns, side)
        sources = (minimum(across.start + n, columns - 1) for n in range(side))
        lines = [kernel.evaluate(expr, [at, source], down, {}) for source in sources]
        for n, line in enumerate(vector.transposed(lines)):
            write = partial(kernel.write, turned, [at, down.start + n], across, line)
            kernel.when(down.active is None or kernel.less(n, down.active), write)

    kernel.loop(*share(kernel, product(counts), tasks), square)


def _transposing_groups(
    views: Sequence[View], inner: Sequence[int], side: int
) -> list[Sequence[int]] | None:
    """The axes for ``_emit_transposing``, if the one input is strided along ``inner``."""
    if len(views) != 2 or not inner or views[1].stride(inner[-1]) in (0, 1):
        return None
    outer = [n for n in views[0].order() if n not in inner]
    # A short row, such as the taps of a filter, goes on into the axes before it.
    while (
        estimate(product(views[0].shape[n] for n in inner)) < side
        and outer
        and views[1].stride(outer[-1]) != 1
        and views[0].grouped([[outer[-1], *inner]]).is_unit(0)
    ):
        inner = [outer.pop(), *inner]
    rest = [n for n in views[1].order() if n not in inner]
    along_input = rest[len(rest) - contiguous_tail(views, rest) :]
    groups = [
        [n for n in views[0].order() if n in rest and n not in along_input],
        inner,
        along_input,
    ]
    source = views[1].grouped(groups)
    fills_a_square = all(isinstance(size, Dim) or size >= side for size in source.shape[1:])
    return groups if fills_a_square and source.stride(2) == 1 else None


def _emit_part(kernel: Kernel, part: Part, tasks: Size) -> None:
    views = [part.out.view, *views_of(part.expr)]
    runs = common_runs(part.out.view.shape, views)
    assert runs is not None
    views = [refined(view, runs) for view in views]
    order = views[0].order()
    inner = contiguous_tail(views, order)
    if inner and not views[0].grouped([order[:-inner], order[-inner:]]).is_unit(-1):
        inner = 0  # A slab that is one element thick.
    groups: list[Sequence[int]] = [order[: len(order) - inner], order[len(order) - inner :]]
    if part.expr.element == "f32" and len(nodes(part.expr)) <= _SHORT_EXPRESSION:
        groups = _transposing_groups(views, groups[1], kernel.machine.lanes) or groups
    expr = regrouped(part.expr, lambda view: refined(view, runs).grouped(groups))
    out = part.out.through(views[0].grouped(groups))
    if len(groups) == 3:
        _emit_transposing(kernel, expr, out, tasks)
        return
    rows, columns = out.view.shape
    only_bytes = all(node.element == "i8" for node in nodes(expr))
    in_sequence = all(leaf.view.is_unit(-1) for leaf in loads(expr))
    width = kernel.machine.lanes * (4 if only_bytes and in_sequence else 1)
    if (
        all(leaf.view.stride(-1) in (0, 1) for leaf in loads(expr))
        and estimate(columns) >= 4 * width
    ):
        width *= side_by_side(expr)

    def step(row: Size, lanes: Lanes) -> None:
        kernel.write(out, [row], lanes, kernel.evaluate(expr, [row], lanes, {}))

    if estimate(rows) >= estimate(tasks):
        kernel.loop(
            *share(kernel, rows, tasks),
            lambda row: along(kernel, columns, width, partial(step, row)),
        )
        return
    whole = columns // width
    rest = columns - whole * width

    def long_row(row: Size) -> None:
        kernel.loop(*share(kernel, whole, tasks), lambda n: step(row, Lanes(n * width, width)))
        if rest != 0:
            tail = (
                Lanes(whole * width, width, rest)
                if isinstance(rest, Dim)
                else Lanes(whole * width, rest)
            )
            kernel.when(kernel.less(kernel.task, minimum(rest, 1)), lambda: step(row, tail))

    kernel.loop(0, rows, long_row)


@dataclass(frozen=True)
class Parts:
    parts: tuple[Part, ...]
    tasks: Size

    def task(self, kernel: Kernel) -> None:
        for part in self.parts:
            count = product(part.out.view.shape)
            if bounds(count)[1] > 0:
                kernel.when(kernel.less(0, count), partial(_emit_part, kernel, part, self.tasks))


def parts_step(kind: str, parts: Sequence[Part]) -> Step:
    """One kernel that writes ``parts`` of one buffer."""
    outs = [part.out for part in parts]
    tasks = task_count(sum(product(out.view.shape) for out in outs))
    exprs = [part.expr for part in parts]
    return Step(kind, Parts(tuple(parts), tasks), outs, tasks, (), exprs)
