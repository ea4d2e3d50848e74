"""Chooses the kernel for a convolution or a pooling, and prepares its operands."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Dim, Size, product
from torchlin_schedule.graph.elements import identity
from torchlin_schedule.graph.expression import Expr, Load
from torchlin_schedule.graph.job import Job
from torchlin_schedule.graph.layout import Run, Shape, View, estimate
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.graph.window import Slide, Windows
from torchlin_schedule.graph.zeros import has_zeros, rectified
from torchlin_schedule.kernels.channelwise import MOST_TAPS, Channelwise
from torchlin_schedule.kernels.sparse import sparse_tile
from torchlin_schedule.kernels.winograd.job import Winograd, able, choose_outputs
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Border, Lazy
from torchlin_schedule.reading.structured import Access, extended_argument

#: The items among which the step that wrote a convolution's input is looked for.
_RECENT = 8


def _slides(
    x: Lazy, access: Access, loops: Shape, rank: int, channel: int, column: int
) -> list[Slide] | None:
    """A slide for each of the ``rank`` loops of the result but ``column``, in order.

    ``channel`` is the axis of ``x`` that has none. A loop of size 1 that indexes no axis gets the
    axis after the last.
    """
    before = x.border.before if x.border else [0] * len(x.shape)
    found: dict[int, Slide] = {}
    for axis, sums in enumerate(access):
        outputs, taps = [n for n in sums if n < rank], [n for n in sums if n >= rank]
        if axis == channel or (x.shape[axis] == 1 and not outputs and before[axis] == 0):
            continue
        if len(outputs) != 1 or len(taps) > 1 or outputs[0] in found or outputs[0] == column:
            return None
        loop, tap = outputs[0], taps[0] if taps else None
        count = 1 if tap is None else loops[tap]
        if isinstance(count, Dim):
            return None
        found[loop] = Slide(
            axis, loop, tap, count, sums[loop], 1 if tap is None else sums[tap], before[axis]
        )
    slides = [
        found.get(n, Slide(len(access), n, None, 1, 1, 1, 0)) for n in range(rank) if n != column
    ]
    covered = [*(slide.tap_loop for slide in slides), *found, *access[channel], column]
    if not slides or any(size != 1 and covered.count(n) == 0 for n, size in enumerate(loops)):
        return None
    taps_used = [slide.tap_loop for slide in slides if slide.tap_loop is not None]
    return slides if len({*taps_used, *access[channel]}) == len(taps_used) + 1 else None


def _windows(
    plan: Plan, x: Lazy, channel: int, slides: list[Slide], neutral: float | None
) -> Windows:
    """The input of a kernel that treats all outside it as ``neutral``. Other padding is stored."""
    if x.border is not None:
        assert isinstance(x.expr, Load)
        bare = [
            channel,
            *(
                slide.axis
                for slide in slides
                if slide.tap_loop is None and slide.axis < len(x.shape)
            ),
        ]
        inner = x.expr.view.shape
        if x.border.fill != neutral or any(
            x.border.before[n] != 0 or inner[n] != x.shape[n] for n in bare
        ):
            x.stored_in_order(plan, [*(n for n in range(len(x.shape)) if n != channel), channel])
    if x.border is None:
        x.stored(plan)
        slides = [dataclasses.replace(slide, before=0) for slide in slides]
    assert isinstance(x.expr, Load)
    source = with_unit_stride(plan, x.expr, channel)
    if not source.view.is_unit(channel):
        order = [*(n for n in range(len(x.shape)) if n != channel), channel]
        source = Lazy(source.view.shape, source).stored_in_order(plan, order)
    return Windows(
        source.through(View((*source.view.axes, ()), source.view.offset)), channel, slides
    )


def _weights(w: Load, access: Access, loops: Shape, wanted: Sequence[int | None]) -> Array | None:
    """Constant weights with an axis for each loop in ``wanted``; None stands for a size of 1."""
    view = w.view.indexed(access, loops)
    if view is None or any(view.varies(n) for n in range(len(loops)) if n not in wanted):
        return None
    return w.through(view.grouped([] if n is None else [n] for n in wanted)).array()


def _axis_of(access: Access, loop: int) -> int | None:
    return next((axis for axis, sums in enumerate(access) if sums == {loop: 1}), None)


def pooling(
    plan: Plan, x: Lazy, access: Access, loops: Shape, rank: int, term: Expr, combiner: str
) -> Job | None:
    passing = [axis for n in range(rank) if (axis := _axis_of(access, n)) is not None]
    if not passing:
        return plan.decline("pooling", "no axis is free of the window")
    channel = max(passing, key=lambda axis: (estimate(x.shape[axis]) > 1, axis))
    (column,) = access[channel]
    slides = _slides(x, access, loops, rank, channel, column)
    if slides is None or slides[-1].taps > MOST_TAPS:
        return plan.decline("pooling", "the window is long, or its size is dynamic")
    keeps_neutral = term.op == "argument" or (extended_argument(term) == 0 and "add" in combiner)
    windows = _windows(
        plan, x, channel, slides, identity(combiner, term.element) if keeps_neutral else None
    )
    return Channelwise(loops[:rank], windows, column, term, combiner, None)


def depthwise(
    plan: Plan,
    x: Lazy,
    w: Lazy,
    accesses: Sequence[Access],
    loops: Shape,
    rank: int,
    factors: Sequence[Expr],
) -> Job | None:
    """``factors`` are the two operands of the multiplication: of ``x``, then of ``w``."""
    shared = [n for n in range(rank) if loops[n] != 1 and _axis_of(accesses[1], n) is not None]
    channel = _axis_of(accesses[0], shared[0]) if len(shared) == 1 else None
    if channel is None:
        return None
    if not w.is_constant:
        return plan.decline("depthwise", "the weights are not constant")
    slides = _slides(x, accesses[0], loops, rank, channel, shared[0])
    if slides is None or slides[-1].taps > MOST_TAPS or factors[0].element not in ("f32", "i32"):
        return None
    weights = _weights(
        w.stored(plan), accesses[1], loops, [*(s.tap_loop for s in slides), shared[0]]
    )
    if weights is None or weights.dtype == np.bool_ or not np.isfinite(weights).all():
        return None
    is_float = factors[0].element == "f32"
    if factors[1].op == "arith.extui":
        weights = weights.view(f"u{weights.itemsize}")
    weights = weights.astype(np.float32 if is_float else np.int32)
    windows = _windows(plan, x, channel, slides, 0)
    return Channelwise(
        loops[:rank],
        windows,
        shared[0],
        factors[0],
        "arith.addf" if is_float else "arith.addi",
        weights,
    )


def _is_rectified(plan: Plan, x: Lazy) -> bool:
    is_stored = isinstance(x.expr, Load) and x.expr.buffer in rectified(plan.items[-_RECENT:])
    return is_stored or has_zeros(x.expr, {})


def winograd(
    plan: Plan,
    x: Lazy,
    w: Lazy,
    accesses: Sequence[Access],
    loops: Shape,
    rank: int,
    column: int,
    channel: int,
) -> Job | None:
    """A Winograd convolution, if it applies and is faster than a direct one."""
    slides = _slides(x, accesses[0], loops, rank, channel, column)
    if not plan.winograd or slides is None or x.expr.element != "f32" or not able(slides):
        return None
    if not w.is_constant:
        return plan.decline("winograd", "the weights are not constant")
    (depth,) = accesses[0][channel]
    if (
        isinstance(loops[depth], Dim)
        or isinstance(loops[column], Dim)
        or isinstance(x.shape[channel], Dim)
    ):
        return plan.decline("winograd", "the channels are dynamic")
    rows, taps = product(loops[s.loop] for s in slides), product(s.taps for s in slides)
    runs = Run(taps, 0), Run(loops[depth], 1)
    is_sparse = _is_rectified(plan, x) and sparse_tile(plan.machine, rows, loops[column], runs)
    outputs = choose_outputs(
        plan.machine.lanes, loops, slides, int(loops[depth]), int(loops[column]), bool(is_sparse)
    )
    if outputs is None:
        return plan.decline("winograd", "a direct convolution is as fast")
    weights = _weights(
        w.stored(plan), accesses[1], loops, [*(s.tap_loop for s in slides), depth, column]
    )
    if weights is None or not np.isfinite(weights).all():
        return None
    windows = _windows(plan, x, channel, slides, 0)
    job = Winograd(loops[:rank], windows, column, weights.astype(np.float32, copy=False), outputs)
    job.weights_key = (w.stored(plan).buffer, w.stored(plan).view)
    return job


def without_idle_taps(
    x: Lazy, w: Lazy, accesses: Sequence[Access], loops: Shape, rank: int
) -> tuple[Lazy, Lazy, list[Size]]:
    """Drops the taps that only ever see zero padding, as most do along an axis of size 1."""
    sizes = list(loops)
    if x.border is None or x.border.fill != 0 or not w.is_constant:
        return x, w, sizes
    assert isinstance(x.expr, Load) and isinstance(w.expr, Load)
    inner, shape, before, weights = x.expr.view.shape, list(x.shape), list(x.border.before), w.expr
    for axis, sums in enumerate(accesses[0]):
        if len(sums) != 2 or not min(sums) < rank <= max(sums):
            continue
        loop, tap = sorted(sums)
        where = _axis_of(accesses[1], tap)
        if where is None or any(
            isinstance(n, Dim) for n in (inner[axis], before[axis], loops[loop], loops[tap])
        ):
            continue
        reach = (int(loops[loop]) - 1) * sums[loop]
        start, stop = int(before[axis]), int(before[axis] + inner[axis])
        busy = [t for t in range(loops[tap]) if start - reach <= t * sums[tap] < stop]
        if not busy or len(busy) == loops[tap] or busy[0] * sums[tap] > start:
            continue
        array = weights.array()
        starts, extent = [0] * len(w.shape), list(weights.view.shape)
        starts[where], extent[where] = busy[0], len(busy)
        view = weights.view.sliced(starts, extent, [1] * len(starts))
        if view is not None and array is not None and np.isfinite(array).all():
            weights, sizes[tap] = weights.through(view), len(busy)
            before[axis] -= busy[0] * sums[tap]
            shape[axis] = reach + (len(busy) - 1) * sums[tap] + 1
    if weights is w.expr:
        return x, w, sizes
    border = (
        None if tuple(shape) == inner and all(n == 0 for n in before) else Border(tuple(before), 0)
    )
    return Lazy(tuple(shape), x.expr, border=border), Lazy(weights.view.shape, weights), sizes
