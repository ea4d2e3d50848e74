"""Conversions to and from the types that are stored as a byte: small floats, int4 and int2.

The byte holds what ``ml_dtypes`` would: the code in the low bits, and zeros above it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from torchlin_ir import dtypes as t
from torchlin_ir.dtypes import F32, F64, I8, I32, U8, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.floats import LAYOUTS, decompose, is_finite, layout, magnitude_bits, sign_bit
from torchlin_ir.scalar import Scalar, maximum, minimum, where

_UNSIGNED_NAN = 0x80


@dataclass(frozen=True)
class _Format:
    fraction_bits: int
    bias: int
    #: The codes of the largest finite number, of NaN, and of infinity.
    largest: int
    nan: int | None = None
    infinity: int | None = None


_FORMATS = {
    t.F8E4M3FN: _Format(3, 7, 0x7E, 0x7F),
    t.F8E4M3FNUZ: _Format(3, 8, 0x7F, _UNSIGNED_NAN),
    t.F8E5M2: _Format(2, 15, 0x7B, 0x7E, 0x7C),
    t.F8E5M2FNUZ: _Format(2, 16, 0x7F, _UNSIGNED_NAN),
    t.F6E2M3: _Format(3, 1, 0x1F),
    t.F6E3M2: _Format(2, 3, 0x1F),
    t.F4E2M1: _Format(1, 1, 0x7),
}


def convert(x: Scalar, dtype: DType, saturate: bool = False, round_mode: str = "nearest") -> Scalar:
    """``x`` as ``dtype``, where either may be narrow. Integers wrap; floats round to nearest even.

    With ``saturate``, what is too large for a small float becomes its largest number, not NaN or
    infinity. A format that has neither always saturates. ``round_mode`` ("up", "down" or
    "nearest") applies to float8_e8m0 only.
    """
    if x.dtype is dtype:
        return x
    if x.dtype.is_narrow:
        x = _widen(x)
    if not dtype.is_narrow:
        return x.to(dtype)
    if dtype.is_integer:
        if x.dtype.is_float:  # Out of range, ONNX defines nothing, and its reference gives 0.
            x = x.to(x.dtype.accumulator)
            x = where((x > dtype.lowest - 1) & (x < dtype.highest + 1), x, 0)
        return (x.to(U8) & ((1 << dtype.bits) - 1)).bitcast(dtype)
    x = x if x.dtype is F64 else x.to(F32)
    if dtype is t.F8E8M0:
        return _encode_exponent(x, saturate, round_mode).to(U8).bitcast(dtype)
    return _encode(x, dtype, saturate).to(U8).bitcast(dtype)


def _widen(x: Scalar) -> Scalar:
    dtype = x.dtype
    if x.is_constant:
        return Scalar.of(x.known, F32 if dtype.is_float else I8)
    if dtype.is_integer:
        spare = 8 - dtype.bits
        return (x.bitcast(I8 if dtype.kind == "int" else U8) << spare) >> spare
    code = x.bitcast(U8).to(I32)
    if dtype is t.F8E8M0:
        return where(code == 0xFF, math.nan, maximum(code << 23, 1 << 22).bitcast(F32))
    form, sign = _FORMATS[dtype], 1 << (dtype.bits - 1)
    size, digits = code & (sign - 1), form.fraction_bits
    normal = (size + ((LAYOUTS[F32].bias - form.bias) << digits)) << (23 - digits)
    subnormal = size.to(F32) * 2.0 ** (1 - form.bias - digits)
    value = where(size < (1 << digits), subnormal, normal.bitcast(F32))
    if form.nan is not None:
        is_nan = code == form.nan if form.nan == _UNSIGNED_NAN else size > form.largest
        value = where(is_nan, math.nan, value)
    if form.infinity is not None:
        value = where(size == form.infinity, math.inf, value)
    return where((code & sign) != 0, -value, value)


def _encode(x: Scalar, dtype: DType, saturate: bool) -> Scalar:
    form, source = _FORMATS[dtype], layout(x)
    digits, dropped = form.fraction_bits, source.fraction_bits - form.fraction_bits
    raw = minimum(magnitude_bits(x), source.infinity)
    rounded = (raw + ((1 << (dropped - 1)) - 1) + ((raw >> dropped) & 1)) >> dropped
    normal = rounded - ((source.bias - form.bias) << digits)
    # Added to this number, a small magnitude is rounded to whole steps, counted in the low bits.
    counter = x.like(2.0 ** (1 - form.bias + dropped))
    subnormal = magnitude_bits(abs(x) + counter) - magnitude_bits(counter)
    code = where(abs(x) < 2.0 ** (1 - form.bias), subnormal, normal)
    overflow = form.largest if saturate else form.infinity or form.nan or form.largest
    code = where(x != x, form.nan or 0, where(code > form.largest, overflow, code))
    negative = sign_bit(x)
    if form.nan == _UNSIGNED_NAN:
        negative &= code != 0
    return where(negative, code | (1 << (dtype.bits - 1)), code)


def _encode_exponent(x: Scalar, saturate: bool, round_mode: str) -> Scalar:
    if round_mode not in ("up", "down", "nearest"):
        raise Refusal(f"round_mode must be 'up', 'down' or 'nearest', not '{round_mode}'")
    fraction, exponent = decompose(x)
    if round_mode != "down":
        exponent += (fraction > 1 if round_mode == "up" else fraction >= 1.5).to(exponent.dtype)
    code = where(magnitude_bits(x) == 0, 0, maximum(exponent + 127, 0))
    return where(is_finite(x), minimum(code, 0xFE if saturate else 0xFF), 0xFF)
