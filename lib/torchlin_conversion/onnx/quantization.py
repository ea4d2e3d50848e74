"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear."""

import functools
from collections.abc import Callable

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.quantization.convert import (
    dequantize,
    per_axis,
    per_block,
    quantize,
    range_with_zero,
    saturate,
)
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_conversion.torch_types import ONNX_DTYPES
from torchlin_ir import narrow
from torchlin_ir.dtypes import F32, U8, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar, where

_Convert = Callable[[Tensor, Tensor, Tensor | None], Tensor]


def _dtype(code: int, default: DType) -> DType:
    """An attribute that names a type, for which 0 means none."""
    if code and code not in ONNX_DTYPES:
        raise Refusal(f"the element type {code} is not supported")
    return ONNX_DTYPES[code] if code else default


def _spread(
    convert: _Convert, x: Tensor, scale: Tensor, zero: Tensor | None, axis: int, block_size: int
) -> Tensor:
    if block_size and scale.numel != 1:
        return per_block(convert, x, scale, zero, axis, block_size)
    return convert(x, per_axis(scale, x, axis), zero and per_axis(zero, x, axis))


def _to_small_float(
    x: Tensor, scale: Tensor, zero: Tensor | None, dtype: DType, precision: DType, saturating: bool
) -> Tensor:
    if not dtype.is_narrow:
        raise Refusal(f"{dtype} is not a quantized type")

    def element(real: Scalar, step: Scalar, point: Scalar | None) -> Scalar:
        real, step = (a.to(precision).to(precision.accumulator) for a in (real, step))
        ratio = (real / step).to(precision).to(F32)
        return narrow.convert(ratio if point is None else ratio + point.to(F32), dtype, saturating)

    return elementwise(element, x, scale, zero, dtype=dtype)


@lowers("onnx.QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: bool = True,
) -> Tensor:
    dtype = _dtype(output_dtype, U8 if zero is None else zero.dtype)
    if zero is not None and zero.dtype is not dtype:
        raise Refusal(f"output_dtype is {dtype}, but the zero point is {zero.dtype}")
    is_plain_float = scale.dtype.is_float and not scale.dtype.is_narrow
    quotient = _dtype(precision, scale.dtype if is_plain_float else F32)

    def convert(x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
        if dtype.is_float:
            return _to_small_float(x, scale, zero, dtype, quotient, saturate)
        return quantize(x, scale, zero, dtype, precision=quotient)

    return _spread(convert, x, scale, zero, axis, block_size)


@lowers("onnx.DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = _dtype(output_dtype, F32 if scale.dtype.is_narrow else scale.dtype)
    return _spread(functools.partial(dequantize, dtype=dtype), x, scale, zero, axis, block_size)


@lowers("onnx.DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    least, most = range_with_zero(x)
    scale = elementwise(lambda a, b: where(a == b, 1, (b - a) / 255), least, most)
    zero = elementwise(lambda a, s: saturate(-a / s, a.like(0), (0, 255), U8), least, scale)
    return quantize(x, scale, zero, U8), scale, zero
