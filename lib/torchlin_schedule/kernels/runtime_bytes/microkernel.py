"""Multiplies 32-bit words that hold a few terms along K. Every form is exact for any bytes.

    for each word along K:
        acc[row, n] += dot(broadcast(A[row]), B[n])
    acc[row, n] -= the excess of the panel, if A is flipped

B keeps its signedness. If the instruction then wants an A of the other kind, the top bit of A is
flipped. That moves each byte by the flipped 0, so the excess is B times flipped zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torchlin_schedule import tuning
from torchlin_schedule.kernels.gemm.blocking import KRange
from torchlin_schedule.kernels.gemm.microkernels.base import (
    Accumulators,
    ATile,
    BPanel,
    RegisterUse,
)
from torchlin_schedule.kernels.gemm.microkernels.dot_products import (
    Pmaddubsw,
    Sdot,
    Vnni,
    dot_product_for,
    pmaddwd,
)
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.kernels.gemm.prefetch import Prefetcher
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.vector import Vector, concat, intrinsic, zeros


@dataclass(frozen=True, kw_only=True)
class WordMicrokernel(Fma):
    """A panel of B has its excess just before its first step."""

    a_is_signed: bool
    b_is_signed: bool

    #: The terms in a word, and the type of each.
    terms: ClassVar[int] = 4
    element: ClassVar[str] = "i8"
    #: Whether each column has the words of two steps side by side, but for an odd last one.
    joins_steps: ClassVar[bool] = False

    @property
    def registers(self) -> RegisterUse:
        return RegisterUse(1, 2, tuning.MOST_INT8_ROWS)

    @property
    def flips(self) -> bool:
        return False

    def as_terms(self, x: Vector, signed: bool) -> Vector:
        """Converts bytes to the type of a term."""
        return x if self.element == "i8" else x.cast("extsi" if signed else "extui", self.element)

    def results(self, acc: Accumulators, a: ATile, b: BPanel, span: KRange) -> list[list[Vector]]:
        rows = super().results(acc, a, b, span)
        if not self.flips:
            return rows
        excess = b.load(-span.loops[0].b)
        return [[x - y for x, y in zip(row, excess, strict=True)] for row in rows]


@dataclass(frozen=True)
class _VnniWords(WordMicrokernel):
    """One operand is unsigned and the other signed, in either order."""

    @property
    def flips(self) -> bool:
        return self.a_is_signed == self.b_is_signed

    def multiply_add(self, a: Vector, b: Vector, total: Vector) -> Vector:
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

    def multiply_add(self, a: Vector, b: Vector, total: Vector) -> Vector:
        return self._call("dot", a, b, total)

    def _name(self, family: str) -> str:
        return ("s" if self.b_is_signed else "u") + family

    def _call(self, family: str, a: Vector, b: Vector, total: Vector) -> Vector:
        name = f"llvm.aarch64.neon.{self._name(family)}"
        return intrinsic(name, total.width, "i32", total, a.bitcast("i8"), b.bitcast("i8"))

    def __str__(self) -> str:
        return self._name("dot")


@dataclass(frozen=True)
class _ArmMatrix(_ArmDot):
    """``i8mm`` takes two steps of two rows and of two columns, and adds to a 2 x 2 square."""

    joins_steps = True

    @property
    def slices_k(self) -> bool:
        return False

    def accumulate(
        self,
        k: KernelBuilder,
        acc: Accumulators,
        a: ATile,
        b: BPanel,
        span: KRange,
        prefetchers: Sequence[Prefetcher] = (),
    ) -> None:
        (loop,) = span.loops
        pairs = [a.rows[row : row + 2] for row in range(0, len(a.rows), 2)]
        halves = len(b.lanes)
        squares = Accumulators(k, [[zeros(4, "i32")] * 2 * halves] * len(pairs))
        for turn in k.range(loop.size // 2):
            rows = [concat([a.memory.load(x[n] + 2 * turn, 2) for n in (0, -1)]) for x in pairs]
            for n, y in enumerate([*b.load(2 * turn * loop.b), *b.load((2 * turn + 1) * loop.b)]):
                for pair, x in enumerate(rows):
                    squares[pair, n] = self._call("mmla", x, y, squares[pair, n])
        for row in range(len(a.rows)):
            pair, side = divmod(row, 2)
            lanes = [2 * side + n for n in (0, 1, 4, 5)]
            for n in range(halves):
                acc[row, n] += squares[pair, n].shuffle(lanes, squares[pair, halves + n])
        odd = KRange(
            (loop._replace(size=loop.size % 2),), span.start.after(loop.size // 2 * 2, loop)
        )
        super().accumulate(k, acc, a, b, odd)

    def __str__(self) -> str:
        return self._name("mmla")


@dataclass(frozen=True)
class _WidenedWords(WordMicrokernel):
    """Bytes are widened to 16 bits, since ``pmaddubsw`` could saturate on unknown data."""

    terms = 2
    element = "i16"

    def multiply_add(self, a: Vector, b: Vector, total: Vector) -> Vector:
        return total + pmaddwd(a.bitcast("i16"), b.bitcast("i16"))

    def __str__(self) -> str:
        return "pmaddwd"


_BY_INSTRUCTION: dict[str, type[WordMicrokernel]] = {
    Vnni.name: _VnniWords,
    Sdot.name: _ArmDot,
    Pmaddubsw.name: _WidenedWords,
}


def word_microkernel_for(
    machine: Machine, a_is_signed: bool, b_is_signed: bool
) -> WordMicrokernel | None:
    """Gives None for a CPU that has no instruction for several terms."""
    kind = _BY_INSTRUCTION.get(dot_product_for(machine).name)
    if kind is _ArmDot and machine.has("i8mm"):
        kind = _ArmMatrix
    return None if kind is None else kind("i32", a_is_signed=a_is_signed, b_is_signed=b_is_signed)
