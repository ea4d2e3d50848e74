"""The gradients of convolutions and pooling, in forms that waste no work."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.convolution import correlate, interleaved, weight_gradient
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.pooling import adaptive_shares, flat_index
from torchlin_conversion.builders.reshape import reshape, swap_axes
from torchlin_conversion.builders.slicing import concat, extract, flip
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_conversion.builders.window import Window, is_inside
from torchlin_ir.errors import Misfit
from torchlin_ir.scalar import Scalar, equal, where
from torchlin_ir.size import Size, bounds, ceil_div, maximum, minimum

#: The most phases of a stride, or windows over one cell, that are spelled out.
_MOST = 9


def _is_static(window: Window) -> bool:
    return all(isinstance(n, int) for n in (*window.kernel, *window.before))


def convolution_gradient(
    gradient: Tensor, weight: Tensor, shape: Shape, window: Window, groups: int
) -> Tensor | None:
    """For an input of ``shape``: a convolution for each phase of the stride, over just its cells.

    None if the phases are many or dilated, or the padding is wider than the window.
    """
    strides, sizes = window.strides, shape[2:]
    is_dilated = any(s > 1 and d > 1 for s, d in zip(strides, window.dilations, strict=True))
    if is_dilated or not _is_static(window) or math.prod(strides) > _MOST or 0 in gradient.shape:
        return None
    counts, plans = [ceil_div(n, s) for n, s in zip(sizes, strides, strict=True)], []
    for phase in itertools.product(*map(range, strides)):
        firsts, taps, before, after = [], [], [], []
        for axis, (step, dilation) in enumerate(zip(strides, window.dilations, strict=True)):
            shift, first = divmod(phase[axis] + int(window.before[axis]), step)
            firsts.append(first)
            taps.append(ceil_div(window.kernel[axis] - first, step))
            before.append((taps[-1] - 1) * dilation - shift)
            after.append(maximum(counts[axis] + shift - gradient.shape[2 + axis], 0))
        if 0 not in taps and min(bounds(n)[0] for n in before) < 0:
            return None
        plans.append((firsts, taps, before, after))
    filters, depth, *kernel = weight.shape
    turned = swap_axes(reshape(weight, [groups, filters // groups, depth, *kernel]), 1, 2)
    turned = reshape(turned, [groups * depth, filters // groups, *kernel])
    wide, each, parts = gradient.dtype.accumulator, [shape[0], groups * depth, *counts], []
    for firsts, taps, before, after in plans:
        if 0 in taps:
            parts.append(full(each, 0, wide))
            continue
        own = extract(turned, [0, 0, *firsts], [*turned.shape[:2], *taps], [1, 1, *strides])
        own = flip(own, [2 + axis for axis, n in enumerate(taps) if n != 1])
        overlap = Window(taps, [1] * window.rank, window.dilations, before, after)
        parts.append(
            extract(correlate(gradient, own, overlap, groups, wide), [0] * len(each), each)
        )
    sums = interleaved(concat(parts, 1), groups * depth, 1, strides) if parts[1:] else parts[0]
    return extract(sums, [0] * len(shape), shape).to(gradient.dtype)


def filter_gradient(x: Tensor, gradient: Tensor, window: Window, groups: int) -> Tensor:
    """``weight_gradient``, as a composite if each channel has one filter of its own."""
    is_depthwise = 1 < groups == x.shape[1] == gradient.shape[1]
    if not is_depthwise or not _is_static(window) or window.before != window.after:
        return weight_gradient(x, gradient, window, groups)
    shape = [x.shape[0], groups, *window.output_sizes(x.shape)]
    for pair in zip(gradient.shape, shape, strict=True):
        same_size(*pair, "the sizes of the gradient and of the convolution's result")
    (sums,) = composite(
        "depthwise_filter_gradient",
        lambda a, b: [weight_gradient(a.to(a.dtype.accumulator), b, window, groups)],
        x,
        gradient.sized(shape),
        kernel=list(map(int, window.kernel)),
        strides=window.strides,
        dilations=window.dilations,
        before=list(map(int, window.before)),
    )
    return sums.to(x.dtype)


def max_pool_gradient(
    gradient: Tensor, indices: Tensor, shape: Shape, window: Window
) -> Tensor | None:
    """Each cell asks the windows that cover it whether it won. None if those are many."""
    if not _is_static(window) or 0 in gradient.shape:
        return None
    lead, axes = len(shape) - window.rank, range(window.rank)
    covering = [int(ceil_div(window.span(axis), window.strides[axis])) for axis in axes]
    if math.prod(covering) > _MOST:
        return None
    if not indices.rank == gradient.rank == len(shape):
        raise Misfit(
            f"{gradient} and the indices {indices} do not fit a result of rank {len(shape)}"
        )
    counts = window.output_sizes(shape)
    for given in gradient, indices:
        for pair in zip(given.shape, [*shape[:lead], *counts], strict=True):
            same_size(*pair, "the sizes of the gradient, the indices and the pool's result")

    def share(at: Sequence[Size], back: Sequence[int]) -> Scalar:
        last = [(at[lead + a] + window.before[a]) // window.strides[a] for a in axes]
        own = [i - n for i, n in zip(last, back, strict=True)]
        inside = [minimum(maximum(i, 0), n - 1) for i, n in zip(own, counts, strict=True)]
        place = [*at[:lead], *inside]
        won = is_inside(own, counts) & (indices[place] == flat_index(at[lead:], shape[lead:]))
        return where(won, gradient[place].to(gradient.dtype.accumulator), 0)

    def element(*at: Size) -> Scalar:
        first, *rest = (share(at, back) for back in itertools.product(*map(range, covering)))
        return sum(rest, start=first)

    return generate(shape, gradient.dtype, element)


def shrinking_mean_gradient(gradient: Tensor, sizes: Shape) -> Tensor | None:
    """For an adaptive average: each cell asks the one or two windows along each axis that hold it.

    None if an axis may grow, so that those are more.
    """
    lead, counts = gradient.rank - len(sizes), gradient.shape[-len(sizes) :]
    axes = list(zip(sizes, counts, strict=False))
    if lead < 0 or not all(isinstance(m, int) and 0 < m <= bounds(n)[0] for n, m in axes):
        return None
    shares = adaptive_shares(gradient, sizes)

    def windows(i: Size, size: Size, count: Size) -> list[tuple[Size, Scalar]]:
        first, last = i * count // size, ((i + 1) * count - 1) // size
        return [(first, Scalar.of(True)), (last, ~equal(first, last))][: 2 - (size % count == 0)]

    def element(*at: Size) -> Scalar:
        each = (windows(i, *axis) for i, axis in zip(at[lead:], axes, strict=True))
        terms = []
        for choice in itertools.product(*each):
            places, are_new = zip(*choice, strict=True)
            is_new = functools.reduce(operator.and_, are_new)
            terms.append(where(is_new, shares[[*at[:lead], *places]], 0))
        return sum(terms[1:], start=terms[0])

    return generate([*gradient.shape[:lead], *sizes], gradient.dtype, element)
