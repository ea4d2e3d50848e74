"""Proposes the kernels that slide a window themselves: depthwise, pooling and Winograd."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Dim, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import all_finite
from torchlin_schedule.graph.elements import identity
from torchlin_schedule.graph.expression import Buffer, Expr, Load, widened
from torchlin_schedule.graph.job import Job
from torchlin_schedule.graph.layout import Shape, View, estimate, nesting
from torchlin_schedule.graph.plan import Declined, Plan
from torchlin_schedule.graph.window import Slide, Windows
from torchlin_schedule.kernels.depthwise import Depthwise
from torchlin_schedule.kernels.pairs.formats import PairFormat, int16_format
from torchlin_schedule.kernels.planar_pooling import PlanarPooling
from torchlin_schedule.kernels.winograd.job import Winograd, choose_outputs, transformable
from torchlin_schedule.kernels.winograd.outliers import channel_factors
from torchlin_schedule.planning.contraction import Contraction, Factor, Proposal
from torchlin_schedule.planning.fusion import indexed
from torchlin_schedule.planning.pairs import has_ordinary_weights
from torchlin_schedule.planning.storage import store_in_order, with_unit_stride
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.structured import Access, extended_argument


def _slides(
    x: Lazy, access: Access, loops: Shape, rank: int, channel: int, column: int
) -> list[Slide] | None:
    """Finds a slide for each of the ``rank`` loops of the result but ``column``, in order.

    ``channel`` is the axis of ``x`` that has none. A loop of size 1 that indexes no axis gets the
    axis after the last.
    """
    before = x.border.before if x.border else [0] * len(x.shape)
    found: dict[int, Slide] = {}
    for axis, sums in enumerate(access):
        outputs = [n for n in sums if n < rank]
        taps = [n for n in sums if n >= rank]
        if axis == channel or (x.shape[axis] == 1 and not outputs and before[axis] == 0):
            continue
        if len(outputs) != 1 or len(taps) > 1 or outputs[0] in found or outputs[0] == column:
            return None
        (loop,) = outputs
        tap = taps[0] if taps else None
        count = 1 if tap is None else loops[tap]
        if isinstance(count, Dim):
            return None
        dilation = 1 if tap is None else sums[tap]
        found[loop] = Slide(axis, loop, tap, count, sums[loop], dilation, before[axis])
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
    """Prepares the input of a kernel that treats all outside it as ``neutral``.

    Any other padding is stored.
    """
    channels_last = [*(n for n in range(len(x.shape)) if n != channel), channel]
    if x.border is not None:
        assert isinstance(x.expr, Load)
        without_taps = (slide.axis for slide in slides if slide.tap_loop is None)
        bare = [channel, *(axis for axis in without_taps if axis < len(x.shape))]
        inner = x.expr.view.shape
        pads_bare_axis = any(x.border.before[n] != 0 or inner[n] != x.shape[n] for n in bare)
        if x.border.fill != neutral or pads_bare_axis:
            x.stored_in_order(plan, channels_last)
    if x.border is None:
        x.stored(plan)
        slides = [dataclasses.replace(slide, before=0) for slide in slides]
    assert isinstance(x.expr, Load)
    source = with_unit_stride(plan, x.expr, channel)
    if not source.view.is_unit(channel):
        source = Lazy(source.view.shape, source).stored_in_order(plan, channels_last)
    with_spare_axis = View((*source.view.axes, ()), source.view.offset)
    return Windows(source.through(with_spare_axis), channel, slides)


def _planar_windows(
    plan: Plan, x: Lazy, slides: list[Slide], neutral: float | None
) -> Windows | None:
    """Prepares an input whose contiguous axis is pooled, or whose channels are too few for vectors.

    Every axis has one of ``slides``, and the channels have the last.
    """
    source = x.expr if x.border else x.stored(plan)
    assert isinstance(source, Load)
    pooled = [slide.axis for slide in slides if slide.tap_loop is not None]
    if pooled and estimate(x.shape[slides[-1].axis]) < tuning.FEW_CHANNELS:
        source = with_unit_stride(plan, source, max(pooled))
    view = View((*source.view.axes, ()), source.view.offset)
    *outer, last = sorted(slides, key=lambda slide: nesting(view.stride(slide.axis)))
    pads_bare_axis = any(
        view.shape[n] != x.shape[n] and slide.tap_loop is None
        for slide in slides
        if (n := slide.axis) < len(x.shape)
    )
    if x.border and (x.border.fill != neutral or pads_bare_axis):
        return None
    is_dense = max(last.stride, last.dilation) <= tuning.MOST_POOLED_STEP
    is_short = last.tap_loop is not None and last.taps <= tuning.MOST_TAPS
    if not (is_dense and is_short and view.axes[last.axis] and view.is_unit(last.axis)):
        return None
    return Windows(source.through(view), last.axis, [*outer, last])


def _finite_weights(problem: Contraction, wanted: Sequence[int | None]) -> Array | None:
    """Gives constant weights with an axis for each loop in ``wanted``; for None, of size 1."""
    w = problem.b.tensor.expr
    assert isinstance(w, Load)
    view = w.view.indexed(problem.b.access, problem.loops)
    if view is None or any(view.varies(n) for n in range(len(problem.loops)) if n not in wanted):
        return None
    array = w.through(view.grouped([] if n is None else [n] for n in wanted)).array()
    return array if array is not None and all_finite(array) else None


def pooling(
    plan: Plan, x: Lazy, access: Access, loops: Shape, rank: int, term: Expr, combiner: str
) -> Job | None:
    """Makes the job for a pooling, or notes why it is left to a reduction."""
    image = Factor(x, access, term)
    passing = [axis for n in range(rank) if (axis := image.axis_of(n)) is not None]
    if not passing:
        return plan.decline("pooling", "no axis is free of the window")
    channel = max(passing, key=lambda axis: (estimate(x.shape[axis]) > 1, axis))
    (column,) = access[channel]
    slides = _slides(x, access, loops, rank, channel, column)
    if slides is None or slides[-1].taps > tuning.MOST_TAPS:
        return plan.decline("pooling", "the window is long, or its size is dynamic")
    keeps_neutral = term.op == "argument" or (extended_argument(term) == 0 and "add" in combiner)
    neutral = identity(combiner, term.element) if keeps_neutral else None
    planar = _planar_windows(plan, x, [*slides, Slide(channel, column, None, 1, 1, 1, 0)], neutral)
    if planar is not None and estimate(loops[planar.slides[-1].loop]) >= plan.machine.lanes:
        return PlanarPooling(loops[:rank], planar, term, combiner)
    windows = _windows(plan, x, channel, slides, neutral)
    return Depthwise(loops[:rank], windows, column, term, combiner, None)


@dataclasses.dataclass(frozen=True)
class DepthwiseProposal(Proposal):
    problem: Contraction
    #: The loop over the channels, and their axis in the input.
    loop: int
    channel: int
    slides: list[Slide]
    #: None if they are known only at run time.
    weights: Array | None
    cost: float = 1

    def _stored_weights(self, plan: Plan) -> Buffer:
        """Copies run-time weights, as f32 in the order [taps..., channel]."""
        w = self.problem.b
        w.tensor.stored(plan)
        wanted = [*(slide.tap_loop for slide in self.slides), self.loop]
        source = indexed(plan, w.tensor, w.access, self.problem.loops)
        assert isinstance(source, Load)
        view = source.view.grouped([n] for n in wanted if n is not None)
        order = range(len(view.axes))
        return store_in_order(plan, view.shape, widened(source.through(view)), order).buffer

    def build(self, plan: Plan) -> Expr:
        x = self.problem.a
        windows = _windows(plan, x.tensor, self.channel, self.slides, 0)
        combiner = "arith.addf" if self.problem.element == "f32" else "arith.addi"
        weights = self._stored_weights(plan) if self.weights is None else self.weights
        job = Depthwise(self.problem.shape, windows, self.loop, x.term, combiner, weights)
        return job.result()


def propose_depthwise(plan: Plan, problem: Contraction) -> Proposal | Declined | None:
    """Proposes the kernel for a convolution with one filter for each channel."""
    x, w = problem.a, problem.b
    if not problem.is_convolution or problem.has_columns or problem.element not in ("f32", "i32"):
        return None
    shared = [n for n, size in enumerate(problem.shape) if size != 1 and w.axis_of(n) is not None]
    channel = x.axis_of(shared[0]) if len(shared) == 1 else None
    if channel is None:
        return None
    if not w.tensor.is_constant and problem.element != "f32":
        return Declined("depthwise", "the weights are not constant")
    slides = _slides(x.tensor, x.access, problem.loops, problem.rank, channel, shared[0])
    if slides is None or slides[-1].taps > tuning.MOST_TAPS:
        return None
    wanted = [*(slide.tap_loop for slide in slides), shared[0]]
    if not w.tensor.is_constant:
        others = (n for n, size in enumerate(problem.loops) if size != 1 and n not in wanted)
        is_filter = not any(map(w.uses, others))
        return DepthwiseProposal(problem, shared[0], channel, slides, None) if is_filter else None
    weights = _finite_weights(problem, wanted)
    if weights is None or weights.dtype == np.bool_:
        return None
    if w.term.op == "arith.extui":
        weights = weights.view(f"u{weights.itemsize}")
    weights = weights.astype(np.float32 if problem.element == "f32" else np.int32)
    return DepthwiseProposal(problem, shared[0], channel, slides, weights)


@dataclasses.dataclass(frozen=True)
class WinogradProposal(Proposal):
    problem: Contraction
    slides: list[Slide]
    weights: Array
    outputs: dict[int, int]
    factors: Array
    pairs: PairFormat | None
    cost: float

    def build(self, plan: Plan) -> Expr:
        problem = self.problem
        assert problem.channel is not None and problem.column is not None
        windows = _windows(plan, problem.a.in_f32(plan).tensor, problem.channel, self.slides, 0)
        job = Winograd(
            problem.shape,
            windows,
            problem.column,
            self.weights,
            self.outputs,
            self.factors,
            self.pairs,
        )
        stored = problem.b.tensor.stored(plan)
        job.weights_key = (stored.buffer, stored.view)
        return job.result()


def _pairs_for(plan: Plan, problem: Contraction) -> PairFormat | None:
    """Lets "medium" round Winograd's points to int16. That is about as exact as direct bf16."""
    is_short = estimate(product(problem.loops[problem.rank :])) <= tuning.WINOGRAD_MOST_PAIRS_K
    may_round = (
        problem.precision == "medium" and is_short and has_ordinary_weights(problem.b.tensor.expr)
    )
    return int16_format(plan.machine) if may_round else None


