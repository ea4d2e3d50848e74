"""Sums of products of 8-bit integers with Arm's ``sdot``, which adds four in each lane, exactly."""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_schedule.emitting import llvm
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.kernels.dots.integer_dot import MOST_ROWS, ByteDot, Pairs
from torchlin_schedule.kernels.dots.tile import Needs
from torchlin_schedule.machine import Machine


def sdot(total: Vector, a: Vector, b: Vector) -> Vector:
    """``total`` plus, in each lane, the products of its four signed bytes of ``a`` and ``b``."""
    return llvm.intrinsic("llvm.aarch64.neon.sdot", total.type, total, a, b)


@dataclass(frozen=True)
class Sdot(ByteDot):
    name, reads_signed, wants_flipped = "sdot", True, True

    def runs_on(self, machine: Machine) -> bool:
        return machine.has("dotprod")

    @property
    def needs(self) -> Needs:
        return Needs(1, 2, MOST_ROWS)

    def add_products(self, total: Vector, pairs: Pairs) -> Vector:
        for inputs, weights in pairs:  # Only the last operand can be one lane of a register.
            total = sdot(total, weights, inputs)
        return total
