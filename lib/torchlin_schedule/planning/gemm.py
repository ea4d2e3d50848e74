"""Proposes the GEMM for a product or a direct convolution, and lays out its operands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchlin_ir.size import product
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import HALVES
from torchlin_schedule.graph.expression import Expr, Load, literal, waiting
from torchlin_schedule.graph.folding import folded
from torchlin_schedule.graph.layout import common_runs, estimate
from torchlin_schedule.graph.plan import Declined, Plan
from torchlin_schedule.graph.zeros import has_zeros, rectified
from torchlin_schedule.kernels.gemm.blocking import KLoop
from torchlin_schedule.kernels.gemm.config import pays_to_skip_zeros
from torchlin_schedule.kernels.gemm.jobs import (
    ConstantProduct,
    Int8Product,
    Product,
    RuntimeProduct,
)
from torchlin_schedule.kernels.pairs.formats import PairFormat
from torchlin_schedule.kernels.pairs.jobs import ConstantPairProduct, RuntimePairProduct
from torchlin_schedule.planning.contraction import Contraction, Factor, Proposal
from torchlin_schedule.planning.fusion import indexed
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy

#: The types that a microkernel can add up in.
_ACCUMULATORS = ("f32", "f64", "i32", "i64")


def _without_scale(x: Factor) -> tuple[Factor, float]:
    """Splits a constant factor off a tensor that is in memory, which saves a pass over it."""
    expr = x.tensor.expr
    is_scaled = (expr.op, expr.element) == ("arith.mulf", "f32")
    if is_scaled and not x.tensor.reduction and not waiting(expr):
        source, scale = expr.args
        if isinstance(source, Load) and scale.op == "literal" and 1e-4 < abs(scale.detail) < 1e4:
            return x.with_tensor(Lazy(x.tensor.shape, source)), scale.detail
    return x, 1.0


def _as_multiplied(plan: Plan, x: Factor) -> Factor:
    """Converts an operand to the type of the accumulators."""
    if x.term.op == "argument":
        return x
    shape = x.tensor.shape
    stored = x.tensor.stored(plan)
    expr = Expr(x.term.op, x.term.element, (stored,))
    return x.with_tensor(Lazy(shape, expr if stored.array() is None else folded(expr, shape)))


def _channels_last(plan: Plan, x: Factor, channel: int) -> Factor:
    tensor = x.tensor
    if tensor.border is not None:
        others = (axis for axis in range(len(tensor.shape)) if axis != channel)
        tensor.stored_in_order(plan, [*others, channel])
    return x.with_tensor(Lazy(tensor.shape, with_unit_stride(plan, tensor.stored(plan), channel)))


def _dense(plan: Plan, x: Factor) -> Factor:
    shape = x.tensor.shape
    return x.with_tensor(Lazy(shape, x.tensor.stored_in_order(plan, range(len(shape)))))


def _over_loops(plan: Plan, problem: Contraction, x: Factor) -> Load:
    x.tensor.stored(plan)
    result = indexed(plan, x.tensor, x.access, problem.loops)
    assert isinstance(result, Load)
    return result


def _job(
    plan: Plan,
    problem: Contraction,
    order: Sequence[int],
    in_place: bool = False,
    pairs: PairFormat | None = None,
) -> Product:
    """Makes the job for operands that have their layouts. The last axis in ``order`` is N."""
    summed = range(problem.rank, len(problem.loops))
    a = _over_loops(plan, problem, problem.a)
    b = _over_loops(plan, problem, problem.b)
    if common_runs(problem.loops, [a.view, b.view]) is None:
        b = _over_loops(plan, problem, _dense(plan, problem.b))
    own = [n for n in order[:-1] if b.view.varies(n)] + [order[-1], *summed]
    is_constant = b.through(b.view.permuted(own)).array() is not None
    if is_constant and a.element == "i8":
        return Int8Product(problem.shape, order, a, b, problem.a.term.op != "arith.extui")
    if is_constant and pairs is not None:
        return ConstantPairProduct(problem.shape, order, a, b, pairs)
    if is_constant:
        return ConstantProduct(problem.shape, order, a, b)
    # B is copied only if it is contiguous along neither N nor K.
    along_k = b.view.grouped([summed])
    is_transposed = len(summed) == 1 and along_k.is_unit(0)
    is_ready = is_transposed and len(b.view.axes[order[-1]]) <= 1 and not in_place
    columns = b if is_ready else with_unit_stride(plan, b, order[-1])
    if pairs is not None:
        return RuntimePairProduct(problem.shape, order, a, columns, b, pairs)
    return RuntimeProduct(problem.shape, order, a, columns, b, in_place)


def sums_of(
    plan: Plan,
    problem: Contraction,
    order: Sequence[int],
    in_place: bool = False,
    pairs: PairFormat | None = None,
) -> Expr:
    """Gives the result of a GEMM, which multiplies ``pairs`` if those are given."""
    a, a_scale = _without_scale(problem.a)
    b, b_scale = _without_scale(problem.b)
    sums = _job(plan, replace(problem, a=a, b=b), order, in_place, pairs).result()
    scale = a_scale * b_scale
    return sums if scale == 1 else Expr("arith.mulf", "f32", (sums, literal(scale)))


def _plain_axes(x: Factor, loops: range) -> dict[int, int]:
    """Maps each of ``loops`` that alone indexes an axis to that axis."""
    return {loop: axis for loop in loops if (axis := x.axis_of(loop)) is not None}


def _gradient_channel(problem: Contraction) -> int | None:
    """Finds the axis of channels in A, if the sums run over positions, as for a filter's gradient.

    That is a convolution too, whose channels are the batch. The layout tells them apart, or else
    the size of the window.
    """
    if not problem.is_convolution or problem.b.is_fixed:
        return None
    x = problem.a.tensor
    loops = problem.loops
    kept = sorted(_plain_axes(problem.a, range(problem.rank)).values())
    summed = sorted(_plain_axes(problem.a, range(problem.rank, len(loops))).values())
    channel = max(kept, key=lambda axis: estimate(x.shape[axis]), default=None)
    view = x.likely_view()
    inner = next((axis for axis in (*kept, *summed) if view.stride(axis) == 1), None)
    if inner is not None:
        return channel if inner in kept else None
    sliding = [n for sums in problem.a.access if len(sums) > 1 for n in sums]
    outputs = estimate(product(loops[n] for n in sliding if n < problem.rank))
    return channel if estimate(product(loops[n] for n in sliding)) > outputs**2 else None


def laid_out(plan: Plan, problem: Contraction, given: Contraction) -> tuple[Contraction, list[int]]:
    """Puts a convolution's channels last. Also gives the order of the result's axes.

    ``given`` is the problem before its operands were converted.
    """
    a, b = problem.a, problem.b
    order = list(range(problem.rank))
    if (channel := _gradient_channel(given)) is not None:
        a = _channels_last(plan, a, channel) if estimate(a.tensor.shape[channel]) > 1 else a
        beside = a.access[channel]
        order.sort(key=lambda loop: (b.uses(loop), loop in beside))
    elif (channel := problem.channel) is not None:
        is_bytes = a.tensor.expr.element == "i8"
        if is_bytes or estimate(a.tensor.shape[channel]) >= tuning.FEW_CHANNELS:
            a = _channels_last(plan, a, channel)
        order.sort(key=b.uses)  # Groups go beside the filters.
    order.sort(key=lambda loop: loop == problem.column)
    return replace(problem, a=a), order


@dataclass(frozen=True)
class DirectGemm(Proposal):
    """The plain GEMM, with vectors along N. It also serves a direct convolution."""

    problem: Contraction
    cost: float

    def build(self, plan: Plan) -> Expr | None:
        problem = self.problem
        a, b = problem.a, problem.b
        if b.tensor.is_quantized:
            b.tensor.stored(plan)
        if self._has_constant_bytes():
            with_bytes, order = laid_out(plan, problem, problem)
            job = _job(plan, with_bytes, order)
            if isinstance(job, Int8Product) and job.has_groups:
                return job.result()
            if not problem.has_columns:
                return None
        if problem.element == "f32":
            a, b = a.in_f32(plan), b.as_floats(plan, problem.is_convolution)
        else:
            a, b = _as_multiplied(plan, a), _as_multiplied(plan, b)
        return sums_of(plan, *laid_out(plan, replace(problem, a=a, b=b), problem))

    def _has_constant_bytes(self) -> bool:
        """Tells whether the instructions for bytes can take the operands."""
        a, b = self.problem.a, self.problem.b
        types = self.problem.element, a.tensor.expr.element, b.tensor.expr.element
        return types == ("i32", "i8", "i8") and b.is_fixed and b.term.op == "arith.extsi"


def would_skip_zeros(plan: Plan, problem: Contraction) -> bool:
    """Tells whether a convolution's input comes from a ReLU, and that would be made use of."""
    x = problem.a.tensor.expr
    if problem.channel is None or problem.column is None or not problem.b.is_fixed:
        return False
    is_stored = isinstance(x, Load) and x.buffer in rectified(plan.items[-tuning.RELU_LOOK_BACK :])
    (channel,) = problem.a.access[problem.channel]
    summed = range(problem.rank, len(problem.loops))
    taps = product(problem.loops[loop] for loop in summed if loop != channel)
    loops = KLoop(taps, 0, 0), KLoop(problem.loops[channel], 1, 0)
    m = product(size for loop, size in enumerate(problem.shape) if loop != problem.column)
    n = problem.loops[problem.column]
    return (is_stored or has_zeros(x, {})) and pays_to_skip_zeros(plan.machine.packer, m, n, loops)


