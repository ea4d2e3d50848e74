"""Brings an expression into memory, in as few kernels as possible."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from torchlin_ir.size import bounds, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import (
    Buffer,
    Expr,
    Leaf,
    Load,
    load,
    loads,
    new_tensor,
    nodes,
    regrouped,
    replaced,
    row_axis,
    viewed,
    views,
    waiting,
)
from torchlin_schedule.graph.job import FusedJob, Job
from torchlin_schedule.graph.kernel import Epilogue, Store
from torchlin_schedule.graph.layout import Shape, View, coarsened, common_runs, estimate, refined
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.kernels.elementwise import elementwise_step
from torchlin_schedule.kernels.reduction import RowReduction, reduction_step


def is_regular(shape: Shape, expr: Expr) -> bool:
    """Tells whether one nest of loops can walk all the views of ``expr``."""
    return common_runs(shape, views(expr)) is not None


def write_parts(plan: Plan, kind: str, parts: Sequence[Store]) -> None:
    """Adds the steps that store ``parts``.

    Each expression is regular, and each ``out`` has one stride along each axis.
    """
    if not parts:
        return
    needed = [part for part in parts if bounds(product(part.out.view.shape))[1] > 0]
    needed = needed or [parts[0]]  # Even an empty buffer needs a step that defines it.
    for first in range(0, len(needed), tuning.MOST_PARTS):
        plan.add(elementwise_step(kind, needed[first : first + tuning.MOST_PARTS]))


def job_of(leaf: Load) -> Job:
    assert isinstance(leaf.buffer.job, Job)
    return leaf.buffer.job


def finish(plan: Plan, expr: Expr) -> None:
    """Runs every job that ``expr`` waits for, with no epilogue."""
    for leaf in waiting(expr):
        if leaf.buffer.job is not None:
            job = job_of(leaf)
            result = Expr("argument", leaf.element)
            plan.add(FusedJob(job, Epilogue(result, result, load(leaf.buffer, job.view))))
            leaf.buffer.job = None


def latest(expr: Expr) -> Load | None:
    """Finds the load of the job that can take ``expr`` as its epilogue."""
    return max(waiting(expr), key=lambda leaf: job_of(leaf).serial, default=None)


def fuse(plan: Plan, shape: Shape, expr: Expr, into: Load | None = None) -> Load | None:
    """Runs ``expr`` as the epilogue of the latest job that it waits for, if that is possible."""
    anchor = latest(expr)
    if anchor is None:
        return None
    own = [leaf for leaf in waiting(expr) if leaf.buffer is anchor.buffer]
    job = job_of(anchor)
    runs = common_runs(shape, views(expr))
    if runs is None or any(leaf.view != anchor.view for leaf in own):
        return None
    order = refined(anchor.view, runs).order()
    if refined(anchor.view, runs).grouped([order]) != View.dense([anchor.buffer.size]):
        return None

    def as_job_sees(view: View) -> View | None:
        return job.in_own_axes(refined(view, runs).grouped([order]))

    result = Expr("argument", job.element)
    rest = viewed(replaced(expr, dict.fromkeys(own, result)), as_job_sees)
    place = job.view if into is None else as_job_sees(into.view)
    if rest is None or place is None or not place.is_unit(job.order[-1]):
        return None
    finish(plan, rest)
    out = new_tensor(expr.element, place) if into is None else into.through(place)
    plan.add(FusedJob(job, Epilogue(rest, result, out)))
    return out.through(anchor.view) if into is None else into


def layout_like_inputs(shape: Shape, expr: Expr) -> View:
    """Gives a dense layout in the largest input's axis order, so that both are read in sequence."""
    inputs = [leaf.view for leaf in loads(expr) if leaf.buffer.array is None]
    runs = common_runs(shape, views(expr))
    if not inputs or runs is None or row_axis(expr) == len(shape) - 1:
        return View.dense(shape)

    def reach(view: View) -> tuple[int, bool]:
        sizes = (run.size for axis in view.axes for run in axis if run.stride != 0)
        return estimate(product(sizes)), view != View.dense(shape)

    lead = refined(max(inputs, key=reach), runs)
    if not all(lead.varies(n) or size == 1 for n, size in enumerate(lead.shape)):
        return View.dense(shape)
    return coarsened(View.dense(lead.shape, lead.order()), runs)


