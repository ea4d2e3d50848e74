"""From an ONNX file to a callable, in a new process: the time with imports, and the memory."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from benchmarks.harness.processes import Usage, watch
from benchmarks.harness.section import Section, Settings
from benchmarks.models.catalogue import CASES
from benchmarks.models.files import ModelFiles
from benchmarks.sections import inference

_COMPILE = "import sys, torchlin; torchlin.compile(sys.argv[1], threads=1)"
_SAVE = _COMPILE + ".save(sys.argv[2])"
#: Writes the bytecode of all that a compile imports, as installing would have.
_WRITE_BYTECODE = """
import compileall, onnx.parser, torchlin, torchlin_conversion, torchlin_ir, torchlin_schedule
for package in torchlin, torchlin_conversion, torchlin_ir, torchlin_schedule:
    compileall.compile_dir(package.__path__[0], quiet=1)
torchlin.compile(onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["": 21]> m (float[4] x) => (float[4] y) { y = Add(x, x) }'
))
"""


def measure(name: str, settings: Settings) -> dict[str, float]:
    files = ModelFiles(settings.models, name)
    cache = settings.scratch / "cold-cache"
    bytecode = settings.scratch / "bytecode"

    def python(code: str, *arguments: Path) -> Usage:
        return watch(
            [sys.executable, "-c", code, *arguments],
            TORCHLIN_CACHE=str(cache),
            PYTHONPYCACHEPREFIX=str(bytecode),
            PYTHONDONTWRITEBYTECODE="",
        )

    if not bytecode.exists():
        python(_WRITE_BYTECODE)
    shutil.rmtree(cache, ignore_errors=True)
    cold = python(_SAVE, files.model, settings.compiled(name))
    warm = python(_COMPILE, files.retrained)
    return {
        "seconds": cold.seconds,
        "CPU seconds": cold.cpu_seconds,
        "seconds with new weights": warm.seconds,
        "peak bytes": cold.peak_bytes,
        "ONNX bytes": files.model.stat().st_size,
        "vmfb bytes": settings.compiled(name).stat().st_size,
    }


SECTION = Section(CASES, measure, patience=120, prepare=inference.prepare)
