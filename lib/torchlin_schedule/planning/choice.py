"""Chooses the kernel for a sum of products: recognise it, take proposals, build the best."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchlin_schedule.graph.expression import Expr
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.graph.plan import Declined, Plan
from torchlin_schedule.planning import (
    attention,
    convolution,
    gemm,
    pairs,
    quantizing,
    runtime_bytes,
    weight_only,
)
from torchlin_schedule.planning.contraction import Contraction, Proposal, recognise
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.structured import Structured

#: Each only reads the plan. It gives None if the op is not of its kind, and ``Declined`` if a user
#: may wonder why it does not take it. Of equal costs, the first wins.
PROPOSERS: list[Callable[[Plan, Contraction], Proposal | Declined | None]] = [
    weight_only.propose,
    attention.propose,
    quantizing.propose,
    convolution.propose_depthwise,
    gemm.propose_channelwise_sums,
    runtime_bytes.propose,
    pairs.propose,
    gemm.propose,
    convolution.propose_winograd,
    gemm.propose_planar,
]


def contracted(
    plan: Plan, op: Structured, operands: Sequence[Lazy], loops: Shape, rank: int
) -> Expr | None:
    """Plans ``op``, whose first ``rank`` loops are its axes. None leaves it to a reduction."""
    precision = plan.options.precision
    if op.is_exact:
        plan.decline("rounded product", "it comes before a size that the model predicts")
        precision = "highest"
    problem = recognise(op, operands, loops, rank, precision)
    if problem.b.has_windows:
        return plan.decline("matmul", "both operands have windows")
    answers = [propose(plan, problem) for propose in PROPOSERS]
    proposals = [answer for answer in answers if isinstance(answer, Proposal)]
    best = min(proposals, key=lambda proposal: proposal.cost, default=None)
    # Those later in the list would not have been faster, unless the winner is the plain GEMM.
    is_plain = best is None or isinstance(best, gemm.DirectGemm)
    shown = answers if is_plain else answers[: answers.index(best)]
    for answer in shown:
        if isinstance(answer, Declined):
            plan.add(answer)
    return None if best is None else best.build(plan)
