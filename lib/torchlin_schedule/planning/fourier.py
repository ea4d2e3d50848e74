"""Plans the composite ``dft``, which transforms the middle axis of [outer, length, inner]."""

from __future__ import annotations

from torchlin_schedule.graph.expression import loads, permuted, views
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.kernels.fft.kernel import Fft, Transform
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.values import Lazy


def _dft(call: Call) -> list[Lazy]:
    x = call.tensor(0)
    roots = call.tensor(1).strided(call.plan)
    outer, _, inner = x.shape
    enough = call.plan.machine.width_of(roots.element) // 2
    writes_rows = inner == 1 or estimate(inner) < min(estimate(outer), enough)
    group, signal = (2, 0) if writes_rows else (0, 2)
    source = x.plain(call.plan)
    if any(len(view.axes[n]) > 1 for view in views(source) for n in (1, 2)):
        source = x.strided(call.plan)
    source = permuted(source, [group, signal, 1])
    largest = max(loads(source), key=lambda y: estimate(y.buffer.size), default=None)
    reads_rows = writes_rows
    if largest is not None and all(len(view.axes[1]) <= 1 for view in views(source)):
        along, across = (abs(estimate(largest.view.stride(n))) for n in (2, 1))
        reads_rows = across == 0 or 0 < along < across
    transform = Transform(
        source,
        x.shape[group],
        x.shape[signal],
        roots,
        reads_rows=reads_rows,
        writes_rows=writes_rows,
        **call.settings,
    )
    shape = (outer, transform.wanted, inner)
    order = [2, 0, 1] if writes_rows else [0, 1, 2]
    return [Lazy(shape, Fft(shape, order, call.element(0), transform).result())]


COMPOSITES: dict[str, CompositePlanner] = {"dft": _dft}
