"""Results whose size depends on the data: the true elements of a mask, and distinct elements."""

from __future__ import annotations

import numpy as np

from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.gather import look_up
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import flatten
from torchlin_conversion.builders.scan import cumulative
from torchlin_conversion.builders.sort import count_leading
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_ir import size
from torchlin_ir.dtypes import BOOL, I64
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Dim, Size, bounds, product, to_index


def read(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """The parts of ``x`` along ``axis`` at a vector of indices that are known to be in range."""
    shape = [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]]
    inputs = [(indices, [axis])]
    return look_up(shape, x.dtype, inputs, lambda at, i: x[[*at[:axis], i, *at[axis + 1 :]]])


def repeated_positions(counts: Tensor, total: Size) -> Tensor:
    """Each index ``i``, ``counts[i]`` times over. Past their sum comes the length of ``counts``."""
    ends = cumulative(counts, 0, SUM, I64)
    return generate([total], I64, lambda k: count_leading(0, ends.shape[0], lambda i: ends[i] <= k))


def true_positions(mask: Tensor) -> Tensor:
    """The row-major positions of the elements that are not zero."""
    if mask.is_constant:
        return Tensor.constant(np.flatnonzero(mask.array), I64)
    ones = flatten(mask.to(BOOL).to(I64))
    total = reduce(ones, None, SUM).item().size
    count = Dim.of(to_index(total), 0, bounds(mask.numel)[1]) if isinstance(total, Dim) else total
    return repeated_positions(ones, count)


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
