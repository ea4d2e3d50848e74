"""Mathematical functions of one tensor."""

import operator
from collections.abc import Callable

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir import functions as f
from torchlin_ir.scalar import Scalar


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
@lowers("onnx.Erf", element=f.erf)
@lowers("onnx.IsNaN", element=f.is_nan)
def function(x: Tensor, *, element: Callable[[Scalar], Scalar]) -> Tensor:
    return elementwise(element, x)