def _with_long_rows(plan: Plan, shape: Shape, expr: Expr) -> Expr:
    """Spreads small operands along the two innermost axes, where only they keep those apart.

    Such are a group norm's statistics, which change every few channels.
    """
    layout = layout_like_inputs(shape, expr)
    runs = common_runs(shape, [layout, *views(expr)])
    if runs is None:
        return expr
    fine = refined(layout, runs)
    order = [n for n in fine.order() if fine.shape[n] != 1]
    if len(order) < 3 or estimate(fine.shape[order[-1]]) >= tuning.SHORT_ROW * plan.machine.lanes:
        return expr
    spread: dict[Expr, list[int]] = {}
    for leaf in nodes(expr):
        if not isinstance(leaf, Leaf):
            continue
        view = refined(leaf.view, runs)
        if len(view.grouped([order[-2:]]).axes[0]) > 1:
            spread[leaf] = [n for n in order if view.varies(n) or n in order[-2:]]
            repeats = product(fine.shape[n] for n in order if n not in spread[leaf])
            if not isinstance(leaf, Load) or estimate(repeats) < tuning.WORTH_SPREADING:
                return expr
    changes: dict[Expr, Expr] = {}
    for leaf, axes in spread.items():
        assert isinstance(leaf, Load)
        part = leaf.through(refined(leaf.view, runs).permuted(axes))
        copy = store_in_order(plan, part.view.shape, part, range(len(axes)))
        strides = [
            copy.view.stride(axes.index(n)) if n in axes else 0 for n in range(len(fine.axes))
        ]
        changes[leaf] = copy.through(coarsened(View.strided(fine.shape, strides), runs))
    return replaced(expr, changes)


def _store_plain(plan: Plan, shape: Shape, expr: Expr) -> Load:
    """Stores ``expr`` in an elementwise step.

    Along an axis where nothing varies, one element is stored.
    """
    everywhere = any(node.op == "extract" for node in nodes(expr))
    kept = [n for n in range(len(shape)) if everywhere or any(v.varies(n) for v in views(expr))]
    if len(kept) < len(shape):
        expr = regrouped(expr, lambda view: view.permuted(kept))
    sizes = [shape[n] for n in kept]
    expr = _with_long_rows(plan, sizes, expr)
    out = new_tensor(expr.element, layout_like_inputs(sizes, expr))
    plan.add(elementwise_step("elementwise", [Store(expr, out)]))
    spread = View.strided(shape, [0] * len(shape)).axes
    axes = (out.view.axes[kept.index(n)] if n in kept else spread[n] for n in range(len(shape)))
    return out.through(View(tuple(axes)))


def _with_stored(plan: Plan, shape: Shape, expr: Expr) -> Expr:
    """Lets ``expr`` read from memory those parts of it that a job has written."""
    rest = replaced(expr, plan.stored)
    return rest if is_regular(shape, rest) else expr


def store(plan: Plan, shape: Shape, expr: Expr) -> Load:
    """Stores ``expr``, which has no reduction, in whatever layout is cheapest."""
    if isinstance(expr, Load):
        finish(plan, expr)
        return expr
    waits = bool(waiting(expr))
    rest = _with_stored(plan, shape, expr) if waits else expr
    if isinstance(rest, Load):
        return store(plan, shape, rest)
    out = fuse(plan, shape, rest)
    if out is None:
        finish(plan, rest)
        out = _store_plain(plan, shape, rest)
    if waits:
        plan.stored[expr] = out
    return out


