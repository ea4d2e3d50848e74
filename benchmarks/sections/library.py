"""A model as a shared library: its speed beside Python's, and a new process's first answer."""

from __future__ import annotations

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness.libraries import Library
from benchmarks.harness.racing import Pace, Starters, race, take_turns
from benchmarks.harness.records import AFTER_IMPORTS, FIRST_ANSWER, LIBRARY, OURS, Entry, Race
from benchmarks.harness.section import Section, Settings
from benchmarks.models.catalogue import CASES
from benchmarks.models.files import ModelFiles
from benchmarks.sections import inference
from torchlin.bench.workload import Runner

_PACE = Pace(rounds=15, turn_seconds=0.1)
_STARTS = Pace(rounds=5)
_CLASSIFIER = "resnet50"
_EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "classify.c"
#: Prints the seconds that it takes after its imports, and then ends at once.
_PEER = """
import os, sys, time, numpy, onnxruntime
started, options = time.perf_counter(), onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[2])
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {session.get_inputs()[0].name: numpy.ones((1, 3, 224, 224), "f")})
print(time.perf_counter() - started, flush=True)
os._exit(0)
"""


def _library(name: str, settings: Settings) -> Path:
    return settings.scratch / f"{name}-library" / "net.so"


def _build(name: str, settings: Settings) -> None:
    from torchlin.cli.commands import run_command

    inference.build(name, settings)
    (path := _library(name, settings)).parent.mkdir(exist_ok=True)
    if run_command(["compile", str(ModelFiles(settings.models, name).model), "-o", str(path)]):
        raise RuntimeError("the library did not compile")
    if name == _CLASSIFIER:
        command = ["cc", "-O2", "-I.", _EXAMPLE, path.name, "-Wl,-rpath,$ORIGIN", "-o", "classify"]
        subprocess.run(command, cwd=path.parent, check=True)
        pixels = np.random.default_rng(0).bytes(224 * 224 * 3)
        path.with_name("image.ppm").write_bytes(b"P6\n224 224\n255\n" + pixels)


def _timed(*command: object) -> tuple[float, bytes]:
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return time.perf_counter() - started, done.stdout


def _first_answer(library: Path, source: Path, threads: int, settings: Settings) -> Race:
    files = map(library.with_name, ("classify", "image.ppm"))
    turns = {LIBRARY: partial(_timed, *files, threads)}
    if settings.has_peers:
        turns["onnxruntime"] = partial(_timed, sys.executable, "-c", _PEER, source, threads)
    outcomes = take_turns(turns, _STARTS.times(settings.effort), 1)
    entries = {name: Entry([seconds for seconds, _ in each]) for name, each in outcomes.items()}
    if settings.has_peers:
        entries[AFTER_IMPORTS] = Entry([float(said) for _, said in outcomes["onnxruntime"]])
    return Race(threads, entries, FIRST_ANSWER)


def measure(name: str, settings: Settings) -> list[Race]:
    files, path = ModelFiles(settings.models, name), _library(name, settings)
    work = files.with_inputs()

    def on_library(threads: int) -> Runner:
        return Runner(partial(Library(path).open(threads), *work.inputs))

    races = []
    for threads in settings.threads:
        starters: Starters = {
            OURS: partial(work.on_torchlin, settings.compiled(name), threads),
            LIBRARY: partial(on_library, threads),
        }
        races.append(race(starters, files.reference(), _PACE.times(settings.effort), threads))
        if name == _CLASSIFIER:
            races.append(_first_answer(path, files.model, threads, settings))
    return races


SECTION = Section(
    {name: CASES[name] for name in (_CLASSIFIER, "minilm")},
    measure,
    patience=120,
    prepare=inference.prepare,
    build=_build,
)
