"""Sums of products of 8-bit integers with Arm's ``sdot``, which adds four in each lane, exactly."""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.kernels.dots.integer_dot import MOST_ROWS, ByteDot, Pairs
from torchlin_schedule.kernels.dots.tile import Needs
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles import llvm


@dataclass(frozen=True)
class Sdot(ByteDot):
    """Both operands are signed. Codes of up to four bits are the same either way."""

    name, reads_signed = "sdot", True

    def runs_on(self, machine: Machine) -> bool:
        return machine.has("dotprod")

    @property
    def needs(self) -> Needs:
        return Needs(1, 2, MOST_ROWS)

    def add_products(self, total: Vector, pairs: Pairs) -> Vector:
        for pair in pairs:
            total = llvm.intrinsic("llvm.aarch64.neon.sdot", total.type, total, *pair)
        return total
