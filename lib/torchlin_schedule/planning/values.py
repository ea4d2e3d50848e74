"""What the schedule knows about each tensor of a block, and how that becomes memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from torchlin_ir.size import Size, bounds, maximum, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import (
    Expr,
    Leaf,
    Load,
    literal,
    new_tensor,
    nodes,
    viewed,
    views,
    waiting,
)
from torchlin_schedule.graph.folding import folded, is_foldable, widens_bytes
from torchlin_schedule.graph.kernel import Store
from torchlin_schedule.graph.layout import Shape, View, nesting
from torchlin_schedule.graph.plan import Plan, at, here
from torchlin_schedule.planning.storage import (
    fuse,
    latest,
    layout_like_inputs,
    store,
    store_in_order,
    store_reduced,
    write_parts,
)


@dataclass(frozen=True)
class Reduction:
    """The "reduce" nodes of an expression combine along ``axes`` of ``space``."""

    space: tuple[Size, ...]
    axes: tuple[int, ...]
    place: str = field(default_factory=here, compare=False)

    @property
    def kept(self) -> list[int]:
        """Lists the other axes, less those of size 1."""
        return [n for n, size in enumerate(self.space) if n not in self.axes and size != 1]


@dataclass(frozen=True)
class Border:
    """Padding: a smaller tensor at ``before``, with ``fill`` around it. It may be cut short."""

    before: tuple[Size, ...]
    #: An expression if it is known only at run time.
    fill: float | Expr


@dataclass(eq=False)
class Lazy:
    """A tensor that may not have been computed yet.

    The loads of ``expr`` are views of ``shape``, with two exceptions. With a ``border``, ``expr``
    is a load of the tensor inside. If ``collapsed``, they are views of the reduction's space,
    ``expr`` is constant along the reduced axes, and ``shape`` is any arrangement of the others.
    """

    shape: tuple[Size, ...]
    expr: Expr
    reduction: Reduction | None = None
    collapsed: bool = False
    border: Border | None = None
    #: Names the kernel that stores it, unless that is built around a job or a reduction.
    place: str = field(default_factory=here)

    @property
    def is_constant(self) -> bool:
        return (
            isinstance(self.expr, Load) and not self.border and self.expr.buffer.array is not None
        )

    @property
    def is_quantized(self) -> bool:
        """Tells whether it is constant, but kept as the bytes that it is computed from."""
        return widens_bytes(self.expr)

    @property
    def is_short_and_foldable(self) -> bool:
        """Tells whether it is still to be computed, though it is small and reads no input."""
        if isinstance(self.expr, Load) or not is_foldable(self.expr):
            return False
        return bounds(product(self.shape))[1] <= tuning.MOST_FOLDED_POSITIONS

    @property
    def is_rounded(self) -> bool:
        """Tells whether it is bytes times a scale for each row, found by reducing that row."""
        expr = self.expr
        reduces_rows = self.reduction and self.reduction.axes == (len(self.shape) - 1,)
        if not reduces_rows or self.collapsed or expr.op != "arith.mulf":
            return False
        numbers, scale = expr.args
        if numbers.op != "arith.sitofp" or numbers.args[0].element != "i8":
            return False
        totals = [node for node in nodes(scale) if node.op == "reduce"]
        varies = any(isinstance(x, Leaf) and x.view.varies(-1) for x in nodes(scale, totals))
        return not varies and all(len(view.axes[-1]) <= 1 for view in views(expr))

    def become(self, stored: Load) -> Load:
        """Notes that the tensor is now in memory, as ``stored``."""
        self.expr = stored
        self.reduction = None
        self.collapsed = False
        self.border = None
        return stored

    def stored(self, plan: Plan) -> Load:
        """Computes the tensor, if that is still to be done, in the cheapest layout."""
        if self.border is not None:
            assert isinstance(self.expr, Load)
            return self.become(self._padded(plan, self.expr.view.order()))
        if self.is_quantized:
            return self.become(folded(self.expr, self.shape))
        if self.reduction is None:
            with at(self.place):
                return self.become(store(plan, self.shape, self.expr))
        space, axes = self.reduction.space, self.reduction.axes
        with at(self.reduction.place):
            result = store_reduced(plan, space, axes, self.expr, self.collapsed)
        return self.become(reshaped(plan, result, self.shape))

    def stored_in_order(self, plan: Plan, order: Sequence[int]) -> Load:
        """Stores the tensor in a dense buffer, with its axes nested in ``order``."""
        if self.border is not None:
            return self.become(self._padded(plan, order))
        if waiting(self.expr) and self.likely_view() != (view := View.dense(self.shape, order)):
            self.stored_into(plan, new_tensor(self.expr.element, view))
        if self.reduction is not None or waiting(self.expr) or self.is_quantized:
            self.stored(plan)
        with at(self.place):
            result = store_in_order(plan, self.shape, self.expr, order)
        return result if isinstance(self.expr, Load) else self.become(result)

    def strided(self, plan: Plan) -> Load:
        """Stores the tensor with one stride along each axis, and channels last if they were."""
        stored = self.stored(plan)
        return stored if stored.view.is_strided else self.stored_in_order(plan, stored.view.order())

    def share(self, plan: Plan) -> None:
        """Prepares the tensor for several users. GEMMs take quantized bytes as they are."""
        if self.border is None and not self.is_quantized and not self.is_rounded:
            self.stored(plan)

    def likely_view(self) -> View:
        """Tells how the tensor would lie if it were stored now, and stores nothing."""
        if self.collapsed:
            return View.dense(self.shape)
        lead = latest(self.expr) or self.expr
        return lead.view if isinstance(lead, Load) else layout_like_inputs(self.shape, lead)

    def order(self, plan: Plan) -> Sequence[int]:
        """Gives the order of its axes in which the tensor is cheapest to write."""
        if self.border or self.reduction:
            self.stored(plan)
        steps = (
            [run.stride for run in axis if run.stride != 0] for axis in self.likely_view().axes
        )
        keys = [max(map(nesting, each), default=nesting(0)) for each in steps]
        return sorted(range(len(keys)), key=keys.__getitem__)

    def stored_into(self, plan: Plan, place: Load) -> bool:
        """Lets the job that the tensor waits for write it to ``place``, if it can."""
        if self.border or self.reduction or place.view.shape != self.shape:
            return False
        if fuse(plan, self.shape, self.expr, place) is None:
            return False
        plan.stored[self.expr] = place
        self.become(place)
        return True

    def plain(self, plan: Plan) -> Expr:
        """Gives an expression over ``shape`` that has no reduction, and waits for no job."""
        if self.border or self.reduction or waiting(self.expr):
            return self.stored(plan)
        return self.expr

    def _padded(self, plan: Plan, order: Sequence[int]) -> Load:
        """Stores the tensor with its border, and with its axes nested in ``order``."""
        assert isinstance(self.expr, Load) and self.border is not None
        inner = self.expr
        fill = self.border.fill
        fill = fill if isinstance(fill, Expr) else literal(fill, inner.element)
        out = new_tensor(inner.element, View.dense(self.shape, order))
        ones = [1] * len(self.shape)
        starts: list[Size] = [0] * len(self.shape)
        sizes = list(self.shape)
        parts = []

        def add(expr: Expr, axis: int, start: Size, size: Size) -> None:
            corner = [*starts[:axis], start, *starts[axis + 1 :]]
            extent = [*sizes[:axis], size, *sizes[axis + 1 :]]
            view = out.view.sliced(corner, extent, ones) if size != 0 else None
            if view is not None:
                parts.append(Store(expr, out.through(view)))

        for axis in order:
            start = minimum(self.border.before[axis], self.shape[axis])
            size = minimum(inner.view.shape[axis], maximum(self.shape[axis] - start, 0))
            add(fill, axis, 0, start)
            add(fill, axis, start + size, self.shape[axis] - start - size)
            starts[axis], sizes[axis] = start, size
        if 0 not in sizes:
            kept = sliced(plan, Lazy(inner.view.shape, inner), [0] * len(sizes), sizes, ones)
            add(kept, 0, starts[0], sizes[0])
        write_parts(plan, "pad", parts or [Store(fill, out)])
        return out


def reshaped(plan: Plan, source: Load, shape: Shape) -> Load:
    """Gives ``source`` in another shape, copied only if no view can express that."""
    view = source.view.reshaped(shape)
    if view is not None:
        return source.through(view)
    dense = store_in_order(plan, source.view.shape, source, range(len(source.view.axes)))
    return dense.through(View.dense(shape))


def sliced(plan: Plan, source: Lazy, starts: Shape, sizes: Shape, steps: Shape) -> Expr:
    def cut(view: View) -> View | None:
        return view.sliced(starts, sizes, steps)

    result = viewed(source.plain(plan), cut)
    if result is None:
        result = viewed(source.strided(plan), cut)
    assert result is not None
    return result
