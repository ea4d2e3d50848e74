"""Sums of products of floats. Weights of 16 bits are widened in registers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_ir.constants import Array
from torchlin_ir.size import Size
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.layout import Run
from torchlin_schedule.kernels.dots.dot import Dot, Pass
from torchlin_schedule.kernels.dots.packing import Operand, panel_view
from torchlin_schedule.kernels.dots.tile import FLOAT, UNROLL, Depth, Needs, accumulate, float_step
from torchlin_schedule.machine import Machine


def _share_elements(work: Pass) -> bool:
    """Whether rows read the same element a few steps apart. LLVM would keep it, and spill sums."""
    gap = work.rows[1] - work.rows[0] if len(work.rows) > 1 else 0
    return any(gap == n * loop.left != 0 for loop in work.depth[-1:] for n in range(1, 2 * UNROLL))


@dataclass(frozen=True)
class Fma(Dot):
    name, takes, gives = "fma", "f32", "f32"

    def runs_on(self, machine: Machine) -> bool:
        return True

    @property
    def needs(self) -> Needs:
        return FLOAT

    def pack(self, machine: Machine, panels: Array, runs: Sequence[Run]) -> Operand:
        depth: list[Depth] = []
        stride: Size = panels.shape[-1]
        for run in reversed(runs):
            depth.insert(0, Depth(run.size, run.stride, stride))
            stride *= run.size
        return Operand(Buffer.constant(panels, "packed"), panel_view(panels), depth, packed=True)

    def accumulate(self, work: Pass, sums: list[Vector]) -> list[Vector]:
        operand, right = work.right, work.kernel.memory(work.right.buffer)

        def stored(step: Size) -> list[Vector]:
            first, stride = work.start + step, operand.view.stride(2)
            if operand.packed:
                return [right.load(first + n * x.width, x.width) for n, x in enumerate(work.lanes)]
            return [
                right.load(first + x.start * stride, x.width, x.active, stride) for x in work.lanes
            ]

        def weights(step: Size) -> list[Vector]:
            return [vector.widen(x, operand.buffer.element) for x in stored(step)]

        step = float_step(work.left, work.rows, weights)
        unroll = 1 if _share_elements(work) else UNROLL
        return accumulate(work.kernel, work.depth, sums, step, work.ahead, unroll=unroll)
