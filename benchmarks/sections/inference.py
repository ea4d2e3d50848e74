"""The speed of each model's ONNX file, beside ONNX Runtime and OpenVINO."""

from __future__ import annotations

from functools import partial

import torchlin
from benchmarks.harness.peers import OnnxInputs
from benchmarks.harness.racing import Pace, Starters, race
from benchmarks.harness.records import OPENVINO_DEFAULT, OURS, Race
from benchmarks.harness.section import Section, Settings
from benchmarks.models.catalogue import CASES
from benchmarks.models.files import ModelFiles

_PACE = Pace(rounds=7, turn_seconds=0.08)


def prepare(name: str, settings: Settings) -> None:
    ModelFiles(settings.models, name).prepare()


def build(name: str, settings: Settings) -> None:
    if not settings.compiled(name).exists():
        source = ModelFiles(settings.models, name).model
        torchlin.compile(source, threads=1).save(settings.compiled(name))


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


def measure(name: str, settings: Settings) -> list[Race]:
    files = ModelFiles(settings.models, name)
    work = files.with_inputs()
    reference = files.reference()
    races = []
    for threads in settings.threads:
        starters: Starters = {OURS: partial(work.on_torchlin, settings.compiled(name), threads)}
        if settings.has_peers:
            starters |= _peers(files, work, threads)
        races.append(race(starters, reference, _PACE.times(settings.effort), threads))
    return races


SECTION = Section(CASES, measure, patience=120, prepare=prepare, build=build)
