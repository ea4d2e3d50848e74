"""Pooling over the trailing axes: averages, maxima and the positions of the maxima."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.reduce import MAX, MIN, SUM, Reducer, mean, reduce
from torchlin_conversion.builders.resample import cell_at
from torchlin_conversion.builders.reshape import along
from torchlin_conversion.builders.structured import blank, generic, loop_index
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_conversion.builders.window import (
    CellTerm,
    Window,
    fold_taps,
    fold_windows,
    is_inside,
    window_reduce,
)
from torchlin_ir.dtypes import BF16, F16, F32, I64, DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths.functions import trunc
from torchlin_ir.scalar import Scalar, equal, where
from torchlin_ir.size import Dim, Size, ceil_div, maximum, product

#: For an index of the output: each spatial axis's first cell, and how many cells follow.
Bins = Callable[[Sequence[Size]], Sequence[tuple[Size, Size]]]


def divide(total: Scalar, *counts: Scalar | Size) -> Scalar:
    """``total`` over the product of ``counts``. Integers round toward zero."""
    cells = Scalar.of(1)
    for count in counts:
        cells *= count
    cells = cells.to(total.dtype)
    return total.trunc_div(cells) if total.dtype.is_integer else total / cells


def _vector(counts: Shape, axis: int, element: Callable[[int, Size], Size]) -> Tensor:
    """``element(axis, i)`` for each ``i``, shaped to broadcast along that one of ``counts``."""
    return along(generate([counts[axis]], I64, lambda i: element(axis, i)), axis, len(counts))


def cell_counts(window: Window, shape: Shape, count_padding: bool) -> list[Tensor | Size]:
    """For each axis, how many taps of each window lie on the input, or on it and its padding."""
    sizes, counts = shape[len(shape) - window.rank :], window.output_sizes(shape)

    def taps(axis: int, position: Size) -> Size:
        low, high = (-window.before[axis], window.after[axis]) if count_padding else (0, 0)
        return window.taps_between(axis, position, low, sizes[axis] + high)[1]

    def along_axis(axis: int) -> Tensor | Size:
        all_count = count_padding or window.before[axis] == window.after[axis] == 0
        if all_count and not window.ceil_mode:
            return taps(axis, 0) if window.may_overhang(axis) else window.kernel[axis]
        is_whole = taps(axis, 0) == taps(axis, counts[axis] - 1) == window.kernel[axis]
        return taps(axis, 0) if is_whole or counts[axis] == 1 else _vector(counts, axis, taps)

    return [along_axis(axis) for axis in range(window.rank)]


def window_mean(
    x: Tensor, window: Window, count_padding: bool, divisor: int | None = None
) -> Tensor:
    """Averages each window. Cells that exist only through ceil mode never count."""
    if divisor == 0:
        raise Refusal("the divisor is 0")
    sums = window_reduce(x.to(x.dtype.accumulator), window, SUM)
    cells = cell_counts(window, x.shape, count_padding) if divisor is None else [divisor]
    return elementwise(divide, sums, *cells, dtype=x.dtype)


def window_max(x: Tensor, window: Window) -> Tensor:
    if x.dtype in (F16, BF16):
        return window_reduce(x.to(F32), window, MAX).to(x.dtype)
    return window_reduce(x, window, MAX)


def flat_index(at: Sequence[Size], shape: Shape) -> Size:
    """The row-major position of ``at`` in a tensor of ``shape``."""
    index: Size = 0
    for i, size in zip(at, shape, strict=True):
        index = index * size + i
    return index


def _precedence(cell: Scalar, top: Scalar, index: Size) -> Scalar:
    """A key that is least for the first maximum, or for the last NaN, as in PyTorch.

    A minimum of such keys does not depend on the order in which a compiler visits the cells.
    """
    cell, top = cell.to(cell.dtype.accumulator), top.to(top.dtype.accumulator)
    key = where(cell == top, index, I64.highest)
    return where(cell != cell, -1 - index, key) if cell.dtype.is_float else key


def _keys(x: Tensor, lead: int, maxima: Tensor) -> CellTerm:
    return lambda cell, at, source: _precedence(
        cell, maxima[at], flat_index(source, x.shape[lead:])
    )


def _winners(keys: Tensor) -> Tensor:
    """Undoes ``_precedence``. A window that covers only padding gives -1."""
    return elementwise(lambda k: where(k == I64.highest, -1, where(k < 0, -1 - k, k)), keys)


def window_argmax(x: Tensor, window: Window, maxima: Tensor) -> Tensor:
    """Where each of ``maxima`` lies, as a row-major index into the spatial axes of ``x``."""
    lead, tap_loops = x.rank - window.rank, range(x.rank, x.rank + window.rank)
    counts = maxima.shape[lead:]
    window = window.clipped(x.shape[lead:], counts)
    if window.is_mostly_padding(x.shape[lead:], counts):
        return _winners(fold_windows(x, window, counts, MIN, I64, _keys(x, lead, maxima)))
    padded = window.padded(x, 0, counts)

    def body(cell: Scalar, _: Scalar, top: Scalar, least: Scalar) -> Scalar:
        positions = [loop_index(*pair) for pair in enumerate(counts, lead)]
        at = window.source(positions, [loop_index(*p) for p in enumerate(window.kernel, x.rank)])
        key = _precedence(cell, top, flat_index(at, x.shape[lead:]))
        return MIN.combine(least, where(is_inside(at, x.shape[lead:]), key, I64.highest))

    inputs = [
        (padded, [*range(lead), *window.access(range(lead, x.rank), tap_loops)]),
        (blank(window.kernel, x.dtype), tap_loops),
        (maxima, range(x.rank)),
    ]
    start = (MIN.start(maxima.shape, I64), range(x.rank))
    return _winners(generic(x.rank + window.rank, inputs, [start], body)[0])


def _reduce_bins(
    x: Tensor,
    counts: Shape,
    bins: Bins,
    reducer: Reducer,
    dtype: DType,
    element: CellTerm = lambda cell, *_: cell,
) -> Tensor:
    """Combines ``element(cell, output index, spatial input index)`` over each bin."""
    lead = x.rank - len(counts)

    def combine(*at: Size) -> Scalar:
        starts, lengths = zip(*bins(at), strict=True)

        def term(taps: Sequence[Size]) -> Scalar:
            cell = [start + tap for start, tap in zip(starts, taps, strict=True)]
            return element(x[[*at[:lead], *cell]], at, cell).to(dtype)

        return fold_taps(lengths, dtype, reducer, term)

    return generate([*x.shape[:lead], *counts], dtype, combine)


def _bin_max(x: Tensor, counts: Shape, bins: Bins) -> Tensor:
    return _reduce_bins(x, counts, bins, MAX, x.dtype.accumulator).to(x.dtype)


def _bin_argmax(x: Tensor, counts: Shape, bins: Bins, maxima: Tensor) -> Tensor:
    return _winners(_reduce_bins(x, counts, bins, MIN, I64, _keys(x, x.rank - len(counts), maxima)))


def _share(size: Size, count: Size, position: Size) -> tuple[Size, Size]:
    """The first cell and the length of one of ``count`` parts of an axis. Parts may overlap."""
    start = position * size // maximum(count, 1)
    return start, ceil_div((position + 1) * size, maximum(count, 1)) - start


def _adaptive_bins(x: Tensor, counts: Shape) -> Bins:
    return lambda at: [_share(x.shape[a], counts[a], at[a]) for a in range(-len(counts), 0)]


def _bin_lengths(sizes: Shape, counts: Shape) -> list[Tensor]:
    def length(axis: int, position: Size) -> Size:
        return _share(sizes[axis], counts[axis], position)[1]

    return [_vector(counts, axis, length) for axis in range(len(counts))]


def _even_window(x: Tensor, counts: Shape) -> Window | None:
    """The plain window that divides the trailing axes into ``counts`` parts, if there is one."""
    if x.rank < len(counts):
        raise Misfit(f"{x} does not have {len(counts)} spatial axes")
    pairs = list(zip(x.shape[x.rank - len(counts) :], counts, strict=True))
    for size, count in pairs:
        require(Scalar.of(count) >= 0, "the output size is negative")
        require(Scalar.of(size) > 0, "a spatial axis of the input is empty")
    kernel = []
    for size, count in pairs:
        part = size // count if count != 0 else 0
        if isinstance(part, Dim) or part == 0 or part * count != size:
            return None
        kernel.append(part)
    return Window.symmetric(len(counts), kernel, kernel, [0])


def adaptive_mean(x: Tensor, counts: Shape) -> Tensor:
    """Averages the trailing axes down, or up, to the sizes ``counts``."""
    window = _even_window(x, counts)
    if product(counts) == 1 and not x.dtype.is_integer:
        return mean(x, range(-len(counts), 0), keep=True)
    if window is not None:
        return x if product(window.kernel) == 1 else window_mean(x, window, True)
    sums = _reduce_bins(x, counts, _adaptive_bins(x, counts), SUM, x.dtype.accumulator)
    return elementwise(divide, sums, *_bin_lengths(x.shape[-len(counts) :], counts), dtype=x.dtype)


def adaptive_shares(gradient: Tensor, sizes: Shape) -> Tensor:
    """The gradient for each adaptive window over ``sizes``, divided by its number of cells."""
    lengths = _bin_lengths(sizes, gradient.shape[-len(sizes) :])
    return elementwise(divide, gradient, *lengths, dtype=gradient.dtype.accumulator)


def adaptive_mean_gradient(gradient: Tensor, sizes: Shape) -> Tensor:
    """The gradient of ``adaptive_mean`` for an input whose spatial axes have ``sizes``."""
    wide = gradient.dtype.accumulator
    _even_window(gradient, sizes)
    shares = adaptive_shares(gradient, sizes)
    # The windows that hold a cell are themselves an adaptive window over the output.
    return _reduce_bins(shares, sizes, _adaptive_bins(shares, sizes), SUM, wide).to(gradient.dtype)


def adaptive_max(x: Tensor, counts: Shape) -> tuple[Tensor, Tensor]:
    """The maxima of the adaptive windows, and their positions as ``window_argmax`` gives them."""
    window, bins = _even_window(x, counts), _adaptive_bins(x, counts)
    if product(counts) == 1:
        maxima = reduce(x, range(-len(counts), 0), MAX, keep=True)
    else:
        maxima = _bin_max(x, counts, bins) if window is None else window_max(x, window)
    return maxima, _bin_argmax(x, counts, bins, maxima)


def fractional_max(
    x: Tensor, kernel: Shape, counts: Shape, phases: Tensor
) -> tuple[Tensor, Tensor]:
    """Maxima of windows that are spread evenly, and their positions.

    ``phases`` is [batch, channels, spatial axes], with values in [0, 1) that shift the windows.
    """
    rooms = [size - taps for size, taps in zip(x.shape[2:], kernel, strict=True)]
    for room, taps, count in zip(rooms, kernel, counts, strict=True):
        fits = (Scalar.of(taps) >= 1) & (Scalar.of(count) >= 1) & (Scalar.of(count) <= room + 1)
        require(fits, "the windows do not fit the input")
    for a, b in zip(phases.shape, [*x.shape[:2], len(counts)], strict=True):
        require(Scalar.of(a) >= b, "there are too few random samples")

    def start(at: Sequence[Size], axis: int) -> Size:
        phase, last = phases[at[0], at[1], axis], counts[axis] - 1
        step = phase.like(rooms[axis]) / phase.like(maximum(last, 1))
        first = trunc((phase + at[2 + axis]) * step) - trunc(phase * step)
        first = where(equal(at[2 + axis], last), rooms[axis], first)
        return cell_at(first, rooms[axis] + 1)

    def bins(at: Sequence[Size]) -> list[tuple[Size, Size]]:
        return [(start(at, axis), taps) for axis, taps in enumerate(kernel)]

    maxima = _bin_max(x, counts, bins)
    return maxima, _bin_argmax(x, counts, bins, maxima)