def propose(plan: Plan, problem: Contraction) -> Proposal | Declined:
    """Proposes a GEMM with vectors along N, which for a convolution are the filters."""
    operands = {x.tensor.expr.element for x in (problem.a, problem.b)}
    if problem.element not in _ACCUMULATORS or (problem.element != "f32" and operands & {*HALVES}):
        return Declined("matmul", f"no microkernel adds up {problem.element}")
    is_tuned = problem.element == "f32" or (operands == {"i8"} and problem.b.is_fixed)
    has_one_filter = problem.is_convolution and problem.column is not None
    if not (problem.has_columns or (has_one_filter and is_tuned)):
        return Declined("matmul", "one column")
    cost = problem.gemm_cost(plan.machine)
    if would_skip_zeros(plan, problem):
        cost *= tuning.SPARSE_COST
    return DirectGemm(problem, cost)


@dataclass(frozen=True)
class PlanarGemm(Proposal):
    """A GEMM with filters as A, and the input as B: channels first, and positions in the lanes."""

    problem: Contraction
    cost: float = tuning.PLANAR_COST

    def build(self, plan: Plan) -> Expr:
        problem = self.problem
        planes = _dense(plan, problem.a.in_f32(plan))
        swapped = replace(problem, a=problem.b.in_f32(plan), b=planes)
        return sums_of(plan, swapped, range(problem.rank), in_place=True)


