"""Convolution and matrix products of 8-bit integers that have zero points.

The contraction itself never sees a zero point, so that it stays a plain i8 by i8 to i32 op::

    sum((x - zx) * (w - zw)) = sum(x * w) - zw * sum(x) - zx * sum(w - zw)

The last term is a constant if the weights are, and the middle one vanishes for symmetric weights.
Each function gives two i32 tensors whose difference is the result. All of it is modulo 2**32.
"""

from __future__ import annotations

import numpy as np

from torchlin_conversion.builders.archived import is_fixed
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.convolution import correlate
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise
from torchlin_conversion.builders.quantization.form import combine, compact, is_zero
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import along, reshape
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.builders.window import Window
from torchlin_ir.dtypes import I8, I32, U8
from torchlin_ir.size import product


def _signed(weight: Tensor, zero: Tensor) -> tuple[Tensor, Tensor]:
    """Fixed weights are always stored as int8, so that kernels need to know one kind."""
    if weight.dtype is not U8 or not is_fixed(weight):
        return weight, zero
    if weight.is_constant:
        flipped = Tensor.constant((weight.array ^ 128).view(np.int8))
    else:
        flipped = elementwise(lambda byte: byte ^ 128, weight, dtype=I8)
    return flipped, combine(lambda z: z - 128, zero)


def _centred_sums(weight: Tensor, zero: Tensor, axes: list[int]) -> Tensor:
    """The sums of ``weight - zero`` along ``axes``, which are kept."""
    if weight.is_constant:
        sums = Tensor.constant(weight.array.sum(tuple(axes), np.int32, keepdims=True))
    else:
        sums = reduce(weight, axes, SUM, True, I32)
    if is_zero(zero):
        return sums
    count = Tensor.of([product(weight.shape[axis] for axis in axes)], I32, ())
    return combine(lambda total, z, n: total - z * n, sums, zero, count)


def _less_product(sums: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return elementwise(lambda total, x, y: total - x * y, sums, a, b)


def integer_matmul(a: Tensor, a_zero: Tensor, b: Tensor, b_zero: Tensor) -> tuple[Tensor, Tensor]:
    """Both operands have rank 2 or more. No zero point may vary along the summed axis."""
    b, b_zero = _signed(b, b_zero)
    sums = matmul(a, b, I32)
    if not is_zero(b_zero):
        sums = _less_product(sums, reduce(a, [-1], SUM, True, I32), b_zero)
    if is_zero(a_zero):
        return sums, compact(np.int32(0))
    return sums, combine(lambda z, total: z * total, a_zero, _centred_sums(b, b_zero, [b.rank - 2]))


def per_filter(parameter: Tensor, rank: int) -> Tensor:
    """A parameter of a weight's filters, shaped to broadcast over the output's channels."""
    return along(parameter, 1, rank) if parameter.rank else parameter


def _window_sums(x: Tensor, zero: Tensor, weight: Tensor, window: Window, groups: int) -> Tensor:
    """The sum of the cells under each filter."""
    ones = full([groups, *weight.shape[1:]], 1, I8)
    sums = correlate(x, ones, window, groups, I32, zero.item().to(x.dtype))
    if groups in (1, weight.shape[0]):
        return sums
    batch, _, *counts = sums.shape
    sums = reshape(sums, [batch, groups, 1, *counts])
    sums = broadcast_to(sums, [batch, groups, weight.shape[0] // groups, *counts])
    return reshape(sums, [batch, weight.shape[0], *counts])


def integer_correlation(
    x: Tensor, x_zero: Tensor, weight: Tensor, weight_zero: Tensor, window: Window, groups: int
) -> tuple[Tensor, Tensor]:
    """``x`` is padded with its one zero point. ``weight`` may have one for each filter."""
    weight, weight_zero = _signed(weight, weight_zero)
    sums = correlate(x, weight, window, groups, I32, x_zero.item().to(x.dtype))
    if not is_zero(weight_zero):
        cells = _window_sums(x, x_zero, weight, window, groups)
        sums = _less_product(sums, cells, per_filter(weight_zero, x.rank))
    if is_zero(x_zero):
        return sums, compact(np.int32(0))
    totals = _centred_sums(weight, weight_zero, list(range(1, weight.rank)))
    return sums, per_filter(combine(lambda z, total: z * total, x_zero, totals), x.rank)
