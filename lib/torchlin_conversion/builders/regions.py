"""Pooling over regions of interest: boxes (left, top, right, bottom) in a batch of images.

A bin reads a grid of cells, so each axis gets a small table of taps, and a composite applies both.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.gather import checked_indices
from torchlin_conversion.builders.grid import require_cells
from torchlin_conversion.builders.reduce import MAX, SUM, Reducer, reduce
from torchlin_conversion.builders.resample import cell_at
from torchlin_conversion.builders.reshape import squeeze, unsqueeze
from torchlin_conversion.builders.slicing import narrow
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.builders.window import fold_taps
from torchlin_ir.dtypes import BF16, F16, I64, DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths.functions import ceil, floor, trunc
from torchlin_ir.scalar import Scalar, clamp, maximum, where
from torchlin_ir.size import Dim, Size, bounds, to_index


def split_regions(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The boxes and their images, from rows that hold the image's number and then the box."""
    if rows.rank != 2:
        raise Misfit(f"the regions {rows} are not a matrix")
    same_size(rows.shape[1], 5, "the columns of the regions and their expected number")
    return narrow(rows, 1, 1, 4), squeeze(narrow(rows, 1, 0, 1), 1).to(I64)


def _checked_images(x: Tensor, boxes: Tensor, images: Tensor, counts: Sequence[int]) -> Tensor:
    if (x.rank, boxes.rank, images.rank, len(counts)) != (4, 2, 1, 2):
        raise Refusal(f"cannot pool {x} to {counts} in the boxes {boxes} of the images {images}")
    require(min(counts) >= 1, "the output size is not positive")
    same_size(boxes.shape[1], 4, "the columns of the boxes and their expected number")
    same_size(boxes.shape[0], images.shape[0], "the numbers of boxes and of their image indices")
    images = images.sized(boxes.shape[:1])
    require_cells(x)
    return checked_indices(images, x.shape[0], negative=False)


class _Taps(NamedTuple):
    """What the bins read along one axis. A tap whose cell is negative gives 0."""

    #: [region, bin, tap]
    cells: Tensor
    weights: Tensor
    #: [region, bin]: how many of the taps are used.
    counts: Tensor


def _pooled(x: Tensor, images: Tensor, rows: _Taps, columns: _Taps, reducer: Reducer) -> Tensor:
    """Combines, for each bin, the cells at every pair of its taps times their two weights."""
    real = rows.weights.dtype
    shape = [images.shape[0], x.shape[1], rows.counts.shape[1], columns.counts.shape[1]]
    if 0 in (*shape, *x.shape):
        return full(shape, 0, real)

    def body(source: Tensor, numbers: Tensor, *lists: Tensor) -> list[Tensor]:
        axes = _Taps(*lists[:3]), _Taps(*lists[3:])

        def element(box: Size, channel: Size, *at: Size) -> Scalar:
            def term(taps: Sequence[Size]) -> Scalar:
                row, column = (axes[n].cells[box, at[n], taps[n]] for n in (0, 1))
                height, width = (axes[n].weights[box, at[n], taps[n]] for n in (0, 1))
                cell = source[numbers[box], channel, maximum(row, 0), maximum(column, 0)]
                return where((row | column) >= 0, cell.to(real) * (height * width), 0)

            counts = [axes[n].counts[box, at[n]].size for n in (0, 1)]
            return fold_taps(counts, real, reducer, term)

        return [generate([numbers.shape[0], source.shape[1], *shape[2:]], real, element)]

    x = x if x.dtype in (F16, BF16) else x.to(real)
    operands = x, images, *rows, *columns
    return composite("pool_regions", body, *operands, combiner=reducer.name, unsigned=False)[0]


def _edges(boxes: Tensor, axis: int, scale: float, real: DType) -> list[Tensor]:
    """The low and the high edge of each box along a spatial axis, as columns."""
    columns = (narrow(boxes, 1, n - axis, 1).to(real) for n in (1, 3))
    return [elementwise(lambda edge: edge * scale, column) for column in columns]


def _longest(counts: Tensor, limit: Size) -> Size:
    """The largest of ``counts``, which are at most ``limit``, and at least 1."""
    if 0 in counts.shape:
        return 1
    longest = maximum(reduce(counts, None, MAX).item(), 1)
    return Dim.of(to_index(longest.size), 1, max(bounds(limit)[1], 1))


