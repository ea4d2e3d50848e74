"""Prepares the operands of a float product in which neither is constant."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_ir.size import product
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.layout import Shape, estimate
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.kernels.changing.job import ChangingProduct
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.structured import Access


def _plain_axes(access: Access, loops: range) -> dict[int, int]:
    """The axes that just one of ``loops`` indexes, each with that loop."""
    return {axis: n for axis, sums in enumerate(access) for n in loops if sums == {n: 1}}


def is_depthwise(plan: Plan, x: Lazy, w: Lazy, accesses: Sequence[Access], rank: int) -> bool:
    """If so, it puts the channels of both last, so that a plain reduction has vectors of them."""
    of_x, of_w = ({n: axis for axis, n in _plain_axes(a, range(rank)).items()} for a in accesses)
    loop = max(of_x.keys() & of_w.keys(), key=lambda n: estimate(x.shape[of_x[n]]), default=None)
    if loop is None or estimate(x.shape[of_x[loop]]) < plan.machine.lanes:
        return False
    for operand, axis in (x, of_x[loop]), (w, of_w[loop]):
        if operand.border is not None:
            operand.stored_in_order(
                plan, [*(n for n in range(len(operand.shape)) if n != axis), axis]
            )
        operand.become(with_unit_stride(plan, operand.stored(plan), axis))
    return True


def gradient_channel(plan: Plan, x: Lazy, access: Access, loops: Shape, rank: int) -> int | None:
    """The axis of channels in ``x``, if the sums run over positions, as for a filter's gradient.

    That is a convolution too, whose channels are the batch. The layout tells them apart, or else
    the size of the window.
    """
    kept, summed = (_plain_axes(access, x) for x in (range(rank), range(rank, len(loops))))
    channel = max(kept, key=lambda axis: estimate(x.shape[axis]), default=None)
    view = (x.expr if x.border and isinstance(x.expr, Load) else x.stored(plan)).view
    inner = next((axis for axis in (*kept, *summed) if view.stride(axis) == 1), None)
    if inner is not None:
        return channel if inner in kept else None
    sliding = [n for sums in access if len(sums) > 1 for n in sums]
    outputs = estimate(product(loops[n] for n in sliding if n < rank))
    return channel if estimate(product(loops[n] for n in sliding)) > outputs**2 else None


def changing_product(
    plan: Plan, shape: Shape, order: Sequence[int], left: Load, right: Load
) -> ChangingProduct:
    """``right`` is copied only if it is contiguous neither along the columns nor the depth."""
    view, column = right.view, order[-1]
    depth = view.grouped([range(len(shape), len(view.axes))])
    is_turned = (
        len(view.axes) == len(shape) + 1 and depth.is_unit(0) and len(view.axes[column]) <= 1
    )
    columns = right if is_turned else with_unit_stride(plan, right, column)
    return ChangingProduct(shape, order, left, columns, right, (True, True))
