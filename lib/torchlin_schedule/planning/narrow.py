"""Plans products and look-ups whose weights are computed from small integers, which stay small."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_ir.size import ceil_div, minimum, product
from torchlin_schedule.graph.addresses import divided, weighted
from torchlin_schedule.graph.expression import (
    Expr,
    Leaf,
    Load,
    new_tensor,
    nodes,
    replaced,
    viewed,
    views,
    widened,
)
from torchlin_schedule.graph.layout import Shape, View, common_runs, refined
from torchlin_schedule.graph.plan import Plan, Step
from torchlin_schedule.kernels.dots import choose_dot
from torchlin_schedule.kernels.dots.integer_dot import ByteDot, WideningBytes
from torchlin_schedule.kernels.narrow.integers import (
    LARGEST_GROUP,
    RECORD_TAIL,
    TILE_ROWS,
    Grouping,
    addend_of,
)
from torchlin_schedule.kernels.narrow.job import NarrowProduct
from torchlin_schedule.kernels.narrow.weights import WORD_BITS, Given
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.planning.codes import narrow_weights
from torchlin_schedule.planning.fusion import extracted, indexed
from torchlin_schedule.planning.storage import store_in_order, without_jobs
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.structured import Access

_KIND = "narrow product"
#: How far back an equal step is looked for, as the queries, keys and values of a layer have.
_RECENT = 64


def _grouped(plan: Plan, x: Lazy, weights: Given) -> Load | None:
    """The [row, group, element] operand ``x`` as bytes, if it is made of them and fits."""
    rows, groups, size = x.shape
    if LARGEST_GROUP % size or weights.block % size or size * weights.bits % WORD_BITS:
        return None
    if addend_of(weights.formula) is None:
        return None
    x.expr = without_jobs(plan, x.shape, x.expr)
    if not x.is_rounded:
        return None
    parts = x.expr.args[0].args[0], x.expr.args[1]
    for old in (item.body for item in plan.items[-_RECENT:] if isinstance(item, Step)):
        if isinstance(old, Grouping) and (old.numbers, old.scale, old.bits) == (
            *parts,
            weights.bits,
        ):
            return old.out
    tiled = ceil_div(rows, TILE_ROWS) * TILE_ROWS
    out = new_tensor("i8", View.dense([groups, tiled, size + RECORD_TAIL]))
    tasks = minimum(task_count(product(x.shape)), tiled)
    plan.add(
        Step("quantize", Grouping(*parts, rows, out, weights.bits, tasks), [out], tasks, (), parts)
    )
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
        x.is_rounded
        and list(accesses[0]) == [{n: 1} for n in rows + depth]
        and len(rows) + 1 == len(depth) == 2
    )
    assert isinstance(dot, ByteDot)
    if in_groups and not isinstance(dot, WideningBytes) and (left := _grouped(plan, x, weights)):
        return NarrowProduct(loops[:rank], order, left, weights, dot).result()
    left = _floats(plan, x, accesses[0], loops, [rows, depth])
    return NarrowProduct(loops[:rank], order, left, weights, None).result()


def narrow_element(table: Expr, indices: Sequence[Expr]) -> Expr:
    """One element of a narrow table, computed from the bytes and parameters that it needs."""
    runs = common_runs(views(table)[0].shape, views(table))
    assert runs is not None
    coordinates: list[Expr] = []
    for index, sizes in zip(indices, runs, strict=True):
        # As a computed index it leaves the look-up free to read a packed copy, which has no rows.
        index, inner = weighted([(index, 1)]), list[Expr]()
        for size in sizes[:0:-1]:
            index, rest = divided(index, int(size))
            inner.insert(0, rest)
        coordinates += [index, *inner]
    changes: dict[Expr, Expr] = {}
    for leaf in (node for node in nodes(table) if isinstance(node, Leaf)):
        view = refined(leaf.view, runs)
        axes = [n for n in range(len(coordinates)) if view.varies(n)]
        if isinstance(leaf, Load):
            changes[leaf] = extracted(
                leaf.through(view.permuted(axes)), [coordinates[n] for n in axes]
            )
        else:
            steps = ((coordinates[n], int(view.stride(n))) for n in axes)
            changes[leaf] = weighted(steps, int(view.offset))
    return replaced(table, changes)
