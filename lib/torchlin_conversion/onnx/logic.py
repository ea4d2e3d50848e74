"""Comparisons, logic and selection."""

import operator
from collections.abc import Callable

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.scalar import Scalar, where


@lowers("onnx.Equal", element=operator.eq)
@lowers("onnx.Less", element=operator.lt)
@lowers("onnx.LessOrEqual", element=operator.le)
@lowers("onnx.Greater", element=operator.gt)
@lowers("onnx.GreaterOrEqual", element=operator.ge)
@lowers("onnx.And", "onnx.BitwiseAnd", element=operator.and_)
@lowers("onnx.Or", "onnx.BitwiseOr", element=operator.or_)
@lowers("onnx.Xor", "onnx.BitwiseXor", element=operator.xor)
def binary(a: Tensor, b: Tensor, *, element: Callable[..., Scalar]) -> Tensor:
    return elementwise(element, a, b)


@lowers("onnx.Not", "onnx.BitwiseNot")
def invert(x: Tensor) -> Tensor:
    return elementwise(operator.invert, x)


@lowers("onnx.Where")
def select(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return elementwise(where, condition, a, b, widen=False)
