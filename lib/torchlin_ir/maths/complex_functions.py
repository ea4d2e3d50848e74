"""Elementary functions of a complex number, with C's branch cuts."""

from __future__ import annotations

import math

from torchlin_ir.floats import copy_sign, hypot, is_infinite, is_nan, layout
from torchlin_ir.maths import exponential as e
from torchlin_ir.maths.trigonometry import atan2, sin, sin_cos
from torchlin_ir.scalar import Scalar, make_complex, maximum, minimum, where


def _times(a: Scalar, b: Scalar) -> Scalar:
    """A product in which a zero ``b`` wins over an infinite ``a``."""
    return where(b == 0, where(a < 0, -b, b), a * b)


def _left(z: Scalar) -> Scalar:
    """``i * z``."""
    return make_complex(-z.imag, z.real)


def _right(z: Scalar) -> Scalar:
    """``-i * z``."""
    return make_complex(z.imag, -z.real)


def scaled(z: Scalar, factor: Scalar | float) -> Scalar:
    return make_complex(z.real * factor, z.imag * factor)


def conjugate(z: Scalar) -> Scalar:
    return make_complex(z.real, -z.imag)


def polar(length: Scalar, angle: Scalar) -> Scalar:
    s, c = sin_cos(angle)
    return make_complex(length * c, length * s)


def exp(z: Scalar) -> Scalar:
    """A large length is applied as two factors, since a part may be finite where it is not."""
    x, (s, c) = z.real, sin_cos(z.imag)
    is_large = x > 64
    first = e.exp(where(is_large, x * 0.5, x))
    second = where(is_large, first, 1)
    real = where((x == math.inf) & is_nan(c), x, first * c * second)
    return where(x == -math.inf, 0, make_complex(real, _times(second, _times(first, s))))


def expm1(z: Scalar) -> Scalar:
    half, (s, c) = sin(z.imag * 0.5), sin_cos(z.imag)
    return make_complex(e.expm1(z.real) * c - 2 * half * half, _times(e.exp(z.real), s))


def log(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    length, high, low = hypot(x, y), maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    near_one = 0.5 * e.log1p((high - 1) * (high + 1) + low * low)
    return make_complex(where(abs(length - 1) < 0.3, near_one, e.log(length)), atan2(y, x))


def log1p(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    far, near = log(make_complex(x + 1, y)), 0.5 * e.log1p(x * (x + 2) + y * y)
    return make_complex(where(abs(x) + abs(y) < 0.5, near, far.real), far.imag)


def sqrt(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    larger = (abs(x) * 0.5 + hypot(x * 0.5, y * 0.5)).apply("math.sqrt")
    smaller = where(larger == 0, 0, abs(y) * 0.5 / larger)
    root = make_complex(where(x < 0, smaller, larger), copy_sign(where(x < 0, larger, smaller), y))
    return where(is_infinite(y), make_complex(abs(y), y), root)


def power(z: Scalar, w: Scalar) -> Scalar:
    return where(w == 0, 1, where((z == 0) & (w.real > 0), 0, exp(w * log(z))))


def sinh(z: Scalar) -> Scalar:
    s, c = sin_cos(z.imag)
    return make_complex(e.sinh(z.real) * c, _times(e.cosh(z.real), s))


def cosh(z: Scalar) -> Scalar:
    s, c = sin_cos(z.imag)
    return make_complex(e.cosh(z.real) * c, _times(e.sinh(z.real), s))


def tanh(z: Scalar) -> Scalar:
    s, c = sin_cos(z.imag)
    x, h = z.real, e.sinh(z.real)
    norm = h * h + c * c
    return make_complex(
        where(abs(x) > 20, copy_sign(x.like(1), x), h * e.cosh(x) / norm), s * c / norm
    )


def sine(z: Scalar) -> Scalar:
    return _right(sinh(_left(z)))


def cosine(z: Scalar) -> Scalar:
    return cosh(_left(z))


def tangent(z: Scalar) -> Scalar:
    return _right(tanh(_left(z)))


def _roots(z: Scalar) -> tuple[Scalar, Scalar]:
    """``sqrt(1 - z)`` and ``sqrt(1 + z)``, from which Kahan builds the inverse functions."""
    return sqrt(make_complex(1 - z.real, -z.imag)), sqrt(make_complex(1 + z.real, z.imag))


def asin(z: Scalar) -> Scalar:
    a, b = _roots(z)
    return make_complex(atan2(z.real, (a * b).real), e.asinh((conjugate(a) * b).imag))


def acos(z: Scalar) -> Scalar:
    a, b = _roots(z)
    return make_complex(2 * atan2(a.real, b.real), e.asinh((conjugate(b) * a).imag))


def asinh(z: Scalar) -> Scalar:
    return _right(asin(_left(z)))


def acosh(z: Scalar) -> Scalar:
    w = acos(z)
    return make_complex(abs(w.imag), copy_sign(w.real, z.imag))


def atanh(z: Scalar) -> Scalar:
    x, y = abs(z.real), z.imag
    length = hypot(x, y)
    far = length > 1 / layout(x).epsilon
    real = where(far, x / length / length, 0.25 * e.log1p(4 * x / ((1 - x) * (1 - x) + y * y)))
    imag = where(far, copy_sign(x.like(math.pi), y), atan2(2 * y, (1 - x) * (1 + x) - y * y))
    return make_complex(copy_sign(where(is_infinite(length), 0, real), z.real), imag * 0.5)


def atan(z: Scalar) -> Scalar:
    return _right(atanh(_left(z)))
