"""Elementwise arithmetic on two or more operands."""

import math
import operator

from torchlin_conversion.aten.promotion import (
    Element,
    Operand,
    pointwise,
    require_in_range,
    rounded,
)
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reduce import any_true
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir import floats
from torchlin_ir.dtypes import BOOL
from torchlin_ir.maths import division, integers
from torchlin_ir.maths import functions as f
from torchlin_ir.scalar import Number, Scalar, equal, maximum, minimum, where


def _all_rounded(site: Site, *operands: Operand) -> list[Operand]:
    return [rounded(x, site.dtype) for x in operands]


@lowers("aten.add.Tensor", "aten.add.Scalar")
def add(a: Operand, b: Operand, alpha: Number, site: Site) -> Tensor:
    return pointwise(lambda x, y, k: x + y * k, site.dtype, *_all_rounded(site, a, b, alpha))


@lowers("aten.sub.Tensor", "aten.sub.Scalar")
def sub(a: Operand, b: Operand, alpha: Number, site: Site) -> Tensor:
    return pointwise(lambda x, y, k: x - y * k, site.dtype, *_all_rounded(site, a, b, alpha))


@lowers("aten.rsub.Tensor", "aten.rsub.Scalar")
def rsub(a: Operand, b: Operand, alpha: Number, site: Site) -> Tensor:
    return sub(b, a, alpha, site)


def _fmax(a: Scalar, b: Scalar) -> Scalar:
    return where(f.is_nan(a) | (b > a), b, a)


def _fmin(a: Scalar, b: Scalar) -> Scalar:
    return where(f.is_nan(a) | (b < a), b, a)


def _lerp(start: Scalar, end: Scalar, weight: Scalar) -> Scalar:
    """Goes from the nearer end, so that both ends are exact."""
    span = end - start
    return where(abs(weight) < 0.5, start + weight * span, end - span * (1 - weight))


def _log_add_exp2(a: Scalar, b: Scalar) -> Scalar:
    total = maximum(a, b) + f.log1p(f.exp2(-abs(a - b))) / math.log(2)
    return where(f.is_infinite(a) & (a == b), a, total)


def _times_log(log: Element) -> Element:
    return lambda x, y: where((x == 0) & ~f.is_nan(y), 0, x * log(y))


def _shifts(side: str) -> list[str]:
    overloads = ("Tensor", "Tensor_Scalar", "Scalar_Tensor")
    names = [f"aten.bitwise_{side}_shift.{overload}" for overload in overloads]
    return [*names, f"aten.__{side[0]}shift__.Tensor", f"aten.__{side[0]}shift__.Scalar"]


@lowers("aten.mul.Tensor", "aten.mul.Scalar", element=operator.mul)
@lowers("aten.div.Tensor", "aten.div.Scalar", "aten.true_divide.Tensor", element=operator.truediv)
@lowers("aten.maximum", "aten.max.other", element=maximum)
@lowers("aten.minimum", "aten.min.other", element=minimum)
@lowers("aten.fmax", element=_fmax)
@lowers("aten.fmin", element=_fmin)
@lowers("aten.atan2", element=f.atan2)
@lowers("aten.hypot", element=f.hypot)
@lowers("aten.copysign.Tensor", "aten.copysign.Scalar", element=f.copy_sign)
@lowers("aten.logaddexp", element=f.log_add_exp)
@lowers("aten.logaddexp2", element=_log_add_exp2)
@lowers("aten.xlogy.Tensor", element=_times_log(f.log))
@lowers("aten.special_xlog1py", element=_times_log(f.log1p))
@lowers("aten.heaviside", element=lambda x, at_zero: where(x == 0, at_zero, (x > 0).to(x.dtype)))
@lowers("aten.gcd", element=integers.gcd)
@lowers("aten.lcm", element=integers.lcm)
@lowers(*_shifts("left"), element=integers.shift_left)
@lowers(*_shifts("right"), element=integers.shift_right)
@lowers("aten.lerp.Tensor", "aten.lerp.Scalar", element=_lerp)
@lowers("aten.addcmul", element=lambda x, a, b, factor: x + factor * a * b)
@lowers("aten.addcdiv", element=lambda x, a, b, factor: x + factor * a / b)
def combine(site: Site, *operands: Operand, element: Element) -> Tensor:
    return pointwise(element, site.dtype, *operands)


@lowers("aten.floor_divide", "aten.floor_divide.Scalar", element=division.floor_divide)
def whole_division(a: Operand, b: Operand, site: Site, *, element: Element) -> Tensor:
    result = pointwise(element, site.dtype, a, b)
    if site.dtype.is_integer:
        zeros = pointwise(lambda divisor: divisor == 0, site.dtype, b, result=BOOL)
        require(~any_true(zeros) | equal(result.numel, 0), "integer division by zero")
    return result


@lowers("aten.fmod.Tensor", "aten.fmod.Scalar", element=division.fmod)
@lowers("aten.remainder.Tensor", "aten.remainder.Scalar", element=division.remainder)
@lowers("aten.remainder.Scalar_Tensor", element=division.remainder)
def remainder(a: Operand, b: Operand, site: Site, *, element: Element) -> Tensor:
    return whole_division(rounded(a, site.dtype), rounded(b, site.dtype), site, element=element)


@lowers("aten.pow.Tensor_Scalar", "aten.pow.Tensor_Tensor", "aten.pow.Scalar")
@lowers("aten.float_power.Tensor_Tensor")
def power(base: Operand, exponent: Operand, site: Site) -> Tensor:
    require_in_range(site.dtype, exponent)
    return pointwise(f.power, site.dtype, *_all_rounded(site, base, exponent))


@lowers("aten.div.Tensor_mode", "aten.div.Scalar_mode")
def divide(a: Operand, b: Operand, rounding_mode: str | None, site: Site) -> Tensor:
    if rounding_mode is None:
        return pointwise(operator.truediv, site.dtype, a, b)
    if rounding_mode == "floor":
        return whole_division(a, b, site, element=division.floor_divide)
    require(rounding_mode == "trunc", "rounding_mode must be None, 'trunc' or 'floor'")
    if site.dtype.is_float:
        return pointwise(lambda x, y: f.trunc((x / y).to(site.dtype)), site.dtype, a, b)
    return whole_division(a, b, site, element=Scalar.trunc_div)


@lowers("aten.ldexp.Tensor")
def ldexp(x: Tensor, exponent: Tensor, site: Site) -> Tensor:
    wide = site.dtype.accumulator

    def element(a: Scalar, n: Scalar) -> Scalar:
        if wide.is_float and n.dtype.is_integer:
            return floats.ldexp(a.to(wide), n)
        return a.to(wide) * f.exp2(n.to(wide))

    return elementwise(element, x, exponent, dtype=site.dtype)


@lowers("aten.nextafter")
def next_after(a: Tensor, b: Tensor, site: Site) -> Tensor:
    return elementwise(floats.next_after, a.to(site.dtype), b.to(site.dtype), widen=False)
