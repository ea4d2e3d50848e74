"""Modules that time their own kernels."""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.executables import Dispatch, Program
from torchlin_schedule.emitting.kernel import Kernel
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.machine import Machine
from torchlin_schedule.schedule import schedule_cpu

_CHAINS = 12
_STEPS = 1_000_000


def _return_clocks(function: ir.Operation, dispatches: list[Dispatch]) -> list[Dispatch]:
    """Adds the readings of the dispatches outside any loop or branch to the results."""
    block = function.regions[0].blocks[0]
    timed = [
        d for d in dispatches if d.clock is not None and d.clock.owner.operation.block == block
    ]
    old = emit.operations(block)[-1]
    results: list[ir.Value] = [*old.operands, *(dispatch.clock for dispatch in timed)]
    with ir.InsertionPoint(old):
        emit.op("func.return", results)
    old.erase()
    kind = ir.FunctionType.get([a.type for a in block.arguments], [x.type for x in results])
    function.attributes["function_type"] = ir.TypeAttr.get(kind)
    for name in "res_attrs", "torchlin.interface":
        if name in function.attributes:
            del function.attributes[name]
    return timed


def schedule_timed(module: ir.Operation, machine: Machine, winograd: bool = True) -> list[Dispatch]:
    """Schedules ``module``, whose ``main`` then also returns the clock of each dispatch listed."""
    dispatches = schedule_cpu(module, machine, winograd, timed=True)
    with module.context, ir.Location.unknown():
        return _return_clocks(ir.SymbolTable(module)["main"].operation, dispatches)


def peak_module(machine: Machine) -> tuple[ir.Module, int]:
    """A module that does nothing but multiply and add in registers, and its number of flops.

    Its ``main`` takes an f32 vector of one element, so that IREE cannot run it ahead of time. It
    returns the sums, and the clock before and after.
    """
    seed, out = Buffer("f32", 1), Buffer("f32", _CHAINS * machine.lanes)

    def body(kernel: Kernel) -> None:
        first = kernel.memory(seed).load(0, machine.lanes, stride=0)
        start = [vector.add(first, n) for n in range(_CHAINS)]
        sums = kernel.fold(
            0, _STEPS, start, lambda _, each: [vector.fma(x, 0.999, 0.001) for x in each]
        )
        for n, x in enumerate(sums):
            kernel.memory(out).store(n * machine.lanes, x)

    with emit.new_context() as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            main = emit.op("func.func", regions=1, sym_name=ir.StringAttr.get("main"))
        program = Program(module.operation, machine, winograd=False, timed=True)
        with emit.body(main, [ir.RankedTensorType.get([1], emit.type_("f32"))]) as (seed.value,):
            program.run("peak", 1, out, body)
            emit.op("func.return", [out.value])
        _return_clocks(main, program.dispatches)
    return module, 2 * _STEPS * _CHAINS * machine.lanes
