"""The ``quantized_decomposed`` ops, which PT2E quantization writes."""

from typing import Any

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.quantization.affine import inverse_of
from torchlin_conversion.builders.quantization.convert import (
    dequantize,
    per_axis,
    quantize,
    range_with_zero,
    saturate,
)
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, F64, I64, U8, DType
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Scalar, clamp, maximum, where

_F32_EPSILON = 2.0**-23


def _overloads(name: str) -> list[str]:
    return [f"quantized_decomposed.{name}{suffix}" for suffix in ("", ".tensor", ".tensor2")]


@lowers(*_overloads("quantize_per_tensor"))
def quantize_per_tensor(
    x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int, dtype: DType
) -> Tensor:
    scale, zero = reshape(scale, []), reshape(zero, [])
    return quantize(x, scale, zero, dtype, limits=(low, high), inverse=inverse_of(scale, F64))


# The range and the type of the integers are only notes in the ops that dequantize.
@lowers(*_overloads("dequantize_per_tensor"))
def dequantize_per_tensor(
    x: Tensor, scale: Tensor, zero: Tensor, *_notes: Any, site: Site
) -> Tensor:
    return dequantize(x, reshape(scale, []), reshape(zero, []), site.dtype)


@lowers("quantized_decomposed.quantize_per_channel")
def quantize_per_channel(
    x: Tensor, scale: Tensor, zero: Tensor, axis: int, low: int, high: int, dtype: DType
) -> Tensor:
    scale, zero, wide = per_axis(scale, x, axis), per_axis(zero, x, axis), scale.dtype.accumulator
    inverse = inverse_of(scale, wide)
    return quantize(x, scale, zero, dtype, limits=(low, high), inverse=inverse, precision=wide)


@lowers("quantized_decomposed.dequantize_per_channel")
def dequantize_per_channel(
    x: Tensor, scale: Tensor, zero: Tensor | None, axis: int, *_notes: Any, site: Site
) -> Tensor:
    return dequantize(x, per_axis(scale, x, axis), zero and per_axis(zero, x, axis), site.dtype)


@lowers("quantized_decomposed.quantize_per_token")
def quantize_per_token(
    x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int, dtype: DType
) -> Tensor:
    """Unlike the ops above, this one adds the zero point before it rounds."""
    wide = F64 if F64 in (x.dtype, scale.dtype) else F32

    def element(real: Scalar, step: Scalar, point: Scalar) -> Scalar:
        steps = real.to(wide) * (1 / step).to(wide) + point.to(wide)
        return saturate(steps, steps.like(0), (low, high), dtype)

    return elementwise(element, x, scale, zero, dtype=dtype)


@lowers("quantized_decomposed.dequantize_per_token")
def dequantize_per_token(
    x: Tensor, scale: Tensor, zero: Tensor, *_notes: Any, site: Site
) -> Tensor:
    return dequantize(x, scale, zero, site.dtype)


def _in_groups(x: Tensor, scale: Tensor, size: int) -> Tensor:
    """One group in each row. A single group may be given a size that is too large."""
    return reshape(x, [-1, x.shape[-1] if scale.shape[-1] == 1 else size])


@lowers("quantized_decomposed.quantize_per_channel_group")
def quantize_per_group(
    x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int, dtype: DType, size: int
) -> Tensor:
    columns = reshape(scale, [-1, 1]), reshape(zero, [-1, 1])
    ints = quantize_per_token(_in_groups(x, scale, size), *columns, low, high, dtype)
    return reshape(ints, x.shape)


@lowers("quantized_decomposed.dequantize_per_channel_group")
def dequantize_per_group(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    _low: int,
    _high: int,
    _dtype: DType,
    size: int,
    dtype: DType,
) -> Tensor:
    columns = reshape(scale, [-1, 1]), zero and reshape(zero, [-1, 1])
    return reshape(dequantize(_in_groups(x, scale, size), *columns, dtype), x.shape)


@lowers("quantized_decomposed.choose_qparams.tensor", symmetric=False)
@lowers("quantized_decomposed.choose_qparams_symmetric.tensor", symmetric=True)
def choose_parameters(
    x: Tensor, low: int, high: int, epsilon: float, dtype: DType, *, symmetric: bool
) -> tuple[Tensor, Tensor]:
    def step(least: Scalar, most: Scalar) -> Scalar:
        span = 2 * maximum(-least, most) if symmetric else most - least
        return maximum(span / (high - low), epsilon)

    def point(least: Scalar, scale: Scalar) -> Scalar:
        if symmetric:
            return Scalar.of(128 if dtype is U8 else 0)
        return clamp(low - functions.round_even(least / scale), low, high)

    least, most = range_with_zero(x)
    scale = elementwise(step, least, most)
    zero = elementwise(point, least, scale, dtype=I64)
    return reshape(scale.to(F64), [1]), reshape(zero, [1])


def _as_declared(site: Site, *results: Tensor) -> tuple[Tensor, ...]:
    """Eager and export disagree on the types of the per-token parameters."""
    kinds = zip(results, site.results, strict=True)
    return tuple(x if kind is None else x.to(kind.dtype) for x, kind in kinds)


@lowers("quantized_decomposed.choose_qparams_per_token")
def choose_per_token(x: Tensor, _dtype: DType, site: Site) -> tuple[Tensor, ...]:
    least, most = range_with_zero(x, [-1])
    scale = elementwise(lambda a, b: maximum(maximum(-a, b), 1e-5) / 127, least, most)
    return _as_declared(site, scale, elementwise(lambda _: 0, scale))


@lowers("quantized_decomposed.choose_qparams_per_token_asymmetric")
@lowers("quantized_decomposed._choose_qparams_per_token_asymmetric_impl")
def choose_per_token_asymmetric(x: Tensor, _dtype: DType, site: Site) -> tuple[Tensor, ...]:
    def point(least: Scalar, most: Scalar, scale: Scalar) -> Scalar:
        low, high = least / scale, most / scale
        nearer = where((low - 128) + (high + 127) > 0, -128 - low, 127 - high)
        return functions.round_even(clamp(nearer, -128, 127))

    least, most = range_with_zero(x, [-1])
    scale = elementwise(lambda a, b: maximum((b - a) / 255, _F32_EPSILON), least, most)
    return _as_declared(site, scale, elementwise(point, least, most, scale))


@lowers("quantized_decomposed.convert_element_type.no_fuse")
def convert_element_type(x: Tensor, dtype: DType) -> Tensor:
    return x.to(dtype)
