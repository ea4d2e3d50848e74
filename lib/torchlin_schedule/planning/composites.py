"""Plans a composite by its own kernels, if it has any."""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir.composites import COMPOSITE, is_composite, settings_of
from torchlin_schedule.planning import (
    attention_calls,
    complex_numbers,
    gathering,
    grouped,
    linear_attention,
    scans,
    scatter,
    sorting,
)
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.scope import Scope

#: By the composite's name. Each file of planners has a table of its own.
COMPOSITES: dict[str, CompositePlanner] = {
    **grouped.COMPOSITES,
    **linear_attention.COMPOSITES,
    **sorting.COMPOSITES,
    **attention_calls.COMPOSITES,
    **complex_numbers.COMPOSITES,
    **gathering.COMPOSITES,
    **scans.COMPOSITES,
    **scatter.COMPOSITES,
}


def plan_composite(scope: Scope, op: ir.Operation) -> bool:
    """Plans the call ``op`` if a kernel takes it, and tells whether one did."""
    function = scope.shared.symbols[op.attributes["callee"].value]
    if not is_composite(function):
        return False
    planner = COMPOSITES.get(function.attributes[COMPOSITE].value)
    meanings = planner and planner(Call(scope, op, settings_of(function)))
    if meanings is None:
        return False
    for result, meaning in zip(op.results, meanings, strict=True):
        if meaning is not None:
            scope[result] = meaning
    return True
