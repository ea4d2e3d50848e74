"""The jobs of products in 16 bits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from torchlin_ir.size import bounds, maximum, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load, new_tensor, stand_in
from torchlin_schedule.graph.job import JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape, View, estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.gemm.blocking import KBlocks, KLoop, terms_of
from torchlin_schedule.kernels.gemm.config import Form, GemmProblem, choose
from torchlin_schedule.kernels.gemm.driver import Gemm
from torchlin_schedule.kernels.gemm.jobs import ConstantProduct, RuntimeProduct
from torchlin_schedule.kernels.gemm.operands import ASource, PrepackedB
from torchlin_schedule.kernels.gemm.packing import prepack
from torchlin_schedule.kernels.pairs.formats import PairFormat
from torchlin_schedule.kernels.pairs.microkernel import PairMicrokernel, pair_registers
from torchlin_schedule.kernels.pairs.operands import (
    BlockRoundedA,
    PairOperands,
    PrepackedWords,
    RoundedA,
    RoundedB,
    RoundRows,
    TaskRoundedA,
    TransposedRoundedA,
)
from torchlin_schedule.kernels.pairs.rounding import rounded_panels, words_of
from torchlin_schedule.kernels.tasks import task_count


def _in_pairs(problem: GemmProblem, format_: PairFormat) -> GemmProblem:
    return replace(problem, element="i16", registers=pair_registers(format_), k_unit=2)


def _has_long_runs(loops: Sequence[KLoop]) -> bool:
    """Tells whether the rows of A can be rounded with whole vectors."""
    return loops[-1].a == 1 and estimate(loops[-1].size) >= tuning.PAIRS_LEAST_RUN


class ConstantPairProduct(ConstantProduct):
    def __init__(
        self, shape: Shape, order: Sequence[int], a: Load, b: Load, format_: PairFormat
    ) -> None:
        super().__init__(shape, order, a, b)
        self.format = format_

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        machine = context.machine
        loops = self._loops(1)
        if self.a.element == "f32" and not _has_long_runs(loops):
            return super().steps(epilogue, context)
        # KC follows from K alone, so that a row's result does not depend on the number of rows.
        kc = KBlocks(loops, tuning.PAIRS_KC).even_kc()
        k_blocks = KBlocks(loops, kc)
        problem = replace(_in_pairs(self._problem(Form.PREPACKED, loops), self.format), kc=kc)
        config = choose(self._with_panels(problem, context), machine, context.forced)

        scale, epilogue = self._split_scale(epilogue, context)
        panels = prepack(self._weights(), config.tile, self._by_column(scale))
        cut = int(terms_of(loops[k_blocks.level :]))
        b = PrepackedWords(PrepackedB.of(rounded_panels(self.format, panels, cut, kc)).tensor)

        a = self._matrices(self.a)
        inside = epilogue.viewed(self._as_matrices)
        source: ASource = TaskRoundedA(a, self.format, stand_in("i32"))
        steps = []
        if not config.packs_a and bounds(problem.m)[1] > self._gemv_rows:
            steps.append(self._rounding_step(a, k_blocks))
            source = RoundedA(steps[0].writes[0])
        microkernel = PairMicrokernel.of(self.format, kc)
        gemm = Gemm(config, microkernel, source, b, loops, epilogue=inside)
        if not self.is_matmul:
            return [*steps, self._gemm_step(gemm, epilogue)]
        factors = PairOperands(config.tile, self.format, a, b, loops, kc)
        return [*steps, self._step_by_rows(machine, gemm, factors, epilogue)]

    @property
    def _gemv_rows(self) -> int:
        return tuning.GEMV_ROWS if self.is_matmul else 0

    def _rounding_step(self, a: Load, k_blocks: KBlocks) -> Step:
        """Makes the step that rounds A. It has no rows if the GEMV is to run."""
        assert k_blocks.kc is not None
        batch, m, _ = a.view.shape
        shape = [batch, m, k_blocks.count, words_of(k_blocks.kc) + 1]
        words = new_tensor("i32", View.dense(shape))
        tasks = task_count(batch * m * terms_of(k_blocks.loops))
        tasks *= minimum(maximum(m - self._gemv_rows, 0), 1)
        return Step(
            "round", RoundRows(self.format, a, words, k_blocks.loops, k_blocks.kc), [words], tasks
        )


class RuntimePairProduct(RuntimeProduct):
    def __init__(
        self,
        shape: Shape,
        order: Sequence[int],
        a: Load,
        b: Load,
        given_b: Load,
        format_: PairFormat,
    ) -> None:
        super().__init__(shape, order, a, b, given_b, in_place=False)
        self.format = format_

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        a = self._matrices(self.a)
        by_columns = a.view.is_unit(1) and not _has_long_runs(self.loops)
        if self.a.element == "f32" and not (by_columns or _has_long_runs(self.loops)):
            return super().steps(epilogue, context)
        problem = _in_pairs(self._problem(Form.PACKED, self.loops), self.format)
        config = choose(
            replace(problem, a_is_transposed=by_columns), context.machine, context.forced
        )
        assert config.kc is not None
        kc = max(config.kc, 2)  # A block is rounded in place, and takes a word and a scale.
        gemm = Gemm(
            replace(config, kc=kc),
            PairMicrokernel.of(self.format, kc),
            (TransposedRoundedA if by_columns else BlockRoundedA)(a, self.format),
            RoundedB(self._matrices(self.b), self.format),
            self.loops,
            epilogue=epilogue.viewed(self._as_matrices),
        )
        return [self._gemm_step(gemm, epilogue, "packs A and B")]
