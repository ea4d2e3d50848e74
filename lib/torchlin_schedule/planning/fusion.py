"""Adds an elementwise op or a reduction to the expressions of its operands."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_ir.size import product
from torchlin_schedule.emitting.executables import Program
from torchlin_schedule.graph.expression import (
    Expr,
    Load,
    constant,
    literal,
    loads,
    nodes,
    replaced,
    viewed,
    waiting,
)
from torchlin_schedule.graph.folding import fold
from torchlin_schedule.graph.layout import Shape, View, common_runs
from torchlin_schedule.planning.values import Lazy, Reduction
from torchlin_schedule.reading.structured import Access

#: Past these, an expression is stored: they bound code size, and a dispatch's bindings.
_MOST_NODES = 120
_MOST_BUFFERS = 12


def is_regular(shape: Shape, expr: Expr) -> bool:
    """Whether one nest of loops can walk all the loads of ``expr``."""
    return common_runs(shape, [leaf.view for leaf in loads(expr)]) is not None


def applied(body: Expr, operands: Sequence[Expr]) -> Expr:
    return replaced(body, {n: operands[n.detail] for n in nodes(body) if n.op == "argument"})


def _loops_of(operand: Lazy, access: Access) -> list[int] | None:
    """The loop along each axis of ``operand`` that is longer than 1, if each has just one."""
    used = [sums for sums, size in zip(access, operand.shape, strict=True) if size != 1]
    return [next(iter(s)) for s in used] if all(list(s.values()) == [1] for s in used) else None


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


def _joins(operand: Lazy, access: Access, shape: Shape) -> bool:
    """Whether the reductions of ``operand`` can be part of an expression over ``shape``."""
    reduction = operand.reduction
    if reduction is None or reduction.space != tuple(shape):
        return False
    if not operand.collapsed:
        return _loops_of(operand, access) == _long_axes(shape)
    sizes = [size for size in operand.shape if size != 1]
    return _loops_of(operand, access) == reduction.kept and sizes == [
        shape[n] for n in reduction.kept
    ]


def indexed(program: Program, operand: Lazy, access: Access, loops: Shape) -> Expr:
    """``operand`` as an expression over ``loops``."""

    def change(view: View) -> View | None:
        return view.indexed(access, loops)

    expr = operand.expr
    repeats = product(operand.shape) != product(loops) and not isinstance(expr, Load)
    moves = sorted(_loops_of(operand, access) or [-1]) != _long_axes(loops) and bool(
        _long_axes(loops)
    )
    if (
        operand.border
        or operand.reduction
        or (moves and (waiting(expr) or (repeats and loads(expr))))
    ):
        expr = operand.stored(program)
    result = viewed(expr, change)
    if result is None:
        result = viewed(operand.strided(program), change)
    assert result is not None
    return result


def _inlined(expr: Expr) -> Expr:
    if isinstance(expr, Load) and expr.buffer.array is not None and expr.buffer.size == 1:
        return literal(expr.buffer.array.item(), expr.element)
    return expr


def _latest_job(operand: Lazy) -> int:
    return max(
        (leaf.buffer.job.serial for leaf in waiting(operand.expr) if leaf.buffer.job), default=-1
    )


def _folded(body: Expr, exprs: Sequence[Expr], shape: Shape) -> Load | None:
    arrays = [expr.array() if isinstance(expr, Load) else None for expr in exprs]
    known = [array for array in arrays if array is not None]
    if len(known) < len(arrays) or not all(isinstance(size, int) for size in shape):
        return None
    result = fold(body, known, [int(size) for size in shape])
    return None if result is None else constant(result)


def mapped(
    program: Program, body: Expr, operands: Sequence[Lazy], accesses: Sequence[Access], shape: Shape
) -> Lazy:
    """The result of an elementwise op."""
    pairs, shape = list(zip(operands, accesses, strict=True)), tuple(shape)
    reduction = operands[0].reduction if operands else None
    if reduction and all(
        x.collapsed and x.reduction == reduction and _loops_of(x, a) == _long_axes(shape)
        for x, a in pairs
    ):
        return Lazy(shape, applied(body, [x.expr for x in operands]), reduction, collapsed=True)
    reduction = next((x.reduction for x, access in pairs if _joins(x, access, shape)), None)
    latest = max(map(_latest_job, operands), default=-1)
    for operand in operands:  # Only one job can take this op as its epilogue.
        if 0 <= _latest_job(operand) < latest and reduction is None:
            operand.stored(program)
    exprs = [
        x.expr
        if reduction and x.reduction == reduction and _joins(x, a, shape)
        else indexed(program, x, a, shape)
        for x, a in pairs
    ]
    if body.op != "argument" and (known := _folded(body, exprs, shape)) is not None:
        return Lazy(shape, known)
    expr = (
        exprs[body.detail] if body.op == "argument" else applied(body, list(map(_inlined, exprs)))
    )
    leaves = loads(expr)
    crowded = (
        len(nodes(expr)) > _MOST_NODES or len({leaf.buffer for leaf in leaves}) > _MOST_BUFFERS
    )
    fits = is_regular(shape, expr)
    if fits and not crowded:
        return Lazy(shape, expr, reduction)
    exprs = []
    for operand, access in pairs:
        stored = (
            operand.stored(program)
            if fits
            else operand.stored_in_order(program, range(len(operand.shape)))
        )
        exprs.append(_inlined(indexed(program, Lazy(operand.shape, stored), access, shape)))
    return Lazy(shape, applied(body, exprs))


def reduced(
    program: Program, term: Expr, combiner: str, operand: Lazy, access: Access, shape: Shape
) -> Lazy | None:
    """The result of a reduction; None if it also transposes."""
    loops = [next(iter(sums)) for sums in access]
    if [loop for loop in loops if loop < len(shape)] != list(range(len(shape))):
        return None
    reduction = Reduction(
        operand.shape, tuple(n for n, loop in enumerate(loops) if loop >= len(shape))
    )
    if (
        operand.border
        or operand.collapsed
        or operand.reduction not in (None, reduction)
        or not loads(operand.expr)
    ):
        operand.stored(program)
    expr = Expr("reduce", term.element, (applied(term, [operand.expr]),), combiner)
    return Lazy(tuple(shape), expr, reduction, collapsed=True)
