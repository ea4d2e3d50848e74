"""Modules compiled by ``torchlin.compile``, with no ONNX file between, beside eager PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

import torchlin
from benchmarks.harness.modes import MODES
from benchmarks.harness.racing import Pace, Starters, race
from benchmarks.harness.records import MEDIUM, OURS, Case, Race
from benchmarks.harness.reference import Reference
from benchmarks.harness.section import Section, Settings
from benchmarks.models.building import Example
from benchmarks.models.images import resnet50
from benchmarks.models.text import minilm
from benchmarks.models.transcriber import Transcriber
from torchlin.bench.workload import Runner
from torchlin.checking.torch_subject import as_arrays

_PACE = Pace(rounds=7, turn_seconds=0.06)


@dataclass(frozen=True)
class _Work:
    eager: Callable[[], Any]
    #: Gives torchlin's call, on so many threads.
    compiled: Callable[[int], Callable[[], Any]]


def _module(build: Callable[[], Example], is_dynamic: bool = False) -> _Work:
    module, inputs = build()
    if is_dynamic:
        axes = {0: torch.export.Dim("batch", max=64), 1: torch.export.Dim("length", max=512)}
        examples = tuple(x.repeat(2, 1) for x in inputs)
        program = torch.export.export(module, examples, dynamic_shapes=[axes] * len(inputs))
    else:
        program = torch.export.export(module, inputs)
    return _Work(
        partial(module, *inputs),
        lambda threads: partial(torchlin.compile(program, threads=threads), *inputs),
    )


def _minilm_in_bf16() -> Example:
    module, inputs = minilm()
    return module.to(torch.bfloat16), inputs


def _transcription() -> _Work:
    transcriber = Transcriber()

    def compiled(threads: int) -> Callable[[], Any]:
        transcribe = transcriber.compiled(threads)
        return lambda: np.array(transcribe())

    return _Work(lambda: np.array(transcriber.eager()), compiled)


_WORK: dict[str, tuple[str, Callable[[], _Work]]] = {
    "resnet50": ("ResNet-50", partial(_module, resnet50)),
    "minilm": ("all-MiniLM-L6-v2, on 128 tokens", partial(_module, minilm)),
    "minilm_dynamic": (
        "The same, compiled once for any batch and length",
        partial(_module, minilm, is_dynamic=True),
    ),
    "minilm_bf16": ("all-MiniLM-L6-v2 in bf16", partial(_module, _minilm_in_bf16)),
    "transcription": ("whisper-tiny writes a sentence down, through a session", _transcription),
}


@torch.no_grad()
def measure(name: str, settings: Settings) -> list[Race]:
    work = _WORK[name][1]()
    expected = as_arrays(work.eager())
    if expected[0].dtype.name == "bfloat16":
        reference = Reference.roughly(expected, MODES[MEDIUM].bound)
    else:
        reference = Reference.within(expected, rtol=1e-3, atol=1e-3)
    races = []
    for threads in settings.threads:
        torch.set_num_threads(threads)
        starters: Starters = {OURS: partial(Runner, work.compiled(threads), as_arrays)}
        if settings.has_peers:
            starters["eager"] = partial(Runner, work.eager, as_arrays)
        races.append(race(starters, reference, _PACE.times(settings.effort), threads))
    return races


_CASES = {name: Case("exported", about, name) for name, (about, _) in _WORK.items()}
SECTION = Section(_CASES, measure, patience=120)
