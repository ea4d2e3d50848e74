"""The jobs of matrix products and direct convolutions: they pick the form, and pack the weights.

A convolution is a GEMM whose rows are the output positions. Its A is a view of the padded input in
which neighbouring rows overlap, and its K is a nest of loops over the taps and the channels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Dim, Size, bounds, ceil_div, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import all_below, surely
from torchlin_schedule.graph.elements import BYTES
from torchlin_schedule.graph.expression import (
    Buffer,
    Load,
    load,
    new_tensor,
    stand_in,
    widened_element,
)
from torchlin_schedule.graph.job import Job, JobContext, PackedMatrix
from torchlin_schedule.graph.kernel import Epilogue, Kernel
from torchlin_schedule.graph.layout import (
    Axis,
    Run,
    Shape,
    View,
    common_runs,
    estimate,
    merged,
    refined,
)
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.gemm.blocking import (
    KBlocks,
    KLoop,
    RegisterTile,
    dense_strides,
    merged_loops,
    terms_of,
)
from torchlin_schedule.kernels.gemm.config import (
    LISTING_WIDTH,
    Form,
    GemmConfig,
    GemmProblem,
    choose,
    choose_tile,
    forced_for,
    is_shareable,
    pays_to_skip_zeros,
)
from torchlin_schedule.kernels.gemm.driver import Gemm
from torchlin_schedule.kernels.gemm.gemv import (
    Gemv,
    GemvOperands,
    PrepackedOperands,
    TransposedOperands,
    by_rows,
    choose_gemv,
)
from torchlin_schedule.kernels.gemm.microkernels.dot_products import DotProduct, dot_product_for
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.kernels.gemm.microkernels.int8 import Int8Microkernel
from torchlin_schedule.kernels.gemm.microkernels.int8_packing import (
    GROUP,
    in_lanes,
    in_other_panels,
)
from torchlin_schedule.kernels.gemm.nonzeros import (
    ListNonzeros,
    NonzerosA,
    SparseFma,
    permutation_table,
)
from torchlin_schedule.kernels.gemm.operands import (
    InPlaceB,
    PackedA,
    PackedB,
    PrepackedB,
    StridedA,
)
from torchlin_schedule.kernels.gemm.packing import prepack
from torchlin_schedule.kernels.gemm.split_k import SplitK, SumOfParts
from torchlin_schedule.kernels.tasks import power_of_two_below, task_count
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.tensor import Lanes


def gemm_choices(gemm: Gemm, gemv: Gemv | None = None, kernel: Kernel | None = None) -> list[str]:
    """Describes ``kernel``, which is ``gemm``, ``gemv`` or both, for the plan."""
    choices = [f"{gemm.microkernel} {gemm.config.tile}"]
    choices += [str(gemm.config)] if gemv is None or kernel is not gemv else []
    return choices + ([str(gemv.config)] if gemv is not None and kernel is not gemm else [])


class Product(Job):
    """``a`` and ``b`` are views of the result's axes, followed by those that are summed.

    The last axis in ``order`` is N: ``a`` does not vary along it. ``given_b`` is ``b`` as it was
    before any copy that made N contiguous.
    """

    #: Whether its step runs many such products, so that one need not be cut up for the threads.
    is_one_of_many = False

    def __init__(self, shape: Shape, order: Sequence[int], a: Load, b: Load, given_b: Load) -> None:
        super().__init__(shape, order, "i32" if a.element == "i8" else widened_element(a.element))
        self.a = a
        self.b = b
        self.given_b = given_b
        *outer, self.column = order
        self.batch = [axis for axis in outer if b.view.varies(axis)]
        self.rows = [axis for axis in outer if axis not in self.batch]
        self.is_matmul = len(a.view.axes) <= len(shape) + 1
        self.kind = "matmul" if self.is_matmul else "convolution"

    @property
    def _fma(self) -> Fma:
        return Fma(self.element)

    def _along_k(self) -> tuple[View, View]:
        """Views both operands along the summed axes, in the order that reads A in sequence."""
        summed = range(len(self.shape), len(self.a.view.axes))
        a, b = (x.view.permuted(summed) for x in (self.a, self.b))
        runs = common_runs(a.shape, [a, b])
        assert runs is not None
        a, b = (refined(view, runs) for view in (a, b))
        order = a.order()
        return a.permuted(order), b.permuted(order)

    def _as_matrices(self, view: View) -> View:
        """Groups the result's axes as [batch, M, N]."""
        return view.grouped([self.batch, self.rows, [self.column]])

    def _matrices(self, x: Load) -> Load:
        return x.through(self._as_matrices(x.view))

    def _problem(self, form: Form, loops: tuple[KLoop, ...]) -> GemmProblem:
        a = self._matrices(self.a)
        batch, m, n = a.view.shape
        batch *= tuning.GEMM_TASKS if self.is_one_of_many else 1
        registers = self._fma.registers
        sizes = a.buffer.size, a.view.is_unit(1)
        return GemmProblem(form, batch, m, n, loops, a.element, self.element, registers, *sizes)

    def _step(self, kernel: Kernel, tasks: Size, choices: list[str], epilogue: Epilogue) -> Step:
        flops = 2 * product(self.a.view.shape)
        return Step(self.kind, kernel, [epilogue.out], tasks, choices, [epilogue.expr], flops)

    def _gemm_step(self, gemm: Gemm, epilogue: Epilogue, *notes: str) -> Step:
        return self._step(gemm, product(gemm.grid), [*gemm_choices(gemm), *notes], epilogue)


