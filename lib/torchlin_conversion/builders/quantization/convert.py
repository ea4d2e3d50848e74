"""Quantize and dequantize, with parameters per tensor, per axis or per block."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from torchlin_conversion.builders.archived import archived_name, is_archived, is_fixed
from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.gather import take
from torchlin_conversion.builders.quantization.form import (
    Dequantized,
    Joined,
    Named,
    Term,
    byte_term,
    compact,
    same_parameters,
)
from torchlin_conversion.builders.quantization.requantize import requantize
from torchlin_conversion.builders.reduce import MAX, MIN, reduce
from torchlin_conversion.builders.reshape import along, reshape, unsqueeze
from torchlin_conversion.builders.slicing import concat, narrow, pad
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import F32, F64, I8, I32, I64, U8, DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Scalar, equal, maximum, minimum
from torchlin_ir.size import Size, ceil_div


def parameter(x: Tensor | None, dtype: DType) -> Tensor:
    """A scale or zero point in ``dtype``, of rank 0 if it is one value. None stands for 0."""
    if x is None or x.is_constant:
        return compact(np.asarray(0 if x is None else x.array).astype(dtype.numpy))
    result = (reshape(x, []) if x.numel == 1 else x).to(dtype)
    name = archived_name(x)
    return result if name is None else result.with_origin(Named(name))


def per_axis(values: Tensor, x: Tensor, axis: int) -> Tensor:
    """``values``, one or one for each index along ``axis``, shaped to broadcast over ``x``."""
    if values.numel == 1:
        return reshape(values, [])
    if values.rank != 1 or not x.rank:
        raise Misfit(f"{values} does not hold one scale or zero point for each index of an axis")
    axis = x.axis(axis)
    size = same_size(values.numel, x.shape[axis], f"the parameters and the size of axis {axis}")
    return along(values.sized([size]), axis, x.rank)


def _picked(values: Tensor, indices: Array, axis: int) -> Tensor:
    """``take``, after which a constant is one still, however much it grows."""
    if values.is_constant:
        return Tensor.constant(values.array.take(indices, axis), values.dtype)
    return take(values, Tensor.constant(indices), axis)


def per_block(
    convert: Callable[[Tensor, Tensor, Tensor | None], Tensor],
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    axis: int,
    block: int,
) -> Tensor:
    """Applies ``convert`` with parameters that each serve ``block`` elements along ``axis``."""
    if block < 1 or not x.rank:
        raise Misfit(f"{x} cannot be cut into blocks of {block}")
    axis = x.axis(axis)
    size, count = x.shape[axis], ceil_div(x.shape[axis], block)
    before, after = x.shape[:axis], x.shape[axis + 1 :]

    def spread(values: Tensor) -> Tensor:
        shape = [*before, count, *after]
        mismatch = f"{values} does not hold one value for each block of {block} in {x}"
        require(values.rank == x.rank, mismatch)
        for given, wanted in zip(values.shape, shape, strict=True):
            require(equal(given, wanted), mismatch)
        if part < block:
            each = np.arange(int(size) // part) * part // block
            values = _picked(values, each, axis)
        return unsqueeze(values if part < block else values.sized(shape), axis + 1)

    # Weights are cut into smaller blocks that fit, since a padded tensor is not a constant.
    is_known = all(each is None or is_fixed(each) for each in (x, scale, zero)) and size != 0
    part = math.gcd(int(size), min(block, int(size))) if is_known else block
    parts = ceil_div(size, part)
    extra: list[Size] = [parts * part - size if n == axis else 0 for n in range(x.rank)]
    whole = pad(x, [0] * x.rank, extra) if extra[axis] != 0 else x
    blocks = reshape(whole, [*before, parts, part, *after])
    result = convert(blocks, spread(scale), None if zero is None else spread(zero))
    return narrow(reshape(result, whole.shape), axis, 0, size)


def _largest_distance(ints: DType, zero: Tensor | None) -> float:
    """A bound on ``abs(x - zero)``. PyTorch allows a zero point outside the integers' range."""
    if zero is not None and zero.is_constant and zero.array.size:
        points = zero.array.astype(np.int64)
        return float(max(ints.highest - points.min(), points.max() - ints.lowest))
    if zero is not None and zero.dtype is not ints and zero.numel == 1 and is_archived(zero):
        point = reshape(zero, []).to(I64)
        inside = elementwise(lambda z: (z >= ints.lowest) & (z <= ints.highest), point)
        require(inside.item(), f"a zero point is not within {ints.name}")
        return 255
    return 255 if zero is None or zero.dtype is ints else 383


def _as_bytes(x: Tensor) -> Array:
    """Integers of a few bits, without a copy if the other bits already extend them."""
    same = x.array.view(np.int8)
    is_extended = same.size and x.dtype.lowest <= same.min() and same.max() <= x.dtype.highest
    return same if is_extended else x.array.astype(np.int8)


