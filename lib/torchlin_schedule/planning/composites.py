"""Plans a composite by its own kernels, if it has any."""

from __future__ import annotations

from collections.abc import Sequence

from torch_mlir import ir

from torchlin_ir.composites import COMPOSITE, KEEP, is_composite, settings_of
from torchlin_schedule.planning import (
    algebra,
    attention_calls,
    complex_numbers,
    depthwise_gradient,
    fourier,
    gathering,
    grouped,
    linear_attention,
    scans,
    scatter,
    sorting,
    windows,
)
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.scope import Meaning, Scope
from torchlin_schedule.planning.user_kernels import plan_users_kernel

#: By the composite's name. Each file of planners has a table of its own.
COMPOSITES: dict[str, CompositePlanner] = {
    **grouped.COMPOSITES,
    **linear_attention.COMPOSITES,
    **algebra.COMPOSITES,
    **sorting.COMPOSITES,
    **windows.COMPOSITES,
    **attention_calls.COMPOSITES,
    **depthwise_gradient.COMPOSITES,
    **complex_numbers.COMPOSITES,
    **gathering.COMPOSITES,
    **scans.COMPOSITES,
    **scatter.COMPOSITES,
    **fourier.COMPOSITES,
}


def plan_composite(scope: Scope, op: ir.Operation) -> bool:
    """Plans the call ``op`` if a kernel takes it, and tells whether one did."""
    function = scope.shared.symbols[op.attributes["callee"].value]
    if not is_composite(function):
        return False
    name = function.attributes[COMPOSITE].value
    call = Call(scope, op, settings_of(function))
    meanings: Sequence[Meaning | None] | None = plan_users_kernel(call, name, function)
    if meanings is None and name in COMPOSITES and KEEP not in function.attributes:
        meanings = COMPOSITES[name](call)  # Never for a user's composite, whatever its name.
    if meanings is None:
        return False
    for result, meaning in zip(op.results, meanings, strict=True):
        if meaning is not None:
            scope[result] = meaning
    return True
