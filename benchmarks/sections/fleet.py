"""Files for four CPUs, and files whose weights are in an archive, beside the usual ones."""

from __future__ import annotations

import operator
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torchlin
from benchmarks.harness.racing import Pace, take_turns, turn
from benchmarks.harness.records import INT8, OURS, Case
from benchmarks.harness.section import Section, Settings
from benchmarks.models.files import ModelFiles
from torchlin.artifact import Artifact
from torchlin.bench.workload import Runner
from torchlin.system.archives import Archive

_PACE = Pace(rounds=7, turn_seconds=0.06)
_LEAST = "x86-64-v3"
#: The target of each file. The list is the one that the docs recommend.
_TARGETS = {"usual": "cpu", "least": _LEAST, "fleet": f"{_LEAST},x86-64-v4,cascadelake,znver4"}
#: The module whose weights are in an archive.
_SMALL = "small"
_LOADS = Pace(rounds=5)
#: Each figure is the speed of the second kind of file over that of the first.
_RACES = (
    ("speed over usual", "usual", "fleet"),
    ("speed over least", "least", "fleet"),
    ("speed with an archive", "usual", _SMALL),
)
#: The model of each case, and its ``quantize``.
_MODELS = {
    "resnet50": ("resnet50", None),
    "resnet50_int8": ("resnet50_int8", None),
    "minilm": ("minilm", None),
    "minilm_int8": ("minilm", "int8"),
}


def _files(name: str, settings: Settings) -> ModelFiles:
    return ModelFiles(settings.models, _MODELS[name][0])


def _compiled(name: str, kind: str, settings: Settings) -> Path:
    return settings.compiled(f"fleet/{name}/{kind}")


def _archive(name: str, settings: Settings) -> Path:
    return _compiled(name, _SMALL, settings).with_suffix(".irpa")


def prepare(name: str, settings: Settings) -> None:
    _files(name, settings).prepare()


def build(name: str, settings: Settings) -> None:
    source, quantize = _files(name, settings).model, _MODELS[name][1]
    for kind, target in _TARGETS.items():
        compiled = torchlin.compile(source, target=target, quantize=quantize, threads=1)
        compiled.save(_compiled(name, kind, settings))
    small = torchlin.compile(source, quantize=quantize, threads=1, weights=_archive(name, settings))
    small.save(_compiled(name, _SMALL, settings))


def _seconds_to_load(path: Path, weights: Path | None) -> float:
    start = time.perf_counter()
    model = torchlin.load(path, threads=1, weights=weights)
    seconds = time.perf_counter() - start
    del model  # Freeing it is not timed.
    return seconds


def measure(name: str, settings: Settings) -> dict[str, float]:
    """Gives the bytes of each file, the speeds over those of the usual files, and times to load."""
    files = _files(name, settings)
    inputs = files.with_inputs().inputs
    paths = {kind: _compiled(name, kind, settings) for kind in (*_TARGETS, _SMALL)}
    archive = _archive(name, settings)
    reference = files.reference()
    runtime = INT8 if _MODELS[name][1] else OURS

    def checked_turn(kind: str, as_least: bool) -> Callable[[], float]:
        artifact = Artifact.read(paths[kind])
        if kind == _SMALL:
            artifact.attach(Archive.read(archive))
        if as_least:
            artifact.target_number = 0
        runner = Runner(partial(torchlin.CompiledModel(artifact, threads=1), *inputs))
        if fault := reference.judge(runtime, runner.arrays(runner.call())).fault:
            raise RuntimeError(f"{kind}: {fault}")
        return partial(turn, runner.call, pace.turn_seconds)

    pace = _PACE.times(settings.effort)
    figures: dict[str, float] = {f"{kind} bytes": x.stat().st_size for kind, x in paths.items()}
    figures["archive bytes"] = archive.stat().st_size
    for figure, base, other in _RACES:
        turns = {each: checked_turn(each, base == "least") for each in (base, other)}
        theirs, ours = take_turns(turns, pace, threads=1).values()
        figures[figure] = statistics.median(map(operator.truediv, theirs, ours))
    loads = {
        "usual": partial(_seconds_to_load, paths["usual"], None),
        _SMALL: partial(_seconds_to_load, paths[_SMALL], archive),
    }
    for kind, seconds in take_turns(loads, _LOADS.times(settings.effort), threads=1).items():
        figures[f"{kind} load"] = statistics.median(seconds)
    return figures


CASES = {name: Case("fleet", name, model) for name, (model, _) in _MODELS.items()}
SECTION = Section(CASES, measure, patience=300, prepare=prepare, build=build)
