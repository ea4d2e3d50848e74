"""One group's product with weights that come at run time, as under ``torch.compile``.

An ordinary product of that kind has a GEMV only if M is static. A group gets both kernels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchlin_ir.size import Size, ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import BYTES
from torchlin_schedule.graph.expression import Load, widened_element
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.kernels.gemm.blocking import RegisterTile, one_per_line
from torchlin_schedule.kernels.gemm.gemv import (
    Gemv,
    GemvOperands,
    GemvOrGemm,
    TransposedOperands,
    choose_gemv,
)
from torchlin_schedule.kernels.gemm.jobs import RuntimeProduct
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Tensor
from torchlin_schedule.tiles.vector import fma, zeros


@dataclass(frozen=True)
class RowMajorOperands(GemvOperands):
    """B is contiguous along N. A panel is wide, so that each step reads a long run of it."""

    #: As [batch, M, K] and [batch, K, N].
    a: Load
    b: Load

    def multiply(
        self, k: KernelBuilder, batch: Size, rows: Size, panels: Sequence[Size], sums: Tensor
    ) -> None:
        b = k.tensor(self.b)[batch]
        depth, n = b.shape
        (panel,) = panels
        columns = self.tile.lanes(k, panel, n)
        for row in k.range(rows):
            a = k.tensor(self.a)[batch, row]
            acc = k.vars([zeros(self.tile.width)] * len(columns))
            for step in k.summing(depth, acc, tuning.PARTIAL_SUM):
                for lanes in one_per_line(columns, b.element):
                    b[step + tuning.ROW_MAJOR_LEAD].prefetch(lanes.start)
                x = a.broadcast(step, self.tile.width).widened(a.element)
                for total, lanes in zip(acc, columns, strict=True):
                    total.value = fma(x, b[step].load_widened(lanes), total.value)
            sums[row, 0].store_all(self.tile.packed_lanes, [total.value for total in acc])


class InPlaceProduct(Job):
    """Adds a GEMV to ``gemm``, whose result is [M, N]. Its B is contiguous along K or along N."""

    def __init__(self, gemm: RuntimeProduct) -> None:
        super().__init__(gemm.shape, gemm.order, widened_element(gemm.a.element))
        self.gemm = gemm

    def _gemv(self, machine: Machine, epilogue: Epilogue) -> Gemv:
        a, b = self.gemm.a, self.gemm.b
        _, n, depth = b.view.shape
        width = min(machine.lanes, int(n))
        rows = a.through(a.view.grouped([[], [0], [2]]))
        factors: GemvOperands
        if b.view.is_unit(2):
            columns = b.through(b.view.grouped([[], [1], [2]]))
            factors = TransposedOperands(RegisterTile(1, 1, width), rows, columns)
            most_rows, streams = tuning.RUNTIME_GEMV_ROWS, tuning.IN_PLACE_STREAMS
        else:
            tile = RegisterTile(1, min(machine.registers // 2, ceil_div(int(n), width)), width)
            factors = RowMajorOperands(tile, rows, b.through(b.view.grouped([[], [2], [1]])))
            most_rows, streams = tuning.GEMV_ROWS, 1
        inside = epilogue.viewed(lambda view: view.grouped([[], [0], [1]]))
        size = int(n * depth) * BYTES[b.element]
        config = choose_gemv(factors.tile, inside, most_rows, size, streams)
        return Gemv(config, factors, epilogue=inside)

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        (step,) = self.gemm.steps(epilogue, context)
        gemv = self._gemv(context.machine, epilogue)
        assert isinstance(step.kernel, Fused)
        both = GemvOrGemm(gemv, step.kernel)
        return [replace(step, kernel=both, choices=[*step.choices, str(gemv.config)])]
