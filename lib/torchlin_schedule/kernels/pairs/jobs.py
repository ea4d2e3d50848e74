"""The jobs of products in 16 bits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from torchlin_ir.constants import Array
from torchlin_ir.size import bounds, exact_quotient, maximum, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, Load, load, new_tensor, stand_in
from torchlin_schedule.graph.job import JobContext, PackedMatrix
from torchlin_schedule.graph.kernel import Epilogue, Store
from torchlin_schedule.graph.layout import Run, Shape, View, estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.elementwise import elementwise_step
from torchlin_schedule.kernels.gemm.blocking import KBlocks, KLoop, RegisterTile, terms_of
from torchlin_schedule.kernels.gemm.config import Form, GemmProblem, choose
from torchlin_schedule.kernels.gemm.driver import Gemm
from torchlin_schedule.kernels.gemm.jobs import ConstantProduct, RuntimeProduct
from torchlin_schedule.kernels.gemm.operands import ASource, BSource, PrepackedB
from torchlin_schedule.kernels.gemm.packing import prepack
from torchlin_schedule.kernels.pairs.formats import PairFormat
from torchlin_schedule.kernels.pairs.halves import (
    HalvesB,
    HalvesInPlace,
    TransposedHalvesA,
    can_interleave,
    can_pack,
    has_whole_words,
)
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
from torchlin_schedule.kernels.pairs.rounding import rounded_panels
from torchlin_schedule.kernels.tasks import task_count


def _in_pairs(problem: GemmProblem, format_: PairFormat, in_place: bool) -> GemmProblem:
    element = "bf16" if in_place else "i16"
    return replace(problem, element=element, registers=pair_registers(format_), k_unit=2)


def _has_long_runs(loops: Sequence[KLoop]) -> bool:
    """Tells whether the rows of A can be rounded with whole vectors."""
    return loops[-1].a == 1 and estimate(loops[-1].size) >= tuning.PAIRS_LEAST_RUN


def _rescaled(view: View, old: int, new: int) -> View | None:
    """Gives ``view`` for pixels of ``new`` elements, if it only steps by pixels of ``old``."""
    steps = {view.offset, *(run.stride for axis in view.axes for run in axis)}
    moved = {x: n * new for x in steps if (n := exact_quotient(x, old)) is not None}
    if len(moved) < len(steps):
        return None
    axes = (tuple(Run(run.size, moved[run.stride]) for run in axis) for axis in view.axes)
    return View(tuple(axes), moved[view.offset])


class _Input(NamedTuple):
    """How a GEMM gets its A: the source, the loops along K in it, and the step that fills it."""

    source: ASource
    loops: tuple[KLoop, ...]
    steps: Sequence[Step] = ()


class ConstantPairProduct(ConstantProduct):
    def __init__(
        self, shape: Shape, order: Sequence[int], a: Load, b: Load, format_: PairFormat
    ) -> None:
        super().__init__(shape, order, a, b)
        self.format = format_

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        machine = context.machine
        a = self._matrices(self.a)
        loops = self._loops(1)
        is_gemm = bounds(a.view.shape[1])[1] > self._gemv_rows
        ready = (self._as_halves(a, loops) or self._by_pixels(a)) if is_gemm else None
        if ready is None and a.element == "f32" and not _has_long_runs(loops):
            return super().steps(epilogue, context)
        loops = ready.loops if ready else loops
        k_blocks = self._k_blocks(loops, ready is not None and self.format.is_scaled)
        kc = k_blocks.kc
        assert kc is not None
        problem = _in_pairs(self._problem(Form.PREPACKED, loops), self.format, ready is not None)
        problem = self._with_panels(replace(problem, kc=kc), context)
        config = choose(problem, machine, context.forced)
        if ready is None and is_gemm and not config.packs_a:
            ready = self._by_rows(a, k_blocks)
        ready = ready or _Input(TaskRoundedA(a, self.format, stand_in("i32")), loops)

        scale, epilogue = self._split_scale(epilogue, context)
        b = self._packed(scale, config.tile, k_blocks, context)
        microkernel = PairMicrokernel.of(self.format, kc)
        inside = epilogue.viewed(self._as_matrices)
        gemm = Gemm(config, microkernel, ready.source, b, ready.loops, epilogue=inside)
        if not self.is_matmul:
            return [*ready.steps, self._gemm_step(gemm, epilogue)]
        rows = ready.source.tensor if isinstance(ready.source, HalvesInPlace) else a
        factors = PairOperands(config.tile, self.format, rows, b, loops, kc)
        return [*ready.steps, self._step_by_rows(machine, gemm, factors, epilogue)]

    @property
    def _gemv_rows(self) -> int:
        return tuning.GEMV_ROWS if self.is_matmul else 0

    def _k_blocks(self, loops: Sequence[KLoop], within_runs: bool = False) -> KBlocks:
        """KC follows from K alone, so that a row's result does not depend on the number of rows."""
        cut = KBlocks(loops[-1:] if within_runs else loops, tuning.PAIRS_KC)
        return KBlocks(loops, cut.even_kc(1 if self.format.is_scaled else 2))

    def _packed(
        self, scale: Array, tile: RegisterTile, k_blocks: KBlocks, context: JobContext
    ) -> PrepackedWords:
        """Rounds and packs the weights. Where that loses nothing, a look-up may share them."""
        assert k_blocks.kc is not None
        weights = self._weights()
        panels = prepack(weights, tile, self._by_column(scale))
        cut = int(terms_of(k_blocks.loops[k_blocks.level :]))
        words = rounded_panels(self.format, panels, cut, k_blocks.kc)
        if self.format.is_scaled or self.b.element != "bf16":
            return PrepackedWords(PrepackedB.of(words).tensor)
        b = PrepackedWords(PrepackedB.of(words.view(weights.dtype)).tensor)
        if len(weights) == len(self.runs) == 1:
            packed = PackedMatrix(weights[0], b.tensor.buffer, tile.width, tile.nr, together=2)
            context.matrices.append(packed)
        return b

    def _as_halves(self, a: Load, loops: tuple[KLoop, ...]) -> _Input | None:
        """Reads A in bf16 where it lies. One in f32 gets a step that rounds its whole buffer."""
        if self.format.is_scaled or not has_whole_words(loops):
            return None
        if a.element == "bf16":
            return _Input(HalvesInPlace(a), loops)
        read = estimate(product(a.view.shape[:2]) * terms_of(loops))
        if estimate(a.buffer.size) > tuning.MOST_ROUNDED_OVER_READ * read:
            return None
        whole = load(a.buffer, View.dense([a.buffer.size]))
        copy = new_tensor("bf16", whole.view)
        step = elementwise_step("round", [Store(Expr("arith.truncf", "bf16", (whole,)), copy)])
        return _Input(HalvesInPlace(load(copy.buffer, a.view)), loops, [step])

    def _by_pixels(self, a: Load) -> _Input | None:
        """Rounds each pixel of a convolution once, if that repays the shorter blocks of K."""
        runs = [run for axis in self._along_k()[0].axes for run in axis]
        if self.is_matmul or not self.format.is_scaled or len(runs) < 2 or runs[-1].stride != 1:
            return None
        taps, size = runs[:-1], int(runs[-1].size)
        if (pixels := exact_quotient(a.buffer.size, size)) is None:
            return None
        n = estimate(self.shape[self.column])
        windows = product(a.view.shape[:2]) * product(run.size for run in taps)
        saved = 1 - estimate(pixels) / max(estimate(windows), 1)
        if saved * tuning.ROUNDING_COST / n <= tuning.PIXEL_COST / size:
            return None
        k_blocks = self._k_blocks([KLoop(size, 1, 1)])
        step = self._rounding_step(load(a.buffer, View.strided([pixels, 1], [size, 0])), k_blocks)
        words = step.writes[0]
        view = View((*a.view.axes, *((run,) for run in taps)), a.view.offset)
        moved = _rescaled(view, size, int(product(words.view.shape[1:])))
        if moved is None:
            return None
        outer = (KLoop(run.size, run.stride, 0) for (run,) in moved.axes[3:])
        rows = load(words.buffer, View(moved.axes[:3], moved.offset))
        source = RoundedA(rows, self.format, int(k_blocks.count))
        return _Input(source, (*outer, KLoop(size, 0, 0)), [step])

    def _by_rows(self, a: Load, k_blocks: KBlocks) -> _Input:
        """Rounds each row of A in a step, which has no tasks if the GEMV is to run."""
        batch, m, n = a.view.shape
        step = self._rounding_step(a.through(a.view.grouped([[0, 1], [2]])), k_blocks)
        step.tasks *= minimum(maximum(m - self._gemv_rows, 0), 1)
        words = step.writes[0]
        pitch = product(words.view.shape[1:])
        rows = words.through(View.strided([batch, m, n], [m * pitch, pitch, 0]))
        loops = tuple(loop._replace(a=0) for loop in k_blocks.loops)
        return _Input(RoundedA(rows, self.format, int(k_blocks.count)), loops, [step])

    def _rounding_step(self, rows: Load, k_blocks: KBlocks) -> Step:
        assert k_blocks.kc is not None
        count = rows.view.shape[0]
        shape = [count, k_blocks.count, self.format.room(k_blocks.kc)]
        words = new_tensor("i32", View.dense(shape))
        rows = rows.through(rows.view.grouped([[0], []]))
        kernel = RoundRows(self.format, rows, words, k_blocks.loops, k_blocks.kc)
        return Step("round", kernel, [words], task_count(count * terms_of(k_blocks.loops)))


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
        if a.element == "f32" and not (by_columns or _has_long_runs(self.loops)):
            return super().steps(epilogue, context)
        is_ready = a.element == "bf16" and not self.format.is_scaled
        in_place = is_ready and has_whole_words(self.loops)
        problem = _in_pairs(self._problem(Form.PACKED, self.loops), self.format, in_place)
        config = choose(
            replace(problem, a_is_transposed=by_columns), context.machine, context.forced
        )
        assert config.kc is not None
        rounding = TransposedRoundedA if by_columns else BlockRoundedA
        if by_columns and is_ready and can_interleave(self.loops):
            rounding = TransposedHalvesA
        gemm = Gemm(
            config,
            PairMicrokernel.of(self.format, config.kc),
            HalvesInPlace(a) if in_place else rounding(a, self.format),
            self._source_of_b(has_full_vectors=config.width == context.machine.lanes),
            self.loops,
            epilogue=epilogue.viewed(self._as_matrices),
        )
        return [self._gemm_step(gemm, epilogue, "packs B" if in_place else "packs A and B")]

    def _source_of_b(self, has_full_vectors: bool) -> BSource:
        b = self._matrices(self.b)
        is_ready = b.element == "bf16" and not self.format.is_scaled and can_pack(b, self.loops)
        if is_ready and (has_full_vectors or b.view.is_unit(2)):
            return HalvesB(b)
        return RoundedB(b, self.format)
