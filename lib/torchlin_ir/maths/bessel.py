"""Bessel functions of order 0 and 1, and Airy's function, for f64."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from torchlin_ir.floats import is_finite, is_infinite, polynomial
from torchlin_ir.maths.functions import exp, log, sqrt
from torchlin_ir.maths.loops import amended, iterate
from torchlin_ir.maths.trigonometry import sin_cos, sin_cos_pi
from torchlin_ir.scalar import Scalar, where

#: From here on, Hankel's asymptotic series reach full precision.
_LARGE = 20


def _hankel(order: float, count: int = 26) -> Iterator[float]:
    factor = 1.0
    for k in range(1, count + 1):
        yield factor
        factor *= (4 * order**2 - (2 * k - 1) ** 2) / (8 * k)


def _waves(order: float, x: Scalar) -> tuple[Scalar, Scalar]:
    """``J`` and ``Y`` for large ``x``."""
    factors, z = list(_hankel(order)), -1 / (x * x)
    p, q = polynomial(z, factors[::2]), polynomial(z, factors[1::2]) / x
    (s, c), lag = sin_cos(x), (2 * order + 1) * math.pi / 4
    s, c = s * math.cos(lag) - c * math.sin(lag), c * math.cos(lag) + s * math.sin(lag)
    height = sqrt(2 / math.pi / x)
    return height * (p * c - q * s), height * (p * s + q * c)


def _ordinary(order: int, x: Scalar, kind: int) -> Scalar:
    """``J`` for the first ``kind`` and ``Y`` for the second, at ``x >= 0``.

    Miller's backward recurrence gives ``J_k / (x/2)**k`` up to one factor, and Neumann's series
    give ``Y`` from those. Each sum over ``k`` is a polynomial in ``x*x/4``.
    """
    z, zero = x * x / 4, x.like(0)

    def step(j: Scalar, odd: Scalar, even: Scalar, norm: Scalar, y: Scalar) -> tuple[Scalar, ...]:
        norm, y = (
            (norm + 2 * even) * z,
            -z * (y + (odd * (2 * j + 1) / (j + 1) if order else even) / j),
        )
        odd = 2 * j * even - z * odd
        return j - 1, odd, (2 * j - 1) * odd - z * even, norm, y

    _, odd, even, norm, y = iterate(
        lambda j, *_: j > 0, step, x.like(28), zero, x.like(1), zero, zero
    )
    norm, logarithm = norm + even, log(x) + (np.euler_gamma - math.log(2))
    j = (odd * x / 2 if order else even) / norm
    y = (
        (logarithm - 1) * j - (even / x + y * x / 2) / norm
        if order
        else logarithm * j - 2 * y / norm
    )
    y = where(x == 0, -math.inf, y * (2 / math.pi))
    return amended(j if kind == 1 else y, x >= _LARGE, lambda _: _waves(order, x)[kind - 1])


def _with_parity(order: int, x: Scalar, of_magnitude: Scalar) -> Scalar:
    return where(x < 0, -of_magnitude, of_magnitude) if order else of_magnitude


def first_kind(order: int, x: Scalar) -> Scalar:
    return _with_parity(order, x, _ordinary(order, abs(x), 1))


def second_kind(order: int, x: Scalar) -> Scalar:
    return where(x < 0, math.nan, _ordinary(order, abs(x), 2))


def _series_factors(order: int, count: int) -> list[float]:
    return [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(count)]


def modified_first_kind(order: int, x: Scalar, scaled: bool = False) -> Scalar:
    """``I``, or ``I * exp(-|x|)``."""
    a = abs(x)
    near = polynomial(a * a / 4, _series_factors(order, 37))
    near = near * a / 2 if order else near
    far = polynomial(-1 / a, _hankel(order)) / (sqrt(a) * math.sqrt(2 * math.pi))
    result = (
        where(a < _LARGE, near * exp(-a), far) if scaled else where(a < _LARGE, near, far * exp(a))
    )
    return _with_parity(order, x, result)


def modified_second_kind(order: int, x: Scalar, scaled: bool = False) -> Scalar:
    """``K``, or ``K * exp(x)``: a series up to 2, and beyond it the trapezoidal rule."""
    z, factors = x * x / 4, _series_factors(order, 14)
    harmonic = [sum(1 / n for n in range(1, k + 1)) for k in range(15)]
    rest = polynomial(
        z, (c * (harmonic[k] + harmonic[k + order]) / 2 for k, c in enumerate(factors))
    )
    near = rest - (log(x) + (np.euler_gamma - math.log(2))) * polynomial(z, factors)
    near = where(x == 0, math.inf, 1 / x - near * x / 2 if order else near)
    far, h = x.like(0), 0.3
    for n in reversed(range(22)):
        square = (n * h) ** 2
        term = math.exp(-square) * (2 * h if n else h) / sqrt(2 * x + square)
        far = far + (term * (1 + square / x) if order else term)
    return where(x < 2, near * exp(x), far) if scaled else where(x < 2, near, far * exp(-x))


def airy(x: Scalar) -> Scalar:
    """``Ai``. Around -7, where series and asymptotic form meet, the error reaches 1e-10."""
    even, odd = [3 ** (-2 / 3) / math.gamma(2 / 3)], [3 ** (-1 / 3) / math.gamma(1 / 3)]
    for k in range(3, 96, 3):
        even.append(even[-1] / (k * (k - 1)))
        odd.append(odd[-1] / (k * (k + 1)))
    cube, root = x * x * x, sqrt(abs(x))
    near, phase = polynomial(cube, even) - x * polynomial(cube, odd), abs(x) * root * (2 / 3)
    j, y = _waves(1 / 3, phase)
    waves = root / 2 * (j - y / math.sqrt(3))
    # Ai(x) * exp(phase) * pi is the integral of exp(-sqrt(x) * t**2) * cos(t**3 / 3) from 0 on.
    h, width = 0.2, 1 / sqrt(root)
    half_turns = width * width * width / (3 * math.pi)

    def step(u: Scalar, bell: Scalar, ratio: Scalar, total: Scalar) -> tuple[Scalar, ...]:
        """``bell`` is ``exp(-u * u)``, and ``ratio`` is that of the next one to it."""
        term = bell * sin_cos_pi(u * u * u * half_turns)[1]
        return u + h, bell * ratio, ratio * math.exp(-2 * h * h), total + term

    first = map(x.like, (h, math.exp(-h * h), math.exp(-3 * h * h), 0.5))
    total = iterate(lambda u, *_: (u < 5.5) & (x > 2), step, *first)[-1]
    decay = total * width * (h / math.pi) * exp(-phase)
    return where(is_finite(x), where(x < -7, waves, where(x > 2, decay, near)), math.nan)


def spherical_j0(x: Scalar) -> Scalar:
    return where(x == 0, 1, where(is_infinite(x), 0, sin_cos(x)[0] / x))
