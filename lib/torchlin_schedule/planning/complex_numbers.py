"""Plans the composite that takes a complex tensor apart."""

from __future__ import annotations

from torchlin_schedule.kernels.view_as_real import view_as_real_step
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.values import Lazy


def _view_as_real(call: Call) -> list[Lazy]:
    z = call.tensor(0)
    step = view_as_real_step(z.plain(call.plan), z.shape)
    call.plan.add(step)
    return [Lazy((*z.shape, 2), step.writes[0])]


COMPOSITES: dict[str, CompositePlanner] = {"view_as_real": _view_as_real}
