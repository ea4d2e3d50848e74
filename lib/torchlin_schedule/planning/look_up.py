"""Plans an op that reads at computed places: chooses the axis along which it reads vectors."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_ir.size import product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, Load, nodes, views
from torchlin_schedule.graph.layout import Shape, estimate
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.kernels.look_up import LookUp, axes_along, passes_through
from torchlin_schedule.planning import fusion
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.structured import Access


def _as_job(plan: Plan, body: Expr, shape: Shape) -> Load | None:
    """Makes a job that finds each row once; None if the reads are better fused into their users."""
    reads = [node for node in nodes(body) if node.op == "extract"]
    if not reads:
        return None
    main = max(reads, key=lambda read: estimate(product(read.detail.view.shape)))
    axes = {
        loop: axes_along(main, loop)[0]
        for loop, size in enumerate(shape)
        if size != 1
        and axes_along(main, loop)
        and passes_through(body, loop)
        and all(len(view.axes[loop]) <= 1 for view in views(body))
    }
    view = main.detail.view
    loop = max(axes, key=lambda n: (view.is_unit(axes[n]), estimate(shape[n])), default=None)
    if loop is None:
        return None
    if view.is_unit(axes[loop]):
        if len(reads) == 1 and len(nodes(main)) <= tuning.SHORT_INDEX and loop == len(shape) - 1:
            return None
    elif (
        estimate(shape[loop]) < tuning.WORTH_A_COPY
        or estimate(product(view.shape)) > tuning.WORTH_A_COPY * estimate(product(shape))
        or not view.varies(axes[loop])
    ):
        return None
    made: dict[Expr, Expr] = {}
    for node in nodes(body):
        detail = node.detail
        for axis in axes_along(node, loop) if node.op == "extract" else ():
            detail = with_unit_stride(plan, detail, axis)
        args = tuple(made[arg] for arg in node.args)
        made[node] = Expr(node.op, node.element, args, detail) if args else node
    view = made[main].detail.view
    order = view.order() if len(view.axes) == len(shape) else range(len(shape))
    return LookUp(shape, [*(n for n in order if n != loop), loop], made[body]).result()


def looked_up(
    plan: Plan, body: Expr, operands: Sequence[Lazy], accesses: Sequence[Access], shape: Shape
) -> Lazy:
    for operand in operands:
        operand.plain(plan)
    result = fusion.mapped(plan, body, operands, accesses, shape)
    job = _as_job(plan, result.expr, shape)
    return result if job is None else Lazy(result.shape, job)
