"""Tensors whose elements follow from their position."""

from __future__ import annotations

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.extents import TOO_LARGE
from torchlin_conversion.builders.tensor import FOLD_LIMIT, Tensor
from torchlin_ir import size
from torchlin_ir.dtypes import F64, I64, U64, DType
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Number, Scalar, equal, where
from torchlin_ir.size import MAX_SIZE, Dim, Size


def range_length(start: Number, end: Number, step: Number) -> Size:
    """How many of ``start``, ``start + step``, ... come before ``end``."""
    given = [Scalar.of(x) for x in (start, end, step)]
    exact = not any(x.dtype.is_float for x in given)
    first, last, stride = (x.to(I64 if exact else F64) for x in given)
    require(stride != 0, "the step of a range is zero")
    if not exact:
        count = functions.ceil((last - first) / stride)
        require(abs(count) <= MAX_SIZE, "a range is not finite")
        return size.maximum(count.to(I64).size, 0)
    if stride.is_constant and first.known is not None and last.known is not None:
        span = last.size - first.size if stride.known > 0 else first.size - last.size
        numbers = [stride.known, *size.terms(span).values()]
        if isinstance(span, int) or not (size.is_data(span) or max(map(abs, numbers)) > MAX_SIZE):
            return size.maximum(size.ceil_div(span, abs(stride.known)), 0)
    # The distance between two int64, and the magnitude of one, need all 64 bits.
    low, high = where(stride > 0, first, last), where(stride > 0, last, first)
    distance = Scalar(high.value, U64) - Scalar(low.value, U64)
    steps = (distance - 1).trunc_div(where(stride > 0, stride, -stride).to(U64)) + 1
    count = where(low < high, steps, 0)
    require(count <= MAX_SIZE, TOO_LARGE)
    return Dim.of(size.to_index(count.size))


def progression(length: Size, start: Number, step: Number, dtype: DType, wide: DType) -> Tensor:
    """``start + i * step`` for each ``i`` below ``length``, computed in ``wide``."""
    first, stride = Scalar.of(start, wide), Scalar.of(step, wide)

    def element(i: Size) -> Scalar:
        return first + Scalar.of(i, wide) * stride

    if (
        isinstance(length, int)
        and length <= FOLD_LIMIT
        and first.known is not None
        and stride.is_constant
    ):
        return Tensor.of([element(i) for i in range(length)], dtype)
    return generate([length], dtype, element)


def spaced(length: Size, first: Scalar, last: Scalar) -> Tensor:
    """Evenly spaced values. Each half is counted from its own end, so both ends are exact."""
    dtype = first.dtype
    step = (last - first) / Scalar.of(size.maximum(length - 1, 1), dtype)

    def element(i: Size) -> Scalar:
        forward, backward = Scalar.of(i, dtype), Scalar.of(length - 1 - i, dtype)
        early = i < size.maximum(length // 2, 1)
        return where(early, first + step * forward, last - step * backward)

    return generate([length], dtype, element)


def eye(rows: Size, columns: Size, dtype: DType, diagonal: int = 0) -> Tensor:
    """Ones on the given diagonal, and zeros elsewhere."""
    return generate([rows, columns], dtype, lambda i, j: equal(i + diagonal, j))
