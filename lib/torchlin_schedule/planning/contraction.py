"""Recognises a sum of products, as data that each kernel can then make a proposal for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchlin_ir.size import Dim, Size
from torchlin_schedule.graph.deferred import all_finite
from torchlin_schedule.graph.elements import HALVES
from torchlin_schedule.graph.expression import Expr, Load, waiting, widened
from torchlin_schedule.graph.folding import folded
from torchlin_schedule.graph.layout import Shape, estimate
from torchlin_schedule.graph.plan import Plan, here
from torchlin_schedule.machine import Machine
from torchlin_schedule.options import Precision
from torchlin_schedule.planning.values import Border, Lazy
from torchlin_schedule.reading.structured import Access, Structured, extended_argument


class Proposal(ABC):
    """A kernel's offer to compute a contraction. Making one changes nothing."""

    #: The time, over that of a GEMM whose vectors are full.
    cost: float

    @abstractmethod
    def build(self, plan: Plan) -> Expr | None:
        """Prepares the operands, and gives the result. None stands for a plain reduction."""


@dataclass(frozen=True)
class Factor:
    """One operand of a contraction."""

    tensor: Lazy
    access: Access
    #: The operand as it is multiplied: an "argument" node, perhaps widened.
    term: Expr

    def uses(self, loop: int) -> bool:
        return any(loop in sums for sums in self.access)

    def axis_of(self, loop: int) -> int | None:
        """Finds the axis that ``loop`` alone indexes."""
        return next((axis for axis, sums in enumerate(self.access) if sums == {loop: 1}), None)

    @property
    def has_windows(self) -> bool:
        return any(len(sums) > 1 for sums in self.access)

    @property
    def is_fixed(self) -> bool:
        """Tells whether it is constant, be it as numbers or as quantized bytes."""
        return self.tensor.is_constant or self.tensor.is_quantized

    def with_tensor(self, tensor: Lazy) -> Factor:
        return replace(self, tensor=tensor)

    def in_f32(self, plan: Plan) -> Factor:
        """Converts f16 or bf16 once, rather than in each tile that reads it."""
        x = self.tensor
        if x.expr.element not in HALVES:
            return self
        if x.border is None:
            return self.with_tensor(replace(x, expr=widened(x.expr), place=here()))
        assert isinstance(x.expr, Load)
        inside = Lazy(x.expr.view.shape, widened(x.expr))
        return self.with_tensor(replace(x, expr=inside.stored(plan)))

    def as_floats(self, plan: Plan, beside_windows: bool) -> Factor:
        """Prepares B. Weights and caches stay in 16 bits, since they come from main memory."""
        x = self.tensor
        if x.is_quantized:
            x.stored(plan)
        is_stored = isinstance(x.expr, Load) and not (x.border or waiting(x.expr))
        return self if x.is_constant or (is_stored and not beside_windows) else self.in_f32(plan)


@dataclass(frozen=True)
class Contraction:
    """The sums of ``a * b`` over all loops from ``rank`` on (K). The others are the result's axes.

    ``a`` is the operand with windows, if one has them. Otherwise ``b`` is the constant one.
    """

    a: Factor
    b: Factor
    loops: tuple[Size, ...]
    rank: int
    element: str
    #: Whether ``a`` is the op's second operand.
    is_swapped: bool
    #: How far its operands may be rounded.
    precision: Precision

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.loops[: self.rank]

    @property
    def is_convolution(self) -> bool:
        return self.a.has_windows

    @property
    def column(self) -> int | None:
        """Finds the loop that is N: the last that only ``b`` uses, a long one if possible."""
        own = [n for n in range(self.rank) if self.b.uses(n) and not self.a.uses(n)]
        return max([n for n in own if self.loops[n] != 1] or own, default=None)

    @property
    def has_columns(self) -> bool:
        return self.column is not None and self.loops[self.column] != 1

    @property
    def channel(self) -> int | None:
        """Finds the axis of a convolution's input that is summed over with no window."""
        summed = [
            axis
            for axis, sums in enumerate(self.a.access)
            if list(sums.values()) == [1] and min(sums) >= self.rank
        ]
        sizes = {axis: estimate(self.a.tensor.shape[axis]) for axis in summed}
        return max(sizes, key=sizes.__getitem__) if sizes and self.is_convolution else None

    def gemm_cost(self, machine: Machine) -> float:
        """Gives the cost of a kernel with vectors along N, whose lanes may be idle."""
        n = 1 if self.column is None else estimate(self.loops[self.column])
        return max(machine.lanes / max(n, 1), 1)


def _without_idle_taps(problem: Contraction) -> Contraction:
    """Drops the taps that only ever see zero padding, as most do along an axis of size 1."""
    x = problem.a.tensor
    weights = problem.b.tensor.expr
    if x.border is None or x.border.fill != 0 or not problem.b.tensor.is_constant:
        return problem
    assert isinstance(x.expr, Load) and isinstance(weights, Load)
    loops = list(problem.loops)
    inner = x.expr.view.shape
    shape = list(x.shape)
    before = list(x.border.before)
    for axis, sums in enumerate(problem.a.access):
        if len(sums) != 2 or not min(sums) < problem.rank <= max(sums):
            continue
        loop, tap = sorted(sums)
        where = problem.b.axis_of(tap)
        sizes = inner[axis], before[axis], loops[loop], loops[tap]
        if where is None or any(isinstance(n, Dim) for n in sizes):
            continue
        reach = (int(loops[loop]) - 1) * sums[loop]
        start = int(before[axis])
        stop = start + int(inner[axis])
        busy = [t for t in range(loops[tap]) if start - reach <= t * sums[tap] < stop]
        if not busy or len(busy) == loops[tap] or busy[0] * sums[tap] > start:
            continue
        array = weights.array()
        starts = [busy[0] if n == where else 0 for n in range(len(weights.view.axes))]
        extent = [len(busy) if n == where else size for n, size in enumerate(weights.view.shape)]
        view = weights.view.sliced(starts, extent, [1] * len(starts))
        if view is not None and array is not None and all_finite(array):
            weights = weights.through(view)
            loops[tap] = len(busy)
            before[axis] -= busy[0] * sums[tap]
            shape[axis] = reach + (len(busy) - 1) * sums[tap] + 1
    if weights is problem.b.tensor.expr:
        return problem
    is_bare = tuple(shape) == inner and all(n == 0 for n in before)
    a = Lazy(tuple(shape), x.expr, border=None if is_bare else Border(tuple(before), 0))
    b = Lazy(weights.view.shape, weights)
    return replace(
        problem, a=problem.a.with_tensor(a), b=problem.b.with_tensor(b), loops=tuple(loops)
    )


def recognise(
    op: Structured, operands: Sequence[Lazy], loops: Shape, rank: int, precision: Precision
) -> Contraction:
    """Reads ``op``, whose first ``rank`` loops are its result's axes."""
    terms = {extended_argument(term): term for term in op.body.args}
    first, second = (Factor(operands[n], op.accesses[n], terms[n]) for n in (0, 1))
    swaps = second.has_windows or (not first.has_windows and first.is_fixed and not second.is_fixed)
    a, b = (second, first) if swaps else (first, second)
    if (
        a.has_windows and b.tensor.is_quantized
    ):  # No convolution takes quantized weights as they are.
        b = b.with_tensor(Lazy(b.tensor.shape, folded(b.tensor.expr, b.tensor.shape)))
    problem = Contraction(a, b, tuple(loops), rank, op.body.element, swaps, precision)
    has_filters = problem.has_columns and problem.channel is not None
    return _without_idle_taps(problem) if has_filters else problem
