"""Plans the composites of attention and of its gradient. Neither stores the scores."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from torchlin_schedule.graph.expression import (
    Expr,
    Load,
    new_tensor,
    regrouped,
    waiting,
    widened,
)
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.kernels.attention.backward import Scores, backward_step, parts_of_a_head
from torchlin_schedule.kernels.attention.job import by_heads, heads_beside_features, load_by_heads
from torchlin_schedule.kernels.attention.operands import AttentionOperands, BlockMask, Guard
from torchlin_schedule.planning.attention import attention_job, strided_matrices, with_vectors_along
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.masks import without_squares
from torchlin_schedule.planning.scores import score_of
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.values import Unsupported


def _stretched(x: Load, shape: Shape) -> Load:
    """Broadcasts the axes of size 1, and gives the others the sizes' names in ``shape``."""
    sizes = x.view.shape
    access = [{} if size == 1 else {n: 1} for n, size in enumerate(sizes)]
    view = x.view.indexed(access, shape)
    assert view is not None
    return x.through(view)


def _in_memory(plan: Plan, x: Lazy, shape: Shape, widens: bool = False) -> Load:
    """Stores an operand. One in 16 bits stays so if it is stored already, as a cache is."""
    if widens or not isinstance(x.expr, Load) or waiting(x.expr):
        wide = widened(x.stored(plan) if x.border else x.expr)
        x = x if wide is x.expr else Lazy(x.shape, wide, x.reduction, x.collapsed)
    stored = x.stored(plan)
    is_renamed = any(own not in (1, size) for own, size in zip(x.shape, shape, strict=True))
    return _stretched(x.strided(plan) if is_renamed else stored, shape)


def _score(call: Call, dot: Expr) -> Expr | None:
    """Finds the score function, unless there is nothing to compute or no kernel for it."""
    queries, keys, values = (call.tensor(n).shape for n in range(3))
    if 0 in (*queries, *keys, *values) or dot.element not in ("f32", "f64"):
        return None
    try:
        return score_of(call, [*queries[:-1], keys[-2]], dot)
    except Unsupported as error:
        return call.plan.decline("attention", f"its scores need {error}")


def _operands(call: Call, widens: bool) -> tuple[Load, Load, Load]:
    """Stores the queries, the keys and the values, with the same batch axes."""
    q, k, v = (call.tensor(n) for n in range(3))
    *batch, _, features = q.shape
    return (
        _in_memory(call.plan, q, q.shape, widens=True),
        _in_memory(call.plan, k, [*batch, k.shape[-2], features], widens),
        _in_memory(call.plan, v, [*batch, k.shape[-2], v.shape[-1]], widens),
    )


def plan_attention(call: Call) -> Sequence[Lazy | None] | None:
    plan = call.plan
    dot = Expr("argument", call.element(0))
    if (score := _score(call, dot)) is None:
        return None
    queries, keys, values = _operands(call, widens=False)
    *batch, length, _ = queries.view.shape
    blocks = statistics = None
    if "block_size" in call.settings:
        table = call.tensor(3)
        stored = _in_memory(plan, table, [*batch, *table.shape[-2:]])
        blocks = BlockMask(strided_matrices(plan, stored), *call.settings["block_size"])
    extra = range(1, len(call.op.results))
    if any(map(call.is_used, extra)):
        statistics = new_tensor(dot.element, View.dense([*batch, 2, length]))
    guard: Guard = "masked" if call.settings["masked_rows_are_zero"] else "none"
    given = AttentionOperands(queries, keys, values, score, dot, guard, blocks, statistics)
    job = attention_job(plan, given)
    if statistics is None:
        return [Lazy(job.shape, job.result()), *(None for _ in extra)]
    # Both results are made now. The first lies as the queries do, which is how PyTorch saves it.
    if queries.view.order()[-2] == len(batch):
        job.order = list(range(len(job.shape)))
    result = Lazy(job.shape, job.result())
    result.stored(plan)
    rows = statistics.view.permuted([*range(len(batch)), len(batch) + 1])
    parts = (statistics.through(View(rows.axes, n * length)) for n in range(2))
    return [result, *(Lazy(rows.shape, part) for part in parts)]


def _applied(name: str, a: Expr, b: Expr) -> Expr:
    return Expr(f"arith.{name}f", a.element, (a, b))


def plan_attention_gradient(call: Call) -> Sequence[Lazy] | None:
    plan = call.plan
    dot = Expr("argument", call.element(0))
    if (score := _score(call, dot)) is None:
        return None
    given = _operands(call, widens=True)
    *batch, length, _ = given[0].view.shape
    slope = _in_memory(plan, call.tensor(3), [*batch, length, given[2].view.shape[-1]])
    q, k, v, slope = (
        load_by_heads(with_unit_stride(plan, strided_matrices(plan, x), -1))
        for x in (*given, slope)
    )
    shape = [*batch, length, k.view.shape[1]]
    log_totals, means, scale = (_in_memory(plan, call.tensor(n), shape) for n in range(4, 7))
    exponent = _applied(
        "sub", with_vectors_along(plan, without_squares(plan, score), -1), log_totals
    )
    factor = _applied("mul", _applied("sub", dot, means), scale)
    exponents = Scores(q, k, regrouped(exponent, by_heads), dot)
    slopes = Scores(slope, v, regrouped(factor, by_heads), dot)

    order = heads_beside_features(len(shape))
    dk, dv = (new_tensor(dot.element, View.dense(x.view.shape, order)) for x in given[1:])
    count = parts_of_a_head(*k.view.shape[:2])
    dq = new_tensor(
        dot.element, View.dense([count, *given[0].view.shape], [0, *(n + 1 for n in order)])
    )
    each, *axes = dq.view.axes
    in_parts = dq.through(View((each, *by_heads(View(tuple(axes))).axes)))
    plan.add(
        backward_step(plan.machine, exponents, slopes, in_parts, *map(load_by_heads, (dk, dv)))
    )
    parts: list[Expr] = [dq.through(View(tuple(axes), n * dq.view.stride(0))) for n in range(count)]
    total = functools.reduce(functools.partial(_applied, "add"), parts)
    return [Lazy(x.view.shape, expr) for x, expr in zip(given, (total, dk, dv), strict=True)]


COMPOSITES: dict[str, CompositePlanner] = {
    "attention": plan_attention,
    "attention_gradient": plan_attention_gradient,
}