def propose_winograd(plan: Plan, problem: Contraction) -> Proposal | Declined | None:
    """Proposes Winograd for a convolution with three taps along one or two axes."""
    x = problem.a.tensor
    channel, column = problem.channel, problem.column
    if not plan.options.winograd or problem.element != "f32" or channel is None or column is None:
        return None
    slides = _slides(x, problem.a.access, problem.loops, problem.rank, channel, column)
    if slides is None or not transformable(slides):
        return None
    if not problem.b.tensor.is_constant:
        return Declined("winograd", "the weights are not constant")
    (summed,) = problem.a.access[channel]
    channels, filters = problem.loops[summed], problem.loops[column]
    if isinstance(channels, Dim) or isinstance(filters, Dim) or isinstance(x.shape[channel], Dim):
        return Declined("winograd", "the channels are dynamic")
    tiled = partial(
        choose_outputs, plan.machine.packer.lanes, problem.loops, slides, channels, filters
    )
    options = {pairs: tiled(pairs is not None) for pairs in (None, _pairs_for(plan, problem))}
    pairs, (outputs, ratio) = min(options.items(), key=lambda option: option[1][1])
    if ratio >= tuning.WINOGRAD_MARGIN:
        return Declined("winograd", "a direct convolution is as fast")
    weights = _finite_weights(problem, [*(slide.tap_loop for slide in slides), summed, column])
    if weights is None:
        return None
    weights = weights.astype(np.float32, copy=False)
    if (factors := channel_factors(weights)) is None:
        return Declined("winograd", "the filters share too few channels to notice outliers")
    cost = problem.gemm_cost(plan.machine) * ratio / tuning.WINOGRAD_MARGIN
    return WinogradProposal(problem, slides, weights, outputs, factors, pairs, cost)
