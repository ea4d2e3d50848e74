"""Exponentials, logarithms, powers and hyperbolic functions of an f32 or f64.

They are series over ``arith`` ops, in the precision of the argument. IREE links no libm, has no
f64 form of these, and its f32 forms lose small arguments, subnormals or negative bases. No step
depends on whether a product and a sum are fused.
"""

from __future__ import annotations

import math
from decimal import Decimal

from torchlin_ir.dtypes import F32, I32, DType
from torchlin_ir.floats import (
    bits,
    copy_sign,
    decompose,
    is_infinite,
    is_whole,
    layout,
    magnitude_bits,
    polynomial,
    power_of_two,
    sign_bit,
    terms,
    upper_half,
)
from torchlin_ir.maths.integers import repeated_product
from torchlin_ir.scalar import Scalar, clamp, minimum, where

LN2 = math.log(2)
#: A number as the sum of two floats, of which the second is much the smaller.
Pair = tuple[Scalar, Scalar]


def _split(x: Scalar, constant: Decimal) -> Pair:
    """``constant`` as a float with half the digits of ``x``, and the rest."""
    high = upper_half(x.like(float(constant)))
    return high, x.like(float(constant - Decimal(high.known)))


def _sum(a: Scalar, b: Scalar) -> Pair:
    """``a + b`` and its rounding error. ``a`` is zero, or not much smaller than ``b``."""
    total = a + b
    return total, b - (total - a)


def _product(a: Pair, b: Scalar) -> Pair:
    """``a * b`` with half as many digits again as a float has."""
    a_high, b_high = upper_half(a[0]), upper_half(b)
    return _sum(a_high * b_high, a_high * (b - b_high) + (a[0] - a_high + a[1]) * b)


def _two_to_the(n: Scalar, dtype: DType) -> Scalar:
    """``2**n``. An f64 is made of f32 powers: its bits would not survive IREE's demotion to f32."""
    if dtype is F32:
        return power_of_two(n, F32)
    eighth, rest = (power_of_two(part, F32).to(dtype) for part in (n >> 3, n & 7))
    return repeated_product(eighth, 8) * rest


def exp_of_sum(x: Scalar, small: Scalar | float = 0) -> Scalar:
    """``exp(x + small)``, rounded almost correctly."""
    limit = 1.5 * LN2 * layout(x).bias
    inside = abs(x) < limit
    safe = where(inside, x, copy_sign(x.like(limit), x))
    steps = (safe * (1 / LN2) + copy_sign(x.like(0.5), x)).apply("arith.fptosi", dtype=I32)
    high, low = _split(x, Decimal(2).ln())
    k = steps.to(x.dtype)
    r, lost = _sum(safe - k * high, where(inside, x.like(small), 0) - k * low)
    curve = r * r * polynomial(r, (1 / math.factorial(n + 2) for n in terms(x, 7, 13)))
    line, error = _sum(x.like(1), r)
    near_one = line + (error + lost * line + curve)
    half = steps >> 1
    result = near_one * _two_to_the(half, x.dtype) * _two_to_the(steps - half, x.dtype)
    return where(x != x, x, result)


def exp(x: Scalar) -> Scalar:
    return x.apply("math.exp") if x.dtype is F32 else exp_of_sum(x)


def exp2(x: Scalar) -> Scalar:
    limit = 2 * layout(x).bias
    return exp_of_sum(*_product(_split(x, Decimal(2).ln()), clamp(x, -limit, limit)))


def exp_of_square(x: Scalar, sign: int) -> Scalar:
    """``exp(sign * x * x)`` without the rounding error of the square."""
    a = minimum(abs(x), 100)
    return exp_of_sum(*_product((a, a.like(0)), a * sign))


def expm1(x: Scalar) -> Scalar:
    series = x * polynomial(x, (1 / math.factorial(n + 1) for n in terms(x, 9, 15)))
    return where(abs(x) < 0.5, series, exp(x) - 1)


def _reduce(x: Scalar) -> Pair:
    """``f`` and ``e`` with ``|x| = (1 + f) * 2**e``, and ``1 + f`` within a factor √2 of 1."""
    m, e = decompose(x)
    above = m > math.sqrt(2)
    return where(above, m * 0.5, m) - 1, where(above, e + 1, e).to(I32).to(x.dtype)


def _atanh_tail(s: Scalar) -> Scalar:
    """``2 * atanh(s) / s - 2``, for ``|s| < 0.18``."""
    z = s * s
    return z * polynomial(z, (2 / (2 * n + 3) for n in terms(s, 5, 11)))


