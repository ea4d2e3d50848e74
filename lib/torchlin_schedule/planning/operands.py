"""Gives the operands of a composite as expressions that a kernel can evaluate in vectors."""

from __future__ import annotations

from torchlin_schedule.graph.expression import Expr, Load, views
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.kernels.combiners import Combiner
from torchlin_schedule.planning import fusion
from torchlin_schedule.planning.call import Call
from torchlin_schedule.planning.values import Lazy, sliced


def over(plan: Plan, x: Lazy, space: Shape, axis: int | None = None) -> Expr:
    """Gives the start of ``x`` as an expression over ``space``, with one stride along ``axis``.

    Its axes of size 1 broadcast.
    """
    sizes = [1 if size == 1 else wanted for size, wanted in zip(x.shape, space, strict=True)]
    part = Lazy(tuple(sizes), sliced(plan, x, [0] * len(sizes), sizes, [1] * len(sizes)))
    if axis is not None and any(len(view.axes[axis]) > 1 for view in views(part.expr)):
        part = Lazy(part.shape, part.strided(plan))
    access = [{} if size == 1 else {n: 1} for n, size in enumerate(sizes)]
    return fusion.indexed(plan, part, access, space)


def contiguous(plan: Plan, vector: Lazy) -> Load:
    stored = vector.stored(plan)
    return stored if stored.view.is_unit(0) else vector.stored_in_order(plan, [0])


def combiner_of(call: Call, widens: bool = False) -> Combiner:
    """Reads the attributes ``combiner`` and ``unsigned``."""
    return Combiner(call.settings["combiner"], call.element(0), call.settings["unsigned"], widens)
