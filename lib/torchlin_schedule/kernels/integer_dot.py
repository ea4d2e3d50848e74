"""Sums of products of 8-bit integers, four along the depth in each lane. All forms are exact."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchlin_ir import emit
from torchlin_ir.size import Size
from torchlin_schedule import vector
from torchlin_schedule.kernel import Memory
from torchlin_schedule.kernels.tile import Needs, Step
from torchlin_schedule.machine import Machine
from torchlin_schedule.vector import Vector

GROUP = 4


def needs(machine: Machine) -> Needs:
    """With more than seven rows, LLVM spills registers in a convolution's inner loop."""
    held, spare = {"vnni": (1, 2), "pmaddwd": (2, 3), "portable": (GROUP, 3)}[machine.integer_dot]
    return Needs(held, spare, 7)


def _fields(x: Vector, element: str, signed: bool) -> list[Vector]:
    """The bytes of each ``element``, widened in place."""
    x, bits = vector.bitcast(x, element), int(element[1:])
    shift = "arith.shrsi" if signed else "arith.shrui"
    return [
        vector.apply(shift, vector.apply("arith.shli", x, up), bits - 8) for up in range(0, bits, 8)
    ]


def integer_step(
    machine: Machine,
    left: Memory,
    rows: Sequence[Size],
    right: Callable[[Size], Sequence[Vector]],
    signed: bool,
) -> Step:
    """Like ``float_step``. ``right`` gives signed bytes, and ``left`` is read as unsigned.

    If ``signed``, 128 is first added to each element of ``left``; the caller takes that out again.
    """
    lanes, bits = machine.lanes, machine.lanes * 32
    kind = vector.vector_type(lanes, "i32")
    pairs = "llvm.x86.avx512.pmaddw.d.512" if bits == 512 else "llvm.x86.avx2.pmadd.wd"

    def spread(x: Vector, is_signed: bool) -> list[Vector]:
        if machine.integer_dot == "vnni":
            return [vector.bitcast(x, "i8")]
        return _fields(x, "i16" if machine.integer_dot == "pmaddwd" else "i32", is_signed)

    def dot(total: Vector, a: Vector, b: Vector) -> Vector:
        if machine.integer_dot == "vnni":
            return vector.intrinsic(f"llvm.x86.avx512.vpdpbusd.{bits}", kind, total, a, b)
        if machine.integer_dot == "pmaddwd":
            return vector.apply("arith.addi", total, vector.intrinsic(pairs, kind, a, b))
        return vector.apply("arith.addi", total, vector.apply("arith.muli", a, b))

    def step(at_left: Size, at_right: Size, sums: list[Vector]) -> list[Vector]:
        weights, previous = [spread(x, True) for x in right(at_right)], iter(sums)
        result = []
        for row in rows:
            word = emit.value(
                "vector.broadcast", kind, vector.bitcast(left.load(row + at_left, GROUP), "i32")
            )
            parts = spread(vector.apply("arith.xori", word, -0x7F7F7F80) if signed else word, False)
            for each in weights:
                total = next(previous)
                for a, b in zip(parts, each, strict=True):
                    total = dot(total, a, b)
                result.append(total)
        return result

    return step
