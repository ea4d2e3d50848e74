"""The gamma function's relatives, for f64."""

from __future__ import annotations

import functools
import math
from fractions import Fraction

import numpy as np

from torchlin_ir.dtypes import I32
from torchlin_ir.floats import copy_sign, is_finite, is_infinite, is_whole, polynomial
from torchlin_ir.maths.functions import erfc, exp, log, power, round_even, sqrt
from torchlin_ir.maths.integers import repeated_product
from torchlin_ir.maths.loops import amended, iterate
from torchlin_ir.maths.trigonometry import sin_cos_pi
from torchlin_ir.scalar import Scalar, maximum, minimum, where

#: From here on, the asymptotic series reach full precision.
_LARGE = 10
_EPSILON = 2.0**-53
#: A whole exponent below this is multiplied out. Each unit of it adds a rounding error.
_MULTIPLIED_OUT = 32


@functools.cache
def _bernoulli(n: int) -> Fraction:
    if n == 0:
        return Fraction(1)
    return -sum((math.comb(n + 1, k) * _bernoulli(k) for k in range(n)), Fraction(0)) / (n + 1)


def _zeta_less_one(s: int) -> float:
    """Riemann's ``zeta(s) - 1``, by the Euler-Maclaurin formula."""
    n = 20
    tail = [
        float(_bernoulli(k)) * math.comb(s + k - 2, k - 1) / k / n ** (s + k - 1)
        for k in range(2, 16, 2)
    ]
    return math.fsum([*(k**-s for k in range(2, n)), n ** (1 - s) / (s - 1), n**-s / 2, *tail])


def _stirling_rest(x: Scalar, count: int = 8) -> Scalar:
    """What Stirling's formula lacks of ``lgamma(x)``, from ``count`` terms."""
    inverse = 1 / x
    factors = (float(_bernoulli(k) / (k * (k - 1))) for k in range(2, 2 * count + 2, 2))
    return polynomial(inverse * inverse, factors) * inverse


def _lgamma_of_positive(x: Scalar, is_single: bool = False) -> Scalar:
    edge, near_terms, far_terms = (5, 14, 4) if is_single else (_LARGE, 26, 8)
    # The series about 2, with the recurrence, keeps the zeros at 1 and 2 accurate.
    n = round_even(x)
    z = x - n
    factors = [
        1 - np.euler_gamma,
        *((-1) ** k * _zeta_less_one(k) / k for k in range(2, near_terms + 2)),
    ]
    product = where(n == 0, z * (1 + z), where(n == 1, x, 1))
    for k in range(2, edge):
        product = where(n > k, product * (z + k), product)
    large = x >= edge
    logarithm = log(where(large, x, product))
    small = z * polynomial(z, factors) + where(n < 2, -logarithm, logarithm)
    stirling = (x - 0.5) * (logarithm - 1) + (math.log(2 * math.pi) - 1) / 2
    return where(large, stirling + _stirling_rest(x, far_terms), small)


def lgamma(x: Scalar, is_single: bool) -> Scalar:
    """With ``is_single``, the result has only the nine digits that it takes to round to f32."""

    def reflected(direct: Scalar) -> Scalar:
        return math.log(math.pi) - log(abs(sin_cos_pi(x)[0])) - direct

    direct = _lgamma_of_positive(where(x < 0, 1 - x, x), is_single)
    return where(is_infinite(x), math.inf, amended(direct, x < 0, reflected))


def _is_pole(x: Scalar) -> Scalar:
    return (x <= 0) & is_whole(x)


def digamma(x: Scalar) -> Scalar:
    y, skipped = where(x < 0, 1 - x, x), x.like(0)
    for k in reversed(range(_LARGE)):
        skipped = skipped + 1 / (y + k)
    y = y + _LARGE
    z = 1 / (y * y)
    rest = z * polynomial(z, (float(_bernoulli(k) / k) for k in range(2, 18, 2)))
    direct, (s, c) = log(y) - 0.5 / y - rest - skipped, sin_cos_pi(x)
    result = where(_is_pole(x), math.nan, where(x < 0, direct - math.pi * c / s, direct))
    return where(x == 0, copy_sign(x.like(math.inf), -x), result)


def _inverse_power(a: Scalar, s: Scalar) -> Scalar:
    """``a**-s``. A polygamma function's ``s`` is a whole constant, and is multiplied out."""
    if s.is_constant and s.known in range(1, _MULTIPLIED_OUT):
        return repeated_product(1 / a, int(s.known))
    return power(a, -s)


