"""Chooses the kernel for a sum of products, and prepares its operands."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from torchlin_ir.size import product
from torchlin_schedule.graph.elements import HALVES
from torchlin_schedule.graph.expression import Expr, Load, literal, waiting, widened
from torchlin_schedule.graph.layout import Shape, common_runs, estimate
from torchlin_schedule.graph.plan import Plan, here
from torchlin_schedule.kernels.product import Product
from torchlin_schedule.planning import changing, convolution
from torchlin_schedule.planning.attention import as_attention
from torchlin_schedule.planning.fusion import indexed
from torchlin_schedule.planning.narrow import narrow_product
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.structured import Access, Structured, extended_argument

#: With fewer channels, a convolution reads its input well enough in any layout.
_FEW_CHANNELS = 8
#: The terms in each sum from which a change of layout costs less than the sums.
_WORTH_TRANSPOSING = 32


def _uses(access: Access, loop: int) -> bool:
    return any(loop in sums for sums in access)


def _without_scale(operand: Lazy) -> tuple[Lazy, float]:
    """Splits a constant factor off a tensor that is in memory, which saves a pass over it."""
    expr = operand.expr
    if expr.op == "arith.mulf" and not operand.reduction and not waiting(expr):
        source, factor = expr.args
        if isinstance(source, Load) and factor.op == "literal" and 1e-4 < abs(factor.detail) < 1e4:
            return Lazy(operand.shape, source), factor.detail
    return operand, 1.0


def _in_f32(plan: Plan, x: Lazy) -> Lazy:
    """Converts f16 or bf16 once, rather than in each tile that reads it."""
    if x.expr.element not in HALVES:
        return x
    if x.border is None:
        return dataclasses.replace(x, expr=widened(x.expr), place=here())
    assert isinstance(x.expr, Load)
    inside = Lazy(x.expr.view.shape, widened(x.expr))
    return dataclasses.replace(x, expr=inside.stored(plan))


def _view_of(plan: Plan, operand: Lazy, access: Access, loops: Shape) -> Load:
    operand.stored(plan)
    result = indexed(plan, operand, access, loops)
    assert isinstance(result, Load)
    return result


def _channels_last(plan: Plan, x: Lazy, channel: int) -> Lazy:
    if x.border is not None:
        x.stored_in_order(plan, [*(n for n in range(len(x.shape)) if n != channel), channel])
    return Lazy(x.shape, with_unit_stride(plan, x.stored(plan), channel))


def _has_few_filters(plan: Plan, access: Access, loops: Shape, rank: int, column: int) -> bool:
    """Whether vectors of filters would be mostly empty, and vectors of positions can serve."""
    lanes, position = plan.machine.lanes, rank - 1
    is_contiguous = access[-1].get(position) == 1 and not _uses(access[:-1], position)
    is_deep = estimate(product(loops[rank:])) >= _WORTH_TRANSPOSING
    is_narrow = 2 * estimate(loops[column]) < lanes <= estimate(loops[position])
    return is_contiguous and is_deep and is_narrow


def _with_narrow_weights(
    plan: Plan, op: Structured, operands: Sequence[Lazy], loops: Shape, rank: int
) -> Load | None:
    """Where no kernel takes narrow weights as they are, they become ordinary constants."""
    for side, w in reversed(list(enumerate(operands))):
        if w.is_narrow:
            x, accesses = operands[1 - side], [op.accesses[1 - side], op.accesses[side]]
            if op.body.element == "f32" and (
                sums := narrow_product(plan, x, w, accesses, loops, rank)
            ):
                return sums
            w.stored(plan)
    return None


def contracted(
    plan: Plan, op: Structured, operands: Sequence[Lazy], loops: Shape, rank: int
) -> Expr | None:
    """The result of ``op``, whose first ``rank`` loops are its axes; None if no kernel fits."""
    if (narrow := _with_narrow_weights(plan, op, operands, loops, rank)) is not None:
        return narrow
    slides = [any(len(sums) > 1 for sums in access) for access in op.accesses]
    swap = slides[1] or (not slides[0] and operands[0].is_constant and not operands[1].is_constant)
    sides = [1, 0] if swap else [0, 1]
    (x, w), accesses = (operands[n] for n in sides), [op.accesses[n] for n in sides]
    factors = [next(arg for arg in op.body.args if extended_argument(arg) == n) for n in sides]
    is_float = op.body.element == "f32"
    if all(slides):
        return plan.decline("matmul", "both operands have windows")
    if not is_float and (op.body.element, x.expr.element, w.expr.element) != ("i32", "i8", "i8"):
        return plan.decline("matmul", f"no dot product of {x.expr.element}")
    free = [n for n in range(rank) if _uses(accesses[1], n) and not _uses(accesses[0], n)]
    wide = [n for n in free if loops[n] != 1]
    if (
        any(slides)
        and not wide
        and (job := convolution.depthwise(plan, x, w, accesses, loops, rank, factors))
    ):
        return job.result()
    if not (wide or (free and any(slides))):
        return plan.decline("matmul", "one column")
    changes = is_float and not w.is_constant
    if changes and not wide and changing.is_depthwise(plan, x, w, accesses, rank):
        return None
    if is_float:  # Weights and caches stay narrow, since they come from main memory.
        is_stored = isinstance(w.expr, Load) and not (w.border or waiting(w.expr) or any(slides))
        x, w = _in_f32(plan, x), w if w.is_constant or is_stored else _in_f32(plan, w)
    column, order = (wide or free)[-1], list(range(rank))
    depths = [
        axis
        for axis, sums in enumerate(accesses[0])
        if list(sums.values()) == [1] and min(sums) >= rank
    ]
    if (
        changes
        and any(slides)
        and (channel := changing.gradient_channel(plan, x, accesses[0], loops, rank)) is not None
    ):
        x = _channels_last(plan, x, channel) if estimate(x.shape[channel]) > 1 else x
        beside = accesses[0][channel]
        order.sort(key=lambda loop: (_uses(accesses[1], loop), loop in beside))
    elif any(slides) and depths:
        channel = max(depths, key=lambda axis: estimate(x.shape[axis]))
        x, w, loops = convolution.without_idle_taps(x, w, accesses, loops, rank)
        if job := convolution.winograd(plan, x, w, accesses, loops, rank, column, channel):
            return job.result()
        if is_float and _has_few_filters(plan, accesses[0], loops, rank, column):
            planes = Lazy(x.shape, x.stored_in_order(plan, range(len(x.shape))))
            x, w, accesses, column = _in_f32(plan, w), planes, accesses[::-1], rank - 1
            changes = False
        else:
            if not is_float or estimate(x.shape[channel]) >= _FEW_CHANNELS:
                x = _channels_last(plan, x, channel)
            order.sort(key=lambda loop: _uses(accesses[1], loop))  # Groups go beside the filters.
    elif is_float and not swap and (fused := as_attention(plan, x, w, accesses, loops)):
        return fused
    (x, left_scale), (w, right_scale) = _without_scale(x), _without_scale(w)
    left, right = _view_of(plan, x, accesses[0], loops), _view_of(plan, w, accesses[1], loops)
    if common_runs(loops, [left.view, right.view]) is None:
        dense = Lazy(w.shape, w.stored_in_order(plan, range(len(w.shape))))
        right = _view_of(plan, dense, accesses[1], loops)
    signed = (factors[0].op != "arith.extui", factors[1].op != "arith.extui")
    order = [*(n for n in order if n != column), column]
    if changes:
        sums: Product = changing.changing_product(plan, loops[:rank], order, left, right)
    else:
        rows = right if right.array() is not None else with_unit_stride(plan, right, column)
        sums = Product(loops[:rank], order, left, rows, right, signed)
    if not is_float and not sums.takes_integers():
        return plan.decline("matmul_i8", "it needs constant signed weights, four deep")
    scale, result = left_scale * right_scale, sums.result()
    return result if scale == 1 else Expr("arith.mulf", "f32", (result, literal(scale)))
