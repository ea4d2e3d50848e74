"""Brings an expression into memory, in as few kernels as possible."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_ir.size import product
from torchlin_schedule.emitting.executables import Program
from torchlin_schedule.graph.expression import (
    Buffer,
    Expr,
    Load,
    load,
    loads,
    nodes,
    replaced,
    viewed,
    waiting,
)
from torchlin_schedule.graph.job import Epilogue
from torchlin_schedule.graph.layout import Shape, View, coarsened, common_runs, estimate, refined
from torchlin_schedule.kernels.elementwise import Part, emit_parts
from torchlin_schedule.kernels.reduction import emit_reduction


def new_tensor(element: str, view: View) -> Load:
    """A dense ``view`` of a buffer that a kernel is about to fill."""
    return load(Buffer(element, product(view.shape)), view)


def finish(program: Program, expr: Expr) -> None:
    """Runs every job that ``expr`` waits for, with no epilogue."""
    for leaf in waiting(expr):
        if (job := leaf.buffer.job) is not None:
            result = Expr("argument", job.element)
            with job.location:
                out = load(leaf.buffer, View.dense(job.shape, job.order))
                job.emit(program, Epilogue(result, result, out))


def _fuse(program: Program, shape: Shape, expr: Expr) -> Load | None:
    """Runs ``expr`` as the epilogue of the latest job that it waits for, if that is possible."""
    pending = waiting(expr)
    if not pending:
        return None
    anchor = max(pending, key=lambda leaf: leaf.buffer.job.serial if leaf.buffer.job else 0)
    own = [leaf for leaf in pending if leaf.buffer is anchor.buffer]
    job, runs = anchor.buffer.job, common_runs(shape, [leaf.view for leaf in loads(expr)])
    if job is None or runs is None or any(leaf.view != anchor.view for leaf in own):
        return None
    order = refined(anchor.view, runs).order()
    if refined(anchor.view, runs).grouped([order]) != View.dense([anchor.buffer.size]):
        return None

    def as_job_sees(view: View) -> View | None:
        nested = refined(view, runs).grouped([order]).reshaped([job.shape[n] for n in job.order])
        if nested is None or len(nested.axes[-1]) > 1:
            return None
        return nested.permuted(job.order.index(axis) for axis in range(len(job.order)))

    result = Expr("argument", job.element)
    rest = viewed(replaced(expr, dict.fromkeys(own, result)), as_job_sees)
    if rest is None:
        return None
    finish(program, rest)
    out = new_tensor(expr.element, View.dense(job.shape, job.order))
    with job.location:
        job.emit(program, Epilogue(rest, result, out))
    return out.through(anchor.view)


def _layout_like_inputs(shape: Shape, expr: Expr) -> View:
    """A dense layout in the axis order of the largest input, so that both are read in sequence."""
    views = [leaf.view for leaf in loads(expr) if leaf.buffer.array is None]
    runs = common_runs(shape, [leaf.view for leaf in loads(expr)])
    if not views or runs is None:
        return View.dense(shape)

    def reach(view: View) -> tuple[int, bool]:
        sizes = (run.size for axis in view.axes for run in axis if run.stride != 0)
        return estimate(product(sizes)), view != View.dense(shape)

    lead = refined(max(views, key=reach), runs)
    if not all(lead.varies(n) or size == 1 for n, size in enumerate(lead.shape)):
        return View.dense(shape)
    return coarsened(View.dense(lead.shape, lead.order()), runs)


def store(program: Program, shape: Shape, expr: Expr) -> Load:
    """``expr``, which has no reduction, in memory in whatever layout is cheapest."""
    if not isinstance(expr, Load) and (fused := _fuse(program, shape, expr)) is not None:
        return fused
    finish(program, expr)
    if isinstance(expr, Load):
        return expr
    out = new_tensor(expr.element, _layout_like_inputs(shape, expr))
    emit_parts(program, "elementwise", [Part(expr, out)])
    return out


def store_in_order(program: Program, shape: Shape, expr: Expr, order: Sequence[int]) -> Load:
    """``expr`` in a dense buffer of its own size, with its axes nested in ``order``."""
    view = View.dense(shape, order)
    if waiting(expr) or common_runs(shape, [view, *(leaf.view for leaf in loads(expr))]) is None:
        expr = store(program, shape, expr)
    if isinstance(expr, Load):
        if expr.view == view and expr.buffer.size == product(shape):
            return expr
        if (array := expr.array()) is not None:
            return load(Buffer.constant(array.transpose(order)), view)
        key = (expr.buffer, expr.view, view)
        if key not in program.copies:
            program.copies[key] = new_tensor(expr.element, view)
            emit_parts(program, "copy", [Part(expr, program.copies[key])])
        return program.copies[key]
    out = new_tensor(expr.element, view)
    emit_parts(program, "elementwise", [Part(expr, out)])
    return out


def with_unit_stride(program: Program, source: Load, axis: int) -> Load:
    """``source`` with ``axis`` contiguous or broadcast. Its broadcast axes are not spelled out."""
    view = source.view
    if view.is_unit(axis) or not view.varies(axis):
        return source
    rank = len(view.axes)
    real = [n for n in view.order() if view.varies(n) and n != axis % rank] + [axis % rank]
    part = source.through(view.permuted(real))
    copy = store_in_order(program, part.view.shape, part, range(len(real)))
    strides = [copy.view.stride(real.index(n)) if n in real else 0 for n in range(rank)]
    return copy.through(View.strided(view.shape, strides))


def store_reduced(
    program: Program, space: Shape, axes: Sequence[int], expr: Expr, collapsed: bool
) -> Load:
    """``expr`` reduces ``axes`` of ``space``. If ``collapsed``, it is constant along them."""
    reducing: set[Expr] = set()
    for node in nodes(expr):
        if node.op == "reduce" or reducing.intersection(node.args):
            reducing.add(node)
    inputs = dict.fromkeys(arg for node in nodes(expr) if node in reducing for arg in node.args)
    heavy = [arg for arg in inputs if arg not in reducing and waiting(arg)]
    # The smallest first, so that a larger one that contains it does not run its job again.
    stored: dict[Expr, Expr] = {}
    for arg in sorted(heavy, key=lambda arg: len(nodes(arg))):
        rest = replaced(arg, stored)
        stored[arg] = store(program, space, rest) if waiting(rest) else rest
    expr = replaced(expr, stored)
    layout = _layout_like_inputs(space, expr)
    if collapsed:
        sizes = [1 if n in axes else size for n, size in enumerate(space)]
        out = new_tensor(expr.element, View.dense(sizes, layout.order()))
        strides = [out.view.stride(n) for n in range(len(space))]
        emit_reduction(program, expr, axes, out.through(View.strided(space, strides)), True)
        return out
    out = new_tensor(expr.element, layout)
    emit_reduction(program, expr, axes, out, False)
    return out
