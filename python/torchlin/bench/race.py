"""Starts the contenders, checks their results, and times them."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torchlin.bench import contenders
from torchlin.bench.report import OURS, Benchmark, Entry
from torchlin.bench.timing import interleave
from torchlin.bench.workload import Runner, Workload
from torchlin.checking.compare import describe, rms_error
from torchlin.checking.modes import EXACT, MODES, Mode
from torchlin.checking.progress import status_line
from torchlin.errors import ModelError, UsageError
from torchlin.frontends import framework_of
from torchlin.runtime import CompiledModel
from torchlin.runtime.devices import check_threads
from torchlin.system.host import usable_cores

_NOTE_LENGTH = 200


def workload_of(model: Any, args: Sequence[Any], folder: Path) -> Workload:
    if framework_of(model) != "torch":
        return Workload(model, args, folder)
    try:
        from torchlin.bench.torch_workload import TorchWorkload
    except ModuleNotFoundError as error:
        raise ModelError(f"{error}: install torchlin with the extra [torch]") from None
    return TorchWorkload(model, args, folder)


def race(
    workload: Workload,
    starters: Mapping[str, Callable[[], Runner]],
    seconds: float,
    show: Callable[[str], None] = lambda _: None,
) -> list[Entry]:
    """An entry for each starter. Only the first may fail with an exception: others leave a note."""
    entries: list[Entry] = []
    first: list[Any] = []
    calls = {}
    for name, start in starters.items():
        show(f"starting {name}")
        try:
            runner = start()
            results = runner.arrays(runner.call())
            first = first if entries else results
            verdict = workload.judge(results, runner.mode)
            entries.append(Entry(name, *verdict, error=rms_error(results, first)))
            calls[name] = runner.call
        except Exception as error:
            if not entries:
                raise
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            entries.append(Entry(name, None, reason[:_NOTE_LENGTH]))
    latencies = interleave(calls, seconds, show)
    for entry in entries:
        entry.latency = latencies.get(entry.name)
    return entries


def _started(workload: Workload, model: CompiledModel, mode: Mode) -> Runner:
    return dataclasses.replace(workload.runner(model), mode=mode)


def _race_modes(
    workload: Workload, threads: int, seconds: float, show: Callable[[str], None]
) -> list[Entry]:
    sizes = {}

    def start(mode: Mode) -> Runner:
        model = workload.compile(threads, mode)
        model.save(path := workload.folder / "model.vmfb")
        sizes[str(mode)] = path.stat().st_size
        return _started(workload, model, mode)

    entries = race(workload, {str(x): functools.partial(start, x) for x in MODES}, seconds, show)
    for entry in entries:
        entry.file_bytes = sizes.get(entry.name)
    return entries


def bench(
    model: Any,
    args: Any = (),
    *,
    threads: int | None = None,
    against: Sequence[str] | None = None,
    precision: str = "highest",
    quantize: str | None = None,
    precisions: bool = False,
    profile: bool = False,
    seconds: float = 2.0,
) -> Benchmark:
    """Times ``model`` on torchlin and on the contenders ``against``: by default, all installed.

    Without ``args`` it takes the model's example inputs, or seeded ones. Each contender is timed
    for about ``seconds``. ``profile`` adds torchlin's time for each layer. ``precision`` and
    ``quantize`` are for torchlin alone. With ``precisions``, its modes are the contenders.
    """
    check_threads(threads)
    if not 0 <= seconds < math.inf:
        raise UsageError(f"seconds must be 0 or more, not {seconds}")
    mode = Mode(precision, quantize)
    if precisions and (mode != EXACT or against or profile):
        raise UsageError(
            "precisions compares all of torchlin's modes, and nothing else: "
            "leave out precision, quantize, against and profile"
        )
    count, framework = threads or usable_cores(), framework_of(model)
    names = contenders.choose(against, framework)
    with contextlib.ExitStack() as stack:
        show = stack.enter_context(status_line())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="torchlin-")))
        show("running the reference")
        workload = workload_of(model, args if isinstance(args, (tuple, list)) else [args], folder)
        if framework == "torch":
            stack.enter_context(contenders.torch_threads(count))
        ours = functools.cache(lambda: _started(workload, workload.compile(count, mode), mode))
        starters: dict[str, Callable[[], Runner]] = {OURS: ours}
        for name in names:
            starters[name] = functools.partial(contenders.CONTENDERS[name].start, workload, count)
        if precisions:
            entries = _race_modes(workload, count, seconds, show)
        else:
            entries = race(workload, starters, seconds, show)
        layers = []
        if profile:
            from torchlin.bench.profile import profile as time_layers

            show("timing each layer")
            layers = time_layers(*workload.profiled(), count, ours().call, mode)
    title = os.fspath(model) if isinstance(model, (str, os.PathLike)) else type(model).__name__
    inputs = list(map(describe, workload.inputs))
    return Benchmark(title, inputs, count, entries, layers, None if precisions else str(mode))
