"""Compiles a lowered graph to a function on tensors, whose results have storage of their own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch_mlir import ir

from torchlin import api
from torchlin.compiler.build import compile_module
from torchlin.compiler.dump import NO_DUMP
from torchlin.compiler.objects import objects_for
from torchlin.compiler.options import compile_options
from torchlin.compiler.reflection import signature_of
from torchlin.compiler.scheduling import planned
from torchlin.dynamo.direct import DirectFunction, Order, new_seed
from torchlin.dynamo.lending import lent
from torchlin.runtime.devices import check_threads
from torchlin.runtime.model import reseed
from torchlin.system.locks import Mutex
from torchlin_conversion.builders.random import counters
from torchlin_schedule.emitting.executables import code_module
from torchlin_schedule.machine import Machine


class RuntimeFunction:
    """Runs on IREE's runtime and its threads, as what the schedule has no part in must."""

    def __init__(self, module: ir.Module, orders: Sequence[Order], **options: Any) -> None:
        self._orders, self._draws = orders, bool(counters(module.operation))
        self._model = api.compile_lowered(module, **options)
        self._turn = Mutex()
        self.signature = self._model.signature

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        given = list(map(lent, inputs, self._orders))
        results = self._turn.run(self._draw, given) if self._draws else self._model(*given)
        return [x.clone() if isinstance(x, torch.Tensor) else x for x in results]

    def _draw(self, given: Sequence[Any]) -> Any:
        reseed(self._model, new_seed())
        return self._model(*given)


def compiled(
    module: ir.Module, orders: Sequence[Order], threads: int | None = None, **given: Any
) -> DirectFunction | RuntimeFunction:
    """``orders`` has the transposition with which the module takes each input, if any."""
    check_threads(threads)
    options = compile_options("cpu", **given)
    target = options.target
    machine, signature = Machine.with_features(target.features), signature_of(module)
    plan = planned(module.operation, machine, options.schedule) if options.schedule else None
    if plan is None or set(plan.functions[0].state) - {*counters(module.operation)}:
        return RuntimeFunction(module, orders, threads=threads, **given)
    (function,) = plan.functions
    with objects_for(target, NO_DUMP) as library:
        code = code_module(machine, function, plan.weights, library)
    return DirectFunction(compile_module(code), function, plan.weights, signature, orders, threads)
