"""Mathematical functions of one tensor."""

import math
import operator
from collections.abc import Callable

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32
from torchlin_ir.maths import functions as f
from torchlin_ir.scalar import Scalar, where


@lowers("onnx.Neg", element=operator.neg)
@lowers("onnx.Abs", element=abs)
@lowers("onnx.Floor", element=f.floor)
@lowers("onnx.Ceil", element=f.ceil)
@lowers("onnx.Round", element=f.round_even)
@lowers("onnx.Reciprocal", element=lambda x: 1 / x)
@lowers("onnx.Sqrt", element=f.sqrt)
@lowers("onnx.Exp", element=f.exp)
@lowers("onnx.Log", element=f.log)
@lowers("onnx.Sin", element=f.sin)
@lowers("onnx.Cos", element=f.cos)
@lowers("onnx.Tanh", element=f.tanh)
@lowers("onnx.Tan", element=f.tan)
@lowers("onnx.Asin", element=f.asin)
@lowers("onnx.Acos", element=f.acos)
@lowers("onnx.Atan", element=f.atan)
@lowers("onnx.Sinh", element=f.sinh)
@lowers("onnx.Cosh", element=f.cosh)
@lowers("onnx.Asinh", element=f.asinh)
@lowers("onnx.Acosh", element=f.acosh)
@lowers("onnx.Atanh", element=f.atanh)
@lowers("onnx.Expm1", element=f.expm1)
@lowers("onnx.Log1p", element=f.log1p)
@lowers("onnx.Sign", element=lambda x: where(f.is_nan(x), x, f.sign(x)))
@lowers("onnx.IsNaN", element=f.is_nan)
def function(x: Tensor, *, element: Callable[[Scalar], Scalar]) -> Tensor:
    return elementwise(element, x)


@lowers("onnx.Erf")
def erf(x: Tensor) -> Tensor:
    """Older opsets allow integers."""
    return elementwise(f.erf, x if x.dtype.is_float else x.to(F32), dtype=x.dtype)


@lowers("onnx.IsInf")
def is_infinite(x: Tensor, *, detect_negative: bool = True, detect_positive: bool = True) -> Tensor:
    def test(element: Scalar) -> Scalar:
        return (element == math.inf) & detect_positive | (element == -math.inf) & detect_negative

    return elementwise(test, x)