def store_in_order(plan: Plan, shape: Shape, expr: Expr, order: Sequence[int]) -> Load:
    """Stores ``expr`` in a dense buffer of its own size, with its axes nested in ``order``."""
    view = View.dense(shape, order)
    if waiting(expr):
        expr = store(plan, shape, expr)
    if not isinstance(expr, Load):
        out = new_tensor(expr.element, view)
        plan.add(elementwise_step("elementwise", [Store(expr, out)]))
        return out
    if expr.view == view and expr.buffer.size == product(shape):
        return expr
    key = (expr.buffer, expr.view, view)
    size = product(shape)
    if key not in plan.copies:
        array = (
            expr.array()
            if bounds(size)[1] <= max(estimate(expr.buffer.size), tuning.MOST_BROADCAST_ELEMENTS)
            else None
        )
        if array is not None:
            plan.copies[key] = load(Buffer.constant(array.transpose(order)), view)
        else:
            plan.copies[key] = new_tensor(expr.element, view)
            plan.add(elementwise_step("copy", [Store(expr, plan.copies[key])]))
    return plan.copies[key]


def with_unit_stride(plan: Plan, source: Load, axis: int) -> Load:
    """Gives ``source`` with ``axis`` contiguous or broadcast.

    Its broadcast axes are not spelled out.
    """
    view = source.view
    if view.is_unit(axis) or not view.varies(axis):
        return source
    rank = len(view.axes)
    real = [n for n in view.order() if view.varies(n) and n != axis % rank] + [axis % rank]
    part = source.through(view.permuted(real))
    copy = store_in_order(plan, part.view.shape, part, range(len(real)))
    strides = [copy.view.stride(real.index(n)) if n in real else 0 for n in range(rank)]
    return copy.through(View.strided(view.shape, strides))


def without_jobs(plan: Plan, space: Shape, expr: Expr) -> Expr:
    """Runs the jobs that ``expr`` waits for. What comes before its reductions is their epilogue."""
    reducing: set[Expr] = set()
    for node in nodes(expr):
        if node.op == "reduce" or reducing.intersection(node.args):
            reducing.add(node)
    inputs = dict.fromkeys(arg for node in nodes(expr) if node in reducing for arg in node.args)
    heavy = [arg for arg in inputs if arg not in reducing and waiting(arg)]
    # The smallest first, so that a larger one that contains it does not run its job again.
    for arg in sorted(heavy, key=lambda arg: len(nodes(arg))):
        if waiting(_with_stored(plan, space, arg)):
            store(plan, space, arg.args[0] if arg.op == "arith.extf" else arg)
    expr = replaced(expr, {arg: _with_stored(plan, space, arg) for arg in heavy})
    finish(plan, expr)
    return expr


def _add_reduction(plan: Plan, expr: Expr, axes: Sequence[int], out: Load) -> None:
    """Adds the step, and lets it store the statistics of its rows, as training wants of a norm."""
    step = reduction_step(plan.machine, expr, axes, out, None)
    plan.add(step)
    statistics: list[Store] = []

    def store_too(part: Store) -> None:
        nonlocal step
        statistics.append(part)
        longer = reduction_step(plan.machine, expr, axes, out, None, statistics)
        number = plan.items.index(step)
        step = plan.items[number] = replace(longer, place=step.place)

    if isinstance(step.kernel, RowReduction):
        plan.statistics |= dict.fromkeys(nodes(expr), store_too)


def store_reduced(
    plan: Plan, space: Shape, axes: Sequence[int], expr: Expr, collapsed: bool
) -> Load:
    """Stores ``expr``, which reduces ``axes`` of ``space``.

    If ``collapsed``, it is constant along them.
    """
    store_too = plan.statistics.get(expr) if collapsed else None
    if store_too is None:
        expr = _with_long_rows(plan, space, without_jobs(plan, space, expr))
    layout = layout_like_inputs(space, expr)
    if collapsed:
        sizes = [1 if n in axes else size for n, size in enumerate(space)]
        out = new_tensor(expr.element, View.dense(sizes, layout.order()))
        strides = [out.view.stride(n) for n in range(len(space))]
        spread = View.strided(space, strides)
        if store_too is None:
            plan.add(reduction_step(plan.machine, expr, axes, out, spread))
        else:
            store_too(Store(expr, out.through(spread)))
        return out
    out = new_tensor(expr.element, layout)
    _add_reduction(plan, expr, axes, out)
    return out
