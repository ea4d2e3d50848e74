"""Activations, products and convolutions as ONNX Runtime's optimizers fuse them."""

import operator
from collections.abc import Callable, Sequence

from torchlin_conversion.builders.contraction import matmul, scaled_sum
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reshape import move_axis, swap_axes
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.onnx.activations import swish
from torchlin_conversion.onnx.convolution import conv
from torchlin_conversion.onnx.linear import gemm
from torchlin_conversion.onnx.window import Convolving
from torchlin_conversion.operands import Floats
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths import activations as a
from torchlin_ir.maths.functions import tanh
from torchlin_ir.scalar import Scalar, where

#: Each function, and how many parameters it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Scalar], int]] = {
    "Relu": (a.relu, 0),
    "Tanh": (tanh, 0),
    "Sigmoid": (a.sigmoid, 0),
    "Softplus": (a.softplus, 0),
    "Softsign": (lambda x: x / (1 + abs(x)), 0),
    "HardSwish": (a.hard_swish, 0),
    "LeakyRelu": (a.leaky_relu, 1),
    "Elu": (a.elu, 1),
    "ThresholdedRelu": (lambda x, alpha: where(x > alpha, x, 0), 1),
    "Clip": (a.clip, 2),
    "Selu": (a.elu, 2),
    "HardSigmoid": (lambda x, alpha, beta: a.clip(x * alpha + beta, 0, 1), 2),
    "ScaledTanh": (lambda x, alpha, beta: tanh(x * beta) * alpha, 2),
    "ParametricSoftplus": (lambda x, alpha, beta: a.softplus(x * beta) * alpha, 2),
}


def _activated(x: Tensor, name: str, parameters: Sequence[float]) -> Tensor:
    if not name:
        return x
    if name not in _ACTIVATIONS:
        raise Refusal(f"the activation {name!r} is not supported")
    function, count = _ACTIVATIONS[name]
    if len(parameters) != count:
        raise Refusal(f"the activation {name} takes {count} parameters, not {len(parameters)}")
    return elementwise(function, x, *parameters)


@lowers("com.microsoft.Gelu", "com.microsoft.BiasGelu", approximate="none")
@lowers("com.microsoft.FastGelu", approximate="tanh")
def bias_gelu(x: Tensor, bias: Tensor | None = None, *, approximate: str) -> Tensor:
    return elementwise(lambda y, b: a.gelu(y if b is None else y + b, approximate), x, bias)


@lowers("com.microsoft.QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return swish(x, alpha=alpha)


def _operand(x: Tensor, transposed: bool, batch_second: bool) -> Tensor:
    """With ``batch_second``, the rows come before the batch axes."""
    if batch_second and x.rank < 3:
        raise Misfit(f"{x} has no batch axes to transpose")
    x = move_axis(x, 0, -2) if batch_second else x
    return swap_axes(x, -1, -2) if transposed and x.rank > 1 else x


@lowers("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def fused_mat_mul(
    left: Tensor,
    right: Tensor,
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
    transBatchA: bool = False,
    transBatchB: bool = False,
) -> Tensor:
    left, right = _operand(left, transA, transBatchA), _operand(right, transB, transBatchB)
    return scaled_sum(matmul(left, right, left.dtype.accumulator), alpha, None, 0, left.dtype)


@lowers("com.microsoft.FusedGemm")
def fused_gemm(
    left: Tensor,
    right: Tensor,
    term: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
) -> Tensor:
    total = gemm(left, right, term, alpha=alpha, beta=beta, transA=transA, transB=transB)
    given = activation_alpha, activation_beta, activation_gamma
    return _activated(total, activation, [number for number in given if number is not None])


@lowers("com.microsoft.FusedConv")
def fused_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    how: Convolving,
    activation: str = "",
    activation_params: Floats | None = None,
) -> Tensor:
    total = conv(x, weight, bias, how=how)
    if residual is not None:
        total = elementwise(operator.add, total, residual)
    return _activated(total, activation, activation_params or [])
