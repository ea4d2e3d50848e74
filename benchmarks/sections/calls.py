"""The cost of a call, on a model that adds four numbers."""

from __future__ import annotations

from functools import partial

import numpy as np
import onnx.parser

import onnx
import torchlin
from benchmarks.harness.peers import OnnxInputs
from benchmarks.harness.racing import Pace, Starters, race
from benchmarks.harness.records import OURS, Case, Race
from benchmarks.harness.reference import Reference
from benchmarks.harness.section import Section, Settings

_PACE = Pace(rounds=7, turn_seconds=0.02)
_MODEL = '<ir_version: 10, opset_import: ["": 21]> m (float[4] x) => (float[4] y) { y = Add(x, x) }'


def measure(name: str, settings: Settings) -> list[Race]:
    x = np.arange(4, dtype=np.float32)
    work = OnnxInputs(settings.scratch / f"{name}.onnx", [x])
    onnx.save(onnx.parser.parse_model(_MODEL), work.path)
    torchlin.compile(work.path).save(settings.compiled(name))
    reference = Reference.within([x + x], rtol=0, atol=0)
    races = []
    for threads in settings.threads:
        starters: Starters = {OURS: partial(work.on_torchlin, settings.compiled(name), threads)}
        if settings.has_peers:
            starters |= {x: partial(work.on_peer, x, threads) for x in ("onnxruntime", "openvino")}
        races.append(race(starters, reference, _PACE.times(settings.effort), threads))
    return races


SECTION = Section({"tiny": Case("calls", "Adds four numbers", "tiny")}, measure, patience=60)
