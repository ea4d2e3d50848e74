"""The speed of each model's ONNX file, beside ONNX Runtime and OpenVINO."""

from __future__ import annotations

import contextlib
import filecmp
from functools import partial

import numpy as np

import torchlin
from benchmarks.harness.modes import ModeFiles
from benchmarks.harness.peers import OnnxInputs
from benchmarks.harness.racing import Pace, Starters, race
from benchmarks.harness.records import HIGH, INT8, MEDIUM, OPENVINO_DEFAULT, OURS, Race
from benchmarks.harness.section import Section, Settings
from benchmarks.models.catalogue import CASES
from benchmarks.models.files import ModelFiles
from torchlin.bench.workload import Runner

_PACE = Pace(rounds=7, turn_seconds=0.08)
_SENTENCES = "minilm_sentences"


def prepare(name: str, settings: Settings) -> None:
    ModelFiles(settings.models, name).prepare()


def build(name: str, settings: Settings) -> None:
    if not settings.compiled(name).exists():
        source = ModelFiles(settings.models, name).model
        torchlin.compile(source, threads=1).save(settings.compiled(name))


def _modes(name: str, settings: Settings) -> list[str]:
    if not settings.has_peers or CASES[name].kind in ("int8", "selecting"):
        return []
    return [HIGH, MEDIUM, INT8] if name == _SENTENCES else [HIGH, MEDIUM]


def _mode_files(name: str, settings: Settings) -> ModeFiles:
    return ModeFiles(ModelFiles(settings.models, name).model, settings.compiled(name))


def _build_all(name: str, settings: Settings) -> None:
    build(name, settings)
    _mode_files(name, settings).build(_modes(name, settings))


def _peers(files: ModelFiles, work: OnnxInputs, threads: int) -> Starters:
    starters: Starters = {
        "onnxruntime": partial(work.on_peer, "onnxruntime", threads),
        "openvino": partial(work.on_peer, "openvino", threads),
        OPENVINO_DEFAULT: partial(work.on_peer, "openvino", threads, precision=None),
    }
    if files.optimized.exists():
        fused = OnnxInputs(files.optimized, work.inputs)
        starters["onnxruntime, optimized"] = partial(fused.on_peer, "onnxruntime", threads)
    return starters


def _least_cosine(got: np.ndarray, expected: np.ndarray, mask: np.ndarray) -> float:
    """Of the sentences' embeddings, which are the means over their tokens."""
    a, b = (np.einsum("stc,st->sc", states, mask) for states in (got, expected))
    return float(np.min((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)))


def measure(name: str, settings: Settings) -> list[Race]:
    files = ModelFiles(settings.models, name)
    work = files.with_inputs()
    reference = files.reference()
    compiled = _mode_files(name, settings)
    modes = _modes(name, settings)

    def start(mode: str, threads: int) -> Runner:
        return work.on_torchlin(compiled[mode], threads)

    def results_of(mode: str) -> list[np.ndarray]:
        runner = start(mode, max(settings.threads))
        return runner.arrays(runner.call())

    # "high" stands for an equal "medium", unless its narrower bound leaves it without a time.
    is_twin = False
    with contextlib.suppress(Exception):  # The race records a mode that fails.
        if modes and filecmp.cmp(compiled[HIGH], compiled[MEDIUM], shallow=False):
            is_twin = not reference.judge(HIGH, results_of(HIGH)).fault
    if is_twin:
        modes.remove(MEDIUM)
    races = []
    for threads in settings.threads:
        starters: Starters = {OURS: partial(work.on_torchlin, settings.compiled(name), threads)}
        starters |= {mode: partial(start, mode, threads) for mode in modes}
        if settings.has_peers:
            starters |= _peers(files, work, threads)
        races.append(race(starters, reference, _PACE.times(settings.effort), threads))
        entries = races[-1].entries
        if is_twin:
            entries[MEDIUM] = entries[HIGH]
        if INT8 in entries and entries[INT8].error is not None:
            mask = work.inputs[1]
            entries[INT8].cosine = _least_cosine(results_of(INT8)[0], reference.expected[0], mask)
    return races


SECTION = Section(CASES, measure, patience=180, prepare=prepare, build=_build_all)
