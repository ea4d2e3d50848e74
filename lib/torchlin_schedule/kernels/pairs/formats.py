"""The 16-bit formats, and their instructions.

An int16 vector along K is scaled to a Euclidean norm of ``NORM``, or less if an element would not
fit. By Cauchy and Schwarz no sum of products can then overflow 32 bits, whatever the data.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.dtypes import BF16
from torchlin_ir.size import ceil_div
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.vector import Vector, at_least, fma, intrinsic, where

#: Rounding adds at most half the root of K to a norm, and 46,340 squared still fits.
NORM = 46_000
LARGEST = 32_760
#: Adding this rounds a float to an integer, which then stands in its low bits.
_ROUNDER = 1.5 * 2**23
#: Between these magnitudes, a sum of squares neither overflows nor underflows.
_SQUARABLE = 1e-15, 1e15
#: The least scale, whose reciprocal is still finite.
_LEAST_SCALE = 1e-37
#: By lanes.
_PMADDWD = {4: "llvm.x86.sse2.pmadd.wd", 8: "llvm.x86.avx2.pmadd.wd"}


def words_of(terms: int) -> int:
    return ceil_div(terms, 2)


@dataclass(frozen=True)
class PairFormat(ABC):
    """A format, with an instruction that multiplies it. ``str`` gives its name in a plan."""

    name: ClassVar[str]
    accumulator: ClassVar[str]
    is_scaled: ClassVar[bool]
    #: The registers that the instruction needs beside its operands.
    spare: ClassVar[int] = 0
    #: Whether it has twice the rate of f32, and not just half as much again.
    doubles_the_rate: ClassVar[bool] = True

    @abstractmethod
    def runs_on(self, machine: Machine) -> bool:
        """Tells whether ``machine`` has the instruction, and that is faster than f32."""

    @abstractmethod
    def multiply_add(self, a: Vector, b: Vector, total: Vector) -> Vector:
        """Adds the two products in each word of ``a`` and ``b`` to a lane of ``total``."""

    @abstractmethod
    def encode(self, x: Vector, reciprocal: Vector | None = None) -> Vector:
        """Gives i16 lanes that hold the f32 ``x``, over its scale if it has one."""

    @abstractmethod
    def paired(self, rows: Sequence[Vector], reciprocal: Vector | None = None) -> Vector:
        """Gives words that hold a lane of each of two ``rows``; or of one, and a 0."""

    @abstractmethod
    def encode_weights(self, blocks: Array) -> tuple[Array, Array]:
        """Gives the 16 bits of each of [..., K, NR] weights, and their scales if it has any."""

    def room(self, terms: int) -> int:
        """Counts the words for a vector of ``terms`` elements, and for its scale."""
        return words_of(terms) + self.is_scaled

    def __str__(self) -> str:
        return self.name


def scale_for(squares: Vector, peaks: Vector, terms: int) -> Vector:
    """Computes the scale of each vector of up to ``terms`` elements: NaN unless all are finite.

    ``squares`` has the sum of their squares, and ``peaks`` their largest magnitude.
    """
    is_squarable = (peaks > _SQUARABLE[0]) & (peaks < _SQUARABLE[1])
    by_norm = where(
        is_squarable, squares.apply("math.sqrt") * (1 / NORM), peaks * (terms**0.5 / NORM)
    )
    scale = at_least(at_least(peaks * (1 / LARGEST), by_norm), _LEAST_SCALE)
    return fma(peaks, 0.0, scale)


@dataclass(frozen=True)
class Int16(PairFormat):
    accumulator = "i32"
    is_scaled = True

    @staticmethod
    def _in_low_halves(x: Vector, reciprocal: Vector | None) -> Vector:
        assert reciprocal is not None
        return fma(x, reciprocal, _ROUNDER).bitcast("i32")

    def encode(self, x: Vector, reciprocal: Vector | None = None) -> Vector:
        return self._in_low_halves(x, reciprocal).cast("trunci", "i16")

    def paired(self, rows: Sequence[Vector], reciprocal: Vector | None = None) -> Vector:
        low, *high = (self._in_low_halves(x, reciprocal) for x in rows)
        return low & 0xFFFF | high[0] << 16 if high else low & 0xFFFF

    def encode_weights(self, blocks: Array) -> tuple[Array, Array]:
        blocks = blocks.astype(np.float32, copy=False)
        peaks = np.maximum(np.abs(blocks).max(-2, keepdims=True), _LEAST_SCALE * LARGEST)
        units = blocks / peaks
        norms = np.sqrt((units * units).sum(-2, keepdims=True))
        steps = np.maximum(norms / NORM, 1 / LARGEST)
        return np.rint(units / steps).astype(np.int16).view(np.uint16), peaks * steps


@dataclass(frozen=True)
class Vpdpwssd(Int16):
    name = "vpdpwssd"

    def runs_on(self, machine: Machine) -> bool:
        return machine.has({16: "avx512vnni", 8: "avxvnni"}.get(machine.lanes, ""))

    def multiply_add(self, a: Vector, b: Vector, total: Vector) -> Vector:
        name = f"llvm.x86.avx512.vpdpwssd.{32 * total.width}"
        return intrinsic(name, total.width, "i32", total, a.bitcast("i16"), b.bitcast("i16"))


@dataclass(frozen=True)
class Pmaddwd(Int16):
    """With 512-bit vectors and no VNNI, the addition takes a port that f32 would multiply on."""

    name = "pmaddwd"
    spare = 1
    doubles_the_rate = False

    def runs_on(self, machine: Machine) -> bool:
        return machine.lanes in _PMADDWD and not machine.is_arm

    def multiply_add(self, a: Vector, b: Vector, total: Vector) -> Vector:
        operands = a.bitcast("i16"), b.bitcast("i16")
        return total + intrinsic(_PMADDWD[total.width], total.width, "i32", *operands)


@dataclass(frozen=True)
class BFloat16(PairFormat):
    """Needs no scale, so each element is rounded alone. The instructions take subnormals as 0."""

    accumulator = "f32"
    is_scaled = False
    instruction: ClassVar[str]

    def multiply_add(self, a: Vector, b: Vector, total: Vector) -> Vector:
        operands = (Vector.made_by("llvm.bitcast", 2 * x.width, "bf16", x.ssa) for x in (a, b))
        return intrinsic(self.instruction, total.width, "f32", total, *operands)

    def encode(self, x: Vector, reciprocal: Vector | None = None) -> Vector:
        return x.cast("truncf", "bf16").cast("bitcast", "i16")

    def paired(self, rows: Sequence[Vector], reciprocal: Vector | None = None) -> Vector:
        """Rounds by the bits, with ties away from 0. That is faster than to shuffle halves."""
        low, *high = (where(x.equals(x), x.bitcast("i32") + 0x8000, x.bitcast("i32")) for x in rows)
        low = low.shift_right_unsigned(16)
        return low | high[0] & ~0xFFFF if high else low

    def encode_weights(self, blocks: Array) -> tuple[Array, Array]:
        return blocks.astype(BF16.numpy).view(np.uint16), np.ones(blocks[..., :0, :].shape)


@dataclass(frozen=True)
class Vdpbf16ps(BFloat16):
    """Intel's cores that have it run it at half the rate of f32. Only AMD's have ``sse4a``."""

    name = "vdpbf16ps"
    instruction = "llvm.x86.avx512bf16.dpbf16ps.512"

    def runs_on(self, machine: Machine) -> bool:
        return machine.lanes == 16 and machine.has("avx512bf16") and machine.has("sse4a")


@dataclass(frozen=True)
class Bfdot(BFloat16):
    name = "bfdot"
    instruction = "llvm.aarch64.neon.bfdot"

    def runs_on(self, machine: Machine) -> bool:
        return machine.is_arm and machine.has("bf16")


#: The fastest first.
INT16_FORMATS: list[PairFormat] = [Vpdpwssd(), Pmaddwd()]
BF16_FORMATS: list[PairFormat] = [Vdpbf16ps(), Bfdot()]


def int16_format(machine: Machine) -> PairFormat | None:
    return next((each for each in INT16_FORMATS if each.runs_on(machine)), None)


def bf16_format(machine: Machine) -> PairFormat | None:
    return next((each for each in BF16_FORMATS if each.runs_on(machine)), None)
