"""Sums of products of 8-bit integers, four along the depth in each lane. All forms are exact.

The weights are signed. An instruction reads the left operand as signed or as unsigned, and one of
the other kind is first moved by 128; the caller takes that out again.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import ClassVar

from torchlin_ir.constants import Array
from torchlin_ir.size import Size
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.layout import Run
from torchlin_schedule.kernels.dots.dot import Dot, Pass
from torchlin_schedule.kernels.dots.integer_packing import (
    GROUP,
    IntegerOperand,
    Outliers,
    as_magnitudes,
    choose_chain,
    integer_operand,
)
from torchlin_schedule.kernels.dots.packing import Operand
from torchlin_schedule.kernels.dots.tile import UNROLL, Needs, Step, accumulate
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles import llvm

#: By lanes: the intrinsics that add pairs of products of bytes, and of 16-bit integers.
_PAIRS = {
    8: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    16: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
}
#: With more rows, LLVM spills registers in a convolution's inner loop.
MOST_ROWS = 7
_add = partial(vector.apply, "arith.addi")
Pairs = Sequence[tuple[Vector, Vector]]


def _resized(x: Vector, width: int) -> Vector:
    """The integer instructions take whole registers, even if there are fewer columns."""
    have = vector.width_of(x)
    return x if have == width else vector.shuffle(x, (min(n, have - 1) for n in range(width)))


@dataclass(frozen=True)
class ByteDot(Dot):
    takes, gives = "i8", "i32"
    unroll: ClassVar[int] = UNROLL
    #: The vectors that are stored for each group of weights.
    planes: ClassVar[int] = 1

    def factors(self, x: Vector, signed: bool) -> list[Vector]:
        """The bytes of ``x`` as the CPU multiplies them."""
        return [vector.bitcast(x, "i8")]

    @abstractmethod
    def add_products(self, total: Vector, pairs: Pairs) -> Vector: ...

    def chained(self, chain: Vector | None, left: Vector, right: Vector) -> Vector:
        """Starts or extends a sum of products that is known to fit in 16 bits a pair."""
        if chain is None:
            chain = vector.splat(0, vector.width_of(left) // GROUP, "i32")
        return self.add_products(chain, [(left, right)])

    def sum_of(self, chain: Vector) -> Vector:
        return chain

    def pack(self, machine: Machine, panels: Array, runs: Sequence[Run]) -> Operand:
        return integer_operand(panels, runs, machine.lanes, None)

    def accumulate(self, work: Pass, sums: list[Vector]) -> list[Vector]:
        kernel, operand, width = work.kernel, work.right, vector.width_of(sums[0])
        assert isinstance(operand, IntegerOperand)
        steps = partial(self._step, work, operand, kernel.memory(operand.buffer), work.start)
        chain = steps(range(0, operand.each_step, GROUP))
        tail = steps(operand.tail) if operand.tail else None
        sums = [_resized(x, kernel.machine.lanes) for x in sums]
        if operand.lacking is not None:
            lanes, count = kernel.machine.lanes, len(work.lanes)
            starts = ((work.panel * count + n) * lanes for n in range(count))
            lacking = [kernel.memory(operand.lacking).load(start, lanes) for start in starts]
            sums = list(map(_add, sums, lacking * len(work.rows)))
        sums = accumulate(
            kernel, operand.depth, sums, chain, work.ahead, tail=tail, unroll=self.unroll
        )
        if operand.outliers is not None:
            sums = self._add_outliers(work, operand, operand.outliers, sums)
        return [_resized(x, width) for x in sums]

    def _add_outliers(
        self, work: Pass, operand: IntegerOperand, outliers: Outliers, sums: list[Vector]
    ) -> list[Vector]:
        kernel, strides = work.kernel, [*(loop.left for loop in operand.depth[:-1]), 1]
        starts, places = kernel.memory(outliers.starts), kernel.memory(outliers.places)
        step = self._step(work, operand, kernel.memory(outliers.weights), 0, [0])

        def one(n: Size, sums: list[Vector]) -> list[Vector]:
            at_left = sum(
                kernel.as_index(places.load(n * len(strides) + level, 1)) * stride
                for level, stride in enumerate(strides)
            )
            return step(at_left, n * operand.group_bytes, sums)

        first, stop = (kernel.as_index(starts.load(work.panel + n, 1)) for n in (0, 1))
        return kernel.fold(first, stop, sums, one)

    def _step(
        self, work: Pass, operand: IntegerOperand, right: Memory, base: Size, groups: Sequence[int]
    ) -> Step:
        """A step over the groups that start at these bytes. Their weights follow each other."""
        lanes, group_bytes = work.kernel.machine.lanes, operand.group_bytes

        def weights(first: Size) -> list[Vector]:
            planes = range(len(groups) * self.planes)
            each = (right.load(first + n * group_bytes, lanes * GROUP) for n in planes)
            return [factor for x in each for factor in self.factors(x, True)]

        def inputs(first: Size) -> list[Vector]:
            x = vector.shuffle(vector.bitcast(work.left.load(first, GROUP), "i32"), [0] * lanes)
            x = vector.apply("arith.xori", x, -0x7F7F7F80) if self.shift(work.signed) else x
            return self.factors(x, False) * self.planes

        def step(at_left: Size, at_right: Size, sums: list[Vector]) -> list[Vector]:
            columns = [weights(base + at_right + n) for n in range(0, group_bytes, lanes * GROUP)]
            previous, result = iter(sums), []
            for row in work.rows:
                factors = [x for first in groups for x in inputs(row + at_left + first)]
                for column in columns:
                    pairs = list(zip(factors, column, strict=True))
                    result.append(self.add_products(next(previous), pairs))
            return result

        return step


@dataclass(frozen=True)
class Vnni(ByteDot):
    name = "vnni"

    def runs_on(self, machine: Machine) -> bool:
        return machine.has({16: "avx512vnni", 8: "avxvnni"}.get(machine.lanes, ""))

    @property
    def needs(self) -> Needs:
        return Needs(1, 2, MOST_ROWS)

    def add_products(self, total: Vector, pairs: Pairs) -> Vector:
        name = f"llvm.x86.avx512.vpdpbusd.{vector.width_of(total) * 32}"
        return reduce(
            lambda total, pair: llvm.intrinsic(name, total.type, total, *pair), pairs, total
        )


@dataclass(frozen=True)
class Pmaddubsw(ByteDot):
    """It sums ``chain`` groups in 16 bits, for which ``headroom`` makes room."""

    name, unroll = "pmaddubsw", 1
    chain: int = 1

    def runs_on(self, machine: Machine) -> bool:
        return machine.has({16: "avx512bw", 8: "avx2"}.get(machine.lanes, ""))

    @property
    def needs(self) -> Needs:
        return Needs(self.chain, self.chain + 3, MOST_ROWS)

    def tuned(self, machine: Machine, weights: Array, runs: Sequence[Run]) -> Dot:
        chain = choose_chain(machine.lanes, weights, runs)
        return Magnitudes() if chain is None else Pmaddubsw(chain)

    def pack(self, machine: Machine, panels: Array, runs: Sequence[Run]) -> Operand:
        return integer_operand(panels, runs, machine.lanes, self.chain)

    def chained(self, chain: Vector | None, left: Vector, right: Vector) -> Vector:
        lanes = vector.width_of(left) // GROUP
        sums = llvm.intrinsic(_PAIRS[lanes][0], vector.vector_type(2 * lanes, "i16"), left, right)
        return sums if chain is None else _add(chain, sums)

    def sum_of(self, chain: Vector) -> Vector:
        kind = vector.vector_type(lanes := vector.width_of(chain) // 2, "i32")
        return llvm.intrinsic(_PAIRS[lanes][1], kind, chain, vector.like(chain, 1))

    def add_products(self, total: Vector, pairs: Pairs) -> Vector:
        chain = self.chained(None, *pairs[0])
        for pair in pairs[1:]:
            chain = self.chained(chain, *pair)
        return _add(total, self.sum_of(chain))

    def __str__(self) -> str:
        return f"{self.name}/{self.chain}"


@dataclass(frozen=True)
class Magnitudes(Pmaddubsw):
    """For weights that leave no headroom. Their magnitudes are the unsigned operand, and their
    signs go to the inputs, so two products always fit in 16 bits."""

    name, planes = "magnitudes", 2

    @property
    def needs(self) -> Needs:
        return Needs(2, 3, MOST_ROWS)

    def pack(self, machine: Machine, panels: Array, runs: Sequence[Run]) -> Operand:
        return as_magnitudes(integer_operand(panels, runs, machine.lanes, None))

    def add_products(self, total: Vector, pairs: Pairs) -> Vector:
        for (x, masks), (_, magnitudes) in zip(pairs[::2], pairs[1::2], strict=True):
            signed = vector.apply("arith.xori", x, masks)
            total = super().add_products(total, [(magnitudes, signed)])
        return total

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class WideningBytes(ByteDot):
    """Each byte is widened to the 32 bits of its lane."""

    name = "widening"

    def runs_on(self, machine: Machine) -> bool:
        return True

    @property
    def needs(self) -> Needs:
        return Needs(GROUP, 3, MOST_ROWS)

    def factors(self, x: Vector, signed: bool) -> list[Vector]:
        x, shift = vector.bitcast(x, "i32"), "arith.shrsi" if signed else "arith.shrui"
        return [
            vector.apply(shift, vector.apply("arith.shli", x, up), 24) for up in range(0, 32, 8)
        ]

    def add_products(self, total: Vector, pairs: Pairs) -> Vector:
        return reduce(_add, (vector.apply("arith.muli", *pair) for pair in pairs), total)