def zeta(s: Scalar, q: Scalar) -> Scalar:
    """Hurwitz's zeta function: the first terms one by one, the rest by Euler-Maclaurin."""
    undefined = (s < 1) | ((q < 0) & ~is_whole(s) & ~_is_pole(q))
    infinite = (s == 1) | _is_pole(q)
    end = where(undefined | infinite | (q > 2.0**50), q, maximum(q, 0) + _LARGE)
    w, total = iterate(
        lambda a, _: a < end, lambda a, part: (a + 1, part + _inverse_power(a, s)), q, q.like(0)
    )
    first, series = _inverse_power(w, s), q.like(0)
    step = 1 / w
    for k in range(24, 0, -2):
        factor = float(_bernoulli(k) / math.factorial(k))
        series = series * (((s + (k - 1)) * step) * ((s + k) * step)) + factor
    tail = _inverse_power(w, s - 1) / (s - 1) + where(first == 0, 0, first * (0.5 + series * s / w))
    return where(undefined, math.nan, where(infinite, math.inf, total + tail))


def polygamma(order: int, x: Scalar) -> Scalar:
    if order == 0:
        return digamma(x)
    if order > 1:
        factorial = math.factorial(order) if order <= 170 else math.inf
        return zeta(x.like(order + 1), x) * ((-1) ** (order + 1) * factorial)
    direct, ratio = zeta(x.like(2), where(x < 0, 1 - x, x)), math.pi / sin_cos_pi(x)[0]
    return where(x < 0, ratio * ratio - direct, direct)


def _lower_series(a: Scalar, x: Scalar, wanted: Scalar) -> Scalar:
    """The sum of ``x**n / (a * (a + 1) * ... * (a + n))``."""

    def step(n: Scalar, term: Scalar, total: Scalar) -> tuple[Scalar, ...]:
        term = term * x / (n + 1)
        return n + 1, term, total + term

    def unfinished(_: Scalar, term: Scalar, total: Scalar) -> Scalar:
        return wanted & (term > total * _EPSILON)

    return iterate(unfinished, step, a, 1 / a, 1 / a)[2]


def _upper_fraction(a: Scalar, x: Scalar, wanted: Scalar) -> Scalar:
    """Legendre's continued fraction, by Lentz's method. For ``x > a + 1`` no divisor is zero."""

    def step(n: Scalar, c: Scalar, d: Scalar, value: Scalar, _: Scalar) -> tuple[Scalar, ...]:
        k = n.to(a.dtype)
        top, bottom = k * (a - k), x - a + (2 * k + 1)
        c, d = bottom + top / c, 1 / (bottom + top * d)
        return n + 1, c, d, value * c * d, abs(c * d - 1)

    def unfinished(n: Scalar, *state: Scalar) -> Scalar:
        return wanted & (n < 10_000) & (state[-1] > 4 * _EPSILON)

    first = 1 / (x - a + 1)
    return iterate(unfinished, step, Scalar.of(1, I32), a.like(math.inf), first, first, a.like(1))[
        3
    ]


def incomplete_gamma(a: Scalar, x: Scalar, upper: bool) -> Scalar:
    """The regularized lower or upper incomplete gamma function."""
    mu = (x - a) / a
    near = abs(mu) < 0.1
    # The gap is x/a - 1 - log(x/a), whose terms cancel where x is near a.
    gap = mu * mu * polynomial(mu, ((-1) ** k / (k + 2) for k in range(16)))
    gap = where(near, gap, mu - log(x / a))
    weight = exp(
        where(
            a < _LARGE,
            a * log(x) - x - _lgamma_of_positive(minimum(a, _LARGE)),
            0.5 * log(a / (2 * math.pi)) - a * gap - _stirling_rest(a),
        )
    )
    regular = (a > 0) & (x > 0) & is_finite(a) & is_finite(x)
    uniform, below = near & (a > 1e6), x <= a + 1
    series = _lower_series(a, x, regular & below & ~uniform)
    part = weight * where(below, series, _upper_fraction(a, x, regular & ~below & ~uniform))
    # Where both would take thousands of steps, the first term of Temme's expansion is enough.
    eta, side = copy_sign(sqrt(2 * gap), mu), 1 if upper else -1
    lead = where(abs(eta) < 1e-4, eta / 12 - 1 / 3, 1 / mu - 1 / eta)
    temme = 0.5 * erfc(side * eta * sqrt(a / 2)) + side * lead * weight / a
    result = where(uniform, temme, where(below ^ upper, part, 1 - part))
    undefined = ~((a >= 0) & (x >= 0)) | ((a == x) & ~regular)
    limit = ((x > a) ^ upper).to(a.dtype)
    return where(undefined, math.nan, where(regular, result, limit))