def dequantize(x: Tensor, scale: Tensor, zero: Tensor | None, dtype: DType = F32) -> Tensor:
    """``(x - zero) * scale``. The parameters broadcast over ``x``."""
    if not x.dtype.is_integer and not x.dtype.is_narrow:
        raise Refusal(f"{x} is not a quantized tensor")
    if x.dtype.is_integer and x.dtype.is_narrow:
        x = Tensor.constant(_as_bytes(x)) if x.is_constant else x.to(I8)
    whole_zero = zero is None or zero.dtype.is_integer
    if x.dtype in (I8, U8) and dtype is F32 and whole_zero:
        limit = _largest_distance(x.dtype, zero)
        return Term(x, parameter(zero, I32), parameter(scale, F32), limit).real()
    wide = F64 if dtype is F64 else F32
    zero, scale = parameter(zero, wide), parameter(scale, wide)
    if x.rank <= 1 and all(operand.is_constant for operand in (x, zero, scale)):  # A bias.
        return Tensor.constant((x.array.astype(wide.numpy) - zero.array) * scale.array, dtype)
    return elementwise(lambda q, z, s: (q.to(wide) - z) * s, x, zero, scale, dtype=dtype)


def saturate(steps: Scalar, zero: Scalar, limits: tuple[int, int], dtype: DType) -> Scalar:
    """Rounds half to even, adds the zero point and clamps. NaN gives the lower limit."""
    wide, whole = (F64, I64) if dtype.bits > 16 else (steps.dtype, I32)
    steps = functions.round_even(steps).to(wide) + zero.to(wide)
    steps = steps.apply("arith.maxnumf", steps.like(limits[0]))
    steps = steps.apply("arith.minnumf", steps.like(limits[1]))
    return steps.apply("arith.fptosi", dtype=whole).to(dtype)


def _fused(
    x: Tensor, scale: Tensor, zero: Tensor, dtype: DType, limits: tuple[int, int]
) -> Tensor | None:
    term = byte_term(x)
    if term is not None and term.ints.dtype is dtype and limits == (dtype.lowest, dtype.highest):
        invertible = not scale.is_constant or (np.isfinite(scale.array) & (scale.array != 0)).all()
        if invertible and same_parameters(term, zero, scale):
            return term.ints
    origin = x.origin_as(Dequantized)
    if origin and is_fixed(scale) and is_fixed(zero) and dtype.bits <= 16:
        return requantize(origin.form, scale, zero, dtype, limits)
    return None


def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    dtype: DType,
    *,
    limits: tuple[int, int] | None = None,
    inverse: Tensor | None = None,
    precision: DType = F32,
) -> Tensor:
    """``clamp(round(x / scale) + zero)`` as integers. The parameters broadcast over ``x``.

    The quotient is computed in ``precision``. PyTorch multiplies by ``inverse`` instead, which
    decides some ties differently.
    """
    if not dtype.is_integer or dtype.bits > 32:
        raise Refusal(f"{dtype} is not a quantized type")
    limits = limits or (int(dtype.lowest), int(dtype.highest))
    if not dtype.lowest <= limits[0] <= limits[1] <= dtype.highest:
        raise Refusal(f"the range {limits[0]} to {limits[1]} does not lie within {dtype}")
    if zero is not None and not zero.dtype.is_integer:
        raise Refusal(f"a zero point of type {zero.dtype} is not supported")
    points, steps = parameter(zero, I32), parameter(scale, F32)
    if (joined := x.origin_as(Joined)) and points.rank == steps.rank == 0:
        parts = [
            quantize(part, scale, zero, dtype, limits=limits, inverse=inverse, precision=precision)
            for part in joined.parts
        ]
        return concat(parts, joined.axis)
    if precision.bits >= 32 and (fused := _fused(x, steps, points, dtype, limits)) is not None:
        return fused
    factor = parameter(scale if inverse is None else inverse, precision)
    if x.is_constant and factor.is_constant and points.is_constant:  # Weights.
        with np.errstate(all="ignore"):
            real = x.array.astype(precision.numpy)
            ratio = real / factor.array if inverse is None else real * factor.array
            whole = np.rint(ratio.astype(np.float64)) + points.array
            whole = np.fmin(np.fmax(whole, limits[0]), limits[1])
        return Tensor.constant(whole.astype(np.int64), dtype)

    def element(real: Scalar, by: Scalar, point: Scalar) -> Scalar:
        real = real.to(precision).to(by.dtype)
        ratio = real / by if inverse is None else real * by
        return saturate(ratio.to(precision).to(by.dtype), point, limits, dtype)

    return elementwise(element, x, factor, points, dtype=dtype)


def range_with_zero(x: Tensor, axes: list[int] | None = None) -> tuple[Tensor, Tensor]:
    """The least and the greatest of 0 and the elements along ``axes``, which are kept if given."""
    keep, wide = axes is not None, x.dtype.accumulator
    least, greatest = (reduce(x, axes, reducer, keep, wide) for reducer in (MIN, MAX))
    low = elementwise(lambda a: minimum(a, 0), least)
    return low, elementwise(lambda a: maximum(a, 0), greatest)
