"""Lays out the operands of attention, and recognises it where a model spells it out."""

from __future__ import annotations

from dataclasses import dataclass, replace

from torchlin_ir.size import bounds
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, Leaf, Load, nodes, replaced, waiting, widened
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.kernels.attention.job import Attention
from torchlin_schedule.kernels.attention.operands import AttentionOperands, Guard
from torchlin_schedule.kernels.attention.pair_prefill import gains_from_pairs
from torchlin_schedule.kernels.gemm.jobs import Product
from torchlin_schedule.options import Precision
from torchlin_schedule.planning.contraction import Contraction, Proposal
from torchlin_schedule.planning.fusion import indexed
from torchlin_schedule.planning.masks import without_squares
from torchlin_schedule.planning.pairs import format_for
from torchlin_schedule.planning.storage import store, store_in_order, with_unit_stride
from torchlin_schedule.planning.values import Reduction

#: Predicates of ``arith.cmpf``.
_EQUAL = 1
_NOT_EQUAL = 13
_UNORDERED = 14


def _is_sum_of(total: Expr, term: Expr) -> bool:
    """A long sum is accumulated in f64, and then rounded."""
    if total.op != "arith.truncf" or total.args[0].op != "reduce":
        return total.reduces("arith.addf", term)
    (wide,) = total.args[0].args
    is_widened = wide.op == "arith.extf" and wide.args[0] is term
    return is_widened and total.args[0].reduces("arith.addf", wide)


def _softmax_of(expr: Expr) -> tuple[Expr, Guard] | None:
    """Finds the scores, if ``expr`` is their softmax, perhaps with zeros in place of NaN."""
    condition = None
    if expr.op == "arith.select" and expr.args[1].is_literal(0) and expr.args[0].op == "arith.cmpf":
        condition, _, expr = expr.args
    if expr.op != "arith.divf":
        return None
    power, total = expr.args
    if not _is_sum_of(total, power):
        return None
    if power.op != "math.exp" or power.args[0].op != "arith.subf":
        return None
    score, peak = power.args[0].args
    if not peak.reduces("arith.maximumf", score) or any(n.op == "reduce" for n in nodes(score)):
        return None
    if condition is None:
        return score, "none"
    a, b = condition.args
    if condition.detail == _EQUAL and a is peak and b.is_literal(-float("inf")):
        return score, "masked"
    tests_for_nan = condition.detail in (_NOT_EQUAL, _UNORDERED) and a is b is expr
    return (score, "nan") if tests_for_nan else None


def strided_matrices(plan: Plan, x: Load) -> Load:
    """Gives ``x`` one stride along its positions, and one along its features."""
    if all(len(axis) <= 1 for axis in x.view.axes[-2:]):
        return x
    return store_in_order(plan, x.view.shape, x, range(len(x.view.axes)))


def with_vectors_along(plan: Plan, score: Expr, axis: int) -> Expr:
    """Copies those leaves of ``score`` that have no single stride along ``axis``, or a long one."""
    changes: dict[Expr, Expr] = {}
    for x in nodes(score):
        if isinstance(x, Load):
            changes[x] = with_unit_stride(plan, x, axis)
        elif isinstance(x, Leaf) and len(x.view.axes[axis]) > 1:
            changes[x] = with_unit_stride(plan, store(plan, x.view.shape, x), axis)
    return replaced(score, changes)


def attention_job(
    plan: Plan, given: AttentionOperands, precision: Precision | None = None
) -> Attention:
    """Lays out operands that are in memory, for the prefill kernel, the decode kernel, or both."""
    score = without_squares(plan, given.score)
    given = replace(
        given,
        queries=with_unit_stride(plan, strided_matrices(plan, given.queries), -1),
        keys=strided_matrices(plan, given.keys),
        values=strided_matrices(plan, given.values),
        score=score,
    )
    lanes = plan.machine.width_of(given.element)
    queries, keys = (x.view.shape[-2] for x in (given.queries, given.keys))
    least, most = bounds(queries)
    # Where queries and keys are as many, a short call is little work and needs no decode kernel.
    decodes = most < lanes or (least < lanes and queries != keys)
    for_decode = with_vectors_along(plan, score, -1) if decodes else None
    for_prefill = with_vectors_along(plan, score, -2) if most >= lanes else None
    pairs = format_for(plan.machine, precision or plan.options.precision)
    gains = gains_from_pairs(plan.machine, given)
    return Attention(given, for_prefill, for_decode, pairs if gains else None)


@dataclass(frozen=True)
class AttentionProposal(Proposal):
    """Flash attention, in the place of two GEMMs and a softmax."""

    problem: Contraction
    #: The GEMM of queries and keys.
    product: Product
    score: Expr
    dot: Expr
    guard: Guard
    cost: float

    def build(self, plan: Plan) -> Expr:
        rank = self.problem.rank
        *batch, query, last = range(rank)
        a, b = self.product.a, self.product.given_b
        queries = a.through(a.view.permuted([*batch, query, rank]))
        queries = store(plan, queries.view.shape, widened(queries))
        keys = b.through(b.view.permuted([*batch, last, rank]))
        factor = self.problem.b.as_floats(plan, beside_windows=False)
        factor.tensor.stored(plan)
        values = indexed(plan, factor.tensor, factor.access, self.problem.loops)
        assert isinstance(values, Load)
        values = values.through(values.view.permuted([*batch, rank, last]))
        given = AttentionOperands(queries, keys, values, self.score, self.dot, self.guard)
        return attention_job(plan, given, self.problem.precision).result()


def _product_behind(score: Expr, shape: tuple[object, ...]) -> Product | None:
    """Finds the one GEMM of queries and keys that ``score`` waits for, and reads as it is."""
    dots = waiting(score)
    if len({(leaf.buffer, leaf.view) for leaf in dots}) != 1:
        return None
    job = dots[0].buffer.job
    if (
        not isinstance(job, Product)
        or job.kind != "matmul"
        or job.element != "f32"
        or job.shape != shape
    ):
        return None
    rank = len(shape)
    if dots[0].view != View.dense(job.shape, job.order) or len(job.a.view.axes) != rank + 1:
        return None
    return None if job.a.view.varies(rank - 1) or job.given_b.view.varies(rank - 2) else job


def propose(plan: Plan, problem: Contraction) -> Proposal | None:
    """Proposes flash attention, if A is a softmax over a GEMM."""
    rank = problem.rank
    if problem.element != "f32" or problem.is_swapped or not problem.has_columns:
        return None
    if rank < 2 or len(problem.loops) != rank + 1:
        return None
    *batch, query, last = range(rank)
    weights = problem.a.tensor
    if weights.collapsed or weights.reduction != Reduction(weights.shape, (last,)):
        return None
    if problem.a.access != [{n: 1} for n in (*batch, query, rank)] or problem.b.uses(query):
        return None
    found = _softmax_of(weights.expr)
    if found is None:
        return None
    given_score, guard = found
    product = _product_behind(given_score, weights.shape)
    if product is None:
        return None
    dot = Expr("argument", "f32")
    score = replaced(given_score, dict.fromkeys(waiting(given_score), dot))
    cost = tuning.ATTENTION_COST * problem.gemm_cost(plan.machine)
    return AttentionProposal(problem, product, score, dot, guard, cost)
