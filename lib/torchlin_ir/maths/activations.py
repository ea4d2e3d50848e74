"""Activation functions of one element. NaN passes through each of them."""

from __future__ import annotations

import math

from torchlin_ir.errors import Refusal
from torchlin_ir.maths import functions as f
from torchlin_ir.scalar import Number, Scalar, clamp, maximum, minimum, where


def relu(x: Scalar) -> Scalar:
    return maximum(x, 0)


def clip(x: Scalar, low: Number | None = None, high: Number | None = None) -> Scalar:
    """If the bounds cross, ``high`` wins."""
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def leaky_relu(x: Scalar, slope: Number) -> Scalar:
    return where(x > 0, x, x * slope)


def elu(x: Scalar, alpha: Number, scale: Number = 1, input_scale: Number = 1) -> Scalar:
    return where(x > 0, x, f.expm1(x * input_scale) * alpha) * scale


def sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + f.exp(-x))


def silu(x: Scalar) -> Scalar:
    return x / (1 + f.exp(-x))


def gelu(x: Scalar, approximate: str = "none") -> Scalar:
    if approximate == "none":
        return x * 0.5 * (1 + f.erf(x * math.sqrt(0.5)))
    if approximate == "tanh":
        # (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its precision where u is far below 0.
        return x * sigmoid((x + x * x * x * 0.044715) * math.sqrt(8 / math.pi))
    raise Refusal(f"approximate must be 'none' or 'tanh', not '{approximate}'")


def softplus(x: Scalar) -> Scalar:
    return maximum(x, 0) + f.log1p(f.exp(-abs(x)))


def log_sigmoid(x: Scalar) -> Scalar:
    return minimum(x, 0) - f.log1p(f.exp(-abs(x)))


def mish(x: Scalar) -> Scalar:
    """``x * tanh(softplus(x))``, with one exponential. Past 20 the factor is 1."""
    e = f.exp(minimum(x, 20))
    n = e * (e + 2)
    return x * (n / (n + 2))


def hard_sigmoid(x: Scalar) -> Scalar:
    return clamp(x + 3, 0, 6) / 6


def hard_swish(x: Scalar) -> Scalar:
    return x * clamp(x + 3, 0, 6) / 6
