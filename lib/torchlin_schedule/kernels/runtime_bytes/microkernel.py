"""Multiplies 32-bit words that hold a few terms along K. Every form is exact for any bytes.

    acc[row, n] -= the excess of the panel            if A is flipped
    for each word along K:
        acc[row, n] += dot(broadcast(A[row]), B[n])

B keeps its signedness. If the instruction then wants an A of the other kind, the top bit of A is
flipped. That moves each byte by the flipped 0, so the excess is B times flipped zeros.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torchlin_schedule import tuning
from torchlin_schedule.kernels.gemm.blocking import KRange
from torchlin_schedule.kernels.gemm.microkernels.base import (
    Accumulators,
    ATile,
    BPanel,
    Microkernel,
    RegisterUse,
    unrolled_steps,
)
from torchlin_schedule.kernels.gemm.microkernels.dot_products import (
    Pmaddubsw,
    Sdot,
    Vnni,
    dot_product_for,
    pmaddwd,
)
from torchlin_schedule.kernels.gemm.prefetch import Prefetcher
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.vector import Vector, intrinsic


@dataclass(frozen=True)
class WordMicrokernel(Microkernel):
    """A panel of B has its excess just before its first step."""

    a_is_signed: bool
    b_is_signed: bool

    #: The terms in a word, and the type of each.
    terms: ClassVar[int] = 4
    element: ClassVar[str] = "i8"
    registers: ClassVar[RegisterUse] = RegisterUse(1, 2, tuning.MOST_INT8_ROWS)

    @property
    def flips(self) -> bool:
        return False

    @abstractmethod
    def dot(self, total: Vector, a: Vector, b: Vector) -> Vector:
        """Adds the products in each pair of words to ``total``."""

    def as_terms(self, x: Vector, signed: bool) -> Vector:
        """Converts bytes to the type of a term."""
        return x if self.element == "i8" else x.cast("extsi" if signed else "extui", self.element)

    def accumulate(
        self,
        k: KernelBuilder,
        acc: Accumulators,
        a: ATile,
        b: BPanel,
        span: KRange,
        prefetchers: Sequence[Prefetcher] = (),
    ) -> None:
        rows = range(len(a.rows))
        if self.flips:
            corrections = [-x for x in b.load(-span.loops[0].b)]
            for row in rows:
                acc.add_to_row(row, corrections)
        for step in unrolled_steps(k, acc, span, tuning.UNROLL, prefetchers):
            vectors = b.load(step.b)
            for row in rows:
                x = a.broadcast(row, step.a, vectors[0].width)
                for n, y in enumerate(vectors):
                    acc[row, n] = self.dot(acc[row, n], x, y)


@dataclass(frozen=True)
class _Vnni(WordMicrokernel):
    """One operand is unsigned and the other signed, in either order."""

    @property
    def flips(self) -> bool:
        return self.a_is_signed == self.b_is_signed

    def dot(self, total: Vector, a: Vector, b: Vector) -> Vector:
        unsigned, signed = (a, b) if self.b_is_signed else (b, a)
        return Vnni().add_products(total, [(unsigned.bitcast("i8"), signed.bitcast("i8"))])

    def __str__(self) -> str:
        return Vnni.name


@dataclass(frozen=True)
class _ArmDot(WordMicrokernel):
    """Both operands are signed, or both unsigned."""

    @property
    def flips(self) -> bool:
        return self.a_is_signed != self.b_is_signed

    def dot(self, total: Vector, a: Vector, b: Vector) -> Vector:
        name = f"llvm.aarch64.neon.{self}"
        return intrinsic(name, total.width, "i32", total, a.bitcast("i8"), b.bitcast("i8"))

    def __str__(self) -> str:
        return "sdot" if self.b_is_signed else "udot"


@dataclass(frozen=True)
class _Pmaddwd(WordMicrokernel):
    """Bytes are widened to 16 bits, since ``pmaddubsw`` could saturate on unknown data."""

    terms = 2
    element = "i16"

    def dot(self, total: Vector, a: Vector, b: Vector) -> Vector:
        return total + pmaddwd(a.bitcast("i16"), b.bitcast("i16"))

    def __str__(self) -> str:
        return "pmaddwd"


_BY_INSTRUCTION: dict[str, type[WordMicrokernel]] = {
    Vnni.name: _Vnni,
    Sdot.name: _ArmDot,
    Pmaddubsw.name: _Pmaddwd,
}


def word_microkernel_for(
    machine: Machine, a_is_signed: bool, b_is_signed: bool
) -> WordMicrokernel | None:
    """Gives None for a CPU that has no instruction for several terms."""
    kind = _BY_INSTRUCTION.get(dot_product_for(machine).name)
    return None if kind is None else kind("i32", a_is_signed, b_is_signed)
