"""Conversions between element types."""

from typing import Any

from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import DType


@lowers("onnx.Identity")
def identity(value: Any) -> Any:
    return value


@lowers("onnx.Cast")
def cast(x: Tensor, *, to: DType, saturate: bool = True, round_mode: str = "up") -> Tensor:
    return x.to(to)


@lowers("onnx.CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: bool = True, round_mode: str = "up") -> Tensor:
    return cast(x, to=like.dtype, saturate=saturate, round_mode=round_mode)
