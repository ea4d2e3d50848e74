"""The job of a matrix product of bytes that are both known only at run time."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_ir.size import ceil_div
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.job import JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.gemm.blocking import KLoop
from torchlin_schedule.kernels.gemm.config import Form, GemmProblem, choose
from torchlin_schedule.kernels.gemm.driver import Gemm
from torchlin_schedule.kernels.gemm.jobs import Product
from torchlin_schedule.kernels.runtime_bytes.microkernel import WordMicrokernel
from torchlin_schedule.kernels.runtime_bytes.operands import WordsOfA, WordsOfB


class RuntimeBytesProduct(Product):
    """K is one axis. Both operands have one stride along it, and B has one along N."""

    def __init__(
        self, shape: Shape, order: Sequence[int], a: Load, b: Load, microkernel: WordMicrokernel
    ) -> None:
        super().__init__(shape, order, a, b, b)
        self.microkernel = microkernel
        self.kind += "_i8"

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        microkernel = self.microkernel
        summed = [len(self.shape)]
        a = self.a.through(self.a.view.grouped([self.batch, self.rows, summed]))
        b = self.b.through(self.b.view.grouped([self.batch, summed, [self.column]]))
        batch, m, depth = a.view.shape
        loops = (KLoop(ceil_div(depth, microkernel.terms), 1, b.view.stride(1)),)
        types = "i32", "i32", microkernel.registers
        problem = GemmProblem(Form.PACKED, batch, m, self.shape[self.column], loops, *types)
        gemm = Gemm(
            choose(problem, context.machine, context.forced),
            microkernel,
            WordsOfA(a, microkernel),
            WordsOfB(b, microkernel),
            loops,
            epilogue=epilogue.viewed(self._as_matrices),
        )
        return [self._gemm_step(gemm, epilogue, "packs A and B")]
