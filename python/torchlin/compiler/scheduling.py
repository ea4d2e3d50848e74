"""Applies the CPU schedule to a module: plans it, and replaces its functions by machine code."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from torch_mlir import ir

from torchlin.compiler import progress
from torchlin.compiler.dump import NO_DUMP, Dump
from torchlin.compiler.objects import objects_for
from torchlin.errors import CompileError
from torchlin.system.targets import Target
from torchlin_conversion.foreign import normalize
from torchlin_conversion.iree_faults.lifting import lift_guards
from torchlin_conversion.iree_faults.long_sums import widen_for_schedule
from torchlin_conversion.report import printable
from torchlin_ir.constants import Array
from torchlin_ir.float_mode import default_float_mode
from torchlin_ir.modules import archived_sizes
from torchlin_ir.names import UNKNOWN_PLACE
from torchlin_schedule.machine import Machine
from torchlin_schedule.options import DEFAULTS, ScheduleOptions
from torchlin_schedule.passes.oversized import oversized
from torchlin_schedule.reading.values import Unsupported
from torchlin_schedule.schedule import Schedule, emit_schedule, plan_cpu

#: The model's own values for the weights that are in an archive, by name. They guide choices.
Samples = Mapping[str, Array] | None
#: On a scheduled module: the architecture and the features that its code needs.
_NEEDS = "torchlin.needs"


def _plan(
    module: ir.Operation, machine: Machine, options: ScheduleOptions, samples: Samples
) -> Schedule:
    try:
        return plan_cpu(module, machine, options, samples)
    except Unsupported as error:
        where = "" if error.place in ("", UNKNOWN_PLACE) else f" at {error.place}"
        refusal = printable(f"the CPU schedule cannot take {error}{where}")
        hint = "hint: schedule=False, or --no-schedule, leaves the whole model to IREE's compiler"
        raise CompileError(f"{refusal}\n  {hint}") from None


@default_float_mode()
def planned(
    module: ir.Operation,
    machine: Machine,
    options: ScheduleOptions = DEFAULTS,
    samples: Samples = None,
) -> Schedule:
    """Plans ``module``, or refuses it with what no kernel does."""
    progress.stage("planning")
    lift_guards(module)
    normalize(module, for_schedule=True)
    widen_for_schedule(module)
    schedule = _plan(module, machine, options, samples)
    for message in oversized(schedule.functions, schedule.weights):
        warnings.warn(message, stacklevel=1)
    return schedule


@default_float_mode()
def planned_for(
    module: ir.Operation, target: Target, options: ScheduleOptions, samples: Samples = None
) -> Schedule:
    """Plans ``module`` for ``target`` and its better ones.

    All read the weights of the best, unless each packs its own from an archive.
    """
    machines = [Machine.with_features(each.features) for each in (target, *target.better)]
    if target.better and not archived_sizes(module):
        machines = [replace(machine, leader=machines[-1]) for machine in machines]
    schedule = planned(module, machines.pop(), options, samples)
    for machine in reversed(machines):
        schedule = _plan(module, machine, options, samples).before(schedule)
    return schedule


def apply_schedule(
    module: ir.Operation,
    schedule: Schedule,
    target: Target,
    dump: Dump = NO_DUMP,
    timed: bool = False,
    stand_in: int = 0,
) -> None:
    with ExitStack() as stack:
        library = stack.enter_context(objects_for(target, dump))
        better = [stack.enter_context(objects_for(each, NO_DUMP)) for each in target.better]
        emit_schedule(module, schedule, library, timed, stand_in, better)
    if schedule.functions:
        needs = " ".join([target.architecture, *target.required_features])
        module.attributes[_NEEDS] = ir.StringAttr.get(needs, module.context)


def check_target(module: ir.Operation, target: Target) -> None:
    """Refuses to put the code of a scheduled module into a file for a CPU that cannot run it."""
    if not target.is_cpu:
        raise CompileError(f"the module is scheduled for a CPU, and not for {target.name}")
    if target.better:
        raise CompileError("the module is scheduled for one CPU already, and not for several")
    needs = module.attributes[_NEEDS].value.split() if _NEEDS in module.attributes else []
    if missing := [name for name in needs if name not in (target.architecture, *target.features)]:
        raise CompileError(
            f"the module is scheduled for a CPU with {', '.join(missing)}: not {target.name}"
        )
