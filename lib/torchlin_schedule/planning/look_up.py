"""Plans an op that reads at computed places: chooses the axis along which it reads vectors."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from torchlin_ir.size import Dim, Size, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, Leaf, Load, nodes, replaced, views
from torchlin_schedule.graph.layout import Shape, View, estimate
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.kernels.look_up import LookUp, axes_along, passes_through
from torchlin_schedule.planning import fusion
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.structured import Access

_LINEAR = {"arith.addi": operator.add, "arith.subi": operator.sub, "arith.muli": operator.mul}


def _as_position(index: Expr, shape: Shape) -> View | None:
    """Gives the view whose addresses are ``index``, if that is linear in the positions."""
    if index.op in ("literal", "size"):
        return View.strided(shape, [0] * len(shape), index.detail)
    if isinstance(index, Leaf):
        return index.view if index.op == "position" and index.view.is_strided else None
    if index.op not in _LINEAR or len(nodes(index)) > tuning.SHORT_INDEX:
        return None
    a, b = (_as_position(x, shape) for x in index.args)
    if a is None or b is None:
        return None
    axes, combine = range(len(shape)), _LINEAR[index.op]
    if combine is not operator.mul:
        strides = [combine(a.stride(n), b.stride(n)) for n in axes]
    elif any(map(a.varies, axes)) and any(map(b.varies, axes)):
        return None
    else:
        strides = [a.stride(n) * b.offset + b.stride(n) * a.offset for n in axes]
    return View.strided(shape, strides, combine(a.offset, b.offset))


def _with_positions(body: Expr, shape: Shape) -> Expr:
    """Makes one leaf of each linear index, such as a reversed one, so that it needs no gather."""
    indices = (x for node in nodes(body) if node.op == "extract" for x in node.args if x.args)
    found = {x: _as_position(x, shape) for x in indices}
    leaves = {x: Leaf("position", "i64", view=view) for x, view in found.items() if view}
    return replaced(body, leaves)


def _reads_backward(read: Expr) -> bool:
    """Tells whether an "extract" reads neighbours backward along the last loop."""
    steps: list[Size] = []
    for axis, index in enumerate(read.args):
        if isinstance(index, Leaf) and index.op == "position":
            steps.append(index.view.stride(-1) * read.detail.view.stride(axis))
        elif any(view.varies(-1) for view in views(index)):
            return False
    return sum(steps) == -1


def _as_job(plan: Plan, body: Expr, shape: Shape) -> Load | None:
    """Makes a job that finds each row once; None if the reads are better fused into their users."""
    reads = [node for node in nodes(body) if node.op == "extract"]
    if not reads or (len(shape) and all(map(_reads_backward, reads))):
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
    lengths = [estimate(size) for size in shape]
    if len(shape) > 2 and isinstance(shape[0], Dim):  # A batch is often short.
        lengths[0] = tuning.WORTH_A_COPY
    loop = max(axes, key=lambda n: (view.is_unit(axes[n]), lengths[n]), default=None)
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
    result = fusion.mapped(plan, _with_positions(body, shape), operands, accesses, shape)
    job = None if result.is_quantized else _as_job(plan, result.expr, shape)
    return result if job is None else Lazy(result.shape, job)
