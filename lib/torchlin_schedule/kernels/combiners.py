"""The associative ops of scans, scatters and segment reductions, on vectors of any element type."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from torchlin_schedule.graph.elements import COMPLEX, part_of
from torchlin_schedule.tiles.vector import (
    Vector,
    at_least,
    at_most,
    fma,
    full,
    held_as,
    rounded,
    where,
)

#: A value while it is combined: a vector, or two for a complex number and for an affine map.
Parts: TypeAlias = Sequence[Vector]

#: The ops of ``arith`` for signed integers, unsigned ones and bools.
_INTEGER_OPS = {
    "sum": ("addi", "addi", "ori"),
    "product": ("muli", "muli", "andi"),
    "max": ("maxsi", "maxui", "ori"),
    "min": ("minsi", "minui", "andi"),
}


@dataclass(frozen=True)
class Combiner:
    """``name`` is "sum", "product", "max", "min", or "affine" for the maps ``a * x + b``."""

    name: str
    #: The operands' type. It is not f16 or bf16.
    element: str
    unsigned: bool = False
    #: Whether f32 is combined in f64, where that rounds less.
    widens: bool = False

    @property
    def _stored(self) -> str:
        return part_of(self.element)

    @property
    def lane(self) -> str:
        """The type of the parts."""
        rounds = self._stored == "f32" and self.name not in ("max", "min")
        return "f64" if self.widens and rounds else self._stored

    def unpack(self, *operands: Vector) -> Parts:
        if self.element in COMPLEX:
            both = operands[0].bitcast(self._stored)
            operands = tuple(both.shuffle(range(n, both.width, 2)) for n in (0, 1))
        return [x if x.element == self.lane else x.cast("extf", self.lane) for x in operands]

    def pack(self, parts: Parts) -> Vector:
        """Gives a vector of ``element``. Of an affine map, that is its value at 0."""
        x = parts[-1]
        if self.element in COMPLEX:
            x = parts[0].shuffle((n // 2 + n % 2 * x.width for n in range(2 * x.width)), x)
        if self.lane != self._stored:
            x = x.cast("truncf", self._stored)
        return x.bitcast(held_as(self.element)) if self.element in COMPLEX else x

    def neutral(self, width: int, zero: float = 0) -> Parts:
        """Gives the value that changes no other. A float sum starts from ``zero``."""
        numbers: list[float]
        if self.name in ("max", "min"):
            numbers = [self._limits()[self.name == "min"]]
        elif self.name == "sum":
            numbers = [zero if self.lane[0] == "f" else 0] * 2
        else:
            numbers = [1, 0]
        count = 2 if self.element in COMPLEX or self.name == "affine" else 1
        return [full(number, width, self.lane) for number in numbers[:count]]

    def _limits(self) -> tuple[float, float]:
        if self.lane[0] == "f":
            return -math.inf, math.inf
        half = 1 << (int(self.lane[1:]) - 1)
        return (0, -1) if self.unsigned or self.lane == "i1" else (-half, half - 1)

    def __call__(self, earlier: Parts, later: Parts) -> Parts:
        """Combines two values. NaN wins an extreme, and the later of two equal values does."""
        a = earlier[0]
        b = later[0]
        if not a.is_float:
            kind = 2 if self.lane == "i1" else int(self.unsigned)
            return [a.apply(f"arith.{_INTEGER_OPS[self.name][kind]}", b)]
        if self.name == "sum":
            return [x + y for x, y in zip(earlier, later, strict=True)]
        if self.name == "affine":
            return [a * b, fma(earlier[1], b, later[1])]
        if self.name != "product":
            return [where(a.equals(a), (at_least if self.name == "max" else at_most)(b, a), a)]
        if self.element in COMPLEX:
            return [a * b - earlier[1] * later[1], a * later[1] + earlier[1] * b]
        return [rounded(a * b)]
