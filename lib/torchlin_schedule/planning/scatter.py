"""Plans a scatter as writes in place."""

from __future__ import annotations

from dataclasses import replace

from torchlin_ir.size import Size, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, nodes, regrouped, views
from torchlin_schedule.graph.layout import View
from torchlin_schedule.kernels.scatter import Scatter, scatter_step
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.movement import as_own, overwritten
from torchlin_schedule.planning.operands import combiner_of, over
from torchlin_schedule.planning.values import Lazy


def _operands(call: Call, axis: int) -> tuple[list[Size], Expr, Expr]:
    """Gives the shape of all the updates, and their keys and values over that."""
    x, indices, updates = map(call.tensor, range(3))
    space = [
        size if n in call.settings["shared"] else minimum(size, indices.shape[n])
        for n, size in enumerate(x.shape)
    ]
    space[axis] = indices.shape[axis]
    if len(nodes(indices.expr)) > tuning.SHORT_INDEX:  # The kernel computes one at a time.
        indices.stored(call.plan)
    return space, over(call.plan, indices, space), over(call.plan, updates, space)


def _scatter(call: Call) -> list[Lazy]:
    axis = call.settings["axis"]
    x = call.tensor(0)
    space, keys, values = _operands(call, axis)
    every = [*views(keys), *views(values)]

    # Along an axis where nothing varies, as in the counts of a mean, one element stands for all.
    alike = [
        n
        for n, size in enumerate(x.shape)
        if x.is_constant and n != axis and space[n] == size
        if not any(view.varies(n) for view in [*every, *views(x.expr)])
    ]
    if alike:
        thin = tuple(1 if n in alike else size for n, size in enumerate(x.shape))
        out = as_own(call.scope, Lazy(thin, over(call.plan, x, thin)))
    else:
        out = overwritten(call.scope, call.op.operands[0])

    corner = [1 if n in alike else size for n, size in enumerate(space)]
    corner[axis] = x.shape[axis]
    changed = out.view.sliced([0] * len(corner), corner, [1] * len(corner))
    assert changed is not None
    order = [n for n in changed.order() if corner[n] != 1]
    is_row = bool(order) and order[-1] != axis and changed.is_unit(order[-1])
    last = order[-1:] if is_row and all(len(v.axes[order[-1]]) <= 1 for v in every) else []

    def grouped(view: View) -> View:
        return view.grouped([[n for n in order if n not in (axis, *last)], [axis], last])

    combiner = None if call.settings["combiner"] == "replace" else combiner_of(call)
    places = out.through(grouped(changed))
    kernel = Scatter(space[axis], regrouped(keys, grouped), None, places, combiner)
    if combiner is not None and not call.settings["include_old"]:
        call.plan.add(scatter_step(kernel))
    call.plan.add(scatter_step(replace(kernel, updates=regrouped(values, grouped))))
    strides = [out.view.stride(n) for n in range(len(corner))]
    return [Lazy(x.shape, out.through(View.strided(x.shape, strides)))]


COMPOSITES: dict[str, CompositePlanner] = {"scatter": _scatter}
