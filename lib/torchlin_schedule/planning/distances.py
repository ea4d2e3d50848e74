"""Recognises the distances between all rows of two matrices, in a sum over their differences."""

from __future__ import annotations

from torchlin_ir.size import product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.layout import common_runs, estimate
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.kernels.gemm.distances import Distances
from torchlin_schedule.planning.storage import finish
from torchlin_schedule.planning.values import Lazy, reshaped


def as_distances(plan: Plan, x: Lazy) -> Lazy | None:
    """Gives a GEMM for ``x``, if that has just summed squares or magnitudes of such differences."""
    if x.reduction is None or (x.expr.op, x.expr.detail) != ("reduce", "arith.addf"):
        return None
    (term,) = x.expr.args
    are_squared = term.op == "arith.mulf" and term.args[0] is term.args[1]
    if not (are_squared or term.op == "math.absf") or term.args[0].op != "arith.subf":
        return None
    space, kept = x.reduction.space, x.reduction.kept
    operands = [arg for arg in term.args[0].args if isinstance(arg, Load)]
    if len(operands) != 2 or len(kept) < 2 or len(x.reduction.axes) != 1:
        return None
    a, b = sorted(operands, key=lambda operand: operand.view.varies(kept[-1]))
    rows = estimate(product(space[axis] for axis in kept if not b.view.varies(axis)))
    has_columns = len(b.view.axes[kept[-1]]) == 1 and b.view.varies(kept[-1])
    if a.view.varies(kept[-1]) or not has_columns or common_runs(space, [a.view, b.view]) is None:
        return None
    if rows <= tuning.RUNTIME_GEMV_ROWS or 2 * estimate(space[kept[-1]]) < plan.machine.lanes:
        return None
    finish(plan, term)
    a, b = (each.through(each.view.permuted([*kept, *x.reduction.axes])) for each in (a, b))
    job = Distances([space[axis] for axis in kept], range(len(kept)), a, b, are_squared)
    return Lazy(x.shape, reshaped(plan, job.result(), x.shape))
