"""``torchlin compile``: takes a model through the stages, and writes the files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from torch_mlir import ir

from torchlin.api import artifact_of
from torchlin.compiler.build import Options, build
from torchlin.compiler.dump import Dump
from torchlin.frontends import import_model
from torchlin.system.files import atomic_write
from torchlin.system.targets import find_target
from torchlin_conversion.driver import convert_to_linalg


def compile_to_file(
    model: str,
    examples: Any,
    path: Path,
    target: str,
    schedule: bool,
    winograd: bool,
    folder: str | None,
) -> None:
    options = Options(find_target(target), schedule, winograd)

    def lowered() -> ir.Module:
        module = import_model(model, examples)
        dump.stage("torch", module)
        convert_to_linalg(module.operation, guards=False)
        return module

    if dump := Dump(folder):
        artifact = build(lowered, options, dump)[1]
    else:
        artifact = artifact_of(model, examples, None, None, options)
    with atomic_write(path) as file:
        file.write(artifact.data.data)
