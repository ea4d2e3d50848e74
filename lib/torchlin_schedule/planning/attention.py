"""Recognises a product, a softmax and another product as attention."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_ir.size import Dim, bounds
from torchlin_schedule.graph.expression import Expr, Load, loads, nodes, replaced, views, waiting
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.kernels.attention import MOST_FEATURES, Attention, Guard, Operands
from torchlin_schedule.kernels.product import Product
from torchlin_schedule.planning.fusion import indexed
from torchlin_schedule.planning.masks import without_squares
from torchlin_schedule.planning.storage import store_in_order, with_unit_stride
from torchlin_schedule.planning.values import Lazy, Reduction
from torchlin_schedule.reading.structured import Access

_EQUAL, _NOT_EQUAL, _UNORDERED = 1, 13, 14  # Predicates of arith.cmpf.


def _reduces(node: Expr, combiner: str, term: Expr) -> bool:
    return node.op == "reduce" and node.detail == combiner and node.args[0] is term


def _softmax_of(expr: Expr) -> tuple[Expr, Guard] | None:
    """The scores, if ``expr`` is their softmax, perhaps with zeros in place of NaN."""
    condition = None
    if expr.op == "arith.select" and expr.args[1].is_literal(0) and expr.args[0].op == "arith.cmpf":
        condition, _, expr = expr.args
    if expr.op != "arith.divf" or not _reduces(expr.args[1], "arith.addf", power := expr.args[0]):
        return None
    if power.op != "math.exp" or power.args[0].op != "arith.subf":
        return None
    score, peak = power.args[0].args
    if not _reduces(peak, "arith.maximumf", score) or any(n.op == "reduce" for n in nodes(score)):
        return None
    if condition is None:
        return score, "none"
    a, b = condition.args
    if condition.detail == _EQUAL and a is peak and b.is_literal(-float("inf")):
        return score, "masked"
    return (
        (score, "nan") if condition.detail in (_NOT_EQUAL, _UNORDERED) and a is b is expr else None
    )


def _strided(plan: Plan, x: Load) -> Load:
    """``x`` with one stride along its positions, and one along its features."""
    if all(len(axis) <= 1 for axis in x.view.axes[-2:]):
        return x
    return store_in_order(plan, x.view.shape, x, range(len(x.view.axes)))


def _along(plan: Plan, score: Expr, axis: int) -> Expr | None:
    """``score``, for vectors along ``axis``."""
    score = replaced(score, {x: with_unit_stride(plan, x, axis) for x in loads(score)})
    return None if any(len(view.axes[axis]) > 1 for view in views(score)) else score


def as_attention(
    plan: Plan, weights: Lazy, values: Lazy, accesses: Sequence[Access], loops: Shape
) -> Load | None:
    """``weights @ values`` as one attention kernel, if ``weights`` is a softmax over a product."""
    rank = len(loops) - 1
    batch, (query, feature, key) = list(range(rank - 2)), range(rank - 2, rank + 1)
    if rank < 2 or weights.collapsed or weights.reduction != Reduction(weights.shape, (rank - 1,)):
        return None
    if accesses[0] != [{n: 1} for n in (*batch, query, key)] or any(
        query in sums for sums in accesses[1]
    ):
        return None
    found = _softmax_of(weights.expr)
    dots = [] if found is None else waiting(found[0])
    if found is None or not dots or len({(leaf.buffer, leaf.view) for leaf in dots}) != 1:
        return None
    product = dots[0].buffer.job
    if (
        not isinstance(product, Product)
        or product.element != "f32"
        or product.shape != weights.shape
    ):
        return None
    left, right = product.left, product.given_right
    if dots[0].view != View.dense(product.shape, product.order) or len(left.view.axes) != rank + 1:
        return None
    if left.view.varies(rank - 1) or right.view.varies(query):
        return None
    lanes, length = plan.machine.lanes, loops[query]
    sizes = (left.view.shape[-1], loops[feature])
    if any(isinstance(n, Dim) or not lanes <= n <= MOST_FEATURES for n in sizes):
        return plan.decline(
            "attention", f"heads need a static size from {lanes} to {MOST_FEATURES}"
        )
    queries = with_unit_stride(plan, left.through(left.view.permuted([*batch, query, rank])), -1)
    keys = _strided(plan, right.through(right.view.permuted([*batch, rank - 1, rank])))
    values.stored(plan)
    stored = indexed(plan, values, accesses[1], loops)
    assert isinstance(stored, Load)
    stored = _strided(plan, stored.through(stored.view.permuted([*batch, key, feature])))
    dot = Expr("argument", "f32")
    score = without_squares(plan, replaced(found[0], dict.fromkeys(dots, dot)))
    least, most = bounds(length)
    # Where queries and keys are as many, few queries mean little work.
    is_few = most < lanes or (least < lanes and length != loops[key])
    for_few = _along(plan, score, rank - 1) if is_few else None
    for_many = _along(plan, score, query) if most >= lanes else None
    if (for_many if most >= lanes else for_few) is None:
        return plan.decline("attention", "the mask has no single stride along a vector")
    operands = Operands(queries, keys, stored, score, dot, found[1])
    return Attention(operands, for_many, for_few).result()
