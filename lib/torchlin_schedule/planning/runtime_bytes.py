"""Proposes the instructions for bytes for a matrix product that has no constant weights."""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Dim
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, Load
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.kernels.runtime_bytes.job import RuntimeBytesProduct
from torchlin_schedule.kernels.runtime_bytes.microkernel import (
    WordMicrokernel,
    word_microkernel_for,
)
from torchlin_schedule.planning.contraction import Contraction, Factor, Proposal
from torchlin_schedule.planning.fusion import indexed
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy


@dataclass(frozen=True)
class RuntimeBytes(Proposal):
    problem: Contraction
    column: int
    microkernel: WordMicrokernel
    cost: float = tuning.RUNTIME_BYTES_COST

    def build(self, plan: Plan) -> Expr:
        problem = self.problem
        summed = problem.rank
        a = with_unit_stride(plan, self._over_loops(plan, problem.a), summed)
        b = self._over_loops(plan, problem.b)
        is_transposed = b.view.is_unit(summed)
        b = b if is_transposed else with_unit_stride(plan, b, self.column)
        order = sorted(range(problem.rank), key=lambda loop: loop == self.column)
        return RuntimeBytesProduct(problem.shape, order, a, b, self.microkernel).result()

    def _over_loops(self, plan: Plan, x: Factor) -> Load:
        stored = Lazy(x.tensor.shape, x.tensor.strided(plan))
        result = indexed(plan, stored, x.access, self.problem.loops)
        assert isinstance(result, Load)
        return result


def propose(plan: Plan, problem: Contraction) -> Proposal | None:
    """Proposes to pack both operands as the GEMM goes, if N fills a vector."""
    a, b = problem.a, problem.b
    if (problem.element, a.tensor.expr.element, b.tensor.expr.element) != ("i32", "i8", "i8"):
        return None
    if problem.is_convolution or len(problem.loops) != problem.rank + 1 or problem.column is None:
        return None
    n = problem.loops[problem.column]
    signed = [x.term.op == "arith.extsi" for x in (a, b)]
    if (b.is_fixed and signed[1]) or (not isinstance(n, Dim) and n < plan.machine.lanes):
        return None
    microkernel = word_microkernel_for(plan.machine, *signed)
    return None if microkernel is None else RuntimeBytes(problem, problem.column, microkernel)
