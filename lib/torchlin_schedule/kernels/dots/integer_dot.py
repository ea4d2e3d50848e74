"""Sums of products of 8-bit integers, four along the depth in each lane. All forms are exact."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from torchlin_ir import emit
from torchlin_ir.size import Size
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.kernels.dots.integer_packing import GROUP, IntegerOperand, Outliers
from torchlin_schedule.kernels.dots.tile import UNROLL, Prefetch, Step, accumulate
from torchlin_schedule.machine import Machine

#: By lanes: the intrinsics that add pairs of products of bytes, and of 16-bit integers.
_PAIRS = {
    8: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    16: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
}
_add = partial(vector.apply, "arith.addi")


def _factors(machine: Machine, x: Vector, signed: bool) -> list[Vector]:
    """The bytes of ``x`` as the CPU multiplies them: as they are, or each widened in its lane."""
    if machine.integer_dot != "portable":
        return [vector.bitcast(x, "i8")]
    x, shift = vector.bitcast(x, "i32"), "arith.shrsi" if signed else "arith.shrui"
    return [vector.apply(shift, vector.apply("arith.shli", x, up), 24) for up in range(0, 32, 8)]


def _dot(machine: Machine, total: Vector, left: list[Vector], right: list[Vector]) -> Vector:
    pairs = list(zip(left, right, strict=True))
    if machine.integer_dot == "pmaddubsw":
        narrow, wide = _PAIRS[machine.lanes]
        words = vector.vector_type(2 * machine.lanes, "i16")
        chain = reduce(_add, (vector.intrinsic(narrow, words, a, b) for a, b in pairs))
        return _add(total, vector.intrinsic(wide, total.type, chain, vector.like(chain, 1)))
    for a, b in pairs:
        if machine.integer_dot == "vnni":
            name = f"llvm.x86.avx512.vpdpbusd.{machine.lanes * 32}"
            total = vector.intrinsic(name, total.type, total, a, b)
        else:
            total = _add(total, vector.apply("arith.muli", a, b))
    return total


def _resized(x: Vector, width: int) -> Vector:
    """The integer instructions take whole registers, even if there are fewer columns."""
    have = vector.width_of(x)
    if have == width:
        return x
    mask = emit.i64s(min(n, have - 1) for n in range(width))
    return emit.value("vector.shuffle", vector.vector_type(width, "i32"), x, x, mask=mask)


@dataclass(frozen=True)
class IntegerTile:
    """``rows`` are offsets into ``left``, which is read as unsigned. The weights are signed.

    If ``signed``, 128 is first added to each element of ``left``; the caller takes that out again.
    """

    kernel: Kernel
    left: Memory
    rows: Sequence[Size]
    operand: IntegerOperand
    signed: bool

    def accumulate(
        self, batch: Size, panel: Size, sums: list[Vector], ahead: Prefetch | None
    ) -> list[Vector]:
        """Adds the products with one panel to ``sums``, which are listed row by row."""
        kernel, operand, width = self.kernel, self.operand, vector.width_of(sums[0])
        steps = partial(
            self._step, kernel.memory(operand.buffer), operand.view.address([batch, panel, 0])
        )
        chain = steps(range(0, operand.chain * GROUP, GROUP))
        tail = steps(operand.tail) if operand.tail else None
        sums = [_resized(x, kernel.machine.lanes) for x in sums]
        unroll = 1 if kernel.machine.integer_dot == "pmaddubsw" else UNROLL
        sums = accumulate(kernel, operand.depth, sums, chain, ahead, tail, unroll)
        if operand.outliers is not None:
            sums = self._add_outliers(operand.outliers, batch * operand.view.shape[1] + panel, sums)
        return [_resized(x, width) for x in sums]

    def _add_outliers(self, outliers: Outliers, panel: Size, sums: list[Vector]) -> list[Vector]:
        kernel, strides = self.kernel, [*(loop.left for loop in self.operand.depth[:-1]), 1]
        starts, places = kernel.memory(outliers.starts), kernel.memory(outliers.places)
        step = self._step(kernel.memory(outliers.weights), 0, [0])

        def one(n: Size, sums: list[Vector]) -> list[Vector]:
            at_left = sum(
                kernel.as_index(places.load(n * len(strides) + level, 1)) * stride
                for level, stride in enumerate(strides)
            )
            return step(at_left, n * self.operand.group_bytes, sums)

        first, stop = (kernel.as_index(starts.load(panel + n, 1)) for n in (0, 1))
        return kernel.fold(first, stop, sums, one)

    def _step(self, right: Memory, base: Size, groups: Sequence[int]) -> Step:
        """A step over the groups that start at these bytes. Their weights follow each other."""
        machine, group_bytes = self.kernel.machine, self.operand.group_bytes
        size, kind = machine.lanes * GROUP, vector.vector_type(machine.lanes, "i32")

        def weights(first: Size) -> list[Vector]:
            each = (right.load(first + n * group_bytes, size) for n in range(len(groups)))
            return [factor for x in each for factor in _factors(machine, x, True)]

        def inputs(first: Size) -> list[Vector]:
            word = vector.bitcast(self.left.load(first, GROUP), "i32")
            x = emit.value("vector.broadcast", kind, word)
            x = vector.apply("arith.xori", x, -0x7F7F7F80) if self.signed else x
            return _factors(machine, x, False)

        def step(at_left: Size, at_right: Size, sums: list[Vector]) -> list[Vector]:
            columns = [weights(base + at_right + n) for n in range(0, group_bytes, size)]
            previous, result = iter(sums), []
            for row in self.rows:
                factors = [x for first in groups for x in inputs(row + at_left + first)]
                result += [_dot(machine, next(previous), factors, each) for each in columns]
            return result

        return step
