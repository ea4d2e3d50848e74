"""The instructions that add four products of bytes to each 32-bit lane. All forms are exact.

The weights are signed. An instruction reads A as signed or as unsigned, and an A of the other kind
is first moved by 128; the bias takes that out again.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torchlin_ir.constants import Array
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import is_deferred, sample_of
from torchlin_schedule.graph.layout import Axis
from torchlin_schedule.kernels.gemm.microkernels import headroom
from torchlin_schedule.kernels.gemm.microkernels.base import RegisterUse
from torchlin_schedule.kernels.gemm.microkernels.int8_packing import (
    GROUP,
    Int8Weights,
    as_magnitudes,
    choose_chain,
    pack_int8,
)
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.vector import Vector, intrinsic, zeros

#: By lanes: the intrinsics that add pairs of products of bytes, and of 16-bit integers.
_PMADDUBSW = {8: "llvm.x86.avx2.pmadd.ub.sw", 16: "llvm.x86.avx512.pmaddubs.w.512"}
_PMADDWD = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}
#: Those of the four bytes in a lane.
TOP_BITS = 0x80808080 - 2**32
Pairs = Sequence[tuple[Vector, Vector]]


def pmaddwd(a: Vector, b: Vector) -> Vector:
    """Adds each two neighbouring products of 16-bit integers, in 32 bits."""
    return intrinsic(_PMADDWD[a.width // 2], a.width // 2, "i32", a, b)


@dataclass(frozen=True)
class DotProduct(ABC):
    """One such instruction, or a short sequence that stands for one."""

    name: ClassVar[str]
    reads_signed: ClassVar[bool] = False
    #: Whether it takes any unsigned byte as its first operand with no risk of overflow.
    takes_full_bytes: ClassVar[bool] = False
    #: Whether it multiplies bytes as they are, and so is faster than floats.
    is_native: ClassVar[bool] = True
    #: Whether ``pack`` may change the weights, which other CPUs then cannot read.
    changes_weights: ClassVar[bool] = False
    unroll: ClassVar[int] = tuning.UNROLL
    #: The vectors that are stored for each group of weights.
    planes: ClassVar[int] = 1

    @abstractmethod
    def runs_on(self, machine: Machine) -> bool: ...

    @abstractmethod
    def add_products(self, total: Vector, pairs: Pairs) -> Vector:
        """Adds the products of each pair of ``factors`` to ``total``."""

    @property
    def registers(self) -> RegisterUse:
        return RegisterUse(1, 2, tuning.MOST_INT8_ROWS)

    def shift(self, signed: bool) -> int:
        """Gives what is added to each byte of A, to bring it into the range that this reads."""
        return 128 * (signed - self.reads_signed)

    def for_weights(self, machine: Machine, weights: Array, runs: Axis) -> DotProduct:
        """Chooses the variant for [..., K, N] weights. ``runs`` is K as it lies in A."""
        return self

    def pack(self, groups: Array, runs: Axis) -> Int8Weights:
        """Makes what this instruction reads of weights that are ``in_lanes``."""
        return pack_int8(groups, runs)

    def factors(self, x: Vector, signed: bool) -> list[Vector]:
        """Gives the bytes of ``x`` as the CPU multiplies them."""
        return [x.bitcast("i8")]

    def extend_chain(self, chain: Vector | None, a: Vector, b: Vector) -> Vector:
        """Starts or extends a sum of products that is known to fit in 16 bits for each pair."""
        return self.add_products(
            zeros(a.width // GROUP, "i32") if chain is None else chain, [(a, b)]
        )

    def end_chain(self, chain: Vector) -> Vector:
        """Gives the sum of a chain in 32-bit lanes."""
        return chain

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Vnni(DotProduct):
    """x86's ``vpdpbusd``."""

    name = "vnni"
    takes_full_bytes = True

    def runs_on(self, machine: Machine) -> bool:
        return machine.has({16: "avx512vnni", 8: "avxvnni"}.get(machine.lanes, ""))

    def add_products(self, total: Vector, pairs: Pairs) -> Vector:
        name = f"llvm.x86.avx512.vpdpbusd.{total.width * 32}"
        for a, b in pairs:
            total = intrinsic(name, total.width, "i32", total, a, b)
        return total


