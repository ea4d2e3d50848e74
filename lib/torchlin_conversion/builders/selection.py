"""Results whose size depends on the data: the true elements of a mask, and distinct elements."""

from __future__ import annotations

import numpy as np

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.control import branch
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.gather import look_up
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import flatten
from torchlin_conversion.builders.scan import cumulative
from torchlin_conversion.builders.sort import count_leading
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_ir import size
from torchlin_ir.dtypes import BOOL, I32, I64
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Dim, Size, bounds, product, to_index


def read(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """The parts of ``x`` along ``axis`` at a vector of indices that are known to be in range."""
    shape = [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]]
    inputs = [(indices, [axis])]
    return look_up(shape, x.dtype, inputs, lambda at, i: x[[*at[:axis], i, *at[axis + 1 :]]])


def _searched_ends(ends: Tensor, total: Size) -> list[Tensor]:
    def element(place: Size) -> Scalar:
        return count_leading(0, ends.shape[0], lambda i: ends[i] <= place)

    return [generate([total], I64, element)]


def repeated_positions(counts: Tensor, total: Size) -> Tensor:
    """Each index ``i``, ``counts[i]`` times over. Past their sum comes the length of ``counts``."""
    if 0 in (total, counts.shape[0]):
        return full([total], 0, I64)
    ends = cumulative(counts, 0, SUM, I64)
    return composite("repeated_positions", _searched_ends, ends, total)[0]


def true_count(flags: Tensor) -> Size:
    """The number of true elements."""
    most = bounds(flags.numel)[1]
    total = reduce(flags, None, SUM, dtype=I32 if most <= I32.highest else I64).item().size
    return Dim.of(to_index(total), 0, most) if isinstance(total, Dim) else total


def true_positions(mask: Tensor) -> Tensor:
    """The row-major positions of the elements that are not zero."""
    if mask.is_constant:
        return Tensor.constant(np.flatnonzero(mask.array), I64)
    if 0 in mask.shape:
        return full([0], 0, I64)

    def body(flags: Tensor, count: Size) -> list[Tensor]:
        return _searched_ends(cumulative(flags, 0, SUM, I64), count)

    flags = flatten(mask.to(BOOL))
    return composite("true_positions", body, flags, true_count(flags))[0]


def expanded(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """The vector ``x``, with the first elements of ``source`` in turn where ``mask`` is true."""
    wanted = Scalar.of(true_count(mask))
    require(wanted <= source.numel, "the source has fewer elements than the mask selects")
    if 0 in (*x.shape, *source.shape):
        return x

    def body(old: Tensor, flags: Tensor, new: Tensor) -> list[Tensor]:
        def element(_: list[Size], kept: Scalar, takes: Scalar, count: Scalar) -> Scalar:
            takes &= count <= new.numel
            return branch(takes, lambda: [new[count - 1]], lambda: [kept])[0]

        inputs = [(t, [0]) for t in (old, flags, cumulative(flags, 0, SUM, I64))]
        return [look_up(old.shape, old.dtype, inputs, element)]

    return composite("masked_expand", body, x, mask, source)[0]


def unravel(flat: Tensor, shape: Shape) -> list[Tensor]:
    """The coordinates in ``shape`` of row-major positions, one tensor for each axis."""
    if flat.is_constant and all(isinstance(n, int) and n for n in shape) and shape:
        columns = np.unravel_index(flat.array, [int(n) for n in shape])
        return [Tensor.constant(column, I64) for column in columns]

    def coordinate(position: Scalar, axis: int) -> Scalar:
        index = size.maximum(position.size, 0) // size.maximum(product(shape[axis + 1 :]), 1)
        return Scalar.of(index % size.maximum(shape[axis], 1) if axis else index)

    return [elementwise(coordinate, flat, axis) for axis in range(len(shape))]


def coordinate_table(flat: Tensor, shape: Shape) -> Tensor:
    """``unravel`` as one matrix with a row for each position."""
    columns = unravel(flat, shape)
    if not columns:
        return full([flat.shape[0], 0], 0, I64)
    if all(column.is_constant for column in columns):
        return Tensor.constant(np.stack([column.array for column in columns], 1))

    def element(at: list[Size], *given: Scalar) -> Scalar:
        result = given[0]
        for axis, index in enumerate(given[1:], 1):
            result = where(Scalar.of(at[1]) == axis, index, result)
        return result

    return look_up([flat.shape[0], len(shape)], I64, [(c, [0]) for c in columns], element)
