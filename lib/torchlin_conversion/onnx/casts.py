"""Conversions between element types."""

from typing import Any

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.conversions import byte_size, cast_with_rounding, reinterpret
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import DType


@lowers("onnx.Identity")
def identity(value: Any) -> Any:
    return value


@lowers("onnx.Cast")
def cast(x: Tensor, *, to: DType, saturate: bool = True, round_mode: str = "up") -> Tensor:
    return cast_with_rounding(x, to, saturate, round_mode)


@lowers("onnx.CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: bool = True, round_mode: str = "up") -> Tensor:
    return cast(x, to=like.dtype, saturate=saturate, round_mode=round_mode)


@lowers("onnx.BitCast")
def bit_cast(x: Tensor, *, to: DType) -> Tensor:
    widths = {dtype.bits if dtype.is_narrow else 8 * byte_size(dtype) for dtype in (x.dtype, to)}
    require(len(widths) == 1, f"{x.dtype} and {to} differ in width")
    return reinterpret(x, to)
