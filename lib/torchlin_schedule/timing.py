"""A module that measures the processor's peak, for profiles."""

from __future__ import annotations

from dataclasses import dataclass

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel
from torchlin_schedule.graph.expression import Buffer, new_tensor
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Body, Function, Port, Step, Weights
from torchlin_schedule.machine import Machine
from torchlin_schedule.schedule import Schedule

_CHAINS = 12
_STEPS = 1_000_000


@dataclass(frozen=True)
class _Peak:
    out: Buffer

    def task(self, kernel: Kernel) -> None:
        width = kernel.machine.lanes
        start = [vector.splat(n, width) for n in range(2, 2 + _CHAINS)]
        sums = kernel.fold(
            0, _STEPS, start, lambda _, xs: [vector.fma(x, 0.999, 0.001) for x in xs]
        )
        for n, x in enumerate(sums):
            kernel.memory(self.out).store(n * width, x)


def peak_module(machine: Machine) -> tuple[ir.Module, Schedule]:
    """A module and its plan: one step, which does nothing but multiply and add in registers."""
    size = _CHAINS * machine.lanes
    out = new_tensor("f32", View.dense([size]))
    step = Step("peak", _Peak(out.buffer), [out], 1, flops=2 * _STEPS * size)
    main = Function("main", Body([], [step], []), [], [Port(out.buffer, (size,), True)], {})
    with emit.new_context(), ir.Location.unknown():
        module = ir.Module.create()
        kind = ir.FunctionType.get([], [ir.RankedTensorType.get([size], emit.type_("f32"))])
        with ir.InsertionPoint(module.body):
            name = ir.StringAttr.get("main")
            emit.op("func.func", regions=1, sym_name=name, function_type=ir.TypeAttr.get(kind))
    return module, Schedule(machine, [main], Weights({}, 0), {})
