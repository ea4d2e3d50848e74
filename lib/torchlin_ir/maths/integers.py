"""Operations on integers that are exact, wrap around, and are defined for all operands."""

from __future__ import annotations

from torchlin_ir.maths.loops import iterate
from torchlin_ir.scalar import Scalar, where


def _within_width(x: Scalar, count: Scalar) -> Scalar:
    return (count >= 0) & (count < x.dtype.bits)


def shift_left(x: Scalar, count: Scalar) -> Scalar:
    """A negative count, or one past the width, shifts every bit out."""
    return where(_within_width(x, count), x << (count & (x.dtype.bits - 1)), 0)


def shift_right(x: Scalar, count: Scalar) -> Scalar:
    """A negative count, or one past the width, leaves only the sign."""
    sign = x >> (x.dtype.bits - 1) if x.dtype.kind == "int" else 0
    return where(_within_width(x, count), x >> (count & (x.dtype.bits - 1)), sign)


def repeated_product(x: Scalar, count: int) -> Scalar:
    """``x**count`` by squaring, for any dtype."""
    if count < 2:
        return x if count else x.like(1)
    root = repeated_product(x, count // 2)
    return root * root * x if count % 2 else root * root


def power(x: Scalar, y: Scalar) -> Scalar:
    """``x**y``, truncated toward zero. ``y`` may have another integer type."""
    if y.is_constant:
        result = repeated_product(x, max(y.known, 0))
    else:
        result, _, _ = iterate(
            lambda _total, _square, rest: rest > 0,
            lambda total, square, rest: (
                where((rest & 1) != 0, total * square, total),
                square * square,
                rest >> 1,
            ),
            x.like(1),
            x,
            y,
        )
    return where(y < 0, where(abs(x) == 1, where((y & 1) != 0, x, 1), 0), result)


def gcd(a: Scalar, b: Scalar) -> Scalar:
    return abs(iterate(lambda _, y: y != 0, lambda x, y: (y, x.trunc_rem(y)), a, b)[0])


def lcm(a: Scalar, b: Scalar) -> Scalar:
    return abs(a.trunc_div(gcd(a, b)) * b)
