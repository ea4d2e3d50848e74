"""The error function and its relatives, in the precision of an f32 or f64 argument."""

from __future__ import annotations

import math

from torchlin_ir.dtypes import F32
from torchlin_ir.floats import copy_sign, polynomial, terms
from torchlin_ir.maths.exponential import exp, exp_of_square, log
from torchlin_ir.scalar import Scalar, maximum, minimum, where

_ROOT_PI = math.sqrt(math.pi)


def _series(x: Scalar) -> Scalar:
    """``erf(x)`` for ``|x| <= 0.5``."""
    factors = ((-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in terms(x, 7, 13))
    return x * polynomial(x * x, (2 / _ROOT_PI * factor for factor in factors))


def _scaled_tail(x: Scalar) -> Scalar:
    """``erfcx(x)`` for ``x > 0.4``.

    The trapezoidal rule on ``x/pi * integral of exp(-t*t) / (t*t + x*x)``, less the residue of the
    integrand's pole. With the step ``h``, the error is about ``exp(-(pi/h)**2)``.
    """
    h, inverse = 0.75 if x.dtype is F32 else 0.5, 1 / x
    total = x.like(0)
    for n in reversed(terms(x, 6, 13)):
        square = ((n + 1) * h) ** 2
        total = total + math.exp(-square) / (inverse * inverse * square + 1)
    near = minimum(x, math.pi / h)
    residue = 2 * exp(near * near) / (exp(near * (2 * math.pi / h)) - 1)
    return (2 * total + 1) * (h / math.pi) * inverse - where(x < math.pi / h, residue, 0)


def _tail(x: Scalar) -> Scalar:
    return _scaled_tail(abs(x)) * exp_of_square(x, -1)


def erf(x: Scalar) -> Scalar:
    if x.dtype is F32:
        return x.apply("math.erf")
    return where(abs(x) < 0.5, _series(x), copy_sign(1 - _tail(x), x))


def erfc(x: Scalar) -> Scalar:
    tail = _tail(x)
    return where(abs(x) < 0.5, 1 - _series(x), where(x < 0, 2 - tail, tail))


def erfcx(x: Scalar) -> Scalar:
    """``exp(x*x) * erfc(x)``."""
    tail, growth = _scaled_tail(abs(x)), exp_of_square(x, 1)
    return where(abs(x) < 0.5, growth * (1 - _series(x)), where(x < 0, 2 * growth - tail, tail))


def _inverse(y: Scalar, rest: Scalar) -> Scalar:
    """``erfinv(y)``. ``rest`` is ``1 - |y|``, which the caller may know to more digits."""
    c = [1.0]
    for k in terms(y, 11, 26)[1:]:
        c.append(sum(c[m] * c[k - 1 - m] / ((m + 1) * (2 * m + 1)) for m in range(k)))
    u = y * (_ROOT_PI / 2)
    series = u * polynomial(u * u, (factor / (2 * k + 1) for k, factor in enumerate(c)))
    # Newton's method on log(erfc(x)), from Winitzki's estimate, which has two digits right.
    target, a = log(rest), 0.147
    w = -(target + log(2 - rest))
    t = 2 / (math.pi * a) - w * 0.5
    x = ((t * t + w / a).apply("math.sqrt") - t).apply("math.sqrt")
    for _ in terms(y, 2, 3):
        scaled = _scaled_tail(maximum(x, 0.4))
        x = x + (log(scaled) - x * x - target) * scaled * (_ROOT_PI / 2)
    return where(abs(y) < 0.5, series, copy_sign(where(target == -math.inf, math.inf, x), y))


def erfinv(y: Scalar) -> Scalar:
    return _inverse(y, 1 - abs(y))


def ndtri(p: Scalar) -> Scalar:
    """The quantile of the standard normal distribution."""
    return _inverse(2 * p - 1, 2 * minimum(p, 1 - p)) * math.sqrt(2)
