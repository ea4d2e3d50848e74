"""Lets a job write straight into the padded tensor that is the only use of its result."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.job import FusedJob
from torchlin_schedule.graph.layout import View, common_runs, refined
from torchlin_schedule.graph.plan import Item, Step, at
from torchlin_schedule.graph.traits import Pointwise
from torchlin_schedule.kernels.elementwise import elementwise_step


def _place(run: FusedJob, source: Load, target: Load) -> Load | None:
    """Finds where a copy from ``source`` to ``target`` puts the job's result, if it takes all."""
    job = run.job
    runs = common_runs(source.view.shape, [source.view, target.view])
    if runs is None or run.epilogue.out.view != job.view:
        return None
    order = refined(source.view, runs).order()
    if refined(source.view, runs).grouped([order]) != View.dense([source.buffer.size]):
        return None
    view = job.in_own_axes(refined(target.view, runs).grouped([order]))
    return target.through(view) if view is not None and view.is_unit(job.order[-1]) else None


def into_padding(run: FusedJob, users: Sequence[Item], later: list[Item]) -> FusedJob:
    """Gives ``run`` its new place. The step among ``later`` then only writes the border."""
    pad = users[0] if len(users) == 1 else None
    buffer = run.epilogue.out.buffer
    if not isinstance(pad, Step) or pad.kind != "pad" or pad not in later:
        return run
    if not isinstance(pad.kernel, Pointwise):  # Its border comes from the job's result.
        return run
    *border, inside = pad.kernel.stores()
    if not border or not isinstance(inside.expr, Load) or inside.expr.buffer is not buffer:
        return run
    place = _place(run, inside.expr, inside.out)
    if place is None:
        return run
    with at(pad.place):
        later[later.index(pad)] = elementwise_step("pad", border)
    return FusedJob(run.job, dataclasses.replace(run.epilogue, out=place))
