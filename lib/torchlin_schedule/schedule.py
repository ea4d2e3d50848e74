"""The schedule's entry point."""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_schedule.emitting.executables import Dispatch, Program
from torchlin_schedule.machine import Machine
from torchlin_schedule.planning.planner import Planner


def schedule_cpu(
    module: ir.Operation, machine: Machine, winograd: bool = True, timed: bool = False
) -> list[Dispatch]:
    """Rewrites the functions of ``module`` in place, and lists the kernel runs that they now make.

    If ``timed``, each run also reads a clock; ``Dispatch.clock`` holds the readings.
    """
    program = Program(module, machine, winograd, timed)
    module.context.allow_unregistered_dialects = True
    with module.context, ir.Location.unknown():
        for function in emit.operations(module.regions[0].blocks[0]):
            if function.name == "func.func" and len(function.regions[0].blocks) == 1:
                Planner(program, function.regions[0].blocks[0]).run()
    return program.dispatches
