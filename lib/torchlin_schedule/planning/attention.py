"""Recognises a GEMM, a softmax and another GEMM as attention."""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Dim, bounds
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, Leaf, Load, loads, nodes, replaced, waiting
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Declined, Plan
from torchlin_schedule.kernels.attention.job import Attention
from torchlin_schedule.kernels.attention.operands import MOST_FEATURES, AttentionOperands, Guard
from torchlin_schedule.kernels.gemm.jobs import Product
from torchlin_schedule.planning.contraction import Contraction, Proposal
from torchlin_schedule.planning.fusion import indexed
from torchlin_schedule.planning.masks import without_squares
from torchlin_schedule.planning.storage import store_in_order, with_unit_stride
from torchlin_schedule.planning.values import Reduction

#: Predicates of ``arith.cmpf``.
_EQUAL = 1
_NOT_EQUAL = 13
_UNORDERED = 14


def _reduces(node: Expr, combiner: str, term: Expr) -> bool:
    return node.op == "reduce" and node.detail == combiner and node.args[0] is term


def _softmax_of(expr: Expr) -> tuple[Expr, Guard] | None:
    """Finds the scores, if ``expr`` is their softmax, perhaps with zeros in place of NaN."""
    condition = None
    if expr.op == "arith.select" and expr.args[1].is_literal(0) and expr.args[0].op == "arith.cmpf":
        condition, _, expr = expr.args
    if expr.op != "arith.divf":
        return None
    power, total = expr.args
    if not _reduces(total, "arith.addf", power):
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
    tests_for_nan = condition.detail in (_NOT_EQUAL, _UNORDERED) and a is b is expr
    return (score, "nan") if tests_for_nan else None


def _strided(plan: Plan, x: Load) -> Load:
    """Gives ``x`` one stride along its positions, and one along its features."""
    if all(len(axis) <= 1 for axis in x.view.axes[-2:]):
        return x
    return store_in_order(plan, x.view.shape, x, range(len(x.view.axes)))


def _has_vectors_along(score: Expr, axis: int) -> bool:
    """Tells whether the positions in ``score`` have one stride. Its loads can be copied."""
    positions = (x for x in nodes(score) if isinstance(x, Leaf) and not isinstance(x, Load))
    return all(len(x.view.axes[axis]) <= 1 for x in positions)


@dataclass(frozen=True)
class AttentionProposal(Proposal):
    """Flash attention, with a kernel for prefill, for decode, or for both."""

    problem: Contraction
    #: The GEMM of queries and keys.
    product: Product
    score: Expr
    dot: Expr
    guard: Guard
    prefills: bool
    decodes: bool
    cost: float

    def _score_along(self, plan: Plan, axis: int) -> Expr:
        return replaced(self.score, {x: with_unit_stride(plan, x, axis) for x in loads(self.score)})

    def build(self, plan: Plan) -> Expr:
        rank = self.problem.rank
        *batch, query, last = range(rank)
        a, b = self.product.a, self.product.given_b
        queries = with_unit_stride(plan, a.through(a.view.permuted([*batch, query, rank])), -1)
        keys = _strided(plan, b.through(b.view.permuted([*batch, last, rank])))
        factor = self.problem.b.as_floats(plan, beside_windows=False)
        factor.tensor.stored(plan)
        values = indexed(plan, factor.tensor, factor.access, self.problem.loops)
        assert isinstance(values, Load)
        values = _strided(plan, values.through(values.view.permuted([*batch, rank, last])))
        given = AttentionOperands(queries, keys, values, self.score, self.dot, self.guard)
        for_decode = self._score_along(plan, last) if self.decodes else None
        for_prefill = self._score_along(plan, query) if self.prefills else None
        return Attention(given, for_prefill, for_decode).result()


def _product_behind(score: Expr, shape: tuple[object, ...]) -> Product | None:
    """Finds the one GEMM of queries and keys that ``score`` waits for, and reads as it is."""
    dots = waiting(score)
    if len({(leaf.buffer, leaf.view) for leaf in dots}) != 1:
        return None
    job = dots[0].buffer.job
    if not isinstance(job, Product) or job.a.element != "f32" or job.shape != shape:
        return None
    rank = len(shape)
    if dots[0].view != View.dense(job.shape, job.order) or len(job.a.view.axes) != rank + 1:
        return None
    return None if job.a.view.varies(rank - 1) or job.given_b.view.varies(rank - 2) else job


def propose(plan: Plan, problem: Contraction) -> Proposal | Declined | None:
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
    lanes = plan.machine.lanes
    sizes = product.a.view.shape[-1], problem.loops[last]
    if any(isinstance(n, Dim) or not lanes <= n <= MOST_FEATURES for n in sizes):
        return Declined("attention", f"heads need a static size from {lanes} to {MOST_FEATURES}")
    dot = Expr("argument", "f32")
    score = without_squares(plan, replaced(given_score, dict.fromkeys(waiting(given_score), dot)))
    least, most = bounds(problem.loops[query])
    if not _has_vectors_along(score, query if most >= lanes else last):
        return Declined("attention", "the mask has no single stride along a vector")
    prefills = most >= lanes
    # Where queries and keys are as many, a short call is little work and needs no decode kernel.
    may_be_short = most < lanes or (least < lanes and problem.loops[query] != problem.loops[rank])
    decodes = may_be_short and _has_vectors_along(score, last)
    cost = tuning.ATTENTION_COST * problem.gemm_cost(plan.machine)
    return AttentionProposal(problem, product, score, dot, guard, prefills, decodes, cost)
