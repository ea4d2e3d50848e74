"""``torch.compile`` with torchlin, beside eager PyTorch and Inductor.

Each contender has a process of its own, so that they compile at the same time, and so that its
peak memory is its own. They take turns, and their results are checked against eager's.
"""

from __future__ import annotations

import multiprocessing
import os
import resource
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch
import torch._inductor.compile_fx
import transformers

from benchmarks.harness.modes import MODES
from benchmarks.harness.racing import Pace, reason, take_turns, turn
from benchmarks.harness.records import HIGH, MEDIUM, OURS, Case, Entry, Race
from benchmarks.harness.section import Section, Settings
from benchmarks.models import decoder, steps
from torchlin.bench.timing import wait_until_idle
from torchlin.errors import FallbackWarning

_PACE = Pace(rounds=5, turn_seconds=0.12, most_seconds=10)


@dataclass(frozen=True)
class _Job:
    case: Case
    work: Callable[[steps.Compile], steps.Work]
    tolerance: float = 1e-3
    #: Beside torchlin and eager mode.
    others: tuple[str, ...] = ("inductor",)


_bert_mini = partial(steps.bert_training, layers=4, width=256)
_JOBS = {
    "train_bert_base": _Job(
        Case("training", "BERT-base with AdamW, on 8 x 128 tokens; seeded weights", "bert_base"),
        partial(steps.bert_training, layers=12, width=768),
        others=("inductor", HIGH),
    ),
    "train_bert_mini": _Job(Case("training", "BERT-mini, likewise", "bert_mini"), _bert_mini),
    "train_bert_mini_no_dropout": _Job(
        Case("training", "BERT-mini, without dropout", "bert_mini"),
        partial(_bert_mini, has_dropout=False),
    ),
    "train_bert_mini_autocast": _Job(
        Case("autocast", "BERT-mini, under autocast to bf16", "bert_mini"),
        partial(_bert_mini, autocast=True),
        tolerance=MODES[MEDIUM].bound,
        others=(),
    ),
    "train_resnet18": _Job(
        Case(
            "training", "ResNet-18 with SGD, on 8 images of 128 x 128; seeded weights", "resnet18"
        ),
        steps.resnet_training,
        # A rounding that flips one ReLU shows in the gradients, with Inductor as with torchlin.
        tolerance=3e-2,
    ),
    "generate_distilgpt2": _Job(
        Case("inference", "transformers' `generate` of 24 tokens by DistilGPT2", "distilgpt2"),
        partial(steps.generation, repository="distilbert/distilgpt2"),
    ),
    "generate_smollm2": _Job(
        Case("inference", "The same by SmolLM2-135M", "smollm2"),
        partial(steps.generation, repository=decoder.REPO),
    ),
    "resnet18": _Job(
        Case("inference", "ResNet-18 on one image; seeded weights", "resnet18"),
        partial(steps.resnet_inference, layout=torch.contiguous_format),
    ),
    "resnet18_channels_last": _Job(
        Case("inference", "The same with channels last", "resnet18"),
        partial(steps.resnet_inference, layout=torch.channels_last),
    ),
}


def _compiler(backend: str) -> steps.Compile:
    if backend in MODES:
        return partial(torch.compile, backend=OURS, options=MODES[backend].options)
    return (lambda x: x) if backend == "eager" else partial(torch.compile, backend=backend)


def _start(
    name: str, backend: str, threads: int, settings: Settings
) -> tuple[steps.Work, list[Any]]:
    """Compiles a job and warms it up. Gives it with its first results."""
    cache = settings.models / "inductor" / f"threads_{threads}"  # Its code holds their number.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    torch._inductor.config.freezing = backend == "inductor"
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    warnings.simplefilter("error", FallbackWarning)
    transformers.logging.set_verbosity_error()
    work = _JOBS[name].work(_compiler(backend))
    results = [x.detach().numpy() for x in work.check()]
    return work, results


