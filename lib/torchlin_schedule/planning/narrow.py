"""Plans a product whose weights are computed from small integers, so that they stay small."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_ir.size import minimum, product
from torchlin_schedule.graph.expression import (
    Expr,
    Leaf,
    Load,
    new_tensor,
    nodes,
    viewed,
    views,
    widened,
)
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Plan, Step
from torchlin_schedule.graph.template import Template
from torchlin_schedule.kernels.dots import choose_dot
from torchlin_schedule.kernels.dots.integer_dot import ByteDot, WideningBytes
from torchlin_schedule.kernels.narrow.integers import (
    LARGEST_GROUP,
    RECORD_TAIL,
    Grouping,
    addend_of,
)
from torchlin_schedule.kernels.narrow.job import NarrowProduct
from torchlin_schedule.kernels.narrow.weights import WORD_BITS, Given
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.planning.codes import narrow_weights
from torchlin_schedule.planning.fusion import indexed
from torchlin_schedule.planning.storage import store_in_order, without_jobs
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.structured import Access

_KIND = "narrow product"
#: How far back an equal step is looked for, as the queries, keys and values of a layer have.
_RECENT = 64


def _bytes_and_scale(x: Lazy) -> Expr | None:
    """``x`` if it is bytes times a scale that does not change along the last axis."""
    if x.border or x.collapsed or (x.reduction and x.reduction.axes != (len(x.shape) - 1,)):
        return None
    if x.expr.op != "arith.mulf" or any(len(view.axes[-1]) > 1 for view in views(x.expr)):
        return None
    numbers, scale = x.expr.args
    if numbers.op != "arith.sitofp" or numbers.args[0].element != "i8":
        return None
    totals = [node for node in nodes(scale) if node.op == "reduce"]
    varies = any(isinstance(n, Leaf) and n.view.varies(-1) for n in nodes(scale, totals))
    return None if varies else x.expr


def _grouped(plan: Plan, x: Lazy, weights: Given) -> Load | None:
    """The [row, group, element] operand ``x`` as bytes, if it is made of them."""
    rows, groups, size = x.shape
    if LARGEST_GROUP % size or weights.block % size or size * weights.bits % WORD_BITS:
        return None
    if addend_of(weights.formula) is None or _bytes_and_scale(x) is None:
        return None
    x.expr = without_jobs(plan, x.shape, x.expr)
    if (expr := _bytes_and_scale(x)) is None:
        return None
    parts = expr.args[0].args[0], expr.args[1]
    out = new_tensor("i8", View.dense([groups, rows, size + RECORD_TAIL]))
    tasks = minimum(task_count(product(x.shape)), rows)
    step = Step("quantize", Grouping(*parts, out, weights.bits, tasks), [out], tasks, (), parts)
    for old in reversed(plan.items[-_RECENT:]):
        if isinstance(old, Step) and isinstance(old.body, Grouping):
            twin = Template((Grouping(*parts, old.body.out, weights.bits, tasks), tasks))
            is_same = (twin.key, twin.arguments) == (old.template.key, old.template.arguments)
            if is_same and old.body.out.view == out.view:
                return old.body.out
    plan.add(step)
    return out


def _floats(plan: Plan, x: Lazy, access: Access, loops: Shape, groups: list[list[int]]) -> Load:
    """``x`` in f32 as [row, depth], with one stride along the depth."""
    if x.expr.element != "f32":
        x = Lazy(x.shape, widened(x.stored(plan) if x.border else x.expr), x.reduction, x.collapsed)
    x.stored(plan)
    left = indexed(plan, x, access, loops)
    assert isinstance(left, Load)
    if len(left.view.grouped(groups).axes[1]) <= 1:
        return left.through(left.view.grouped(groups))
    view = left.view.permuted([*groups[0], *groups[1]])
    dense = store_in_order(plan, view.shape, left.through(view), range(len(view.axes)))
    return dense.through(View.dense(left.view.grouped(groups).shape))


def narrow_product(
    plan: Plan, x: Lazy, w: Lazy, accesses: Sequence[Access], loops: Shape, rank: int
) -> Load | None:
    """The sums over all loops from ``rank`` on; None if ``w`` must be widened beforehand."""
    if any(len(sums) > 1 for access in accesses for sums in access):
        return plan.decline(_KIND, "a convolution")
    expr = viewed(widened(w.expr), lambda view: view.indexed(accesses[1], loops))
    of_x, of_w = ({n for sums in access for n in sums if loops[n] != 1} for access in accesses)
    columns, depth = sorted(n for n in of_w if n < rank), list(range(rank, len(loops)))
    if expr is None or len(columns) != 1 or columns[0] in of_x:
        return plan.decline(_KIND, "the weights are not one matrix")
    matrix = viewed(expr, lambda view: view.grouped([columns, depth]))
    assert matrix is not None
    weights = narrow_weights(matrix, plan.machine.lanes)
    if isinstance(weights, str):
        return plan.decline(_KIND, weights)
    rows = [n for n in range(rank) if n not in columns]
    order, dot = [*rows, *columns], choose_dot(plan.machine, "i8")
    in_groups = (
        list(accesses[0]) == [{n: 1} for n in rows + depth] and len(rows) + 1 == len(depth) == 2
    )
    assert isinstance(dot, ByteDot)
    if in_groups and not isinstance(dot, WideningBytes) and (left := _grouped(plan, x, weights)):
        return NarrowProduct(loops[:rank], order, left, weights, dot).result()
    left = _floats(plan, x, accesses[0], loops, [rows, depth])
    return NarrowProduct(loops[:rank], order, left, weights, None).result()
