"""Starts the contenders, checks their results, and times them."""

from __future__ import annotations

import contextlib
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
from torchlin.checking.compare import describe
from torchlin.checking.progress import status_line
from torchlin.errors import ModelError, UsageError
from torchlin.frontends import framework_of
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
    entries, calls = [], {}
    for name, start in starters.items():
        show(f"starting {name}")
        try:
            runner = start()
            entries.append(Entry(name, *workload.judge(runner.arrays(runner.call()))))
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


def bench(
    model: Any,
    args: Any = (),
    *,
    threads: int | None = None,
    against: Sequence[str] | None = None,
    profile: bool = False,
    seconds: float = 2.0,
) -> Benchmark:
    """Times ``model`` on torchlin and on the contenders ``against``: by default, all installed.

    Without ``args`` it takes the model's example inputs, or seeded ones. Each contender is timed
    for about ``seconds``. ``profile`` adds torchlin's time for each layer.
    """
    check_threads(threads)
    if not 0 <= seconds < math.inf:
        raise UsageError(f"seconds must be 0 or more, not {seconds}")
    count, framework = threads or usable_cores(), framework_of(model)
    names = contenders.choose(against, framework)
    with contextlib.ExitStack() as stack:
        show = stack.enter_context(status_line())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="torchlin-")))
        show("running the reference")
        workload = workload_of(model, args if isinstance(args, (tuple, list)) else [args], folder)
        if framework == "torch":
            stack.enter_context(contenders.torch_threads(count))
        ours = functools.cache(lambda: workload.runner(workload.compile(count)))
        starters: dict[str, Callable[[], Runner]] = {OURS: ours}
        for name in names:
            starters[name] = functools.partial(contenders.CONTENDERS[name].start, workload, count)
        entries, layers = race(workload, starters, seconds, show), []
        if profile:
            from torchlin.bench.profile import profile as time_layers

            show("timing each layer")
            layers = time_layers(*workload.profiled(), count, ours().call)
    title = os.fspath(model) if isinstance(model, (str, os.PathLike)) else type(model).__name__
    return Benchmark(title, list(map(describe, workload.inputs)), count, entries, layers)
