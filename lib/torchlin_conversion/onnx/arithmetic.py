"""Elementwise arithmetic on two or more tensors."""

import functools
import operator
from collections.abc import Callable

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F64
from torchlin_ir.errors import Refusal
from torchlin_ir.maths import division, integers
from torchlin_ir.maths import functions as f
from torchlin_ir.scalar import Scalar, maximum, minimum, where


def _divide(a: Scalar, b: Scalar) -> Scalar:
    return a.trunc_div(b) if a.dtype.is_integer else a / b


@lowers("onnx.Add", "onnx.Sum", combine=operator.add)
@lowers("onnx.Sub", combine=operator.sub)
@lowers("onnx.Mul", combine=operator.mul)
@lowers("onnx.Div", combine=_divide)
@lowers("onnx.Max", combine=maximum)
@lowers("onnx.Min", combine=minimum)
def fold(*operands: Tensor, combine: Callable[[Scalar, Scalar], Scalar]) -> Tensor:
    return elementwise(lambda *elements: functools.reduce(combine, elements), *operands)


@lowers("onnx.Mean")
def mean(*operands: Tensor) -> Tensor:
    return elementwise(lambda first, *rest: sum(rest, first) / len(operands), *operands)


@lowers("onnx.Pow")
def power(base: Tensor, exponent: Tensor) -> Tensor:
    def element(x: Scalar, y: Scalar) -> Scalar:
        if x.dtype.is_integer and y.dtype.is_integer:
            return integers.power(x, y)
        x = x.to(F64) if x.dtype.is_integer or y.dtype is F64 else x
        return f.power(x, y.to(x.dtype))

    return elementwise(element, base, exponent, dtype=base.dtype)


@lowers("onnx.Mod")
def mod(a: Tensor, b: Tensor, *, fmod: bool = False) -> Tensor:
    def floored(x: Scalar, y: Scalar) -> Scalar:
        rest = division.remainder(x, y)
        return where(rest == 0, f.copy_sign(rest, y), rest) if x.dtype.is_float else rest

    return elementwise(division.fmod if fmod else floored, a, b)


@lowers("onnx.BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    if direction not in ("LEFT", "RIGHT"):
        raise Refusal(f"direction must be LEFT or RIGHT, not {direction}")
    return elementwise(
        integers.shift_left if direction == "LEFT" else integers.shift_right, x, count
    )
