"""Proposes a GEMM in 16 bits: bf16 for operands that have it, and int16 if the precision allows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from torchlin_ir.size import Size, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, Load, compact
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.graph.plan import Declined, Plan
from torchlin_schedule.kernels.pairs.formats import PairFormat, bf16_format, int16_format
from torchlin_schedule.planning.contraction import Contraction, Proposal
from torchlin_schedule.planning.gemm import laid_out, sums_of


@dataclass(frozen=True)
class PairGemm(Proposal):
    problem: Contraction
    format: PairFormat
    cost: float

    def build(self, plan: Plan) -> Expr:
        problem = self.problem
        if problem.b.tensor.is_quantized:
            problem.b.tensor.stored(plan)
        if self.format.is_scaled:
            b = problem.b.as_floats(plan, problem.is_convolution)
            problem = replace(problem, a=problem.a.in_f32(plan), b=b)
        return sums_of(plan, *laid_out(plan, problem, self.problem), pairs=self.format)


def _rows(problem: Contraction) -> Size:
    """Counts the rows that each matrix of B serves."""
    return product(size for loop, size in enumerate(problem.shape) if not problem.b.uses(loop))


def _cost(problem: Contraction) -> float:
    """Estimates the time over that in f32: half the multiply-adds, and the rounding on top."""
    assert problem.column is not None
    k = max(estimate(product(problem.loops[problem.rank :])), 1)
    n = max(estimate(problem.loops[problem.column]), 1)
    cost = (
        tuning.PAIRS_COST
        + (tuning.ROUNDING_COST + tuning.ROW_COST / k) / n
        + tuning.SCALING_COST / k
    )
    if not problem.b.is_fixed:
        cost += tuning.PACKING_COST / max(estimate(_rows(problem)), 1)
    return cost


def has_ordinary_weights(weights: Expr) -> bool:
    """Tells whether a constant B is finite, and too small for a scale to overflow."""
    array = weights.array() if isinstance(weights, Load) else None
    if array is None:
        return True
    array = compact(array)
    return bool(max(abs(array.min().astype(np.float32)), array.max().astype(np.float32)) < 1e15)


def _is_tied(plan: Plan, problem: Contraction) -> bool:
    """Tells whether a bf16 B is likely a table that is also looked up, in whatever layout."""
    weights = problem.b.tensor.expr
    array = weights.buffer.array if isinstance(weights, Load) else None
    if array is None or array.size < tuning.LEAST_TIED_ELEMENTS:
        return False
    return any(
        (table.dtype, table.size) == (array.dtype, array.size)
        and table.view(np.uint16).sum() == array.view(np.uint16).sum()
        for table in (buffer.array for buffer in plan.tables)
        if table is not None
    )


def propose(plan: Plan, problem: Contraction) -> Proposal | Declined | None:
    """Proposes 16 bits where that is clearly faster than f32."""
    if problem.element != "f32" or not problem.has_columns:
        return None
    is_bf16 = problem.a.tensor.expr.element == problem.b.tensor.expr.element == "bf16"
    # The batched products of a model's attention are left for its own kernels to recognise.
    is_batched = any(problem.a.uses(n) and problem.b.uses(n) for n in range(problem.rank))
    format_ = bf16_format(plan.machine) if is_bf16 and not is_batched else None
    if format_ is None and plan.options.precision != "highest":
        format_ = int16_format(plan.machine)
    if format_ is None:
        return None
    cost = _cost(problem)
    if cost > tuning.PAIRS_MARGIN or problem.gemm_cost(plan.machine) > 1:
        return Declined(str(format_), "f32 is as fast")
    if format_.is_scaled and not has_ordinary_weights(problem.b.tensor.expr):
        return Declined(str(format_), "some weights are huge, or not finite")
    if not format_.is_scaled and _is_tied(plan, problem):
        return Declined(str(format_), "a look-up shares the weights")
    return PairGemm(problem, format_, cost * tuning.WINDOWS_COST if problem.a.has_windows else cost)
