"""Reduces in two stages where one would read short rows, as a group norm with channels last does.

The first stage runs along the positions with whole vectors of channels, in blocks that threads can
share. The second combines its few results.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, regrouped, views, waiting
from torchlin_schedule.graph.layout import Shape, common_runs, refined
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.planning.storage import layout_like_inputs, store_reduced
from torchlin_schedule.planning.values import Lazy, Reduction


def in_two_stages(
    plan: Plan, terms: Lazy, combiner: str, axes: Sequence[int], shape: Shape
) -> Lazy | None:
    """Reduces ``terms`` along ``axes``, to ``shape``. Gives None if one stage serves as well."""
    layout = layout_like_inputs(terms.shape, terms.expr)
    runs = common_runs(terms.shape, [layout, *views(terms.expr)])
    is_static = all(isinstance(n, int) for n in terms.shape)
    if runs is None or terms.reduction or waiting(terms.expr) or not is_static:
        return None
    fine = refined(layout, runs)
    sizes = list(map(int, fine.shape))
    is_reduced = [axis in axes for axis, parts in enumerate(runs) for _ in parts]
    order = [n for n in fine.order() if sizes[n] != 1]
    if len(order) < 3 or [is_reduced[n] for n in order[-3:]] != [True, False, True]:
        return None
    outer, inner = order[-3], order[-1]
    has_long_rows = sizes[inner] >= tuning.SHORT_ROW * plan.machine.lanes
    if has_long_rows or sizes[outer] < tuning.TWO_STAGES_LEAST_POSITIONS:
        return None
    blocks = math.gcd(sizes[outer], tuning.TWO_STAGES_MOST_BLOCKS)
    cuts = [[blocks, size // blocks] if n == outer else [size] for n, size in enumerate(sizes)]
    space = [size for parts in cuts for size in parts]
    term = regrouped(terms.expr, lambda view: refined(refined(view, runs), cuts))
    element = term.element
    partial_sums = Expr("reduce", element, (term,), combiner)
    first = store_reduced(plan, space, [outer + 1], partial_sums, collapsed=True)
    old_axes = [n for n, parts in enumerate(cuts) for _ in parts]
    left_to_reduce = tuple(n for n, old in enumerate(old_axes) if is_reduced[old])
    totals = Expr("reduce", element, (first,), combiner)
    return Lazy(tuple(shape), totals, Reduction(first.view.shape, left_to_reduce), collapsed=True)
