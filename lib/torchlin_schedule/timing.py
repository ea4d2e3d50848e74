"""A module that measures the processor's peak, for profiles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_schedule.graph.expression import Load, new_tensor
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Body, Function, Port, Step, Weights
from torchlin_schedule.machine import Machine
from torchlin_schedule.schedule import Schedule
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import fma, full

#: Independent accumulators, enough to hide the latency of a multiply-add.
_CHAINS = 12
#: Enough for the start of the step not to count.
_STEPS = 1_000_000


@dataclass(frozen=True)
class _Peak(Kernel):
    out: Load

    def task(self, k: KernelBuilder) -> None:
        width = k.machine.lanes
        chains = k.vars(full(2 + n, width) for n in range(_CHAINS))
        for _ in k.range(_STEPS):
            for chain in chains:
                chain.value = fma(chain.value, 0.999, 0.001)
        for n, chain in enumerate(chains):
            k.tensor(self.out).store(Lanes(n * width, width), chain.value)


def one_step_module(
    machine: Machine, kind: str, kernel_for: Callable[[Load], Kernel], shape: Sequence[int]
) -> tuple[ir.Module, Schedule]:
    """Makes a module with no inputs, and its plan: one task that fills an f32 result."""
    out = new_tensor("f32", View.dense(shape))
    step = Step(kind, kernel_for(out), [out], 1)
    main = Function("main", Body([], [step], []), [], [Port(out.buffer, tuple(shape), True)], {})
    with emit.new_context(), ir.Location.unknown():
        module = ir.Module.create()
        result_type = ir.RankedTensorType.get(list(shape), emit.type_("f32"))
        signature = ir.FunctionType.get([], [result_type])
        with ir.InsertionPoint(module.body):
            name = ir.StringAttr.get("main")
            emit.op("func.func", regions=1, sym_name=name, function_type=ir.TypeAttr.get(signature))
    return module, Schedule(machine, [main], Weights({}, 0))


def peak_module(machine: Machine) -> tuple[ir.Module, Schedule]:
    """Makes a module and its plan: one step, which only multiplies and adds in registers."""
    size = _CHAINS * machine.lanes
    module, schedule = one_step_module(machine, "peak", _Peak, [size])
    schedule.steps[0].flops = 2 * _STEPS * size
    return module, schedule
