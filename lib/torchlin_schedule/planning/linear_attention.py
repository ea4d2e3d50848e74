"""Plans the composite ``linear_attention``."""

from __future__ import annotations

from torchlin_ir.abi import SCRATCH_BYTES
from torchlin_ir.size import Dim, product
from torchlin_schedule.graph.expression import Load, new_tensor
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.linear_attention import LinearAttention, panel_of
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy

_KIND = "linear_attention"


def _operand(call: Call, number: int) -> Load:
    """Stores an operand with contiguous features. Heads that are repeated stay a view."""
    stored = call.tensor(number).stored(call.plan)
    if len(stored.view.axes[-1]) > 1:
        stored = call.tensor(number).strided(call.plan)
    return with_unit_stride(call.plan, stored, -1)


def plan_linear_attention(call: Call) -> list[Lazy] | None:
    plan, settings = call.plan, call.settings
    shape = call.tensor(0).shape
    _, _, depth, width = shape
    if settings["keeps_states"]:
        return plan.decline(_KIND, "each token's state is wanted")
    if isinstance(depth, Dim) or isinstance(width, Dim) or 0 in shape or call.element(0) != "f32":
        return plan.decline(_KIND, "it needs f32, and features of a static size")
    panel = panel_of(width, plan.machine.lanes)
    if 4 * depth * panel.nr > SCRATCH_BYTES:
        return plan.decline(_KIND, "the keys have too many features")
    past, query, key, value = (_operand(call, n) for n in range(4))
    decay = _operand(call, 4) if settings["decays"] else None
    beta = _operand(call, 4 + settings["decays"]) if settings["corrects"] else None
    out = new_tensor("f32", View.dense([*query.view.shape[:-1], width]))
    present = new_tensor("f32", View.dense(shape))
    kernel = LinearAttention(query, key, value, decay, beta, out, past, present, panel)
    passes = query.view.shape[3] + 1 + settings["corrects"]
    flops = 2 * passes * query.view.shape[1] * product(shape)
    plan.add(Step(_KIND, kernel, [out, present], product(kernel.grid), flops=flops))
    return [Lazy(x.view.shape, x) for x in (out, present)]


COMPOSITES: dict[str, CompositePlanner] = {_KIND: plan_linear_attention}
