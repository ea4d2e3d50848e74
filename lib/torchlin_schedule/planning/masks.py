"""Computes a mask of attention where it is used, if that is cheaper than to read it.

All layers of a model share a mask, so it has been stored. But one that comes from the positions
takes a few instructions, while its square of queries by keys soon outgrows every cache.
"""

from __future__ import annotations

from torchlin_ir.size import bounds
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import is_deferred
from torchlin_schedule.graph.expression import Expr, Load, literal, loads, nodes, replaced, viewed
from torchlin_schedule.graph.plan import Plan, Step
from torchlin_schedule.graph.traits import Pointwise


def _is_square(x: Load) -> bool:
    return x.view.varies(-1) and x.view.varies(-2)


def _definition(plan: Plan, x: Load) -> Expr | None:
    """Finds the elementwise work that has filled the buffer of ``x``, in the axes of ``x``."""
    writers = [item for item in plan.items if x.buffer in item.defines()]
    if len(writers) != 1:
        return None
    (step,) = writers
    if not isinstance(step, Step):
        return None
    if not isinstance(step.kernel, Pointwise) or len(step.kernel.stores()) != 1:
        return None
    (part,) = step.kernel.stores()
    out = part.out.view
    axes = [n for n in range(len(x.view.axes)) if x.view.varies(n)]
    if not (out.is_strided and out.offset == x.view.offset == 0):
        return None
    if any(len(x.view.axes[n]) > 1 for n in axes):
        return None
    access = [
        {n: 1 for n in axes if x.view.stride(n) == out.stride(m)} for m in range(len(out.axes))
    ]
    matched = [(n, m) for m, sums in enumerate(access) for n in sums]
    # If an axis of the buffer is left over, one of ``x`` may span two of them.
    if sorted(n for n, _ in matched) != axes or sum(map(bool, access)) != sum(map(bool, out.axes)):
        return None
    if any(bounds(x.view.shape[n] - out.shape[m])[0] > 0 for n, m in matched):
        return None
    return viewed(part.expr, lambda view: view.indexed(access, x.view.shape))


def _one_number(x: Load) -> Expr | None:
    """Gives the literal that all of ``x`` equals, as when an exporter spells out an empty mask."""
    array = x.buffer.array
    if array is None or is_deferred(array) or x.element not in ("f32", "i1") or not array.size:
        return None
    bits = array.view(f"u{array.itemsize}")
    return literal(array[0].item(), x.element) if bits.min() == bits.max() else None


def _recomputed(plan: Plan, x: Load) -> Expr | None:
    """Computes ``x`` from what varies with only the query or the key."""
    if x.buffer.array is not None:
        return _one_number(x)
    expr = _definition(plan, x)
    if expr is None or any(node.op == "extract" for node in nodes(expr)):
        return None
    changes: dict[Expr, Expr] = {}
    for part in loads(expr):
        found = _recomputed(plan, part) if _is_square(part) else (_one_number(part) or part)
        if found is None:
            return None
        changes[part] = found
    expr = replaced(expr, changes)
    return expr if len(nodes(expr)) <= tuning.MOST_MASK_NODES else None


def without_squares(plan: Plan, score: Expr) -> Expr:
    """Recomputes the masks that ``score`` reads, where that is cheap.

    ``score`` is over [batch axes..., query, key].
    """
    found = {x: _recomputed(plan, x) for x in loads(score) if _is_square(x)}
    return replaced(score, {x: expr for x, expr in found.items() if expr is not None})
