"""Proposes a GEMM in 16 bits: for operands that are bf16, or if the precision lets it round."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from torchlin_ir.size import Size, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import all_below
from torchlin_schedule.graph.expression import Expr, Load, compact
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.graph.plan import Declined, Plan
from torchlin_schedule.kernels.pairs.formats import PairFormat, bf16_format, int16_format
from torchlin_schedule.machine import Machine
from torchlin_schedule.options import Precision
from torchlin_schedule.planning.contraction import Contraction, Proposal
from torchlin_schedule.planning.gemm import laid_out, sums_of, would_skip_zeros


@dataclass(frozen=True)
class PairGemm(Proposal):
    problem: Contraction
    format: PairFormat
    #: Whether the operands are taken as f32, and lose digits.
    rounds: bool
    cost: float

    def build(self, plan: Plan) -> Expr:
        problem = self.problem
        if problem.b.tensor.is_quantized:
            problem.b.tensor.stored(plan)
        if self.rounds:
            b = problem.b.as_floats(plan, problem.is_convolution)
            problem = replace(problem, a=problem.a.in_f32(plan), b=b)
        return sums_of(plan, *laid_out(plan, problem, self.problem), pairs=self.format)


def _rows(problem: Contraction) -> Size:
    """Counts the rows that each matrix of B serves."""
    return product(size for loop, size in enumerate(problem.shape) if not problem.b.uses(loop))


def _cost_by_pixels(problem: Contraction, n: int, k: int) -> float:
    """Estimates what scales add to a convolution's time, if each pixel is rounded just once."""
    if problem.channel is None or not problem.b.is_fixed:
        return math.inf
    shape = problem.a.tensor.shape
    channels = max(estimate(shape[problem.channel]), 1)
    share = estimate(product(shape)) / max(estimate(_rows(problem)) * k, 1)
    rounding = (tuning.ROUNDING_COST + tuning.ROW_COST / channels) * share / n
    return rounding + (tuning.SCALING_COST + tuning.PIXEL_COST) / channels


def _cost(problem: Contraction, format_: PairFormat) -> float:
    """Estimates the time over that in f32: half the multiply-adds, and the rounding on top."""
    assert problem.column is not None
    k = max(estimate(product(problem.loops[problem.rank :])), 1)
    n = max(estimate(problem.loops[problem.column]), 1)
    cost = tuning.PAIRS_COST
    if format_.is_scaled:
        by_rows = (tuning.ROUNDING_COST + tuning.ROW_COST / k) / n + tuning.SCALING_COST / k
        cost += min(by_rows, _cost_by_pixels(problem, n, k))
    elif problem.a.tensor.expr.element != "bf16":
        cost += tuning.NARROWING_COST / min(n, k)
    if not problem.b.is_fixed:
        cost += tuning.PACKING_COST / max(estimate(_rows(problem)), 1)
    return cost


def has_ordinary_weights(weights: Expr) -> bool:
    """Tells whether a constant B is finite, and too small for a scale to overflow."""
    array = weights.array() if isinstance(weights, Load) else None
    return array is None or all_below(compact(array), 1e15)


def _needs_digits(machine: Machine, problem: Contraction) -> bool:
    """Tells whether a convolution should keep to the precision "high" at "medium".

    Networks of them let errors grow the most. So bf16 is only for those that int16 cannot speed up.
    """
    scaled = int16_format(machine)
    return scaled is not None and _cost(problem, scaled) <= tuning.PAIRS_MARGIN


def format_for(machine: Machine, precision: Precision) -> PairFormat | None:
    """Chooses the 16 bits that f32 operands may be rounded to. bf16 takes less work to make."""
    if precision == "highest":
        return None
    return (bf16_format(machine) if precision == "medium" else None) or int16_format(machine)


def propose(plan: Plan, problem: Contraction) -> Proposal | Declined | None:
    """Proposes 16 bits where that is clearly faster than f32."""
    if problem.element != "f32" or not problem.has_columns:
        return None
    is_bf16 = problem.a.tensor.expr.element == problem.b.tensor.expr.element == "bf16"
    exact = bf16_format(plan.machine) if is_bf16 else None
    precision = problem.precision
    if precision == "medium" and problem.is_convolution and _needs_digits(plan.machine, problem):
        precision = "high"
    format_ = exact or format_for(plan.machine, precision)
    if format_ is None:
        return None
    cost = _cost(problem, format_)
    if cost > tuning.PAIRS_MARGIN or problem.gemm_cost(plan.machine) > 1:
        return Declined(str(format_), "f32 is as fast")
    if not format_.doubles_the_rate and would_skip_zeros(plan, problem):
        return Declined(str(format_), "f32 skips zeros, and is as fast")
    if not exact and not has_ordinary_weights(problem.b.tensor.expr):
        return Declined(str(format_), "some weights are huge, or not finite")
    cost *= tuning.WINDOWS_COST if problem.a.has_windows else 1
    return PairGemm(problem, format_, exact is None, cost)
