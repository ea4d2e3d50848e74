"""Time for each layer, measured inside a run of the whole model.

Each kernel reads the processor's clock as its tasks start and end. So a layer is timed with the
caches in the state that the layers before it leave.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchlin.api import compile_lowered, lower
from torchlin.system.targets import find_target
from torchlin_conversion.report import place
from torchlin_schedule.machine import Machine
from torchlin_schedule.timing import peak_module, schedule_timed

_RUNS = 9


@dataclass(frozen=True)
class Layer:
    #: The user's Python line or the ONNX node's name, of the op that the kernel is built around.
    name: str
    kind: str
    seconds: float
    #: The arithmetic of the plain algorithm. Winograd and 8-bit kernels can so exceed the peak.
    flops: int
    #: ``flops`` over what the threads could do in ``seconds`` at their f32 peak.
    peak_share: float


def _calibrate(machine: Machine) -> tuple[float, float]:
    """The seconds in a tick of the clock, and one core's flops a second."""
    module, flops = peak_module(machine)
    model = compile_lowered(module, threads=1, schedule=False)
    seed = np.ones(1, np.float32)
    first, started = model(seed)[1][1], time.perf_counter()
    clocks = [model(seed)[1] for _ in range(5 * _RUNS)]
    tick = (time.perf_counter() - started) / float(clocks[-1][1] - first)
    return tick, flops / (tick * min(float(clock[1] - clock[0]) for clock in clocks))


def _flat(value: Any) -> Iterator[Any]:
    if isinstance(value, (tuple, list, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _flat(item)
    elif hasattr(value, "shape"):
        yield value


def profile(model: Any, args: Any, threads: int, plain: Callable[[], object]) -> list[Layer]:
    """The median time of each kernel in order, and last the time outside all of them.

    ``plain`` calls the model as it is usually compiled, without the cost of returning the clocks.
    """
    machine = Machine.with_features(find_target("cpu").features)
    tick, peak = _calibrate(machine)
    peak *= threads
    module = lower(model, args)
    dispatches = schedule_timed(module.operation, machine)
    names = [place(dispatch.location) for dispatch in dispatches]
    compiled, inputs = compile_lowered(module, threads=threads, schedule=False), list(_flat(args))
    runs = []
    for _ in range(1 + _RUNS):
        plain()  # Refills the caches.
        started = time.perf_counter()
        plain()
        total = time.perf_counter() - started
        compiled(*inputs)
        results = compiled(*inputs)
        clocks = map(np.asarray, results[-len(dispatches) :] if dispatches else ())
        spans = [tick * float(np.ptp(clock)) if clock.size else 0.0 for clock in clocks]
        runs.append([*spans, max(total - sum(spans), 0.0)])
    *seconds, rest = map(float, np.median(runs[1:], axis=0))
    layers = []
    for name, dispatch, taken in zip(names, dispatches, seconds, strict=True):
        flops = dispatch.flops if isinstance(dispatch.flops, int) else 0
        layers.append(
            Layer(name, dispatch.kind, taken, flops, flops / peak / taken if taken else 0)
        )
    return [*layers, Layer("(the rest)", "IREE's own kernels and the call", rest, 0, 0.0)]
