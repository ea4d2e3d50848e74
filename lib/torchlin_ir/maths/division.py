"""Rounded quotients and exact remainders, for integers, f32 and f64."""

from __future__ import annotations

import math

import numpy as np

from torchlin_ir.dtypes import I64, U64
from torchlin_ir.errors import Refusal
from torchlin_ir.floats import copy_sign, decompose, is_finite, layout, ldexp, magnitude_bits
from torchlin_ir.maths.functions import floor
from torchlin_ir.maths.loops import iterate
from torchlin_ir.scalar import Scalar, minimum, where


def fmod(a: Scalar, b: Scalar) -> Scalar:
    """The remainder with the sign of ``a``."""
    if a.dtype.is_complex:
        raise Refusal("complex numbers have no remainder")
    if not a.dtype.is_float:
        return a.trunc_rem(b)
    if a.is_constant and b.is_constant:
        with np.errstate(all="ignore"):
            return a.like(np.fmod(a.known, b.known))
    return a.apply("arith.remf", b)


def long_division_remainder(a: Scalar, b: Scalar) -> Scalar:
    """Computes ``arith.remf`` exactly, and without libm."""
    digits = layout(a).fraction_bits
    (x, x_exponent), (y, y_exponent) = decompose(a), decompose(b)
    dividend, divisor = ((v * 2.0**digits).to(I64).to(U64) for v in (x, y))

    def reduce(rest: Scalar, places: Scalar) -> tuple[Scalar, Scalar]:
        """Long division of the significands, by as many bits at a time as fit."""
        step = minimum(places, 63 - digits)
        return (rest << step.to(U64)).apply("arith.remui", divisor), places - step

    start = where(dividend < divisor, dividend, dividend - divisor)
    rest, _ = iterate(lambda _, places: places > 0, reduce, start, x_exponent - y_exponent)
    result = copy_sign(ldexp(rest.to(I64).to(a.dtype), y_exponent - digits), a)
    defined = is_finite(a) & (magnitude_bits(b) != 0) & (b == b)
    return where(defined, where(magnitude_bits(a) < magnitude_bits(b), a, result), math.nan)


def _overshoots(rest: Scalar, b: Scalar) -> Scalar:
    return (rest != 0) & ((rest < 0) ^ (b < 0))


def remainder(a: Scalar, b: Scalar) -> Scalar:
    """The remainder with the sign of ``b``. A float zero keeps the sign of ``a``."""
    if a.dtype.is_integer:
        return a % b
    rest = fmod(a, b)
    return where(_overshoots(rest, b), rest + b, rest)


def floor_divide(a: Scalar, b: Scalar) -> Scalar:
    """Python's ``//``: the floor of the exact quotient, not of the rounded one."""
    if a.dtype.is_integer:
        return a // b
    rest = fmod(a, b)
    quotient = (a - rest) / b - _overshoots(rest, b).to(a.dtype)
    whole = floor(quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    return where(b == 0, a / b, where(quotient == 0, copy_sign(quotient, a / b), whole))
