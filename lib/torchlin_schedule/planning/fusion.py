"""Adds an elementwise op, a reshape or a reduction to the expressions of its operands."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from torchlin_ir.size import Size, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import is_deferred
from torchlin_schedule.graph.elements import COMPLEX
from torchlin_schedule.graph.expression import (
    Buffer,
    Expr,
    Load,
    compact,
    constant,
    literal,
    loads,
    nodes,
    replaced,
    viewed,
    views,
    waiting,
)
from torchlin_schedule.graph.folding import fold, widens_bytes
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.planning.partial_sums import in_two_stages
from torchlin_schedule.planning.storage import is_regular, job_of, latest
from torchlin_schedule.planning.values import Lazy, Reduction, reshaped
from torchlin_schedule.reading.structured import Access


def applied(body: Expr, operands: Sequence[Expr] | dict[int, Expr]) -> Expr:
    """Puts ``operands`` in place of the "argument" nodes of ``body``."""
    return replaced(body, {n: operands[n.detail] for n in nodes(body) if n.op == "argument"})


def extracted(source: Load, indices: Sequence[Expr]) -> Expr:
    """Reads one element of ``source``, which has one stride along each axis."""
    if 0 in source.view.shape:  # No such read can ever happen.
        return literal(0, source.element)
    return Expr("extract", source.element, tuple(indices), source)


def reads(expr: Expr, buffer: Buffer) -> bool:
    sources = (node.detail if node.op == "extract" else node for node in nodes(expr))
    return any(isinstance(x, Load) and x.buffer is buffer for x in sources)


def rearranged(plan: Plan, source: Lazy, shape: tuple[Size, ...]) -> Lazy:
    """Gives ``source`` in another shape."""
    if shape == source.shape or (source.collapsed and product(shape) == product(source.shape)):
        return Lazy(shape, source.expr, source.reduction, source.collapsed, source.border)
    if source.border is None and source.reduction is None:
        expr = viewed(source.expr, lambda view: view.reshaped(shape))
        if expr is not None and is_regular(shape, expr):
            return Lazy(shape, expr)
    return Lazy(shape, reshaped(plan, source.stored(plan), shape))


def _loops_of(operand: Lazy, access: Access) -> list[int] | None:
    """Finds the loop along each axis of ``operand`` longer than 1, if each has just one."""
    used = [sums for sums, size in zip(access, operand.shape, strict=True) if size != 1]
    return [next(iter(s)) for s in used] if all(list(s.values()) == [1] for s in used) else None


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


def _joins(operand: Lazy, access: Access, shape: Shape) -> bool:
    """Tells whether the reductions of ``operand`` can be part of an expression over ``shape``."""
    reduction = operand.reduction
    if reduction is None or reduction.space != tuple(shape):
        return False
    if not operand.collapsed:
        return _loops_of(operand, access) == _long_axes(shape)
    sizes = [size for size in operand.shape if size != 1]
    kept_sizes = [shape[n] for n in reduction.kept]
    return _loops_of(operand, access) == reduction.kept and sizes == kept_sizes


def indexed(plan: Plan, operand: Lazy, access: Access, loops: Shape) -> Expr:
    """Gives ``operand`` as an expression over ``loops``."""

    def change(view: View) -> View | None:
        return view.indexed(access, loops)

    expr = operand.expr
    repeats = product(operand.shape) != product(loops) and not isinstance(expr, Load)
    long_loops = _long_axes(loops)
    moves = bool(long_loops) and sorted(_loops_of(operand, access) or [-1]) != long_loops
    is_costly = len(nodes(expr)) > 1
    would_redo_work = moves and (waiting(expr) or (repeats and is_costly))
    if operand.border or operand.reduction or would_redo_work:
        expr = operand.stored(plan)
    result = viewed(expr, change)
    if result is None:
        result = viewed(operand.strided(plan), change)
    assert result is not None
    return result


def _inlined(expr: Expr) -> Expr:
    """Turns a load of a constant with one element into a literal."""
    if not isinstance(expr, Load) or expr.buffer.array is None or expr.element in COMPLEX:
        return expr
    is_number = expr.buffer.size == 1 and not is_deferred(expr.buffer.array)
    return literal(expr.buffer.array.item(), expr.element) if is_number else expr


def _latest_job(operand: Lazy) -> int:
    leaf = latest(operand.expr)
    return -1 if leaf is None else job_of(leaf).serial


def _folded(body: Expr, exprs: dict[int, Expr], shape: Shape) -> Load | None:
    arrays = {n: x.array() if isinstance(x, Load) else None for n, x in exprs.items()}
    known = {n: array for n, array in arrays.items() if array is not None}
    if not known or len(known) < len(arrays) or not all(isinstance(n, int) for n in shape):
        return None
    stored = [compact(array) for array in known.values()]
    size = math.prod(np.broadcast_shapes(*(x.shape for x in stored)))
    if size > max(
        tuning.MOST_UNPACKING * max(x.size for x in stored), tuning.MOST_BROADCAST_ELEMENTS
    ):
        return None
    result = fold(body, known, [int(size) for size in shape])
    return None if result is None else constant(result)


def _is_crowded(expr: Expr) -> bool:
    """A single number from an archive counts as the literal that it would otherwise be."""
    buffers = {x.buffer for x in loads(expr) if x.buffer.array is None or x.buffer.size != 1}
    return len(nodes(expr)) > tuning.MOST_FUSED_NODES or len(buffers) > tuning.MOST_FUSED_BUFFERS


def _of_reductions(body: Expr, pairs: dict[int, tuple[Lazy, Access]], shape: Shape) -> Lazy | None:
    """Makes an op on nothing but the totals of one reduction part of its kernel."""
    reduction = next((x.reduction for x, _ in pairs.values()), None)
    if reduction is None or views(body) or any(node.op == "extract" for node in nodes(body)):
        return None
    for x, access in pairs.values():
        if not x.collapsed or x.reduction != reduction or _loops_of(x, access) != _long_axes(shape):
            return None
    expr = applied(body, {n: x.expr for n, (x, _) in pairs.items()})
    if _is_crowded(expr) or not is_regular(reduction.space, expr):
        return None
    return Lazy(tuple(shape), expr, reduction, collapsed=True)


def mapped(
    plan: Plan, body: Expr, operands: Sequence[Lazy], accesses: Sequence[Access], shape: Shape
) -> Lazy:
    """Plans an elementwise op. The views in ``body`` are over ``shape``."""
    used = sorted({node.detail for node in nodes(body) if node.op == "argument"})
    pairs = {n: (operands[n], accesses[n]) for n in used}
    shape = tuple(shape)
    if (totals := _of_reductions(body, pairs, shape)) is not None:
        return totals
    gathers = any(node.op == "extract" for node in nodes(body))
    reduction = next(
        (x.reduction for x, a in pairs.values() if not gathers and _joins(x, a, shape)), None
    )
    last = max((_latest_job(x) for x, _ in pairs.values()), default=-1)
    for x, _ in pairs.values():  # Only one job can take this op as its epilogue.
        if 0 <= _latest_job(x) < last and reduction is None:
            x.stored(plan)
    joined = {
        n: x.expr
        for n, (x, a) in pairs.items()
        if reduction and x.reduction == reduction and _joins(x, a, shape)
    }
    exprs = joined | {n: indexed(plan, *pairs[n], shape) for n in used if n not in joined}
    if body.op == "argument":
        expr = exprs[body.detail]
    else:
        expr = applied(body, {n: _inlined(x) for n, x in exprs.items()})
        stays_quantized = expr.element not in ("i1", "i8") and widens_bytes(expr)
        known = None if stays_quantized else _folded(body, exprs, shape)
        if known is not None:
            return Lazy(shape, known)
    if is_regular(shape, expr) and not _is_crowded(expr):
        return Lazy(shape, expr, reduction)

    def from_memory(sources: dict[int, Load]) -> Expr:
        lazies = {n: Lazy(pairs[n][0].shape, x) for n, x in sources.items()}
        operands = {n: _inlined(indexed(plan, lazies[n], pairs[n][1], shape)) for n in used}
        return applied(body, operands)

    expr = from_memory({n: x.stored(plan) for n, (x, _) in pairs.items()})
    if not is_regular(shape, expr):
        expr = from_memory({n: x.strided(plan) for n, (x, _) in pairs.items()})
    return Lazy(shape, expr)


def _without_repeats(terms: Lazy, axes: Sequence[int]) -> Lazy:
    """Keeps one element of each of ``axes`` that is a broadcast, which an extreme cannot tell."""
    if terms.border or terms.reduction or waiting(terms.expr):
        return terms
    every = views(terms.expr)
    sizes = tuple(
        minimum(size, 1) if n in axes and not any(view.varies(n) for view in every) else size
        for n, size in enumerate(terms.shape)
    )
    if sizes == terms.shape:
        return terms
    origin, steps = [0] * len(sizes), [1] * len(sizes)
    expr = viewed(terms.expr, lambda view: view.sliced(origin, sizes, steps))
    return terms if expr is None else Lazy(sizes, expr)


def reduced_along(
    plan: Plan, terms: Lazy, combiner: str, axes: Iterable[int], shape: Shape
) -> Lazy:
    """Reduces ``terms`` along ``axes``. ``shape`` is any arrangement of the other axes."""
    axes = tuple(axes)
    if combiner.startswith(("arith.max", "arith.min")) and product(shape) == 1:
        terms = _without_repeats(terms, axes)
    reduction = Reduction(terms.shape, axes)
    if terms.border or terms.collapsed or terms.reduction not in (None, reduction):
        terms.stored(plan)
    if (staged := in_two_stages(plan, terms, combiner, reduction.axes, shape)) is not None:
        return staged
    expr = Expr("reduce", terms.expr.element, (terms.expr,), combiner)
    return Lazy(tuple(shape), expr, reduction, collapsed=True)


def reduced(
    plan: Plan, term: Expr, combiner: str, operand: Lazy, access: Access, shape: Shape
) -> Lazy | None:
    """Plans a reduction of one operand. Gives None if it also transposes."""
    loops = [next(iter(sums)) for sums in access]
    if [loop for loop in loops if loop < len(shape)] != list(range(len(shape))):
        return None
    axes = tuple(n for n, loop in enumerate(loops) if loop >= len(shape))
    if product(x for n, x in enumerate(operand.shape) if n not in axes) != product(shape):
        return None  # They are equal, but under other names.
    # Scores wait on until their softmax is complete, since it may turn out to be attention.
    is_due = bool(waiting(operand.expr)) and not operand.reduction and combiner != "arith.maximumf"
    if operand.border or operand.collapsed or is_due:
        operand.stored(plan)
    if operand.reduction not in (None, Reduction(operand.shape, axes)):
        operand.stored(plan)
    terms = Lazy(operand.shape, applied(term, [operand.expr]), operand.reduction)
    return reduced_along(plan, terms, combiner, axes, shape)
