"""The job of a product with quantized weights. It gets a GEMM, a GEMV, or both."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from torchlin_ir.size import product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.job import Job, JobContext, PackedBytes
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.gemm.blocking import KLoop, RegisterTile
from torchlin_schedule.kernels.gemm.config import Form, GemmProblem, choose, is_shareable
from torchlin_schedule.kernels.gemm.driver import Gemm
from torchlin_schedule.kernels.gemm.gemv import Gemv, GemvOperands, by_rows, choose_gemv
from torchlin_schedule.kernels.gemm.jobs import gemm_choices
from torchlin_schedule.kernels.gemm.microkernels.dot_products import DotProduct
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.kernels.gemm.operands import StridedA
from torchlin_schedule.kernels.weight_only.dequantized import DequantizedB, DequantizingOperands
from torchlin_schedule.kernels.weight_only.groups import (
    GroupMicrokernel,
    GroupOperands,
    Groups,
    UnpackedB,
)
from torchlin_schedule.kernels.weight_only.quantize import RECORD_TAIL
from torchlin_schedule.kernels.weight_only.weights import QuantizedWeights


class WeightOnlyProduct(Job):
    """The last axis in ``order`` is N, and the others are M.

    ``a`` is floats as [M, K], or with an ``instruction`` what ``Quantize`` has written.
    """

    def __init__(
        self,
        shape: Shape,
        order: Sequence[int],
        a: Load,
        weights: QuantizedWeights,
        instruction: DotProduct | None,
    ) -> None:
        super().__init__(shape, order, "f32")
        self.a = a
        self.weights = weights
        self.instruction = instruction

    def _as_matrix(self, view: View) -> View:
        return view.grouped([[], self.order[:-1], self.order[-1:]])

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        machine = context.machine
        inside = epilogue.viewed(self._as_matrix)
        _, m, n = inside.out.view.shape
        width = machine.packer.lanes if is_shareable(machine, n) else machine.lanes
        codes = self.weights.packed(width, width // machine.lanes)
        # A panel is made of whole strips.
        packed_for = RegisterTile(1, 1, width) if codes.parts > 1 else None
        read = functools.partial(self.weights.byte_at, codes)
        context.matrices.append(PackedBytes(self.weights.data.T, codes.buffer, read))

        strip = RegisterTile(1, 1, machine.lanes, codes.parts)
        a = StridedA(self.a.through(self.a.view.grouped([[], [0], []])))
        factors: GemvOperands
        loops: tuple[KLoop, ...]
        if self.instruction is None:
            loops = (KLoop(self.weights.k, self.a.view.stride(1), 0),)
            problem = GemmProblem(
                Form.DEQUANTIZED, 1, m, n, loops, k_unit=codes.per_word, packed_for=packed_for
            )
            config = choose(problem, machine, context.forced)
            gemm = Gemm(config, Fma("f32"), a, DequantizedB(codes), loops, epilogue=inside)
            factors = DequantizingOperands(strip, self.a, codes)
            few_rows = tuning.DEQUANTIZING_GEMV_ROWS
        else:
            _, count, record = self.a.view.shape
            groups = Groups(codes, int(record) - RECORD_TAIL, self.instruction)
            loops = KLoop(count, record, 0), KLoop(groups.size, 1, 0)
            problem = GemmProblem(
                Form.GROUPS, 1, m, n, loops, k_unit=groups.size, packed_for=packed_for
            )
            config = choose(problem, machine, context.forced)
            microkernel = GroupMicrokernel("f32", groups)
            gemm = Gemm(config, microkernel, a, UnpackedB(groups), loops, epilogue=inside)
            factors = GroupOperands(strip, self.a, groups)
            few_rows = tuning.GROUP_GEMV_ROWS

        size = int(codes.buffer.bytes)
        gemv_config = choose_gemv(strip, inside, few_rows, size, tuning.QUANTIZED_STREAMS)
        gemv = Gemv(gemv_config, factors, epilogue=inside)
        kernel, tasks = by_rows(gemv, gemm, product(gemm.grid))
        kind = f"matmul_w{codes.bits}"
        choices = gemm_choices(gemm, gemv, kernel)
        flops = 2 * m * n * self.weights.k
        return [Step(kind, kernel, [epilogue.out], tasks, choices, [epilogue.expr], flops)]
