"""Starts torchlin and its peers on an ONNX file, with the set-ups of ``torchlin bench``."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torchlin
from torchlin.bench import contenders
from torchlin.bench.workload import Runner


@dataclass(frozen=True)
class OnnxInputs:
    """A file with one set of inputs: as much of a workload as the contenders need."""

    path: Path
    inputs: list[Any]

    def onnx_file(self) -> Path:
        return self.path

    def arrays(self) -> list[Any]:
        return self.inputs

    def on_torchlin(self, compiled: Path, threads: int) -> Runner:
        model = torchlin.load(compiled, threads)
        inputs = self.inputs
        return Runner(lambda: model(*inputs))

    def on_peer(self, name: str, threads: int, **options: Any) -> Runner:
        return contenders.CONTENDERS[name].start(self, threads, **options)
