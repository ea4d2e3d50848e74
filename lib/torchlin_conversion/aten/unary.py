"""Mathematical functions of one tensor."""

import math
import operator

from torchlin_conversion.aten.promotion import Element, pointwise, predicate
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir import floats
from torchlin_ir.dtypes import I32
from torchlin_ir.maths import functions as f
from torchlin_ir.maths.trigonometry import sin_cos_pi
from torchlin_ir.scalar import Number, Scalar, make_complex, where


def _sinc(x: Scalar) -> Scalar:
    sine = f.sin(x * math.pi) if x.dtype.is_complex else sin_cos_pi(x)[0]
    return where(x == 0, 1, sine / (x * math.pi))


@lowers("aten.neg", "aten._neg_view", "aten._neg_view_copy", element=operator.neg)
@lowers("aten.sign", "aten.sgn", element=f.sign)
@lowers("aten.square", element=lambda x: x * x)
@lowers("aten.reciprocal", element=lambda x: 1 / x)
@lowers("aten.floor", element=f.floor)
@lowers("aten.ceil", element=f.ceil)
@lowers("aten.trunc", "aten.fix", element=f.trunc)
@lowers("aten.round", element=f.round_even)
@lowers("aten.frac", element=lambda x: x - f.trunc(x))
@lowers("aten.sqrt", "prims.sqrt", element=f.sqrt)
@lowers("aten.rsqrt", element=f.rsqrt)
@lowers("aten.exp", element=f.exp)
@lowers("aten.exp2", element=f.exp2)
@lowers("aten.expm1", "aten.special_expm1", element=f.expm1)
@lowers("aten.log", element=f.log)
@lowers("aten.log2", element=f.log2)
@lowers("aten.log10", element=f.log10)
@lowers("aten.log1p", element=f.log1p)
@lowers("aten.sin", element=f.sin)
@lowers("aten.cos", element=f.cos)
@lowers("aten.tan", element=f.tan)
@lowers("aten.asin", element=f.asin)
@lowers("aten.acos", element=f.acos)
@lowers("aten.atan", element=f.atan)
@lowers("aten.sinc", element=_sinc)
@lowers("aten.deg2rad", element=lambda x: x * (math.pi / 180))
@lowers("aten.rad2deg", element=lambda x: x * (180 / math.pi))
@lowers("aten.sinh", element=f.sinh)
@lowers("aten.cosh", element=f.cosh)
@lowers("aten.tanh", element=f.tanh)
@lowers("aten.asinh", element=f.asinh)
@lowers("aten.acosh", element=f.acosh)
@lowers("aten.atanh", element=f.atanh)
@lowers("aten.erf", element=f.erf)
@lowers("aten.erfc", element=f.erfc)
@lowers("aten.erfinv", element=f.erfinv)
@lowers("aten.special_erfcx", element=f.erfcx)
@lowers("aten.special_ndtri", element=f.ndtri)
def function(x: Tensor, site: Site, *, element: Element) -> Tensor:
    return pointwise(element, site.dtype, x)


@lowers("aten.abs", "aten.absolute", element=abs)
@lowers("aten.angle", element=f.angle)
def real_function(x: Tensor, site: Site, *, element: Element) -> Tensor:
    return pointwise(element, x.dtype if x.dtype.is_complex else site.dtype, x, result=site.dtype)


@lowers("aten.round.decimals")
def round_to_decimals(x: Tensor, decimals: int) -> Tensor:
    def element(value: Scalar) -> Scalar:
        scale = f.power(Scalar.of(10.0), abs(decimals)).to(value.dtype)
        if decimals < 0:
            return f.round_even(value / scale) * scale
        return f.round_even(value * scale) / scale

    return elementwise(element, x) if decimals else elementwise(f.round_even, x)


@lowers("aten.logit")
def logit(x: Tensor, eps: Number | None, site: Site) -> Tensor:
    def element(p: Scalar, margin: Scalar | None) -> Scalar:
        if margin is not None:
            kept = where(p < margin, margin, where(p > 1 - margin, 1 - margin, p))
            p = where(margin < 0, p, kept)
        return f.log(p / (1 - p))

    return pointwise(element, site.dtype, x, eps)


@lowers("aten.nan_to_num")
def nan_to_num(
    x: Tensor, nan: Number | None, posinf: Number | None, neginf: Number | None
) -> Tensor:
    def element(value: Scalar) -> Scalar:
        if value.dtype.is_complex:
            return make_complex(element(value.real), element(value.imag))
        largest = floats.LAYOUTS.get(x.dtype, floats.layout(value)).largest
        given = zip((nan, posinf, neginf), (0, largest, -largest), strict=True)
        none, top, bottom = (Scalar.of(b if a is None else a, value.dtype) for a, b in given)
        bounded = where(value == math.inf, top, where(value == -math.inf, bottom, value))
        return where(f.is_nan(value), none, bounded)

    return elementwise(element, x) if x.dtype.is_float or x.dtype.is_complex else x


@lowers("aten.frexp.Tensor")
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    fraction = elementwise(lambda element: floats.frexp(element)[0], x)
    return fraction, elementwise(lambda element: floats.frexp(element)[1], x, dtype=I32)


@lowers("aten.isnan", test=f.is_nan)
@lowers("aten.isinf", test=f.is_infinite)
@lowers("aten.isfinite", test=f.is_finite)
@lowers("aten.isposinf", test=lambda x: f.is_infinite(x) & (x > 0))
@lowers("aten.isneginf", test=lambda x: f.is_infinite(x) & (x < 0))
@lowers("aten.signbit", test=floats.sign_bit)
def classify(x: Tensor, *, test: Element) -> Tensor:
    return predicate(test, x)
