"""Resizing, in which each axis has its own mapping from output positions to input coordinates."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from torch_mlir import ir

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.control import draft
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise, generate
from torchlin_conversion.builders.reduce import MAX, SUM, reduce
from torchlin_conversion.builders.reshape import reshape, unsqueeze
from torchlin_conversion.builders.scatter import Update, scatter
from torchlin_conversion.builders.structured import blank, generic, loop_index
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_conversion.builders.window import fold_taps
from torchlin_ir import size as sizes
from torchlin_ir.dtypes import F32, F64, I32, I64, U8, DType
from torchlin_ir.maths.functions import ceil, floor, round_even, sin, trunc
from torchlin_ir.scalar import Scalar, clamp, equal, maximum, where
from torchlin_ir.size import Size

#: The longest table of indices that is computed at compile time.
_TABLE_LIMIT = 4096
#: A filter of up to this many taps is a plain look-up, which fuses with the ops around it.
_NARROW_FILTER = 8
#: Up to this many taps are written out, since few back ends make vectors of a body with a loop.
_UNROLLED_TAPS = 4


@dataclass(frozen=True)
class Filter:
    """``weight`` is a function of the distance, and is 0 from ``radius`` on."""

    radius: int
    weight: Callable[[Scalar], Scalar]


LINEAR = Filter(1, lambda distance: maximum(1 - distance, 0))


def cubic(a: float) -> Filter:
    """Keys' cubic convolution, whose slope at distance 1 is ``a``."""

    def weight(d: Scalar) -> Scalar:
        near, far = (d * (a + 2) - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
        return where(d < 1, near, where(d < 2, far, 0))

    return Filter(2, weight)


def lanczos(radius: int) -> Filter:
    def weight(d: Scalar) -> Scalar:
        angle = d * math.pi
        lobes = sin(angle) * sin(angle / radius) * radius / (angle * angle)
        return where(d < 1e-9, 1, where(d < radius, lobes, 0))

    return Filter(radius, weight)


@dataclass(frozen=True)
class Sampling:
    """Where the ``count`` cells of the result lie along one axis of the input."""

    axis: int
    count: Size
    #: The coordinate, a float, for a position in the result. Cell ``i`` lies at coordinate ``i``.
    source: Callable[[Size], Scalar]
    #: How much wider than usual the filter is. It is above 1 to shrink without aliasing.
    stretch: Callable[[], Scalar] = lambda: Scalar.of(1)


def real_type(dtype: DType) -> DType:
    """The type in which elements of ``dtype`` are interpolated."""
    return F64 if dtype is F64 or (dtype.is_integer and dtype.bits > 16) else F32


def from_real(x: Scalar, dtype: DType) -> Scalar:
    """An interpolated value as an element. Integers round and saturate."""
    if not dtype.is_integer:
        return x.to(dtype)
    whole = maximum(round_even(x), dtype.lowest)
    return where(whole >= dtype.highest, dtype.highest, whole.to(dtype))


def cell_at(coordinate: Scalar, size: Size) -> Size:
    """The index for a whole ``coordinate``, forced into [0, size) even if it is NaN."""
    last = sizes.maximum(size - 1, 0)
    inside = where(coordinate > 0, where(coordinate < last, coordinate, last), 0)
    return sizes.minimum(inside.to(I64).size, last)  # ``last`` may have rounded up as a float.


def whole_size(number: Scalar) -> Size:
    """A float, rounded down to a size."""
    return sizes.maximum(number.to(I64).size, 0)


def scaled_size(size: Size, scale: Scalar) -> Size:
    """``size * scale`` in the type of ``scale``, rounded down. A simple scale keeps it symbolic."""
    if scale.is_constant and math.isfinite(scale.known):
        top, bottom = float(scale.known).as_integer_ratio()
        if bottom <= 16:
            return size * top // bottom
    return whole_size(scale * size)


def _resized(x: Tensor, samplings: Sequence[Sampling]) -> list[Size]:
    shape = list(x.shape)
    for s in samplings:
        require(~equal(shape[s.axis], 0) | equal(s.count, 0), "an empty axis cannot be resized")
        shape[s.axis] = s.count
    return shape


def nearest_cells(sampling: Sampling, size: Size) -> Tensor:
    """For each position, the cell at its coordinate, which must be whole."""

    def cell(position: Size) -> Size:
        return cell_at(sampling.source(position), size)

    if isinstance(sampling.count, int) and 0 < sampling.count <= _TABLE_LIMIT:
        with draft() as block, ir.InsertionPoint(block):
            if isinstance(cell(sampling.count - 1), int):
                cells = [cell(position) for position in range(sampling.count)]
                if all(isinstance(item, int) for item in cells):
                    return Tensor.constant(cells, I64)
    return generate([sampling.count], I64, cell)


def _repeats(cells: Tensor, size: Size) -> bool:
    """Whether ``cells`` lists each cell of an axis equally often, in order."""
    if not cells.is_constant or not isinstance(size, int) or not size or cells.array.size % size:
        return False
    return np.array_equal(cells.array, np.arange(size).repeat(cells.array.size // size))


def _repeated(x: Tensor, shape: Shape, axes: Sequence[int]) -> Tensor:
    x = unsqueeze(x, *(axis + n for n, axis in enumerate(axes, 1)))
    wide = list(x.shape)
    for n, axis in enumerate(axes, 1):
        wide[axis + n] = shape[axis] // wide[axis + n - 1]
    return reshape(broadcast_to(x, wide), shape)


def nearest(x: Tensor, samplings: Sequence[Sampling]) -> Tensor:
    """Copies the cells at whole coordinates, which are clamped to the input."""
    if not samplings:
        return x
    shape = _resized(x, samplings)
    tables = {s.axis: nearest_cells(s, x.shape[s.axis]) for s in samplings}
    if all(_repeats(cells, x.shape[axis]) for axis, cells in tables.items()):
        return _repeated(x, shape, sorted(tables))

    def body(*cells: Scalar) -> Scalar:
        picked = dict(zip(tables, cells, strict=False))
        return x[[picked[a] if a in picked else loop_index(a, n) for a, n in enumerate(shape)]]

    inputs = [(cells, [axis]) for axis, cells in tables.items()]
    return generic(x.rank, inputs, [(blank(shape, x.dtype), range(x.rank))], body)[0]


def _taps(
    sampling: Sampling, size: Size, kernel: Filter, real: DType, exclude_outside: bool
) -> tuple[Tensor, Tensor]:
    """The cells that each position reads, and their weights. Both are [positions, taps]."""

    def stretch() -> Scalar:
        # Only an empty result asks for more than this, and its table must stay small.
        return clamp(sampling.stretch().to(real), 1, 2 * size + 1)

    with draft() as block, ir.InsertionPoint(block):
        given = sampling.stretch()
    plain, width = given.is_constant and given.known <= 1, 2 * kernel.radius
    shape = [sampling.count, width if plain else whole_size(ceil(stretch() * width))]

    def place(position: Size, tap: Size) -> tuple[Scalar, Scalar]:
        centre = sampling.source(position).to(real)
        if plain:
            cell = floor(centre) + (tap + 1 - kernel.radius)
            return cell, abs(cell - centre)
        cell = floor(centre - stretch() * kernel.radius) + (tap + 1)
        return cell, abs(cell - centre) / stretch()

    def weight(position: Size, tap: Size) -> Scalar:
        cell, distance = place(position, tap)
        return where(
            (cell >= 0) & (cell < size) | (not exclude_outside), kernel.weight(distance), 0
        )

    weights = generate(shape, real, weight)
    if exclude_outside or not plain:
        totals = reduce(weights, [1], SUM, keep=True)
        weights = elementwise(lambda w, total: w / where(total == 0, 1, total), weights, totals)
    return generate(shape, I64, lambda *at: cell_at(place(*at)[0], size)), weights


def _weighted_sums(x: Tensor, axis: int, cells: Tensor, weights: Tensor) -> Tensor:
    """Sums in the type of ``weights``. A cell of weight 0 has no effect, even if it is NaN."""

    def body(x: Tensor, cells: Tensor, weights: Tensor) -> list[Tensor]:
        (count, width), dtype = cells.shape, weights.dtype

        def element(*at: Size) -> Scalar:
            def term(tap: Sequence[Size]) -> Scalar:
                cell, weight = cells[at[axis], tap[0]], weights[at[axis], tap[0]]
                place: list[Size | Scalar] = [*at[:axis], cell, *at[axis + 1 :]]
                return where(weight == 0, 0, x[place].to(dtype)) * weight

            if isinstance(width, int) and width <= _UNROLLED_TAPS:
                return sum((term([tap]) for tap in range(width)), Scalar.of(0, dtype))
            return fold_taps([width], dtype, SUM, term)

        return [generate([*x.shape[:axis], count, *x.shape[axis + 1 :]], dtype, element)]

    if sizes.bounds(cells.shape[1])[1] <= _NARROW_FILTER or 0 in (*x.shape, *cells.shape):
        return body(x, cells, weights)[0]
    x = x if x.dtype.is_float and not x.dtype.is_narrow else x.to(weights.dtype)
    return composite("resample", body, x, cells, weights, axis=axis)[0]


def interpolate(
    x: Tensor, samplings: Sequence[Sampling], kernel: Filter, exclude_outside: bool = False
) -> Tensor:
    """Filters one axis after another.

    Taps outside the input read its edge; with ``exclude_outside`` the others share their weight.
    """
    _resized(x, samplings)
    dtype, real = x.dtype, real_type(x.dtype)
    for s in sorted(samplings, key=lambda s: -s.axis):
        x = _weighted_sums(x, s.axis, *_taps(s, x.shape[s.axis], kernel, real, exclude_outside))
    return x if x.dtype is dtype else elementwise(from_real, x, dtype)


def interpolate_gradient(
    gradient: Tensor,
    shape: Shape,
    samplings: Sequence[Sampling],
    kernel: Filter,
    exclude_outside: bool,
) -> Tensor:
    """The transpose of ``interpolate``, whose input had ``shape``."""
    total = gradient.to(real_type(gradient.dtype))
    for s in samplings:
        cells, weights = _taps(s, shape[s.axis], kernel, total.dtype, exclude_outside)
        before, after, ones = (
            total.shape[: s.axis],
            total.shape[s.axis + 1 :],
            total.rank - s.axis - 1,
        )
        shares = elementwise(
            lambda g, weight: where(weight == 0, 0, g) * weight,
            unsqueeze(total, s.axis + 1),
            reshape(weights, [*weights.shape, *[1] * ones]),
        )
        zeros = full([*before, shape[s.axis], *after], 0, total.dtype)
        places = reshape(cells, [*[1] * s.axis, cells.numel, *[1] * ones])
        shares = reshape(shares, [*before, cells.numel, *after])
        total = scatter(zeros, s.axis, places, shares, Update("sum"))
    return total.to(gradient.dtype)


def interpolate_bytes(
    x: Tensor, samplings: Sequence[Sampling], kernel: Filter, exclude_outside: bool = False
) -> Tensor:
    """``interpolate`` as image libraries do it: 16-bit weights, and bytes again after each axis."""
    _resized(x, samplings)

    def unit(largest: Scalar) -> Scalar:
        """The greatest power of two, up to 2**22, by which every weight fits 16 bits."""
        result = largest.like(1)
        for bits in range(1, 23):
            result = where(largest * 2**bits + 0.5 < 2**15, 2**bits, result)
        return result

    def fixed(weight: Scalar, one: Scalar) -> Scalar:
        return trunc(weight * one + where(weight < 0, weight.like(-0.5), 0.5)).to(I32)

    def byte(total: Scalar, one: Scalar) -> Scalar:
        return clamp((total + (one >> 1)).trunc_div(one), 0, 255)

    for s in sorted(samplings, key=lambda s: -s.axis):
        cells, weights = _taps(s, x.shape[s.axis], kernel, F64, exclude_outside)
        one = elementwise(unit, reduce(weights, None, MAX))
        sums = _weighted_sums(x, s.axis, cells, elementwise(fixed, weights, one))
        x = elementwise(byte, sums, one.to(I32), dtype=U8)
    return x
