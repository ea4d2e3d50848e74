"""The bits of an f32 or f64, and the exact operations on them.

IREE's CPU runtime flushes subnormals to zero in arithmetic. What is done on the bits sees them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from torchlin_ir.dtypes import BF16, F16, F32, F64, I16, I32, I64, DType
from torchlin_ir.scalar import Scalar, clamp, maximum, where


@dataclass(frozen=True)
class Layout:
    #: The signed integer type of the same width.
    integer: DType
    fraction_bits: int
    bias: int

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction_bits

    @property
    def largest(self) -> float:
        return (2 - self.epsilon) * 2.0**self.bias

    @property
    def infinity(self) -> int:
        """The bits of infinity. A greater magnitude is NaN."""
        return (2 * self.bias + 1) << self.fraction_bits


LAYOUTS = {
    F16: Layout(I16, 10, 15),
    BF16: Layout(I16, 7, 127),
    F32: Layout(I32, 23, 127),
    F64: Layout(I64, 52, 1023),
}


def layout(x: Scalar) -> Layout:
    return LAYOUTS[x.dtype]


def bits(x: Scalar) -> Scalar:
    return x.bitcast(layout(x).integer)


def magnitude_bits(x: Scalar) -> Scalar:
    """The bits without the sign. They are ordered as the magnitudes are."""
    return bits(x) & layout(x).integer.highest


def sign_bit(x: Scalar) -> Scalar:
    return bits(x) < 0 if x.dtype.is_float else x < 0


def copy_sign(x: Scalar, sign: Scalar) -> Scalar:
    if x.is_constant and sign.is_constant:
        return x.like(math.copysign(x.known, sign.known))
    return x.apply("math.copysign", sign)


def is_nan(x: Scalar) -> Scalar:
    return x != x if x.dtype.is_float or x.dtype.is_complex else Scalar.of(False)


def is_infinite(x: Scalar) -> Scalar:
    if x.dtype.is_complex:
        return is_infinite(x.real) | is_infinite(x.imag)
    return abs(x) == math.inf if x.dtype.is_float else Scalar.of(False)


def is_finite(x: Scalar) -> Scalar:
    if x.dtype.is_complex:
        return is_finite(x.real) & is_finite(x.imag)
    return abs(x) < math.inf if x.dtype.is_float else Scalar.of(True)


def truncate(x: Scalar) -> Scalar:
    """Rounds toward zero. ``math.trunc`` needs libm on x86 before SSE4.1."""
    size, edge = abs(x), 1 / layout(x).epsilon
    nearest = (size + edge) - edge
    return where(size < edge, copy_sign(where(nearest > size, nearest - 1, nearest), x), x)


def ceiling(x: Scalar) -> Scalar:
    """Rounds up. In f64, ``math.ceil`` may need libm."""
    if x.dtype is F32:
        return x.apply("math.ceil")
    whole = truncate(x)
    return where(whole < x, whole + 1, whole)


def is_whole(x: Scalar) -> Scalar:
    """LLVM would turn ``floor(x) == x`` into a call of libm's ``trunc``."""
    return truncate(x) == x


def upper_half(x: Scalar) -> Scalar:
    """``x`` cut to half its digits, so that the product of two such numbers is exact."""
    return (bits(x) & -(1 << (layout(x).fraction_bits // 2 + 1))).bitcast(x.dtype)


def decompose(x: Scalar) -> tuple[Scalar, Scalar]:
    """``m`` in [1, 2) and the integer ``e`` with ``|x| = m * 2**e``, for finite nonzero ``x``."""
    form, raw = layout(x), magnitude_bits(x)
    digits = form.fraction_bits
    subnormal = raw < (1 << digits)
    # A subnormal's fraction, placed under the exponent of 2**digits, is that much too great.
    lifted = (raw | bits(x.like(2.0**digits))).bitcast(x.dtype) - 2.0**digits
    raw = where(subnormal, bits(lifted), raw)
    offset = where(subnormal, raw.like(2 * form.bias + digits - 1), form.bias)
    fraction = (raw & ((1 << digits) - 1)) | bits(x.like(1))
    return fraction.bitcast(x.dtype), (raw >> digits) - offset


def frexp(x: Scalar) -> tuple[Scalar, Scalar]:
    fraction, exponent = decompose(x)
    regular = (magnitude_bits(x) != 0) & is_finite(x)
    return where(regular, copy_sign(fraction * 0.5, x), x), where(regular, exponent + 1, 0)


def power_of_two(exponent: Scalar, dtype: DType) -> Scalar:
    """``2**exponent`` for the exponent of a normal number."""
    form = LAYOUTS[dtype]
    return ((exponent.to(form.integer) + form.bias) << form.fraction_bits).bitcast(dtype)


def ldexp(x: Scalar, exponent: Scalar) -> Scalar:
    """``x * 2**exponent`` for any integer exponent."""
    limit = layout(x).bias - 1
    rest = exponent if exponent.dtype is I32 else exponent.to(I64)
    for _ in range(3):
        step = clamp(rest, -limit, limit)
        x, rest = x * power_of_two(step, x.dtype), rest - step
    return x


def next_after(x: Scalar, toward: Scalar) -> Scalar:
    """The neighbour of ``x``. Works for f16 and bf16 too."""
    a, b = (where(sign_bit(v), -magnitude_bits(v), magnitude_bits(v)) for v in (x, toward))
    moved = where(a < b, a + 1, a - 1)
    negative = (moved < 0) | (a < 0)
    stepped = where(negative, -moved | layout(x).integer.lowest, moved)
    result = where(a == b, bits(toward), stepped)
    unordered = maximum(magnitude_bits(x), magnitude_bits(toward)) > layout(x).infinity
    return where(unordered, bits(x.like(math.nan)), result).bitcast(x.dtype)


def hypot(x: Scalar, y: Scalar) -> Scalar:
    """``sqrt(x*x + y*y)``, scaled so that the squares stay in range."""
    edge = 2.0 ** (layout(x).bias // 3)
    larger = maximum(abs(x), abs(y))
    scale = where(larger > edge, edge**-2, where(larger < 1 / edge, edge**2, x.like(1)))
    a, b = x * scale, y * scale
    length = (a * a + b * b).apply("math.sqrt") / scale
    return where(is_infinite(x) | is_infinite(y), math.inf, length)


def polynomial(x: Scalar, coefficients: Iterable[float]) -> Scalar:
    """Horner's rule. The constant term comes first."""
    *lower, highest = coefficients
    total = x.like(highest)
    for coefficient in reversed(lower):
        total = total * x + coefficient
    return total


def terms(x: Scalar, single: int, double: int) -> range:
    """As many terms of a series as the precision of ``x`` needs."""
    return range(double if x.dtype is F64 else single)
