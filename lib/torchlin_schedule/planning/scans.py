"""Plans running totals, and the composites that place elements by the counts so far."""

from __future__ import annotations

from torchlin_schedule.graph.expression import new_tensor
from torchlin_schedule.graph.layout import View
from torchlin_schedule.kernels.compaction import expand_steps, repeat_step, true_positions_steps
from torchlin_schedule.kernels.scan import Running, Scan
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.operands import combiner_of, contiguous, over
from torchlin_schedule.planning.values import Lazy


def _scan(call: Call) -> list[Lazy]:
    settings = call.settings
    how = Running(combiner_of(call, widens=True), settings["exclusive"], settings["reverse"])
    operands = [call.tensor(n) for n in range(2 if how.combiner.name == "affine" else 1)]
    shape = operands[0].shape
    axis = settings["axis"]
    operands[0].plain(call.plan)
    order = sorted(operands[0].order(call.plan), key=lambda n: shape[n] != 1)
    terms = [over(call.plan, x, shape, order[-1]) for x in operands]
    return [Lazy(shape, Scan(shape, order, axis, terms, how).result())]


def _true_positions(call: Call) -> list[Lazy]:
    out = new_tensor("i64", View.dense([call.size(1)]))
    call.plan.items += true_positions_steps(contiguous(call.plan, call.tensor(0)), out)
    return [Lazy(out.view.shape, out)]


def _expand(call: Call) -> list[Lazy]:
    mask, source = (contiguous(call.plan, call.tensor(n)) for n in (1, 2))
    shape = mask.view.shape
    out = new_tensor(source.element, View.dense(shape))
    old = over(call.plan, call.tensor(0), shape, 0)
    call.plan.items += expand_steps(mask, old, source, out)
    return [Lazy(shape, out)]


def _repeat(call: Call) -> list[Lazy]:
    out = new_tensor("i64", View.dense([call.size(1)]))
    call.plan.add(repeat_step(call.tensor(0).strided(call.plan), out))
    return [Lazy(out.view.shape, out)]


COMPOSITES: dict[str, CompositePlanner] = {
    "scan": _scan,
    "true_positions": _true_positions,
    "masked_expand": _expand,
    "repeated_positions": _repeat,
}