def propose_planar(plan: Plan, problem: Contraction) -> Proposal | None:
    """Proposes vectors along the positions, for a convolution with few filters."""
    if problem.element != "f32" or problem.channel is None or problem.column is None:
        return None
    position = problem.rank - 1
    *outer, last = problem.a.access
    is_contiguous = last.get(position) == 1 and not any(position in sums for sums in outer)
    is_deep = estimate(product(problem.loops[problem.rank :])) >= tuning.WORTH_TRANSPOSING
    is_long = estimate(problem.loops[position]) >= plan.machine.lanes
    fits = is_contiguous and is_deep and is_long and _gradient_channel(problem) is None
    return PlanarGemm(problem) if fits else None


@dataclass(frozen=True)
class ChannelwiseSums(Proposal):
    """Puts the channels of both operands last, so that a plain reduction has vectors of them."""

    problem: Contraction
    loop: int
    cost: float = tuning.CHANNELWISE_SUMS_COST

    def build(self, plan: Plan) -> None:
        for x in self.problem.a, self.problem.b:
            axis = x.axis_of(self.loop)
            assert axis is not None
            stored = _channels_last(plan, x, axis).tensor.stored(plan)
            x.tensor.become(stored)


def propose_channelwise_sums(plan: Plan, problem: Contraction) -> Proposal | None:
    """Proposes a reduction for a depthwise convolution with run-time weights, or its gradient."""
    if not problem.is_convolution or problem.has_columns or problem.column is None:
        return None
    if problem.element != "f32" or problem.b.is_fixed:
        return None
    of_a, of_b = (_plain_axes(x, range(problem.rank)) for x in (problem.a, problem.b))
    sizes = {loop: estimate(problem.a.tensor.shape[of_a[loop]]) for loop in of_a if loop in of_b}
    if not sizes or max(sizes.values()) < plan.machine.lanes:
        return None
    return ChannelwiseSums(problem, max(sizes, key=sizes.__getitem__))
