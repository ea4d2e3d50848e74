"""The backward ops of activation functions, which torch-mlir's backend contract keeps whole."""

import math

from torchlin_conversion.aten.promotion import Element, Operand, pointwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Refusal
from torchlin_ir.maths import functions as f
from torchlin_ir.maths.activations import sigmoid
from torchlin_ir.maths.complex_functions import conjugate
from torchlin_ir.scalar import Number, Scalar, where


def _conjugated(x: Scalar) -> Scalar:
    return conjugate(x) if x.dtype.is_complex else x


def _softplus(grad: Scalar, x: Scalar, beta: Scalar, threshold: Scalar) -> Scalar:
    return where(x * beta > threshold, grad, grad * sigmoid(x * beta))


@lowers("aten.tanh_backward", element=lambda grad, y: grad * _conjugated(1 - y * y))
@lowers("aten.sigmoid_backward", element=lambda grad, y: grad * _conjugated((1 - y) * y))
@lowers("aten.threshold_backward", element=lambda grad, x, limit: where(x <= limit, 0, grad))
@lowers("aten.hardtanh_backward", element=lambda grad, x, a, b: where((x <= a) | (x >= b), 0, grad))
@lowers("aten.leaky_relu_backward", element=lambda grad, x, k, _: where(x > 0, grad, grad * k))
@lowers("aten.softplus_backward", element=_softplus)
@lowers("aten.native_dropout_backward", element=lambda grad, mask, scale: grad * mask * scale)
def backward(site: Site, *operands: Operand, element: Element) -> Tensor:
    return pointwise(element, site.dtype, *operands)


@lowers("aten.log_sigmoid_backward")
def log_sigmoid_backward(grad: Tensor, x: Tensor, _buffer: Tensor, site: Site) -> Tensor:
    return pointwise(lambda g, element: g * sigmoid(-element), site.dtype, grad, x)


@lowers("aten.elu_backward")
def elu_backward(
    grad: Tensor, alpha: Number, scale: Number, input_scale: Number, is_result: bool, x: Tensor
) -> Tensor:
    def element(g: Scalar, value: Scalar, a: Scalar, outer: Scalar, inner: Scalar) -> Scalar:
        slope = value + a * outer if is_result else a * outer * f.exp(value * inner)
        return g * where(value <= 0, inner * slope, outer)

    return pointwise(element, grad.dtype, grad, x, alpha, scale, input_scale)


@lowers("aten.gelu_backward")
def gelu_backward(grad: Tensor, x: Tensor, approximate: str, site: Site) -> Tensor:
    def exact(g: Scalar, v: Scalar) -> Scalar:
        density = f.exp(v * v * -0.5) * (2 * math.pi) ** -0.5
        return g * (0.5 * (1 + f.erf(v * math.sqrt(0.5))) + v * density)

    def by_tanh(g: Scalar, v: Scalar) -> Scalar:
        outer, cubic = math.sqrt(2 / math.pi), 0.044715
        t = f.tanh(outer * (v + cubic * v * v * v))
        return g * 0.5 * (1 + t + v * (1 - t * t) * outer * (1 + 3 * cubic * v * v))

    if approximate not in ("none", "tanh"):
        raise Refusal(f"approximate must be 'none' or 'tanh', not '{approximate}'")
    return pointwise(exact if approximate == "none" else by_tanh, site.dtype, grad, x)
