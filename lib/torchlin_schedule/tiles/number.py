"""Vectors of real or complex numbers, so that one kernel serves both."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from torchlin_schedule.tiles.flow import Flow
from torchlin_schedule.tiles.vector import Vector, fma, rounded, transpose, where


@dataclass(frozen=True)
class Number:
    """A vector of real parts, and one of imaginary parts unless the numbers are real."""

    real: Vector
    imag: Vector | None = None

    @staticmethod
    def of(parts: Iterable[Vector]) -> Number:
        return Number(*parts)

    @property
    def parts(self) -> list[Vector]:
        return [self.real] if self.imag is None else [self.real, self.imag]

    def padded(self, count: int) -> list[Vector]:
        """Lists ``count`` parts, of which a missing one is 0."""
        return [*self.parts, self.real.like(0)][:count]

    def each(self, change: Callable[[Vector], Vector]) -> Number:
        """Applies ``change`` to each part."""
        return Number.of(map(change, self.parts))

    def like(self, number: float) -> Number:
        return Number(self.real.like(number))

    def lane(self, number: int) -> Number:
        """Repeats one lane."""
        return self.each(lambda part: part.shuffle([number] * part.width))

    def conjugate(self) -> Number:
        return self if self.imag is None else Number(self.real, -self.imag)

    def times_i(self, sign: int = 1) -> Number:
        """Multiplies by ``sign * 1j``."""
        real, imag = self.padded(2)
        return Number(-imag, real) if sign > 0 else Number(imag, -real)

    def squared_magnitude(self) -> Vector:
        square = self.real * self.real
        return square if self.imag is None else fma(self.imag, self.imag, square)

    def is_zero(self) -> Vector:
        return self.real.equals(0) if self.imag is None else self.taxicab_norm().equals(0)

    def taxicab_norm(self) -> Vector:
        return abs(self.real) if self.imag is None else abs(self.real) + abs(self.imag)

    def __neg__(self) -> Number:
        return self.each(Vector.__neg__)

    def __add__(self, other: Number) -> Number:
        real = self.real + other.real
        if self.imag is None or other.imag is None:
            return Number(real, other.imag if self.imag is None else self.imag)
        return Number(real, self.imag + other.imag)

    def __sub__(self, other: Number) -> Number:
        return self + -other

    def __mul__(self, other: Number | Vector | float) -> Number:
        if not isinstance(other, Number):
            return self.each(lambda part: part * other)
        if self.imag is None:
            return other * self.real
        product = self * other.real
        return product if other.imag is None else product._plus(self.times_i(), other.imag)

    def __truediv__(self, other: Number | Vector) -> Number:
        if not isinstance(other, Number):
            return self.each(lambda part: part / other)
        if other.imag is None:
            return self / other.real
        # Over its larger part, the divisor has no square that could overflow.
        unit = (other / abs(other.real).apply("arith.maximumf", abs(other.imag))).conjugate()
        return self * unit / (other * unit).real

    def _plus(self, a: Number, factor: Vector) -> Number:
        totals = self.padded(len(a.parts))
        sums = [fma(part, factor, total) for part, total in zip(a.parts, totals, strict=True)]
        return Number.of([*sums, *self.parts[len(sums) :]])

    def plus_product(self, a: Number, b: Number) -> Number:
        """Gives ``self + a * b``, by fused multiply-adds."""
        total = self._plus(a, b.real)
        return total if b.imag is None else total._plus(a.times_i(), b.imag)

    def minus_product(self, a: Number, b: Number) -> Number:
        return self.plus_product(-a, b)

    def rounded(self) -> Number:
        """Keeps a product from being fused with what follows."""
        return self.each(rounded)


def pick(mask: Vector, a: Number, b: Number | float) -> Number:
    """Takes ``a`` in the lanes where ``mask`` holds, and ``b`` in the others."""
    b = b if isinstance(b, Number) else a.like(b)
    count = max(len(a.parts), len(b.parts))
    return Number.of(where(mask, *x) for x in zip(a.padded(count), b.padded(count), strict=True))


def transposed(rows: Sequence[Number]) -> list[Number]:
    """Transposes a square block."""
    planes = (transpose(plane) for plane in zip(*(row.parts for row in rows), strict=True))
    return [Number.of(parts) for parts in zip(*planes, strict=True)]


class NumberVar:
    """A variable that holds a ``Number`` with as many parts as it starts with."""

    def __init__(self, k: Flow, initial: Number) -> None:
        self._parts = k.vars(initial.parts)

    @property
    def value(self) -> Number:
        return Number.of(part.value for part in self._parts)

    @value.setter
    def value(self, new: Number) -> None:
        assert len(new.parts) <= len(self._parts)
        for part, x in zip(self._parts, new.padded(len(self._parts)), strict=True):
            part.value = x
