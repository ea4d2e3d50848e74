"""Plans the composites that pad an image with its own cells, filter it, or add windows into it."""

from __future__ import annotations

from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import new_tensor, widened_element
from torchlin_schedule.graph.layout import View, estimate
from torchlin_schedule.kernels.borders import BorderPadding, border_step
from torchlin_schedule.kernels.fold import Fold, fold_step
from torchlin_schedule.kernels.resampling import Resampling
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy


def _pad_from_border(call: Call) -> list[Lazy] | None:
    """Leaves a tensor with channels last to the body, which reads whole vectors of channels."""
    source = call.tensor(0)
    before, after = call.settings["before"], call.settings["after"]
    inner = source.likely_view().order()[-1]
    if source.is_constant or not 0 < before[inner] + after[inner] <= tuning.MOST_BORDER_CELLS:
        return None
    x = source.strided(call.plan)
    shape = tuple(n + b + a for n, b, a in zip(source.shape, before, after, strict=True))
    order = [*(n for n in x.view.order() if n != inner), inner]
    out = new_tensor(x.element, View.dense(shape, order))
    groups = [[], *([n] for n in order)]
    starts = (0, *(before[n] for n in order))
    rows, padded = (t.through(t.view.grouped(groups)) for t in (x, out))
    call.plan.add(border_step(BorderPadding(rows, padded, starts, call.settings["mode"])))
    return [Lazy(shape, out)]


def _fold(call: Call) -> list[Lazy] | None:
    if call.element(0) not in ("f32", "f64"):
        return None
    columns = call.tensor(0).strided(call.plan)
    geometry = [call.settings[name] for name in ("strides", "dilations", "before")]
    shape = (columns.view.shape[0], *(call.count(1 + n) for n in range(len(geometry[0]))))
    out = new_tensor(columns.element, View.dense(shape))
    call.plan.add(fold_step(Fold(columns, out, *geometry)))
    return [Lazy(shape, out)]


def _resample(call: Call) -> list[Lazy] | None:
    """Runs vectors along another axis than the filtered one: a contiguous one if there is any."""
    plan, axis, source = call.plan, call.settings["axis"], call.tensor(0)
    others = [n for n, size in enumerate(source.shape) if n != axis and size != 1]
    if not others or widened_element(source.expr.element) != call.element(0):
        return None
    x = source.strided(plan)
    across = max(
        others, key=lambda n: min(estimate(source.shape[n]), plan.machine.lanes) + x.view.is_unit(n)
    )
    cells, weights = (call.tensor(n).strided(plan) for n in (1, 2))
    job = Resampling(with_unit_stride(plan, x, across), axis, across, cells, weights)
    return [Lazy(job.shape, job.result())]


COMPOSITES: dict[str, CompositePlanner] = {
    "pad_from_border": _pad_from_border,
    "fold": _fold,
    "resample": _resample,
}
