"""Reads at indices that are data."""

from __future__ import annotations

import numpy as np

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reduce import MAX, reduce
from torchlin_conversion.builders.structured import blank, generic, loop_index
from torchlin_conversion.builders.tensor import FOLD_LIMIT, Tensor
from torchlin_ir.dtypes import I32, I64
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar, clamp, where
from torchlin_ir.size import Dim, Size


def checked_indices(indices: Tensor, size: Size, negative: bool = True) -> Tensor:
    """``indices`` as i64 in [0, size). One that is out of range stops the model with an error.

    ``negative`` lets indices count from the end. The result is also clamped, so that no access is
    out of bounds even in a build that strips assertions.
    """
    if not indices.dtype.is_integer:
        raise Refusal(f"indices must be integers, not {indices.dtype}")
    if 0 in indices.shape:
        return indices.to(I64)
    low = -size if negative else 0
    message = "an index is out of range" + (f" for size {size}" if isinstance(size, int) else "")
    if indices.is_constant:
        array = indices.array.astype(np.int64)
        least, most = Scalar.of(array.min()), Scalar.of(array.max())
        require((least >= low) & (most < size), message)
        if not isinstance(size, Dim) or least >= 0:
            return Tensor.constant(array if least >= 0 else array % int(size))
    else:
        outside = elementwise(lambda i: (i.to(I64) < low) | (i.to(I64) >= size), indices, dtype=I32)
        require(reduce(outside, None, MAX).item() <= 0, message)

    def inside(given: Scalar) -> Scalar:
        i = given.to(I64)
        return clamp(where(i < 0, i + size, i) if negative else i, 0, size - 1)

    return elementwise(inside, indices)


def take(x: Tensor, indices: Tensor, axis: int, negative: bool = True) -> Tensor:
    """NumPy's ``take``: the axes of ``indices`` stand in place of ``axis``."""
    axis = x.axis(axis)
    indices = checked_indices(indices, x.shape[axis], negative)
    shape = [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]]
    if x.known is not None and indices.is_constant and x.known.size <= FOLD_LIMIT:
        picked = x.known.take(indices.array.reshape(-1), axis)
        return Tensor.constant(picked.reshape([int(size) for size in shape]), x.dtype)
    end = axis + indices.rank

    def body(index: Scalar, _: Scalar) -> Scalar:
        before = [loop_index(n, shape[n]) for n in range(axis)]
        return x[[*before, index, *(loop_index(n, shape[n]) for n in range(end, len(shape)))]]

    out = (blank(shape, x.dtype), range(len(shape)))
    return generic(len(shape), [(indices, range(axis, end))], [out], body)[0]
