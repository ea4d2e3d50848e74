"""Pooling over regions of interest: boxes (left, top, right, bottom) in a batch of images."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.gather import checked_indices
from torchlin_conversion.builders.grid import require_cells, value_at
from torchlin_conversion.builders.reduce import MAX, SUM
from torchlin_conversion.builders.resample import cell_at
from torchlin_conversion.builders.reshape import squeeze
from torchlin_conversion.builders.slicing import narrow
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.builders.window import fold_taps
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths.functions import ceil, floor, trunc
from torchlin_ir.scalar import Scalar, clamp, maximum, where
from torchlin_ir.size import Size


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
    require_cells(x)
    return checked_indices(images, x.shape[0], negative=False)


class _Samples:
    """The evenly spaced points at which one bin is sampled along one axis."""

    def __init__(self, start: Scalar, length: Scalar, ratio: int, size: Size) -> None:
        self.start, self.length, self.size = start, length, size
        self.count = start.like(ratio) if ratio > 0 else maximum(ceil(length), 0)
        self.first = start.like(0)
        self.visited: Size = ratio
        if ratio <= 0:
            # Points are over half a cell apart, and those outside the image give 0. Visiting only
            # a few of those keeps the time bounded for a box of any size.
            outside = floor((-1 - start) * self.count / length) - 1
            self.first = where(outside > 0, clamp(outside, 0, maximum(self.count - 1, 0)), 0)
            self.visited = cell_at(self.count - self.first, 2 * size + 10)

    def point(self, number: Size) -> tuple[Scalar, Scalar]:
        """A coordinate inside the image, and whether the point was near enough to count."""
        at = self.start + (self.first + number + 0.5) * self.length / self.count
        return clamp(at, 0, self.size - 1), (at >= -1) & (at <= self.size)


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
    reducer = MAX if largest else SUM

    def element(box: Size, channel: Size, *at: Size) -> Scalar:
        lead, axes = [images[box].size, channel], []
        for axis, count in enumerate(counts):
            low, high = (boxes[box, n - axis].to(real) * scale - half_pixel / 2 for n in (1, 3))
            length = (high - low if half_pixel else maximum(high - low, 1)) / count
            axes.append(_Samples(low + length * at[axis], length, ratio, x.shape[2 + axis]))

        def sample(numbers: Sequence[Size]) -> Scalar:
            (row, a), (column, b) = (s.point(n) for s, n in zip(axes, numbers, strict=True))
            return where(a & b, value_at(x, lead, [row, column], reducer=reducer), 0)

        total = fold_taps([s.visited for s in axes], real, reducer, sample)
        points = axes[0].count * axes[1].count
        return where(points > 0, total if largest else total / points, 0)

    return generate([boxes.shape[0], x.shape[1], *counts], x.dtype, element)


def region_max(
    x: Tensor, boxes: Tensor, images: Tensor, counts: Sequence[int], scale: float
) -> Tensor:
    """The maximum of each bin of a box that is rounded to whole cells. An empty bin gives 0."""
    images, real = _checked_images(x, boxes, images, counts), x.dtype.accumulator

    def rounded(edge: Scalar) -> Scalar:
        edge = edge.to(real) * scale
        return trunc(edge) + trunc((edge - trunc(edge)) * 2)  # Halves round away from zero.

    def element(box: Size, channel: Size, *at: Size) -> Scalar:
        starts, lengths = [], []
        for axis, count in enumerate(counts):
            low, high = (rounded(boxes[box, n - axis]) for n in (1, 3))
            step, limit = maximum(high - low + 1, 1) / count, x.shape[2 + axis] + 1
            starts.append(cell_at(low + floor(step * at[axis]), limit))
            lengths.append(cell_at(low + ceil(step * (at[axis] + 1)), limit) - starts[-1])

        def cell(taps: Sequence[Size]) -> Scalar:
            return x[images[box], channel, starts[0] + taps[0], starts[1] + taps[1]].to(real)

        filled = (Scalar.of(lengths[0]) > 0) & (Scalar.of(lengths[1]) > 0)
        return where(filled, fold_taps(lengths, real, MAX, cell), 0)

    return generate([boxes.shape[0], x.shape[1], *counts], x.dtype, element)
