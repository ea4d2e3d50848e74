"""Activation functions and clamps."""

from torchlin_conversion.aten.promotion import Element, Operand, pointwise, require_in_range
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.maths import activations as a
from torchlin_ir.maths import functions as f
from torchlin_ir.scalar import Scalar, maximum, minimum, where


def _softplus(x: Scalar, beta: Scalar, threshold: Scalar) -> Scalar:
    return where(x * beta > threshold, x, a.softplus(x * beta) / beta)


@lowers("aten.relu", element=a.relu)
@lowers("aten.relu6", element=lambda x: a.clip(x, 0, 6))
@lowers("aten.clamp", "aten.clamp.Tensor", "aten.hardtanh", element=a.clip)
@lowers("aten.clamp_min", "aten.clamp_min.Tensor", element=maximum)
@lowers("aten.clamp_max", "aten.clamp_max.Tensor", element=minimum)
@lowers("aten.leaky_relu", "aten._prelu_kernel", element=a.leaky_relu)
@lowers("aten.elu", element=a.elu)
@lowers("aten.selu", element=lambda x: a.elu(x, 1.6732632423543772, 1.0507009873554805))
@lowers("aten.celu", element=lambda x, alpha: a.elu(x, alpha, 1, 1 / alpha))
@lowers("aten.sigmoid", element=a.sigmoid)
@lowers("aten.log_sigmoid", element=a.log_sigmoid)
@lowers("aten.silu", element=a.silu)
@lowers("aten.mish", element=a.mish)
@lowers("aten.softplus", element=_softplus)
@lowers("aten.hardsigmoid", element=a.hard_sigmoid)
@lowers("aten.hardswish", element=a.hard_swish)
@lowers("aten.threshold", element=lambda x, limit, value: where(x <= limit, value, x))
@lowers("aten.hardshrink", element=lambda x, limit: where(abs(x) <= limit, 0, x))
@lowers("aten.softshrink", element=lambda x, limit: x - a.clip(x, -limit, limit))
def activation(site: Site, *operands: Operand | None, element: Element) -> Tensor:
    require_in_range(site.dtype, *operands)
    return pointwise(element, site.dtype, *operands)


@lowers("aten.gelu")
def gelu(x: Tensor, approximate: str, site: Site) -> Tensor:
    return pointwise(lambda element: a.gelu(element, approximate), site.dtype, x)


@lowers("aten.prelu")
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    slopes = reshape(weight, [weight.numel, *[1] * (x.rank - 2)] if x.rank > 1 else [1] * x.rank)
    return pointwise(a.leaky_relu, x.dtype, x, slopes)


@lowers("aten.log_sigmoid_forward")
def log_sigmoid_with_buffer(x: Tensor, site: Site) -> tuple[Tensor, Tensor]:
    """Only the CPU's kernel fills the buffer; for other devices it is declared empty."""
    declared = site.results[1]
    buffer = pointwise(lambda element: f.exp(-abs(element)), x.dtype, x)
    if declared is not None and declared.shape == (0,):
        buffer = full([0], 0, x.dtype)
    return pointwise(a.log_sigmoid, x.dtype, x), buffer
