"""Trigonometric functions of an f32 or f64, right for arguments of any size."""

from __future__ import annotations

import functools
import math

from torchlin_ir.dtypes import F64, I32, I64, U64
from torchlin_ir.floats import (
    copy_sign,
    is_finite,
    layout,
    magnitude_bits,
    polynomial,
    sign_bit,
    terms,
)
from torchlin_ir.scalar import Scalar, maximum, minimum, where

_LIMB = 2**32 - 1


@functools.cache
def _two_over_pi(places: int) -> int:
    """``2 / pi * 2**places``, by Machin's formula."""
    one = 1 << (places + 64)

    def arccot(n: int) -> int:
        total, power, k = 0, one // n, 0
        while power:
            total, power, k = total + (-1) ** k * (power // (2 * k + 1)), power // (n * n), k + 1
        return total

    return (one << (places + 1)) // (16 * arccot(5) - 4 * arccot(239))


def _window(number: int, shift: Scalar, shift_bits: int, count: int) -> list[Scalar]:
    """The lowest ``count`` 32-bit limbs of ``number >> shift``, picked without a table."""
    needed = count + (1 << (shift_bits - 5))
    limbs = [Scalar.of((number >> (32 * n)) & _LIMB, U64) for n in range(needed)]
    for bit in reversed(range(5, shift_bits)):
        skip, taken = 1 << (bit - 5), (shift & (1 << bit)) != 0
        limbs = [where(taken, b, a) for a, b in zip(limbs, limbs[skip:], strict=False)]
    return [((limbs[n] | (limbs[n + 1] << 32)) >> (shift & 31)) & _LIMB for n in range(count)]


def _quarter_turns(x: Scalar) -> tuple[Scalar, Scalar]:
    """``q`` and ``r`` with ``|x| = q * pi/2 + r`` modulo a full turn, and ``|r| < 1``.

    This is Payne and Hanek's reduction: the significand times just those bits of 2/pi that
    affect the result, in fixed point with two bits before the point.
    """
    form, raw = layout(x), magnitude_bits(x).to(U64)
    digits, count = form.fraction_bits, 6 if x.dtype is F64 else 3
    number = _two_over_pi(form.bias - digits + 32 * count - 2)
    window = _window(number, 2 * form.bias - (raw >> digits), form.bias.bit_length(), count)
    significand = (raw & ((1 << digits) - 1)) | (1 << digits)
    product = [raw.like(0)] * count
    for place in range(digits // 32 + 1):
        factor, carry = (significand >> (32 * place)) & _LIMB, raw.like(0)
        for n in range(place, count):
            total = factor * window[n - place] + product[n] + carry
            product[n], carry = total & _LIMB, total >> 32
    top = (product[-1] << 32) | product[-2]
    turns = (top + 2**61) >> 62
    rest = (top - (turns << 62)).to(I64)
    if x.dtype is F64:
        below = ((product[-3] << 32) | product[-4]).to(I64)
        fraction = (rest - (below >> 63)).to(F64) + below.to(F64) * 2.0**-64
    else:
        fraction = rest.to(x.dtype)
    small = abs(x) < 1
    r = where(is_finite(x), fraction * (math.pi * 2.0**-63), math.nan)
    return where(small, 0, turns.to(I32)), where(small, abs(x), r)


def _rotate(turns: Scalar, r: Scalar) -> tuple[Scalar, Scalar]:
    """The sine and cosine of ``turns * pi/2 + r``."""
    z, orders = r * r, terms(r, 5, 9)
    s = r - r * z * polynomial(z, ((-1) ** n / math.factorial(2 * n + 3) for n in orders))
    c = 1 - z * polynomial(z, ((-1) ** n / math.factorial(2 * n + 2) for n in orders))
    odd, behind = (turns & 1) != 0, (turns & 2) != 0
    s, c = where(odd, c, s), where(odd, -s, c)
    return where(behind, -s, s), where(behind, -c, c)


def sin_cos(x: Scalar) -> tuple[Scalar, Scalar]:
    s, c = _rotate(*_quarter_turns(x))
    return where(sign_bit(x), -s, s), c


def sin_cos_pi(x: Scalar) -> tuple[Scalar, Scalar]:
    """The sine and cosine of ``pi * x``, without the rounding error of that product."""
    within = x - 2 * (x * 0.5).apply("math.roundeven")
    turns = (2 * within).apply("math.roundeven")
    return _rotate(turns.to(I32), (within - turns * 0.5) * math.pi)


def sin(x: Scalar) -> Scalar:
    return sin_cos(x)[0]


def cos(x: Scalar) -> Scalar:
    return sin_cos(x)[1]


def tan(x: Scalar) -> Scalar:
    s, c = sin_cos(x)
    return s / c


def atan2(y: Scalar, x: Scalar) -> Scalar:
    low, high = minimum(abs(x), abs(y)), maximum(abs(x), abs(y))
    ratio = where(low == 0, 0, where(low == high, 1, low / high))
    upper = ratio > math.tan(math.pi / 8)
    t = where(upper, (ratio - 1) / (ratio + 1), ratio)
    z = t * t
    angle = t - t * z * polynomial(z, ((-1) ** n / (2 * n + 3) for n in terms(x, 8, 20)))
    angle = where(upper, angle + math.pi / 4, angle)
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return copy_sign(where(sign_bit(x), math.pi - angle, angle), y)


def atan(x: Scalar) -> Scalar:
    return atan2(x, x.like(1))


def _other_side(x: Scalar) -> Scalar:
    return ((1 - x) * (1 + x)).apply("math.sqrt")


def asin(x: Scalar) -> Scalar:
    return atan2(x, _other_side(x))


def acos(x: Scalar) -> Scalar:
    return atan2(_other_side(x), x)