def _serve(pipe: Connection, start: Callable[[], tuple[steps.Work, list[Any]]]) -> None:
    """Sends its first results, then takes a turn for each number of seconds that it gets."""
    try:
        work, results = start()
    except Exception as error:
        pipe.send(reason(error))
        return
    pipe.send(len(results))
    while results:
        pipe.send(results.pop(0))
    while (seconds := pipe.recv()) is not None:
        taken = turn(work.step, seconds)
        wait_until_idle()
        pipe.send(taken)
    pipe.send(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)


class _Contender:
    def __init__(self, name: str, backend: str, threads: int, settings: Settings) -> None:
        # A daemon may have no children. These die with their parent's process group.
        multiprocessing.current_process().daemon = False
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        start = partial(_start, name, backend, threads, settings)
        self._process = context.Process(target=_serve, args=(theirs, start))
        self._process.start()
        theirs.close()

    def first_results(self) -> list[Any]:
        if isinstance(count := self._pipe.recv(), str):
            raise RuntimeError(count)
        return [self._pipe.recv() for _ in range(count)]

    def turn(self, seconds: float) -> float:
        self._pipe.send(seconds)
        return self._pipe.recv()

    def finish(self) -> int:
        """Ends the process, and gives its peak memory."""
        self._pipe.send(None)
        peak = self._pipe.recv()
        self._process.join()
        return peak


def _judge(got: Sequence[Any], expected: Sequence[Any], tolerance: float) -> Entry:
    """Judges by the worst tensor's relative error. One near 0 is measured by the largest."""
    floor = 1e-3 * max(map(np.linalg.norm, expected))
    pairs = zip(got, expected, strict=True)
    errors = [np.linalg.norm(a - b) / max(np.linalg.norm(b), floor) for a, b in pairs]
    error = float(np.max(errors))
    return Entry(error=error, fault="" if error < tolerance else f"wrong: its error is {error:.2g}")


def _race(name: str, threads: int, settings: Settings) -> Race:
    backends = [OURS, *_JOBS[name].others] if settings.has_peers else [OURS]
    contenders = {x: _Contender(name, x, threads, settings) for x in ["eager", *backends]}
    expected = contenders["eager"].first_results()
    entries = {"eager": Entry()}
    for backend in backends:
        try:
            got = contenders[backend].first_results()
        except (RuntimeError, EOFError) as error:
            entries[backend] = Entry(fault=f"failed: {reason(error)}")
            del contenders[backend]
        else:
            tolerance = MODES[backend].bound if backend in MODES else _JOBS[name].tolerance
            entries[backend] = _judge(got, expected, tolerance)
    if not settings.has_peers:
        contenders.pop("eager").finish()
        del entries["eager"]
    pace = _PACE.times(settings.effort)
    turns = {backend: partial(each.turn, pace.turn_seconds) for backend, each in contenders.items()}
    for warm_up in turns.values():
        warm_up()
    for backend, seconds in take_turns(turns, pace, threads).items():
        entries[backend].seconds = seconds
    for backend, contender in contenders.items():
        entries[backend].peak_bytes = contender.finish()
    return Race(threads, entries)


def prepare(name: str, settings: Settings) -> None:
    """Has Inductor build its C++ ahead, which takes it minutes."""
    has_inductor = settings.has_peers and "inductor" in _JOBS[name].others
    for threads in settings.threads if has_inductor else ():
        if not (done := settings.models / "inductor" / f"{name}_{threads}.complete").exists():
            contender = _Contender(name, "inductor", threads, settings)
            contender.first_results()
            contender.finish()
            done.touch()


def measure(name: str, settings: Settings) -> list[Race]:
    return [_race(name, threads, settings) for threads in settings.threads]


_CASES = {name: job.case for name, job in _JOBS.items()}
SECTION = Section(_CASES, measure, patience=420, prepare=prepare)
