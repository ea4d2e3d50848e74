"""Plans the composites that sort."""

from __future__ import annotations

from torchlin_ir.size import Size, bounds, minimum, product
from torchlin_schedule.graph.expression import Load, new_tensor, position
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Check, Plan
from torchlin_schedule.kernels.sorting.entries import LONGEST_ROW, Encoding
from torchlin_schedule.kernels.sorting.suppression import suppression_step
from torchlin_schedule.kernels.sorting.top_k import top_k_step
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.fusion import extracted
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy


def _rows_of(plan: Plan, x: Lazy, axis: int) -> Load:
    """Stores ``x`` with ``axis`` contiguous, and checks that an entry has room for its indices."""
    longest = x.shape[axis] * minimum(product(x.shape), 1)
    if bounds(longest)[1] > LONGEST_ROW:
        plan.add(Check(LONGEST_ROW + 1 - longest, "an axis to sort has 2**32 elements or more"))
    return with_unit_stride(plan, x.strided(plan), axis)


def _first_in_order(call: Call, keep: Size, descending: bool) -> list[Lazy | None]:
    axis = call.settings["axis"]
    x = _rows_of(call.plan, call.tensor(0), axis)
    shape = tuple(keep if n == axis else size for n, size in enumerate(x.view.shape))
    others = [n for n in range(len(shape)) if n != axis]
    encoding = Encoding(x.element, descending, call.is_used(1) or x.element[0] != "i")
    out = new_tensor("i64" if encoding.has_index else x.element, View.dense(shape, [*others, axis]))
    rows, results = (t.through(t.view.grouped([others, [axis]])) for t in (x, out))
    call.plan.add(top_k_step(call.plan.machine, rows, results, encoding))
    if not encoding.has_index:
        return [Lazy(shape, out), None]
    indices = [out if n == axis else position(shape, n) for n in range(len(shape))]
    return [Lazy(shape, extracted(x, indices)), Lazy(shape, out)]


def _sort(call: Call) -> list[Lazy | None]:
    keep = call.tensor(0).shape[call.settings["axis"]]
    return _first_in_order(call, keep, call.settings["descending"])


def _top_k(call: Call) -> list[Lazy | None]:
    return _first_in_order(call, call.count(1), call.settings["largest"])


def _non_max_suppression(call: Call) -> list[Lazy]:
    plan = call.plan
    boxes = call.tensor(0).strided(plan)
    scores = _rows_of(plan, call.tensor(1), 2)
    thresholds = call.scalar(3), call.scalar(4) if len(call.op.operands) > 4 else None
    shape = (*scores.view.shape[:2], call.count(2))
    out = new_tensor("i64", View.dense(shape))
    centered = call.settings["centered"]
    plan.add(suppression_step(plan.machine, boxes, scores, thresholds, centered, out))
    return [Lazy(shape, out)]


COMPOSITES: dict[str, CompositePlanner] = {
    "sort": _sort,
    "top_k": _top_k,
    "non_max_suppression": _non_max_suppression,
}
