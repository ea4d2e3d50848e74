"""Pooling over the trailing axes: averages, maxima and the positions of the maxima."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.reduce import MAX, MIN, SUM, Reducer, mean, reduce
from torchlin_conversion.builders.reshape import along
from torchlin_conversion.builders.structured import blank, generic, loop_index
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_conversion.builders.window import Window, reduce_taps, window_reduce
from torchlin_ir.dtypes import I64, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Dim, Size, ceil_div, maximum, minimum, product

#: For a spatial axis and a position in the output: the window's first cell, and its length.
Bins = Callable[[int, Size], tuple[Size, Size]]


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
        before, dilation = window.before[axis], window.dilations[axis]
        low, high = (-before, window.after[axis]) if count_padding else (0, 0)
        start = position * window.strides[axis] - before
        last = minimum(ceil_div(sizes[axis] + high - start, dilation), window.kernel[axis])
        return maximum(last - ceil_div(maximum(low - start, 0), dilation), 0)

    def is_whole(axis: int) -> bool:
        if not window.ceil_mode and (
            count_padding or window.before[axis] == window.after[axis] == 0
        ):
            return True
        return taps(axis, 0) == taps(axis, counts[axis] - 1) == window.kernel[axis]

    axes = range(window.rank)
    return [window.kernel[a] if is_whole(a) else _vector(counts, a, taps) for a in axes]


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


def _winners(keys: Tensor) -> Tensor:
    """Undoes ``_precedence``. A window that covers only padding gives -1."""
    return elementwise(lambda k: where(k == I64.highest, -1, where(k < 0, -1 - k, k)), keys)


def window_argmax(x: Tensor, window: Window, maxima: Tensor) -> Tensor:
    """Where each of ``maxima`` lies, as a row-major index into the spatial axes of ``x``."""
    padded, counts = window.padded(x, 0)
    lead, tap_loops = x.rank - window.rank, range(x.rank, x.rank + window.rank)

    def body(cell: Scalar, _: Scalar, top: Scalar, least: Scalar) -> Scalar:
        inside, at = Scalar.of(True), []
        for axis, size in enumerate(x.shape[lead:]):
            position = loop_index(lead + axis, counts[axis]) * window.strides[axis]
            tap = loop_index(x.rank + axis, window.kernel[axis]) * window.dilations[axis]
            at.append(position + tap - window.before[axis])
            inside &= (Scalar.of(at[-1]) >= 0) & (Scalar.of(at[-1]) < size)
        key = _precedence(cell, top, flat_index(at, x.shape[lead:]))
        return MIN.combine(least, where(inside, key, I64.highest))

    inputs = [
        (padded, [*range(lead), *window.access(range(lead, x.rank), tap_loops)]),
        (blank(window.kernel, x.dtype), tap_loops),
        (maxima, range(x.rank)),
    ]
    start = (MIN.start(maxima.shape, I64), range(x.rank))
    return _winners(generic(x.rank + window.rank, inputs, [start], body)[0])


def adaptive_bins(shape: Shape, counts: Shape) -> Bins:
    """The windows that divide the trailing axes of ``shape`` into ``counts`` parts."""
    sizes = shape[len(shape) - len(counts) :]

    def bins(axis: int, position: Size) -> tuple[Size, Size]:
        size, count = sizes[axis], maximum(counts[axis], 1)
        start = position * size // count
        return start, ceil_div((position + 1) * size, count) - start

    return bins


def _reduce_bins(
    x: Tensor,
    counts: Shape,
    reducer: Reducer,
    dtype: DType,
    element: Callable[[Scalar, Sequence[Size], Sequence[Size]], Scalar],
) -> Tensor:
    """Combines ``element(cell, output index, spatial input index)`` over each adaptive window."""
    lead, bins = x.rank - len(counts), adaptive_bins(x.shape, counts)

    def lengths(*at: Size) -> list[Size]:
        return [bins(axis, i)[1] for axis, i in enumerate(at[lead:])]

    def term(at: Sequence[Size], taps: Sequence[Size]) -> Scalar:
        cell = [bins(axis, at[lead + axis])[0] + tap for axis, tap in enumerate(taps)]
        return element(x[[*at[:lead], *cell]], at, cell)

    return reduce_taps([*x.shape[:lead], *counts], dtype, reducer, lengths, term)


def even_window(x: Tensor, counts: Shape) -> Window | None:
    """The plain window that divides the trailing axes into ``counts`` parts, if there is one."""
    if x.rank < len(counts):
        raise Refusal(f"{x} does not have {len(counts)} spatial axes")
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
    window, wide = even_window(x, counts), x.dtype.accumulator
    if product(counts) == 1 and not x.dtype.is_integer:
        return mean(x, range(-len(counts), 0), keep=True)
    if window is not None:
        return x if product(window.kernel) == 1 else window_mean(x, window, True)
    sums = _reduce_bins(x, counts, SUM, wide, lambda cell, *_: cell.to(wide))
    return elementwise(divide, sums, *bin_lengths(x.shape, counts), dtype=x.dtype)


def bin_lengths(shape: Shape, counts: Shape) -> list[Tensor]:
    """For each axis, the length of each adaptive window."""
    bins = adaptive_bins(shape, counts)
    return [_vector(counts, axis, lambda a, i: bins(a, i)[1]) for axis in range(len(counts))]


def adaptive_max(x: Tensor, counts: Shape) -> tuple[Tensor, Tensor]:
    """The maxima of the adaptive windows, and their positions as ``window_argmax`` gives them."""
    window, sizes = even_window(x, counts), x.shape[x.rank - len(counts) :]
    if product(counts) == 1:
        maxima = reduce(x, range(-len(counts), 0), MAX, keep=True)
    elif window is not None:
        maxima = window_max(x, window)
    else:
        wide = x.dtype.accumulator
        maxima = _reduce_bins(x, counts, MAX, wide, lambda cell, *_: cell.to(wide)).to(x.dtype)

    def key(cell: Scalar, at: Sequence[Size], source: Sequence[Size]) -> Scalar:
        return _precedence(cell, maxima[at], flat_index(source, sizes))

    return maxima, _winners(_reduce_bins(x, counts, MIN, I64, key))