def _log_near_one(f: Scalar) -> Scalar:
    s = f / (2 + f)
    return f - s * (f - _atanh_tail(s))


def _log_pair(x: Scalar) -> Pair:
    """``log |x|`` with extra digits, for finite nonzero ``x``."""
    f, e = _reduce(x)
    s = f / (2 + f)
    s_high, f_high = upper_half(s), upper_half(f)
    s_low = (f - 2 * s_high - s_high * f_high - s_high * (f - f_high)) / (2 + f)
    high, low = _split(x, Decimal(2).ln())
    # The series is taken at s_high, and moved to s along its slope.
    head, first = _sum(e * high, 2 * s_high)
    total, second = _sum(head, s_high * _atanh_tail(s_high))
    return _sum(total, first + second + e * low + 2 * s_low / (1 - s * s_high))


def _with_log_limits(x: Scalar, regular: Scalar) -> Scalar:
    irregular = where(magnitude_bits(x) == 0, -math.inf, where(sign_bit(x), math.nan, x))
    return where((bits(x) > 0) & (bits(x) < layout(x).infinity), regular, irregular)


def log(x: Scalar) -> Scalar:
    f, e = _reduce(x)
    high, low = _split(x, Decimal(2).ln())
    return _with_log_limits(x, e * high + (_log_near_one(f) + e * low))


def log2(x: Scalar) -> Scalar:
    f, e = _reduce(x)
    return _with_log_limits(x, e + _log_near_one(f) * (1 / LN2))


def log10(x: Scalar) -> Scalar:
    """Exact at powers of ten."""
    high, low = _log_pair(x)
    factor = _split(x, 1 / Decimal(10).ln())
    total, error = _product(factor, high)
    return _with_log_limits(x, total + (error + low * factor[0]))


def log1p(x: Scalar) -> Scalar:
    u = 1 + x
    lost = where((u > 0) & (u < math.inf), (x - (u - 1)) / u, 0)
    return where(u == 1, x, log(u) + lost)


def power(x: Scalar, y: Scalar) -> Scalar:
    """C's ``pow``, with all its special cases."""
    size, form = abs(x), layout(x)
    bound = 4 * form.bias / form.epsilon  # Beyond it, every base but 1 gives 0 or infinity.
    regular = exp_of_sum(*_product(_log_pair(x), clamp(y, -bound, bound)))
    extreme = (magnitude_bits(x) == 0) | is_infinite(x)
    result = where(extreme, where((size > 1) ^ (y < 0), math.inf, x.like(0)), regular)
    whole = is_whole(y)
    odd = whole & ~is_whole(y * 0.5)
    result = where(odd, copy_sign(result, x), result)
    undefined = (x != x) | (y != y) | ((x < 0) & ~extreme & ~whole)
    return where((y == 0) | (x == 1), 1, where(undefined, math.nan, result))


def _half_exp(a: Scalar) -> Scalar:
    """``exp(a) / 2``, which is finite a little further than ``exp(a)``."""
    large = a > 80
    e = exp(where(large, a * 0.5, a))
    return e * 0.5 * where(large, e, 1)


def sinh(x: Scalar) -> Scalar:
    z, half = x * x, _half_exp(abs(x))
    series = x * polynomial(z, (1 / math.factorial(2 * n + 1) for n in terms(x, 6, 10)))
    return where(z < 1, series, copy_sign(half - 0.25 / half, x))


def cosh(x: Scalar) -> Scalar:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def tanh(x: Scalar) -> Scalar:
    if x.dtype is F32:
        return x.apply("math.tanh")
    t = expm1(2 * minimum(abs(x), 20))
    return copy_sign(t / (t + 2), x)


def _area(a: Scalar, excess: Scalar) -> Scalar:
    """``log1p(excess)``, where ``excess`` nears ``2 * a`` and may have overflowed on the way."""
    large = a > 1 / layout(a).epsilon
    return log1p(where(large, a, excess)) + where(large, a.like(LN2), 0)


def asinh(x: Scalar) -> Scalar:
    a = abs(x)
    return copy_sign(_area(a, a + a * a / (1 + (1 + a * a).apply("math.sqrt"))), x)


def acosh(x: Scalar) -> Scalar:
    t = x - 1
    return where(t < 0, math.nan, _area(x, t + (t * (t + 2)).apply("math.sqrt")))


def atanh(x: Scalar) -> Scalar:
    a = abs(x)
    return where(a > 1, math.nan, copy_sign(0.5 * log1p(2 * a / (1 - a)), x))