class ConstantProduct(Product):
    """B is constant, and of A's type or a narrower float."""

    def __init__(self, shape: Shape, order: Sequence[int], a: Load, b: Load) -> None:
        super().__init__(shape, order, a, b, b)
        along_a, along_b = self._along_k()
        self.weights_key = (b.buffer, along_b, b.view.axes[self.column])
        #: K, as it lies in A.
        self.runs: Axis = merged(run for axis in along_a.axes for run in axis)

    def _weights(self) -> Array:
        """Gives B as [batch, K, N]."""
        view = self.b.view
        axes = (*view.permuted(self.batch).axes, *self._along_k()[1].axes, view.axes[self.column])
        array = self.b.through(View(axes, view.offset)).array()
        assert array is not None
        batch = int(product(array.shape[: len(self.batch)]))
        return array.reshape(batch, -1, array.shape[-1])

    def _by_column(self, x: Array) -> Array:
        """Spreads a constant of the epilogue over [batch, N]."""
        shape = [int(self.shape[axis]) for axis in (*self.batch, self.column)]
        return np.broadcast_to(x, shape).reshape(-1, shape[-1])

    def _loops(self, nr: int) -> tuple[KLoop, ...]:
        """Gives K over A, and over a packed panel of ``nr`` columns."""
        strides = dense_strides([run.size for run in self.runs], nr)
        return merged_loops(KLoop(*run, b) for run, b in zip(self.runs, strides, strict=True))

    def _shared_vectors(self, problem: GemmProblem, context: JobContext) -> int | None:
        """Settles the panels of weights that several jobs use, so that all pack them alike."""
        if context.uses[self.weights_key] == 1:
            return None
        use = problem.accumulator, problem.registers
        return choose_tile(context.machine, tuning.ANY_ROWS, problem.n, None, *use).vectors

    def _with_panels(self, problem: GemmProblem, context: JobContext) -> GemmProblem:
        """Settles the panels if the weights are shared, or only a GEMV reads them."""
        vectors = self._shared_vectors(problem, context)
        if vectors is None and self.is_matmul and bounds(problem.m)[1] <= tuning.GEMV_ROWS:
            needed = ceil_div(int(problem.n), context.machine.width_of(self.element))
            vectors = min(tuning.GEMV_VECTORS, needed)
        return replace(problem, vectors=vectors)

    def _split_scale(self, epilogue: Epilogue, context: JobContext) -> tuple[Array, Epilogue]:
        """Takes a scale for the weights, unless that would round them again or store them again."""
        if self.b.element == "f32" and context.uses[self.weights_key] == 1:
            return epilogue.split_scale([*self.batch, self.column])
        return np.ones(()), epilogue

    def _skips_zeros(self, problem: GemmProblem, context: JobContext, weights: Array) -> bool:
        batch, m, n = self._matrices(self.a).view.shape
        return (
            self.a.buffer in context.rectified
            and context.uses[self.weights_key] == 1
            and forced_for(problem, context.machine, context.forced).get("mr", 1) == 1
            and (self.a.element, self.b.element, batch) == ("f32", "f32", 1)
            and not (self.is_matmul and isinstance(m, Dim))  # They may be as few as one.
            and pays_to_skip_zeros(context.machine, m, n, self._loops(1))
            # Else 0 times a weight is not 0. The bound leaves room for the epilogue's scale.
            and all_below(weights, 1e25)
        )

    def _problem_for(self, context: JobContext, weights: Array) -> GemmProblem:
        problem = self._problem(Form.PREPACKED, self._loops(1))
        if self._skips_zeros(problem, context, weights):
            return replace(problem, form=Form.NONZEROS, k_unit=LISTING_WIDTH)
        return self._with_panels(problem, context)

    def _configured(self, context: JobContext, weights: Array) -> tuple[Form, GemmConfig]:
        """Chooses the form and the config. With a leader, the panels are those that it chooses."""
        problem = self._problem_for(context, weights)
        if is_shareable(context.machine, problem.n):
            _, config = self._configured(replace(context, machine=context.machine.packer), weights)
            problem = replace(problem, packed_for=config.tile)
        return problem.form, choose(problem, context.machine, context.forced)

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        machine = context.machine
        weights = self._weights()
        form, config = self._configured(context, weights)

        scale, epilogue = self._split_scale(epilogue, context)
        b = PrepackedB.of(prepack(weights, config.tile, self._by_column(scale)))
        if len(weights) == len(self.runs) == 1 and (scale == 1).all():
            packed = PackedMatrix(
                weights[0], b.tensor.buffer, config.width * config.parts, config.nr
            )
            context.matrices.append(packed)

        a = self._matrices(self.a)
        loops = self._loops(config.nr)
        inside = epilogue.viewed(self._as_matrices)
        gemm = Gemm(config, Fma(self.element), StridedA(a), b, loops, epilogue=inside)
        if form is Form.NONZEROS:
            return self._steps_over_nonzeros(gemm, epilogue)
        if not self.is_matmul:
            return [self._gemm_step(gemm, epilogue)]
        factors = PrepackedOperands(config.tile, a, b, loops)
        return [self._step_by_rows(machine, gemm, factors, epilogue)]

    def _step_by_rows(
        self, machine: Machine, gemm: Gemm, factors: GemvOperands, epilogue: Epilogue
    ) -> Step:
        """Makes the step that runs ``gemm``, or for few rows a GEMV over the same weights."""
        most = min((machine.registers - 3) // factors.tile.vectors, tuning.STREAMS)
        b_bytes = gemm.b.ready_bytes() or 0
        config = choose_gemv(factors.tile, gemm.epilogue, tuning.GEMV_ROWS, b_bytes, most)
        gemv = Gemv(config, factors, epilogue=gemm.epilogue)
        kernel, tasks = by_rows(gemv, gemm, product(gemm.grid))
        return self._step(kernel, tasks, gemm_choices(gemm, gemv, kernel), epilogue)

    def _steps_over_nonzeros(self, dense: Gemm, epilogue: Epilogue) -> list[Step]:
        config = dense.config
        assert config.kc is not None
        blocks = dense.grid[1] * KBlocks(dense.loops, config.kc).count
        lists = stand_in("f32") if config.packs_a else Buffer("f32", blocks * config.list_pitch)
        a = NonzerosA(dense.a.tensor, Buffer.constant(permutation_table(), "packed"), lists)
        gemm = replace(dense, a=a, microkernel=SparseFma("f32", config.kc * config.nr, config.mc))
        if config.packs_a:
            return [self._gemm_step(gemm, epilogue)]
        written = [load(lists, View.dense([lists.size]))]
        tasks = minimum(blocks, tuning.SPARSE_LISTING_TASKS)
        listing = Step("nonzeros", ListNonzeros(config, a, dense.loops), written, tasks)
        return [listing, self._gemm_step(gemm, epilogue)]


class Int8Product(ConstantProduct):
    """A is bytes, and B constant signed bytes. The sums start from the bias."""

    def __init__(self, shape: Shape, order: Sequence[int], a: Load, b: Load, signed: bool) -> None:
        super().__init__(shape, order, a, b)
        self.signed = signed
        self.kind += "_i8"
        self._instructions: dict[Machine, DotProduct] = {}

    @property
    def has_groups(self) -> bool:
        """Tells whether A has the four neighbours along K that each lane takes."""
        size, stride = self.runs[-1] if self.runs else (0, 0)
        return stride == 1 and isinstance(size, int) and size >= GROUP

    def _instruction(self, machine: Machine, weights: Array) -> DotProduct:
        if machine not in self._instructions:
            chosen = dot_product_for(machine).for_weights(machine, weights, self.runs)
            self._instructions[machine] = chosen
        return self._instructions[machine]

    def _problem_for(self, context: JobContext, weights: Array) -> GemmProblem:
        registers = self._instruction(context.machine, weights).registers
        problem = self._problem(Form.PREPACKED, self._loops(1))
        problem = replace(problem, registers=registers, k_unit=None)
        return replace(problem, vectors=self._shared_vectors(problem, context))

    def _in_lanes(self, context: JobContext, weights: Array) -> tuple[GemmConfig, Array]:
        """Chooses the config, and lays the weights out for it.

        A CPU that must change the weights that it shares makes its own from the leader's, at load.
        """

        def laid_out(machine: Machine) -> tuple[GemmConfig, Array]:
            _, config = self._configured(replace(context, machine=machine), weights)
            return config, in_lanes(prepack(weights, config.tile), self.runs, machine.lanes)

        machine = context.machine
        columns = weights.shape[-1]
        is_shared = machine.leader is not None and columns >= machine.packer.lanes
        if not is_shared or not self._instruction(machine, weights).changes_weights:
            return laid_out(machine)
        shared, groups = laid_out(machine.packer)
        _, own = self._configured(replace(context, machine=replace(machine, leader=None)), weights)
        return own, in_other_panels(context.defer(groups), columns, shared.tile, own.tile)

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        machine = context.machine
        weights = self._weights()
        instruction = self._instruction(machine, weights)
        config, groups = self._in_lanes(context, weights)

        shift = instruction.shift(self.signed)
        bias, epilogue = epilogue.split_bias([*self.batch, self.column])
        bias = self._by_column(bias) - shift * weights.sum(1, dtype=np.int64)
        packed = instruction.pack(groups, self.runs)
        gemm = Gemm(
            config,
            Int8Microkernel("i32", instruction, packed.layout, flips=shift != 0),
            StridedA(self._matrices(self.a)),
            PrepackedB.of(packed.panels),
            packed.loops,
            None if surely(bias == 0) else Buffer.constant(bias.astype(np.int32)),
            epilogue=epilogue.viewed(self._as_matrices),
        )
        return [self._gemm_step(gemm, epilogue)]


class RuntimeProduct(Product):
    """B is known only at run time, as in training. It has one stride along N.

    With ``in_place``, it is a convolution's input, whose windows overlap: packing would repeat it.
    """

    def __init__(
        self, shape: Shape, order: Sequence[int], a: Load, b: Load, given_b: Load, in_place: bool
    ) -> None:
        super().__init__(shape, order, a, b, given_b)
        self.in_place = in_place
        along_a, along_b = self._along_k()
        self.loops = merged_loops(
            KLoop(size, along_a.stride(n), along_b.stride(n))
            for n, size in enumerate(along_a.shape)
            if size != 1
        )

    @property
    def _b_bytes(self) -> int:
        """Estimates the bytes of B in one batch."""
        return estimate(self.shape[self.column] * terms_of(self.loops)) * BYTES[self.b.element]

    def _along(self, x: Load, axis: int, stride: Size) -> Load:
        """Views an operand as [batch, its own ``axis`` of the result, K]."""
        view = self._as_matrices(x.view)
        k = merged([Run(self.loops[0].size, stride)])
        return x.through(View((view.axes[0], view.axes[axis], k), view.offset))

    def _gemv_step(self, machine: Machine, m: int, epilogue: Epilogue) -> Step:
        inside = epilogue.viewed(self._as_matrices)
        batch, _, n = inside.out.view.shape
        tile = RegisterTile(1, 1, Lanes.at(0, n, machine.width_of(self.element)).width)
        factors = TransposedOperands(tile, self._along(self.a, 1, 1), self._along(self.b, 2, 1))
        b_bytes = estimate(batch) * self._b_bytes
        config = choose_gemv(tile, inside, m, b_bytes, tuning.IN_PLACE_STREAMS)
        gemv = Gemv(config, factors, epilogue=inside)
        return self._step(gemv, config.tasks, ["B in place", str(config)], epilogue)

    def _split_k_steps(self, parts: int, epilogue: Epilogue) -> list[Step]:
        inside = epilogue.viewed(self._as_matrices)
        shape = inside.out.view.shape
        a = self._along(self.a, 1, self.loops[0].a)
        b = self._along(self.b, 2, self.loops[0].b)
        sums = new_tensor(self.element, View.dense([parts, *shape]))
        split = SplitK(a, b.through(b.view.permuted([0, 2, 1])), sums)
        flops = 2 * product(self.a.view.shape)
        total = SumOfParts(sums, epilogue=inside)
        return [
            Step("matmul", split, [sums], parts * shape[0], ["B in place", "split-K"], (), flops),
            Step("reduce", total, [epilogue.out], task_count(product(shape)), (), [epilogue.expr]),
        ]

    def _is_read_in_place(self, machine: Machine, problem: GemmProblem) -> bool:
        """Tells whether B stays in L1 as it lies, or has too few rows to repay its packing."""
        span = sum(estimate(loop.size * loop.b) for loop in self.loops) * BYTES[self.b.element]
        mr = choose_tile(machine, problem.m, problem.n, None, self.element).mr
        is_low = bounds(problem.m)[1] <= tuning.IN_PLACE_TILES * mr
        return span <= tuning.L1_BYTES or (is_low and self._b_bytes <= machine.cache)

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        machine = context.machine
        problem = self._problem(Form.PACKED, self.loops)
        a = self._matrices(self.a)
        b = self._matrices(self.b)
        has_few_rows = isinstance(problem.m, int) and problem.m <= tuning.RUNTIME_GEMV_ROWS
        if has_few_rows and len(self.loops) == 1 and not self.in_place:
            (loop,) = self.loops
            if loop.a == loop.b == 1 and estimate(loop.size) >= machine.lanes:
                return [self._gemv_step(machine, int(problem.m), epilogue)]
            parts = power_of_two_below(self._b_bytes // tuning.SPLIT_K_TASK_BYTES)
            if b.view.is_unit(2) and parts > 1:
                return self._split_k_steps(min(parts, tuning.MOST_SPLIT_K_PARTS), epilogue)

        if self.in_place or (b.view.is_unit(2) and self._is_read_in_place(machine, problem)):
            problem = replace(problem, form=Form.IN_PLACE)
        config = choose(problem, machine, context.forced)
        is_packed = problem.form is Form.PACKED
        gemm = Gemm(
            config,
            self._fma,
            PackedA(a) if config.packs_a else StridedA(a),
            PackedB(b) if is_packed else InPlaceB(b),
            self.loops,
            epilogue=epilogue.viewed(self._as_matrices),
        )
        packed = "packs A and B" if config.packs_a else "packs B"
        return [self._gemm_step(gemm, epilogue, packed if is_packed else "B in place")]
