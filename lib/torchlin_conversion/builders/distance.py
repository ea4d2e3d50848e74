"""Vector norms, and distances between rows."""

from __future__ import annotations

import math
from collections.abc import Iterable

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.reduce import MAX, MIN, SUM, reduce
from torchlin_conversion.builders.reshape import unsqueeze
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.dtypes import F64, I64
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Scalar, clamp, maximum
from torchlin_ir.size import Size


def squared_magnitude(a: Scalar) -> Scalar:
    return a.real * a.real + a.imag * a.imag if a.dtype.is_complex else a * a


def magnitude(a: Scalar) -> Scalar:
    return functions.hypot(a.real, a.imag) if a.dtype.is_complex else abs(a)


def power_sum(x: Tensor, order: float, axes: Iterable[int] | None, keep: bool = False) -> Tensor:
    """The sum of ``abs(x) ** order``, in the real accumulator type."""

    def term(a: Scalar) -> Scalar:
        return squared_magnitude(a) if order == 2 else functions.power(magnitude(a), order)

    return reduce(elementwise(term, x.to(x.dtype.accumulator)), axes, SUM, keep)


def vector_norm(x: Tensor, order: float, axes: Iterable[int] | None, keep: bool = False) -> Tensor:
    """The norm in the real accumulator type. Order 0 counts the elements that are not zero."""
    wide = x.to(x.dtype.accumulator)
    if math.isinf(order):
        extreme = reduce(elementwise(magnitude, wide), axes, MAX if order > 0 else MIN, keep)
        return elementwise(lambda a: maximum(a, 0), extreme)
    if order == 0:
        return reduce(elementwise(lambda a: (a != 0).to(a.real.dtype), wide), axes, SUM, keep)
    total = power_sum(wide, order, axes, keep)
    if order == 1:
        return total
    return elementwise(
        lambda a: functions.sqrt(a) if order == 2 else functions.power(a, 1 / order), total
    )


def distances(a: Tensor, b: Tensor, order: float) -> Tensor:
    """The distance from each row of ``a`` to each row of ``b``."""
    same_size(a.shape[-1], b.shape[-1], "the lengths of the rows")
    wide = a.dtype.accumulator
    gaps = elementwise(lambda p, q: p - q, unsqueeze(a, -2), unsqueeze(b, -3), dtype=wide)
    return vector_norm(gaps, order, [-1]).to(a.dtype)


def pair_distances(x: Tensor, order: float) -> Tensor:
    """The distance between rows ``i < j`` of a matrix, in the order of the upper triangle."""
    rows, depth = x.shape
    wide = x.dtype.accumulator

    def gap(pair: Size, column: Size) -> Scalar:
        # Row i starts at pair i * (2 * rows - 1 - i) / 2. The 1 keeps the root off the boundary.
        middle, k = Scalar.of(rows, F64) - 0.5, Scalar.of(pair)
        i = (middle - functions.sqrt(middle * middle - 2 * k.to(F64) - 1)).to(I64)
        j = k - ((i * (-i + (2 * rows - 1))) >> 1) + i + 1
        first, second = (x[clamp(n, 0, rows - 1), column].to(wide) for n in (i, j))
        return first - second

    gaps = generate([rows * (rows - 1) // 2, depth], wide, gap)
    return vector_norm(gaps, order, [1]).to(x.dtype)
