"""Reads between cells, at coordinates that are data: sampling grids and deformed windows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.convolution import convolution
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.pooling import flat_index
from torchlin_conversion.builders.reduce import SUM
from torchlin_conversion.builders.resample import (
    LINEAR,
    Filter,
    cell_at,
    from_real,
    real_type,
)
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_conversion.builders.window import Window, fold_taps
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths.functions import floor, round_even
from torchlin_ir.scalar import Scalar, clamp, where
from torchlin_ir.size import Size, maximum, product

PADDINGS = ("zeros", "border", "reflection")


def _read(x: Tensor, lead: Sequence[Size], cells: Sequence[Scalar]) -> Scalar:
    """The element at whole coordinates along the trailing axes, or 0 outside the input."""
    inside, pairs = Scalar.of(True), list(zip(cells, x.shape[len(lead) :], strict=True))
    for cell, size in pairs:
        inside &= (cell >= 0) & (cell < size)
    return where(inside, x[[*lead, *(cell_at(*pair) for pair in pairs)]], 0)


def value_at(
    x: Tensor,
    lead: Sequence[Size],
    point: Sequence[Scalar],
    kernel: Filter = LINEAR,
    move: Callable[[Scalar, Size], Scalar] = lambda cell, _: cell,
) -> Scalar:
    """Interpolates the trailing axes at ``point``. ``move`` may redirect a cell along its axis."""

    def term(taps: Sequence[Size]) -> Scalar:
        cells = [floor(at) + (tap + 1 - kernel.radius) for at, tap in zip(point, taps, strict=True)]
        value = _read(x, lead, list(map(move, cells, x.shape[len(lead) :]))).to(point[0].dtype)
        for cell, at in zip(cells, point, strict=True):
            value *= kernel.weight(abs(at - cell))
        return value

    return fold_taps([2 * kernel.radius] * len(point), point[0].dtype, SUM, term)


def require_cells(x: Tensor) -> None:
    require(Scalar.of(product(x.shape[2:])) > 0, "the input has no cells to sample")


def _folded_in(coordinate: Scalar, size: Size, padding: str, align_corners: bool) -> Scalar:
    """The coordinate inside the input that ``padding`` puts in the place of ``coordinate``."""
    if padding == "reflection":
        low = 0 if align_corners else -0.5
        span = coordinate.like(maximum(size - 1, 1) if align_corners else size)
        distance = abs(coordinate - low)
        phase = distance - floor(distance / (span * 2)) * (span * 2)
        coordinate = where(phase < span, phase, span * 2 - phase) + low
    return coordinate if padding == "zeros" else clamp(coordinate, 0, size - 1)


def grid_sample(
    x: Tensor,
    grid: Tensor,
    kernel: Filter | None,
    padding: str,
    align_corners: bool,
    round_first: bool = False,
) -> Tensor:
    """Samples ``x`` at the points of ``grid``: coordinates in [-1, 1], for the last axis first.

    Without a ``kernel`` it takes the nearest cell; ``round_first`` finds that before it reflects.
    """
    rank, real = x.rank - 2, real_type(x.dtype if x.dtype.bits > grid.dtype.bits else grid.dtype)
    if grid.rank != x.rank or rank < 1 or padding not in PADDINGS:
        raise Refusal(f"cannot sample {x} at the grid {grid} with the padding {padding!r}")
    same_size(grid.shape[-1], rank, "the coordinates of a point and the spatial axes")
    batch = same_size(x.shape[0], grid.shape[0], "the batch sizes of the input and the grid")
    require_cells(x)

    move = functools.partial(_folded_in, padding=padding, align_corners=align_corners)

    def element(item: Size, channel: Size, *at: Size) -> Scalar:
        lead, point = [item, channel], []
        for axis, size in enumerate(x.shape[2:]):
            unit = grid[[item, *at, rank - 1 - axis]].to(real) + 1
            point.append(unit / 2 * (size - 1) if align_corners else (unit * size - 1) / 2)
        if kernel is not None and kernel is not LINEAR:
            return from_real(value_at(x, lead, point, kernel, move), x.dtype)
        if kernel is None and round_first:
            point = list(map(round_even, point))
        point = list(map(move, point, x.shape[2:]))
        if kernel is None:
            return _read(x, lead, list(map(round_even, point)))
        return from_real(value_at(x, lead, point), x.dtype)

    return generate([batch, x.shape[1], *grid.shape[1:-1]], x.dtype, element)


def affine_grid(theta: Tensor, shape: Shape, align_corners: bool) -> Tensor:
    """The grid that applies the matrices ``theta`` to an image of ``shape``."""
    rank, real = len(shape) - 2, theta.dtype.accumulator
    if theta.rank != 3:
        raise Misfit(f"theta is {theta}, not a batch of matrices")
    for given, wanted in zip(theta.shape, [shape[0], rank, rank + 1], strict=True):
        same_size(given, wanted, "the sizes of theta and those that the image needs")
    for size in shape:
        require(Scalar.of(size) >= 0, "a size is negative")
    sizes = [maximum(size, 0) for size in shape[2:]]

    def element(item: Size, *at: Size) -> Scalar:
        total = theta[item, at[-1], rank].to(real)
        for axis, size in enumerate(sizes):
            extent = maximum(size - 1, 1) if align_corners else size
            unit = Scalar.of(2 * at[axis] + 1 - size, real) / extent
            total += theta[item, at[-1], rank - 1 - axis].to(real) * unit
        return total

    return generate([theta.shape[0], *sizes, rank], theta.dtype, element)


def deformed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    offsets: Tensor,
    mask: Tensor | None,
    window: Window,
    groups: int,
    offset_groups: int,
) -> Tensor:
    """A convolution in which ``offsets`` moves every tap, and ``mask`` scales it."""
    (batch, channels), rank, real = x.shape[:2], window.rank, x.dtype.accumulator
    counts, taps = window.output_sizes(x.shape), product(window.kernel)
    if offset_groups < 1 or any(t is not None and t.rank != x.rank for t in (offsets, mask)):
        raise Misfit("the offsets or the mask do not fit the input")
    each = channels // offset_groups
    same_size(each * offset_groups, channels, "whole offset groups and the channels")
    for given, depth in (offsets, taps * rank), (mask, taps):
        wanted = [batch, offset_groups * depth, *counts]
        for pair in zip(given.shape, wanted, strict=True) if given else ():
            same_size(*pair, "the sizes of the offsets or the mask and of the result")
    require_cells(x)

    def element(item: Size, channel: Size, *rest: Size) -> Scalar:
        tap, at = rest[:rank], rest[rank:]
        row = channel // each * taps + flat_index(tap, window.kernel)
        point = [
            offsets[[item, row * rank + axis, *at]].to(real) + cell
            for axis, cell in enumerate(window.source(at, tap))
        ]
        value = value_at(x, [item, channel], point)
        return value if mask is None else value * mask[[item, row, *at]].to(real)

    columns = generate([batch, channels, *window.kernel, *counts], real, element)
    columns = reshape(columns, [batch, channels * taps, *counts])
    weight = reshape(weight, [weight.shape[0], weight.shape[1] * taps, *[1] * rank])
    pointwise = Window.symmetric(rank, [1], [1], [0])
    return convolution(columns, weight.to(real), bias, pointwise, groups).to(x.dtype)
