"""Convolution in any number of spatial dimensions, channels first."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.consumer import is_for_schedule
from torchlin_conversion.builders.contraction import has_named_form, multiply_add
from torchlin_conversion.builders.derived import fusible, is_derived
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reduce import SUM
from torchlin_conversion.builders.reshape import along, move_axis, permute, reshape, swap_axes
from torchlin_conversion.builders.slicing import concat, extract, flip, insert, pad
from torchlin_conversion.builders.structured import generic, named
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_conversion.builders.window import Window
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Number, Scalar
from torchlin_ir.size import Size, bounds, ceil_div, product

_MOST_PHASES = 9
_DENSE = {1: "conv_1d_ncw_fcw", 2: "conv_2d_nchw_fchw", 3: "conv_3d_ncdhw_fcdhw"}
_DEPTHWISE = {
    1: "depthwise_conv_1d_ncw_cw",
    2: "depthwise_conv_2d_nchw_chw",
    3: "depthwise_conv_3d_ncdhw_cdhw",
}


def _check(x: Tensor, weight: Tensor, window: Window, groups: int) -> None:
    if not x.rank == weight.rank == window.rank + 2:
        raise Misfit(f"{x} and the weight {weight} do not fit a window of rank {window.rank}")
    if groups < 1:
        raise Refusal(f"the number of groups is {groups}")
    same_size(weight.shape[0] // groups * groups, weight.shape[0], "whole groups and the filters")


@fusible
def correlate(
    x: Tensor, weight: Tensor, window: Window, groups: int, dtype: DType, padding: Number = 0
) -> Tensor:
    """A convolution's sums of products, in ``dtype``. ``weight`` is [out, in / groups, ...]."""
    _check(x, weight, window, groups)
    filters, depth, *kernel = weight.shape
    same_size(x.shape[1], depth * groups, "the channels of the input and of the weight")
    counts = window.output_sizes(x.shape)
    x = window.padded(x.sized([x.shape[0], depth * groups, *x.shape[2:]]), padding, counts)
    batch, rank = x.shape[0], window.rank
    shape = [batch, filters, *counts]
    steps = {"strides": window.strides, "dilations": window.dilations}
    if has_named_form(x, weight):
        if groups == 1 and rank in _DENSE:
            return named(_DENSE[rank], [x, weight], SUM.start(shape, dtype), multiply_add, **steps)
        if depth == 1 and filters == groups and rank in _DEPTHWISE:
            inputs = [x, reshape(weight, [groups, *kernel])]
            return named(_DEPTHWISE[rank], inputs, SUM.start(shape, dtype), multiply_add, **steps)
    x = reshape(x, [batch, groups, depth, *x.shape[2:]])
    weight = reshape(weight, [groups, filters // groups, depth, *kernel])
    start = SUM.start([batch, groups, filters // groups, *counts], dtype)
    if rank == 2 and has_named_form(x, weight):
        return reshape(
            named("conv_2d_ngchw_gfchw", [x, weight], start, multiply_add, **steps), shape
        )
    # Loops: batch, group, filter, positions, then channel and taps.
    positions, channel = range(3, 3 + rank), 3 + rank
    taps = range(channel + 1, channel + 1 + rank)
    (sums,) = generic(
        4 + 2 * rank,
        [(x, [0, 1, channel, *window.access(positions, taps)]), (weight, [1, 2, channel, *taps])],
        [(start, range(3 + rank))],
        multiply_add,
    )
    return reshape(sums, shape)


def weight_gradient(x: Tensor, gradient: Tensor, window: Window, groups: int) -> Tensor:
    """The gradient of ``correlate`` for its weight, given ``gradient`` for its result."""
    batch, filters, *counts = gradient.shape
    depth, rank = x.shape[1] // groups, window.rank
    padded = window.padded(x, 0, window.output_sizes(x.shape))
    read = [(n - 1) * window.strides[axis] + window.span(axis) for axis, n in enumerate(counts)]
    for needed, size in zip(read, padded.shape[2:], strict=True):
        require(Scalar.of(needed) <= size, "the gradient is larger than the convolution's result")
    # Loops: group, filter, channel, taps, then batch and positions.
    taps, item = range(3, 3 + rank), 3 + rank
    positions = range(item + 1, item + 1 + rank)
    cells = [item, 0, 2, *window.access(positions, taps)]
    inputs = [
        (reshape(padded, [batch, groups, depth, *padded.shape[2:]]), cells),
        (reshape(gradient, [batch, groups, filters // groups, *counts]), [item, 0, 1, *positions]),
    ]
    start = SUM.start([groups, filters // groups, depth, *window.kernel], x.dtype.accumulator)
    (sums,) = generic(4 + 2 * rank, inputs, [(start, range(3 + rank))], multiply_add)
    return reshape(sums, [filters, depth, *window.kernel]).to(x.dtype)


def _add_bias(sums: Tensor, bias: Tensor | None, dtype: DType) -> Tensor:
    if bias is None:
        return sums.to(dtype)
    same_size(bias.numel, sums.shape[1], "the sizes of the bias and of the output's channels")
    return elementwise(lambda a, b: a + b.to(a.dtype), sums, along(bias, 1, sums.rank), dtype=dtype)


def convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int = 1
) -> Tensor:
    return _add_bias(correlate(x, weight, window, groups, x.dtype.accumulator), bias, x.dtype)


class _Span(NamedTuple):
    """The positions of a result that are wanted, along one axis."""

    start: int
    size: Size


def transposed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    window: Window,
    output_padding: Sequence[Size],
    groups: int = 1,
) -> Tensor:
    """``weight`` is [in, out / groups, ...]. The window's pads are cropped from the result."""
    _check(x, weight, window, groups)
    channels, each, *kernel = weight.shape
    weight = swap_axes(reshape(weight, [groups, channels // groups, each, *kernel]), 1, 2)
    weight = reshape(weight, [groups * each, channels // groups, *kernel])
    spans, before, after = [], [], []
    for axis, (size, extra) in enumerate(zip(x.shape[2:], output_padding, strict=True)):
        whole = (size - 1) * window.strides[axis] + window.span(axis)
        start, end = window.before[axis], window.after[axis] - extra
        is_fixed = isinstance(start, int) and isinstance(end, int)
        is_cropped = is_fixed and bounds(whole - start - end)[0] > 0
        spans.append(_Span(int(start), whole - start - end) if is_cropped else _Span(0, whole))
        before.append(0 if is_cropped else -start)
        after.append(0 if is_cropped else -end)
    sums = _method(kernel, window, spans)(x, weight, window, groups, spans)
    return _add_bias(pad(sums, [0, 0, *before], [0, 0, *after]), bias, x.dtype)


def _method(kernel: Shape, window: Window, spans: Sequence[_Span]) -> Callable[..., Tensor]:
    pairs = list(zip(kernel, window.strides, strict=True))
    if any(dilation != 1 for dilation in window.dilations):
        return _by_spreading
    each_phase_has_taps = all(isinstance(taps, int) and taps >= stride for taps, stride in pairs)
    may_split = each_phase_has_taps and math.prod(window.strides) <= _MOST_PHASES
    # Joined phases then need one position more, and IREE is slow on sizes such as 65.
    is_shifted = any(span.start % s for span, s in zip(spans, window.strides, strict=True))
    is_even = all(taps % stride == 0 for taps, stride in pairs)
    if may_split and (not is_even or (is_shifted and not is_for_schedule())):
        return _by_uneven_phases
    return _by_phases if is_even else _by_spreading


def _unfolded(x: Tensor, weight: Tensor, window: Window) -> tuple[Tensor, Tensor, Window]:
    """Makes channels of the taps. IREE is ten times as slow on a kernel such as 2 x 1."""
    counts, ones = window.output_sizes(x.shape), [1] * window.rank
    padded = window.padded(x, 0, counts)
    taps = list(itertools.product(*(range(int(n)) for n in window.kernel)))
    cells = [extract(padded, [0, 0, *tap], [*x.shape[:2], *counts]) for tap in taps]
    weight = reshape(
        move_axis(weight, 1, -1), [weight.shape[0], len(taps) * weight.shape[1], *ones]
    )
    return concat(cells, 1), weight, Window.symmetric(window.rank, [1], [1], [0])


def _overlap(
    x: Tensor,
    weight: Tensor,
    dilations: Sequence[int],
    groups: int,
    spans: Sequence[_Span],
    unfolds: bool = False,
) -> Tensor:
    """Computes ``spans`` of the positions at which the flipped weight overlaps the input."""
    kernel = weight.shape[2:]
    axes = zip(kernel, dilations, spans, strict=True)
    before = [(taps - 1) * dilation - span.start for taps, dilation, span in axes]
    after = [span.start + span.size - size for span, size in zip(spans, x.shape[2:], strict=True)]
    window = Window(kernel, [1] * len(kernel), dilations, before, after)
    weight = flip(weight, range(2, x.rank))
    if unfolds and 1 in kernel and set(kernel) != {1} and groups == 1 and not is_derived(x):
        x, weight, window = _unfolded(x, weight, window)
    return correlate(x, weight, window, groups, x.dtype.accumulator)


def _cropped(sums: Tensor, starts: Shape, spans: Sequence[_Span]) -> Tensor:
    return extract(sums, [0, 0, *starts], [*sums.shape[:2], *(span.size for span in spans)])


def _by_spreading(
    x: Tensor, weight: Tensor, window: Window, groups: int, spans: Sequence[_Span]
) -> Tensor:
    """Puts zeros between the input's cells, and convolves."""
    if any(stride != 1 for stride in window.strides):
        spread = [(n - 1) * s + 1 for n, s in zip(x.shape[2:], window.strides, strict=True)]
        zeros = full([*x.shape[:2], *spread], 0, x.dtype)
        x = insert(zeros, x, [0] * x.rank, [1, 1, *window.strides])
    return _overlap(x, weight, window.dilations, groups, spans)


def _by_phases(
    x: Tensor, weight: Tensor, window: Window, groups: int, spans: Sequence[_Span]
) -> Tensor:
    """Computes each phase of the stride as a channel, then interleaves: no zero is multiplied."""
    filters, depth, *kernel = weight.shape
    rank, strides = window.rank, window.strides
    taps = [size // stride for size, stride in zip(kernel, strides, strict=True)]
    steps = (n for pair in zip(taps, strides, strict=True) for n in pair)
    weight = reshape(weight, [groups, filters // groups, depth, *steps])
    weight = permute(weight, [0, *range(4, 3 + 2 * rank, 2), 1, 2, *range(3, 3 + 2 * rank, 2)])
    weight = reshape(weight, [filters * product(strides), depth, *taps])
    pairs = list(zip(spans, strides, strict=True))
    skipped = [span.start % stride for span, stride in pairs]
    cells = [_Span(span.start // s, ceil_div(span.start % s + span.size, s)) for span, s in pairs]
    sums = _overlap(x, weight, window.dilations, groups, cells)
    return _cropped(interleaved(sums, filters, groups, strides), skipped, spans)


def _by_uneven_phases(
    x: Tensor, weight: Tensor, window: Window, groups: int, spans: Sequence[_Span]
) -> Tensor:
    """Like ``_by_phases``, with a convolution for each phase, since their kernels differ."""
    filters, depth, *kernel = weight.shape
    strides = window.strides
    counts = [ceil_div(span.size, stride) for span, stride in zip(spans, strides, strict=True)]
    parts = []
    for firsts in itertools.product(
        *(range(span.start, span.start + s) for span, s in zip(spans, strides, strict=True))
    ):
        starts, phase = zip(*map(divmod, firsts, strides), strict=True)
        taps = [ceil_div(n - p, s) for n, p, s in zip(kernel, phase, strides, strict=True)]
        own = extract(weight, [0, 0, *phase], [filters, depth, *taps], [1, 1, *strides])
        cells = list(map(_Span, starts, counts))
        parts.append(
            _overlap(x, own, window.dilations, groups, cells, unfolds=not is_for_schedule())
        )
    return _cropped(interleaved(concat(parts, 1), filters, 1, strides), [0] * window.rank, spans)


def interleaved(sums: Tensor, filters: Size, groups: int, strides: Sequence[int]) -> Tensor:
    """``sums`` is [batch, group and phase and filter, positions...]. So filters stay neighbours."""
    if set(strides) == {1}:
        return sums
    batch, counts, rank = sums.shape[0], sums.shape[-len(strides) :], len(strides)
    sums = reshape(sums, [batch, groups, *strides, filters // groups, *counts])
    places = (n for axis in range(rank) for n in (3 + rank + axis, 2 + axis))
    sums = permute(sums, [0, 1, 2 + rank, *places])
    return reshape(sums, [batch, filters, *(n * s for n, s in zip(counts, strides, strict=True))])
