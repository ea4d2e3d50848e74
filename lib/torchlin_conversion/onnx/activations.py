"""Activation functions and Clip."""

from collections.abc import Callable

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F64
from torchlin_ir.maths import activations as a
from torchlin_ir.scalar import Scalar, where

_LARGEST_F32 = 3.4028234663852886e38


@lowers("onnx.Relu", element=a.relu)
@lowers("onnx.Sigmoid", element=a.sigmoid)
@lowers("onnx.Softplus", element=a.softplus)
@lowers("onnx.Softsign", element=lambda x: x / (1 + abs(x)))
@lowers("onnx.Mish", element=a.mish)
@lowers("onnx.HardSwish", element=a.hard_swish)
def activation(x: Tensor, *, element: Callable[[Scalar], Scalar]) -> Tensor:
    return elementwise(element, x)


@lowers("onnx.Clip")
def clip_by_attributes(x: Tensor, min: float = -_LARGEST_F32, max: float = _LARGEST_F32) -> Tensor:
    return elementwise(a.clip, x, min, max)


@lowers("onnx.Clip", since=11)
def clip(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    return elementwise(a.clip, x, low, high)


@lowers("onnx.LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return elementwise(a.leaky_relu, x, alpha)


@lowers("onnx.PRelu", since=7)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return elementwise(a.leaky_relu, x, slope)


@lowers("onnx.ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return elementwise(lambda element: where(element > alpha, element, 0), x)


@lowers("onnx.Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return elementwise(a.elu, x, alpha)


@lowers("onnx.Selu")
def selu(
    x: Tensor, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875
) -> Tensor:
    return elementwise(a.elu, x, alpha, gamma)


@lowers("onnx.Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return elementwise(lambda element: a.elu(element, alpha, 1, 1 / element.like(alpha)), x)


@lowers("onnx.Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return elementwise(a.gelu, x, approximate)


@lowers("onnx.Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return elementwise(lambda element: element * a.sigmoid(element * alpha), x)


@lowers("onnx.HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return elementwise(lambda element: a.clip(element * alpha + beta, 0, 1), x)


@lowers("onnx.Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    def element(value: Scalar) -> Scalar:
        value = value if value.dtype.is_float else value.to(F64)
        return where(value < -lambd, value + bias, where(value > lambd, value - bias, 0))

    return elementwise(element, x, dtype=x.dtype)
