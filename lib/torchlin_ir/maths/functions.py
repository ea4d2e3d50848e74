"""Mathematical functions of a ``Scalar``.

Each takes any float type and gives that type; most take complex numbers too. Constants fold. A real
function that the dialect ``math`` has is that one op, which ``expansion.py`` can spell out later.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from torchlin_ir import floats
from torchlin_ir.dtypes import BOOL
from torchlin_ir.errors import Refusal
from torchlin_ir.maths import complex_functions as c
from torchlin_ir.maths import error_functions, integers
from torchlin_ir.maths import exponential as e
from torchlin_ir.scalar import Number, Scalar, make_complex, maximum, where

Function = Callable[..., Scalar]
#: A float's power up to this exponent is multiplied out; each product adds a rounding error.
_MULTIPLIED_OUT = 8


def of_floats(
    real: Function, fold: Callable[..., Any] | None = None, complex_: Function | None = None
) -> Function:
    """Extends ``real``, which takes f32 or f64, to the other float types and to constants."""

    def function(x: Scalar, *others: Number) -> Scalar:
        operands = [x, *map(x.like, others)]
        if x.dtype.is_complex and complex_ is not None:
            return complex_(*operands)
        if not x.dtype.is_float:
            raise Refusal(f"this function is not defined for {x.dtype}")
        if fold is not None and all(v.is_constant for v in operands):
            with np.errstate(all="ignore"):
                return x.like(fold(*(np.float64(v.known) for v in operands)))
        return real(*(v.to(x.dtype.accumulator) for v in operands)).to(x.dtype)

    return function


def _op(name: str) -> Function:
    return lambda x, *others: x.apply(f"math.{name}", *others)


def _rounding(real: Function, fold: Callable[..., Any]) -> Function:
    of_float = of_floats(real, fold)
    return lambda x: x if x.dtype.is_integer or x.dtype is BOOL else of_float(x)


floor = _rounding(_op("floor"), np.floor)
ceil = _rounding(_op("ceil"), np.ceil)
trunc = _rounding(_op("trunc"), np.trunc)
round_even = _rounding(_op("roundeven"), np.rint)

sqrt = of_floats(_op("sqrt"), np.sqrt, c.sqrt)
hypot = of_floats(floats.hypot, np.hypot)
copy_sign = of_floats(floats.copy_sign, np.copysign)

exp = of_floats(_op("exp"), np.exp, c.exp)
exp2 = of_floats(_op("exp2"), np.exp2, lambda z: c.exp(c.scaled(z, e.LN2)))
expm1 = of_floats(_op("expm1"), np.expm1, c.expm1)
log = of_floats(_op("log"), np.log, c.log)
log2 = of_floats(_op("log2"), np.log2, lambda z: c.scaled(c.log(z), 1 / e.LN2))
log10 = of_floats(_op("log10"), np.log10, lambda z: c.scaled(c.log(z), 1 / math.log(10)))
log1p = of_floats(_op("log1p"), np.log1p, c.log1p)
_power = of_floats(_op("powf"), np.power, c.power)

sin = of_floats(_op("sin"), np.sin, c.sine)
cos = of_floats(_op("cos"), np.cos, c.cosine)
tan = of_floats(_op("tan"), np.tan, c.tangent)
asin = of_floats(_op("asin"), np.arcsin, c.asin)
acos = of_floats(_op("acos"), np.arccos, c.acos)
atan = of_floats(_op("atan"), np.arctan, c.atan)
atan2 = of_floats(_op("atan2"), np.arctan2)

sinh = of_floats(_op("sinh"), np.sinh, c.sinh)
cosh = of_floats(_op("cosh"), np.cosh, c.cosh)
tanh = of_floats(_op("tanh"), np.tanh, c.tanh)
asinh = of_floats(_op("asinh"), np.arcsinh, c.asinh)
acosh = of_floats(_op("acosh"), np.arccosh, c.acosh)
atanh = of_floats(_op("atanh"), np.arctanh, c.atanh)

erf = of_floats(_op("erf"), math.erf)
erfc = of_floats(_op("erfc"), math.erfc)
erfcx = of_floats(error_functions.erfcx)
erfinv = of_floats(error_functions.erfinv)
ndtri = of_floats(error_functions.ndtri)

is_nan = floats.is_nan
is_infinite = floats.is_infinite
is_finite = floats.is_finite


def rsqrt(x: Scalar) -> Scalar:
    return 1 / sqrt(x)


def power(x: Scalar, y: Number) -> Scalar:
    """``x**y``. The constant exponents 0.5 and -0.5 take the square root, as eager PyTorch does."""
    y = x.like(y)
    if x.dtype is BOOL:
        return x | ~y
    if x.dtype.is_integer:
        return integers.power(x, y)
    if y.is_constant and not x.is_constant and y.known.imag == 0:
        exponent = y.known.real
        if abs(exponent) == 0.5:
            return sqrt(x) if exponent > 0 else rsqrt(x)
        if exponent.is_integer() and -2 <= exponent <= _MULTIPLIED_OUT:
            product = integers.repeated_product(x, abs(int(exponent)))
            return product if exponent >= 0 else 1 / product
    return _power(x, y)


def sign(x: Scalar) -> Scalar:
    """-1, 0 or 1, and 0 for NaN; for a complex number, the unit in its direction."""
    if x.dtype.is_complex:
        length = abs(x)
        return where(length == 0, 0, make_complex(x.real / length, x.imag / length))
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def angle(x: Scalar) -> Scalar:
    if x.dtype.is_complex:
        return atan2(x.imag, x.real)
    return where(is_nan(x), x, where(x < 0, x.like(math.pi), 0))


def log_add_exp(a: Scalar, b: Scalar) -> Scalar:
    """``log(exp(a) + exp(b))``."""
    return where(is_infinite(a) & (a == b), a, maximum(a, b) + log1p(exp(-abs(a - b))))
