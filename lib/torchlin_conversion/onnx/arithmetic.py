"""Elementwise arithmetic on two or more tensors."""

import functools
import operator
from collections.abc import Callable

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reduce import any_true
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F64
from torchlin_ir.errors import Refusal
from torchlin_ir.maths import division, integers
from torchlin_ir.maths import functions as f
from torchlin_ir.scalar import Scalar, equal, maximum, minimum, where


def _divided(element: Callable[[Scalar, Scalar], Scalar], a: Tensor, b: Tensor) -> Tensor:
    """Divides, or takes a remainder. Integer division by 0 is an error, as in ONNX Runtime."""
    result = elementwise(element, a, b)
    if b.dtype.is_integer:
        if b.is_constant:
            zeros = [Scalar.of(not b.array.all())]
        elif b.known is not None:  # Sizes, which stay symbolic.
            zeros = [divisor == 0 for divisor in b.items()]
        else:
            zeros = [any_true(elementwise(lambda divisor: divisor == 0, b))]
        for is_zero in zeros:
            require(~is_zero | equal(result.numel, 0), "integer division by zero")
    return result


@lowers("onnx.Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    return _divided(lambda x, y: x.trunc_div(y) if x.dtype.is_integer else x / y, a, b)


@lowers("onnx.Add", "onnx.Sum", combine=operator.add)
@lowers("onnx.Sub", combine=operator.sub)
@lowers("onnx.Mul", combine=operator.mul)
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

    return _divided(division.fmod if fmod else floored, a, b)


@lowers("onnx.BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    if direction not in ("LEFT", "RIGHT"):
        raise Refusal(f"direction must be LEFT or RIGHT, not {direction}")
    return elementwise(
        integers.shift_left if direction == "LEFT" else integers.shift_right, x, count
    )
