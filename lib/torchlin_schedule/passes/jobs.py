"""Turns the jobs of a plan into steps, so that none is computed twice."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from torchlin_ir.constants import Array
from torchlin_schedule.graph.expression import Buffer, Load, new_tensor, replaced
from torchlin_schedule.graph.job import FusedJob, Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue, Store
from torchlin_schedule.graph.plan import Body, Function, Item, at
from torchlin_schedule.graph.zeros import rectified
from torchlin_schedule.kernels.elementwise import elementwise_step
from torchlin_schedule.machine import Machine
from torchlin_schedule.options import ScheduleOptions
from torchlin_schedule.passes.padding import into_padding


def compute_once(body: Body) -> None:
    """Stores a job bare if it is wanted with several epilogues, which then become steps."""
    runs = Counter(item.job for item in body.items if isinstance(item, FusedJob))
    bare: dict[Job, Load] = {}
    items: list[Item] = []
    for item in body.items:
        if not isinstance(item, FusedJob) or runs[item.job] == 1:
            items.append(item)
            continue
        job = item.job
        epilogue = item.epilogue
        if job not in bare:
            bare[job] = new_tensor(job.element, job.view)
            items.append(FusedJob(job, Epilogue(epilogue.result, epilogue.result, bare[job])))
        with at(job.place):
            part = Store(replaced(epilogue.expr, {epilogue.result: bare[job]}), epilogue.out)
            items.append(elementwise_step("elementwise", [part]))
    body.items = items


def choose_kernels(
    functions: Sequence[Function],
    machine: Machine,
    options: ScheduleOptions,
    defer: Callable[[Array], Array],
) -> JobContext:
    """Chooses each job's tiles and blocks, and packs its weights."""
    bodies = [body for function in functions for body in function.body.nested()]
    for body in bodies:
        compute_once(body)
    runs = (item for body in bodies for item in body.items if isinstance(item, FusedJob))
    uses = Counter(run.job.weights_key for run in runs)
    sparse = rectified(item for function in functions for item in function.body.walk())
    context = JobContext(machine, options, uses, sparse, defer)

    users: defaultdict[object, list[Item]] = defaultdict(list)
    for body in reversed(bodies):  # From the end, so that a job knows what reads its result.
        for value in body.results:
            users[value].append(Item())  # Whatever follows the body.
        later: list[Item] = []
        for item in reversed(body.items):
            steps: Sequence[Item] = [item]
            if isinstance(item, FusedJob):
                run = into_padding(item, users[item.epilogue.out.buffer], later)
                with at(run.job.place):
                    steps = run.job.steps(run.epilogue, context)
            for step in reversed(steps):
                later.append(step)
                for buffer in {x for x in step.uses() if isinstance(x, Buffer)}:
                    users[buffer].append(step)
        body.items = later[::-1]
    return context