def _sampled(
    edges: Sequence[Tensor], bins: int, ratio: int, half_pixel: bool, size: Size
) -> tuple[_Taps, Tensor]:
    """The taps of evenly spaced points, two for each, and the number of points in a bin."""
    real = edges[0].dtype
    low, high = (elementwise(lambda edge: edge - half_pixel / 2, x) for x in edges)
    lengths = elementwise(
        lambda a, b: (b - a if half_pixel else maximum(b - a, 1)) / bins, low, high
    )
    numbers = generate([bins], real, lambda n: n)
    starts = elementwise(lambda edge, length, n: edge + length * n, low, lengths, numbers)
    if ratio > 0:
        points = full([1, 1], ratio, real)
        skipped = full([1, 1], 0, real)
        most: Size = 2 * ratio
        counts = full(starts.shape, most, I64)
    else:
        # Points are over half a cell apart, and those outside the image give 0. Visiting only
        # a few of those keeps the time bounded for a box of any size.
        def before_image(start: Scalar, length: Scalar, count: Scalar) -> Scalar:
            outside = floor((-1 - start) * count / length) - 1
            return where(outside > 0, clamp(outside, 0, maximum(count - 1, 0)), 0)

        points = elementwise(lambda length: maximum(ceil(length), 0), lengths)
        skipped = elementwise(before_image, starts, lengths, points)
        counts = elementwise(lambda a, b: 2 * cell_at(a - b, 2 * size + 10), points, skipped)
        most = _longest(counts, 4 * size + 20)

    def place(tap: Scalar, start: Scalar, length: Scalar, count: Scalar, first: Scalar) -> Scalar:
        return start + (first + (tap >> 1).to(real) + 0.5) * length / count

    def cell(tap: Scalar, at: Scalar) -> Scalar:
        index = Scalar.of(cell_at(floor(at), size)) + (tap & 1)
        return where((at >= -1) & (at <= size) & (index < size), index, -1)

    def weight(tap: Scalar, at: Scalar) -> Scalar:
        inside = clamp(at, 0, size - 1)
        return where((tap & 1) == 1, inside - floor(inside), 1 - (inside - floor(inside)))

    taps = generate([most], I64, lambda n: n)
    places = elementwise(
        place, taps, *(unsqueeze(x, 2) for x in (starts, lengths, points, skipped))
    )
    return _Taps(elementwise(cell, taps, places), elementwise(weight, taps, places), counts), points


def region_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    counts: Sequence[int],
    scale: float,
    ratio: int,
    half_pixel: bool,
    largest: bool = False,
) -> Tensor:
    """Averages ``ratio`` squared bilinear samples in each bin; one for each cell if it is 0.

    ``largest`` takes the greatest weighted corner of any sample, as ONNX's mode "max" does.
    """
    images, real = _checked_images(x, boxes, images, counts), x.dtype.accumulator
    (rows, down), (columns, across) = (
        _sampled(_edges(boxes, axis, scale, real), bins, ratio, half_pixel, x.shape[2 + axis])
        for axis, bins in enumerate(counts)
    )
    totals = _pooled(x, images, rows, columns, MAX if largest else SUM)
    points = unsqueeze(elementwise(operator.mul, down, across), 2, 3)
    return elementwise(
        lambda total, n: where(n > 0, total if largest else total / n, 0),
        totals,
        points,
        dtype=x.dtype,
    )


def _whole_cells(edges: Sequence[Tensor], bins: int, size: Size) -> _Taps:
    """The taps of a box that is rounded to whole cells. An empty bin has one, which gives 0."""
    real = edges[0].dtype

    def rounded(edge: Scalar) -> Scalar:
        return trunc(edge) + trunc((edge - trunc(edge)) * 2)  # Halves round away from zero.

    def border(low: Scalar, high: Scalar, n: Scalar, whole: Callable[[Scalar], Scalar]) -> Size:
        step = maximum(rounded(high) - rounded(low) + 1, 1) / bins
        return cell_at(rounded(low) + whole(step * n), size + 1)

    starts = elementwise(border, *edges, generate([bins], real, lambda n: n), floor)
    ends = elementwise(border, *edges, generate([bins], real, lambda n: n + 1), ceil)
    counts = elementwise(lambda start, end: maximum(end - start, 1), starts, ends)
    cells = elementwise(
        lambda start, end, tap: where(start + tap < end, start + tap, -1),
        unsqueeze(starts, 2),
        unsqueeze(ends, 2),
        generate([_longest(counts, size)], I64, lambda n: n),
    )
    return _Taps(cells, full(cells.shape, 1, real), counts)


def region_max(
    x: Tensor, boxes: Tensor, images: Tensor, counts: Sequence[int], scale: float
) -> Tensor:
    """The maximum of each bin of a box that is rounded to whole cells. An empty bin gives 0."""
    images, real = _checked_images(x, boxes, images, counts), x.dtype.accumulator
    rows, columns = (
        _whole_cells(_edges(boxes, axis, scale, real), bins, x.shape[2 + axis])
        for axis, bins in enumerate(counts)
    )
    return _pooled(x, images, rows, columns, MAX).to(x.dtype)