@dataclass(frozen=True)
class Sdot(DotProduct):
    """Arm's ``sdot``. Both operands are signed; codes of up to four bits are so either way."""

    name = "sdot"
    reads_signed = True

    def runs_on(self, machine: Machine) -> bool:
        return machine.has("dotprod")

    def add_products(self, total: Vector, pairs: Pairs) -> Vector:
        for a, b in pairs:
            total = intrinsic("llvm.aarch64.neon.sdot", total.width, "i32", total, a, b)
        return total


@dataclass(frozen=True)
class Pmaddubsw(DotProduct):
    """x86 without VNNI. It sums ``chain`` groups in 16 bits, for which ``headroom`` makes room."""

    name = "pmaddubsw"
    changes_weights = True
    unroll = 1
    chain: int = 1

    def runs_on(self, machine: Machine) -> bool:
        return machine.has({16: "avx512bw", 8: "avx2"}.get(machine.lanes, ""))

    @property
    def registers(self) -> RegisterUse:
        return RegisterUse(self.chain, self.chain + 3, tuning.MOST_INT8_ROWS)

    def for_weights(self, machine: Machine, weights: Array, runs: Axis) -> DotProduct:
        chain = choose_chain(machine.lanes, sample_of(weights), runs)
        return Magnitudes() if chain is None else Pmaddubsw(chain)

    def pack(self, groups: Array, runs: Axis) -> Int8Weights:
        if not is_deferred(groups) and headroom.fits(groups, self.chain):
            return pack_int8(groups, runs, self.chain)
        kept, outliers = headroom.split(groups, self.chain)
        return pack_int8(kept, runs, self.chain, outliers)

    def extend_chain(self, chain: Vector | None, a: Vector, b: Vector) -> Vector:
        sums = intrinsic(_PMADDUBSW[a.width // GROUP], a.width // 2, "i16", a, b)
        return sums if chain is None else chain + sums

    def end_chain(self, chain: Vector) -> Vector:
        return pmaddwd(chain, chain.like(1))

    def add_products(self, total: Vector, pairs: Pairs) -> Vector:
        chain = self.extend_chain(None, *pairs[0])
        for a, b in pairs[1:]:
            chain = self.extend_chain(chain, a, b)
        return total + self.end_chain(chain)

    def __str__(self) -> str:
        return f"{self.name}/{self.chain}"


@dataclass(frozen=True)
class Magnitudes(Pmaddubsw):
    """``pmaddubsw`` for weights that leave no headroom.

    Their magnitudes are the unsigned operand and their signs go to A, so two products always fit.
    """

    name = "magnitudes"
    planes = 2

    @property
    def registers(self) -> RegisterUse:
        return RegisterUse(2, 3, tuning.MOST_INT8_ROWS)

    def pack(self, groups: Array, runs: Axis) -> Int8Weights:
        return as_magnitudes(pack_int8(groups, runs))

    def add_products(self, total: Vector, pairs: Pairs) -> Vector:
        for (x, masks), (_, magnitudes) in zip(pairs[::2], pairs[1::2], strict=True):
            total = super().add_products(total, [(magnitudes, x ^ masks)])
        return total

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Widening(DotProduct):
    """For any CPU: each byte is widened to the 32 bits of its lane."""

    name = "widening"
    is_native = False

    def runs_on(self, machine: Machine) -> bool:
        return True

    @property
    def registers(self) -> RegisterUse:
        return RegisterUse(GROUP, 3, tuning.MOST_INT8_ROWS)

    def factors(self, x: Vector, signed: bool) -> list[Vector]:
        words = x.bitcast("i32")
        raised = [words << bits for bits in range(0, 32, 8)]
        return [y >> 24 if signed else y.shift_right_unsigned(24) for y in raised]

    def add_products(self, total: Vector, pairs: Pairs) -> Vector:
        for a, b in pairs:
            total += a * b
        return total


#: The fastest first.
DOT_PRODUCTS: list[DotProduct] = [Vnni(), Pmaddubsw(), Sdot(), Widening()]


def dot_product_for(machine: Machine) -> DotProduct:
    return next(each for each in DOT_PRODUCTS if each.runs_on(machine))
