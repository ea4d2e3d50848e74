"""Plans the composites in which data says where to read, and how often."""

from __future__ import annotations

from torchlin_ir.size import product
from torchlin_schedule import tuning
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.kernels.gather import gather_step
from torchlin_schedule.kernels.regions import RegionPooling, Regions, Taps
from torchlin_schedule.kernels.search import Search, Sorted
from torchlin_schedule.kernels.segments import SegmentReduction
from torchlin_schedule.planning import fusion
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.operands import combiner_of, over
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy


def _gather(call: Call) -> list[Lazy] | None:
    """Leaves indices that are the same along a row to the body, which reads whole vectors."""
    indices = call.tensor(1).strided(call.plan)
    if indices.view.stride(-1) != 1 or call.tensor(0).is_quantized:
        return None
    x = call.tensor(0).strided(call.plan)
    step = gather_step(x, indices, call.settings["axis"], call.settings["negative"])
    call.plan.add(step)
    out, failures = (Lazy(each.view.shape, each) for each in step.writes)
    return [out, fusion.reduced_along(call.plan, failures, "arith.maxsi", [0], ())]


def _segment_reduce(call: Call) -> list[Lazy]:
    space = call.tensor(0).shape
    terms = over(call.plan, call.tensor(0), space, -1)
    job = SegmentReduction(space, terms, call.tensor(1).strided(call.plan), combiner_of(call))
    return [Lazy(job.shape, job.result())]


def _search_sorted(call: Call) -> list[Lazy]:
    rows = call.tensor(0).strided(call.plan)
    if not rows.view.is_unit(-1):
        rows = call.tensor(0).stored_in_order(call.plan, range(2))
    shape = call.tensor(1).shape
    ordered = Sorted(rows, call.settings["right"], call.settings["unsigned"])
    return [
        Lazy(shape, Search(shape, ordered, over(call.plan, call.tensor(1), shape, -1)).result())
    ]


def _pool_regions(call: Call) -> list[Lazy]:
    x, images, *lists = (call.tensor(n).strided(call.plan) for n in range(8))
    rows = Taps(*lists[:3])
    columns = Taps(*lists[3:])
    regions, down = rows.counts.view.shape
    shape = regions, x.view.shape[1], down, columns.counts.view.shape[1]
    reads = estimate(product(shape)) * tuning.TYPICAL_LOOP_STEPS
    if estimate(product(x.view.shape)) <= tuning.WORTH_A_COPY * reads:
        x = with_unit_stride(call.plan, x, 1)
    channels_last = x.through(x.view.permuted([0, 2, 3, 1]))
    of = Regions(channels_last, images, rows, columns, combiner_of(call))
    return [Lazy(shape, RegionPooling(shape, of).result())]


COMPOSITES: dict[str, CompositePlanner] = {
    "gather": _gather,
    "segment_reduce": _segment_reduce,
    "search_sorted": _search_sorted,
    "pool_regions": _pool_regions,
}
