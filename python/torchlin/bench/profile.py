"""Time for each layer, measured inside a run of the whole model.

The program reads the processor's clock around each kernel, and sums over the turns of a loop. So
a layer is timed with the caches in the state that the layers before it leave.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchlin.api import compile_lowered, lower
from torchlin.checking.modes import EXACT, Mode
from torchlin.compiler.options import schedule_options
from torchlin.compiler.scheduling import apply_schedule, planned
from torchlin.system.targets import find_target
from torchlin_schedule.machine import Machine
from torchlin_schedule.timing import peak_module

_RUNS = 9


@dataclass(frozen=True)
class Layer:
    #: The user's Python line or the ONNX node's name, of the op that the kernel is built around.
    name: str
    kind: str
    seconds: float
    #: The arithmetic of the plain algorithm. Winograd and narrow types can so exceed the peak.
    flops: int
    #: ``flops`` over what the threads could do in ``seconds`` at their f32 peak.
    peak_share: float


def _calibrate(machine: Machine) -> tuple[float, float]:
    """The seconds in a tick of the clock, and one core's flops a second."""
    module, schedule = peak_module(machine)
    apply_schedule(module.operation, schedule, find_target("cpu"), timed=True)
    model = compile_lowered(module, threads=1)
    model()
    started = time.perf_counter()
    clocks = np.array([model()[1] for _ in range(5 * _RUNS)])
    tick = (time.perf_counter() - started) / float(clocks[:, 0].sum())
    return tick, float(clocks[0, 1] / (tick * clocks[:, 0].min()))


def _flat(value: Any) -> Iterator[Any]:
    if isinstance(value, (tuple, list, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _flat(item)
    elif hasattr(value, "shape"):
        yield value


def profile(
    model: Any, args: Any, threads: int, plain: Callable[[], object], mode: Mode = EXACT
) -> list[Layer]:
    """The median time of each kernel in order, and last the time outside all of them.

    ``plain`` calls the model as it is usually compiled, without the cost of returning the clocks.
    """
    machine = Machine.with_features(find_target("cpu").features)
    tick, peak = _calibrate(machine)
    peak *= threads
    module = lower(model, args, guards=False)
    schedule = planned(module.operation, machine, schedule_options(**mode.keywords))
    if not (steps := [step for f in schedule.functions if f.name == "main" for step in f.steps]):
        return []
    apply_schedule(module.operation, schedule, find_target("cpu"), timed=True)
    compiled, inputs = compile_lowered(module, threads=threads), list(_flat(args))
    runs = []
    for _ in range(1 + _RUNS):
        plain()  # Refills the caches.
        started = time.perf_counter()
        plain()
        total = time.perf_counter() - started
        compiled(*inputs)
        ticks, flops = np.asarray(compiled(*inputs)[-1]).reshape(-1, 2).T
        runs.append([*(tick * ticks), max(total - tick * ticks.sum(), 0.0)])
    *seconds, rest = map(float, np.median(runs[1:], axis=0))
    layers = [
        Layer(step.place, step.kind, taken, int(count), count / peak / taken if taken else 0)
        for step, taken, count in zip(steps, seconds, flops, strict=True)
    ]
    return [*layers, Layer("(the rest)", "sizes, loops and the call", rest, 0, 0.0)]
