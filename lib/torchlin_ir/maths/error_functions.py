"""The error function and its relatives, in the precision of an f32 or f64 argument."""

from __future__ import annotations

import math

from torchlin_ir.dtypes import F32, F64
from torchlin_ir.floats import copy_sign, polynomial, terms
from torchlin_ir.maths.exponential import exp, exp_of_square, log
from torchlin_ir.maths.loops import amended
from torchlin_ir.scalar import Scalar, minimum, where

_ROOT_PI = math.sqrt(math.pi)
# With w = -log(1 - y*y), these interpolate erfinv(y) / y at Chebyshev's nodes. Up to w = 5 it is a
# polynomial in w - 2.5. From there to 745 it is sqrt(w) times one in w**-0.25 - 0.5, to 1e-8.
_CENTRE = {
    F32: (
        1.50140936, 0.246640279, -0.00417739288, -0.00125272639, 0.000218349386, -4.97241969e-06,
        -3.46398527e-06, 4.68131348e-07, 2.33359672e-08, -8.93192597e-09,
    ),
    F64: (
        1.501409351110792, 0.246640276744167, -0.004177317724382887, -0.0012527079078109066,
        0.00021825026433935945, -4.996079599279791e-06, -3.416619584862394e-06,
        4.78725219198754e-07, 1.3416788811913557e-08, -1.0861169521763927e-08,
        9.073147838739175e-10, 1.1960729171935375e-10, -3.110795974484731e-11,
        9.114669783363668e-13, 5.3717803411669e-13, -7.610626530191807e-14, -3.177077584174987e-15,
        1.8941456297431503e-15, -1.0138086192836234e-16, -2.6645648809770092e-17,
        2.538203868845463e-18, 1.64533799430872e-19,
    ),
}  # fmt: skip
_TAIL = (
    0.9599459437, -0.1981885836, -0.1175381889, 0.7278758015, 1.198304946, 4.997473807, 64.71651916,
    389.7087358, 211.7181775, -10910.58179, -46906.08009, 85396.18698, 1037201.508, 1285678.461,
    -8281163.755, -26819020.01, -4689065.39, 76340813.55, 83233266.79,
)  # fmt: skip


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
    w = -log(rest * (2 - rest))
    root = w.apply("math.sqrt")
    far = abs(y) * root * polynomial(1 / root.apply("math.sqrt") - 0.5, _TAIL)

    def refined(x: Scalar) -> Scalar:
        """Takes one step of Newton's method on ``log(erfc(x))``, which doubles the digits."""
        scaled = _scaled_tail(x)
        return x + (log(scaled) - x * x - log(rest)) * scaled * (_ROOT_PI / 2)

    if y.dtype is F64:
        far = amended(far, w >= 5, refined)
    near = y * polynomial(w - 2.5, _CENTRE[y.dtype])
    return where(w < 5, near, copy_sign(where(w == math.inf, w, far), y))


def erfinv(y: Scalar) -> Scalar:
    return _inverse(y, 1 - abs(y))


def ndtri(p: Scalar) -> Scalar:
    """The quantile of the standard normal distribution."""
    return _inverse(2 * p - 1, 2 * minimum(p, 1 - p)) * math.sqrt(2)
