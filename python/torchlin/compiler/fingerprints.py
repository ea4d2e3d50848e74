"""Cache keys.

The *final* key is of the IR that ``iree-compile`` reads, and so holds whatever made that IR. An
*early* key is of a model's file or its imported form. It saves the stages in between, and so must
stand for all the code that would have run in them. A user's function may depend on anything, so a
compile in which one ran gets no early key, and the key says which ones there were to run.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin.compiler.ir_output import write_ir
from torchlin.system import installation, settings
from torchlin.system.memory import contents
from torchlin.system.plugins import load_plugins
from torchlin_ir import extensions

_PACKAGES = ("torchlin", "torchlin_conversion", "torchlin_ir", "torchlin_schedule")
_LIBRARIES = ("torch-mlir", "iree-base-compiler", "numpy", "ml_dtypes", "onnx")


class _Hash:
    def __init__(self, *facts: object) -> None:
        digest = hashlib.sha256(ascii(facts).encode())
        self.write, self.hexdigest = digest.update, digest.hexdigest

    def of_ir(self, op: ir.Operation) -> str:
        stream: Any = self
        write_ir(op, stream, bytecode=True)
        return self.hexdigest()


@functools.cache
def _version(library: str) -> str:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return ""


def final_key(module: ir.Module, facts: Sequence[object]) -> str:
    """Source locations do not count: they leave no trace in the compiled module."""
    bare = module.operation.clone(ip=False).operation
    PassManager.parse("builtin.module(strip-debuginfo)", module.context).run(bare)
    return _Hash(_version("iree-base-compiler"), facts).of_ir(bare)


@functools.cache
def _sources() -> list[Path]:
    specs = filter(None, map(importlib.util.find_spec, _PACKAGES))
    folders = [Path(folder) for spec in specs for folder in spec.submodule_search_locations or ()]
    return [path for folder in folders for path in sorted(folder.rglob("*.py"))]


@functools.cache
def _source_digest() -> str:
    return _Hash([hashlib.sha256(path.read_bytes()).hexdigest() for path in _sources()]).hexdigest()


def own_code_is_known() -> bool:
    """It is not once torchlin's source has been edited under this process."""
    if settings.cache_folder() is None or not _sources():
        return False
    try:
        return all(path.stat().st_mtime < installation.IMPORTED_AT for path in _sources())
    except OSError:
        return False


def _early_hash(stage: str, options: object) -> _Hash:
    return _Hash(stage, _source_digest(), list(map(_version, _LIBRARIES)), options)


def _model_hash(stage: str, options: object) -> _Hash:
    return _early_hash(stage, (options, load_plugins(), extensions.registered()))


def unit_key(name: str, target: object) -> str:
    """For a kernel, whose name stands for its description."""
    return _early_hash(name, target).hexdigest()


class Stamp(NamedTuple):
    inode: int
    size: int
    time: int


def file_stamp(model: Any) -> Stamp | None:
    """What changes when the file ``model`` is written to; None if it is no file."""
    if not isinstance(model, (str, os.PathLike)) or not os.path.isfile(model):
        return None
    found = os.stat(model)
    return Stamp(found.st_ino, found.st_size, found.st_mtime_ns)


def file_key(path: str | os.PathLike[str], options: object) -> str | None:
    """None unless ``path`` is an ONNX file. One with external data is never stored under it."""
    if Path(path).suffix.lower() != ".onnx" or not own_code_is_known():
        return None
    digest = _model_hash("file", options)
    try:
        digest.write(contents(Path(path), mapped=True).data)
    except OSError:
        return None
    return digest.hexdigest()


def described_key(facts: object, options: object) -> str | None:
    """For a model that ``facts`` stand for in full, so that it need not be exported."""
    return _model_hash("described", (facts, options)).hexdigest() if own_code_is_known() else None


def imported_key(module: ir.Module, options: object) -> str | None:
    return _model_hash("imported", options).of_ir(module.operation) if own_code_is_known() else None
