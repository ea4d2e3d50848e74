"""PyTorch's quantized tensors, fake quantization, and matrix products of int8."""

from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.quantization.affine import (
    Quantized,
    integers_of,
    inverse_of,
    quantized,
    quantized_from_real,
)
from torchlin_conversion.builders.quantization.convert import dequantize, per_axis, quantize
from torchlin_conversion.builders.reshape import reshape, swap_axes
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, F64, I8, I32, I64, U8, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Scalar


@lowers("aten.quantize_per_tensor", "aten.quantize_per_tensor.tensor_qparams")
def quantize_per_tensor(x: Tensor, scale: Tensor, zero: Tensor, dtype: DType) -> Tensor:
    return quantized_from_real(x, reshape(scale, []), reshape(zero, []), dtype)


@lowers("aten.quantize_per_channel")
def quantize_per_channel(x: Tensor, scale: Tensor, zero: Tensor, axis: int, dtype: DType) -> Tensor:
    return quantized_from_real(x, per_axis(scale, x, axis), per_axis(zero, x, axis), dtype)


@lowers("aten._make_per_tensor_quantized_tensor")
@lowers("aten._make_per_channel_quantized_tensor")
def from_integers(x: Tensor, scale: Tensor, zero: Tensor, axis: int = 0) -> Tensor:
    return quantized(integers_of(x), per_axis(scale, x, axis), per_axis(zero, x, axis))


@lowers("aten.dequantize.self", "aten.dequantize.tensor")
def dequantize_tensor(x: Tensor) -> Tensor:
    return x.to(F32) if x.dtype.is_float else Quantized.expect(x).real()


@lowers("aten.int_repr")
def int_repr(x: Tensor) -> Tensor:
    return integers_of(x)


@lowers("aten.q_scale")
def q_scale(x: Tensor) -> Scalar:
    return Quantized.expect(x).scale.item().to(F64)


@lowers("aten.q_zero_point")
def q_zero_point(x: Tensor) -> Scalar:
    return Quantized.expect(x).zero.item().to(I64)


def _fake_quantize(
    x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int, site: Site
) -> Tensor | tuple[Tensor, Tensor]:
    """The second result, if the op has one, tells which elements were not clamped."""
    dtype = next(t for t in (I8, U8, I32) if t.lowest <= low <= high <= t.highest or t is I32)
    inverse, wide = inverse_of(scale), x.dtype.accumulator
    ints = quantize(x, scale, zero, dtype, limits=(low, high), inverse=inverse, precision=wide)
    result = dequantize(ints, scale, zero).to(x.dtype)
    if len(site.results) == 1:
        return result

    def inside(real: Scalar, by: Scalar, point: Scalar) -> Scalar:
        steps = functions.round_even(real * by.to(wide)) + point.to(wide)
        return (steps >= low) & (steps <= high)

    return result, elementwise(inside, x, inverse, zero)


@lowers("aten.fake_quantize_per_tensor_affine", "aten.fake_quantize_per_tensor_affine_cachemask")
@lowers("aten.fake_quantize_per_tensor_affine.tensor_qparams")
def fake_per_tensor(
    x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int, site: Site
) -> Tensor | tuple[Tensor, Tensor]:
    return _fake_quantize(x, reshape(scale, []), reshape(zero, []), low, high, site)


@lowers("aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def fake_if_enabled(
    x: Tensor, scale: Tensor, zero: Tensor, enabled: bool, low: int, high: int, site: Site
) -> Tensor | tuple[Tensor, Tensor]:
    if not enabled:
        raise Refusal("fake quantization that is switched off is not supported")
    return fake_per_tensor(x, scale, zero, low, high, site)


@lowers("aten.fake_quantize_per_channel_affine", "aten.fake_quantize_per_channel_affine_cachemask")
@lowers("quantized_decomposed.fake_quant_per_channel")
def fake_per_channel(
    x: Tensor, scale: Tensor, zero: Tensor, axis: int, low: int, high: int, site: Site
) -> Tensor | tuple[Tensor, Tensor]:
    return _fake_quantize(x, per_axis(scale, x, axis), per_axis(zero, x, axis), low, high, site)


@lowers("aten._int_mm")
def int_mm(a: Tensor, b: Tensor) -> Tensor:
    return matmul(a, b, I32)


@lowers("aten._weight_int8pack_mm")
def weight_int8_mm(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    wide = x.dtype.accumulator
    sums = matmul(x.to(wide), swap_axes(weight, 0, 1).to(wide))
    return elementwise(lambda total, scale: total * scale.to(wide), sums, scales, dtype=x.dtype)
