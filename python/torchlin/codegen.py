"""From portable Linalg to a ``.vmfb``: the schedule, then ``iree-compile``."""

from __future__ import annotations

import hashlib
import importlib.util
import json
import os
import subprocess
import tempfile
from pathlib import Path

import platformdirs
from torch_mlir import ir

from torchlin.errors import CompileError
from torchlin.signature import REFLECTION_KEY, Port, Signature
from torchlin_ir import emit
from torchlin_ir.dtypes import stored_as
from torchlin_schedule.machine import Machine, host_features
from torchlin_schedule.schedule import schedule_cpu

_FLAGS = [
    "--iree-input-type=none",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-llvmcpu-debug-symbols=false",
    "--iree-opt-const-eval=false",
]


def _ports(main: ir.Operation, key: str, types: list[ir.Type], stem: str) -> list[Port]:
    ports = []
    for position, kind in enumerate(types):
        notes = (
            {a.name: a.attr for a in main.attributes[key][position]}
            if key in main.attributes
            else {}
        )
        shape: list[int | str] | None = None
        if isinstance(kind, ir.RankedTensorType):
            names = [n.value for n in notes.get("torchlin.sizes", [])] or [""] * kind.rank
            shape = [
                name if n == emit.DYNAMIC else n for n, name in zip(kind.shape, names, strict=True)
            ]
            kind = kind.element_type
        name, dtype = notes.get("torchlin.name"), notes.get("torchlin.dtype")
        ports.append(
            Port(
                f"{stem}_{position}" if name is None else name.value,
                stored_as(str(kind)).name if dtype is None else dtype.value,
                shape,
            )
        )
    return ports


def _attach_signature(module: ir.Module) -> None:
    main = ir.SymbolTable(module.operation)["main"].operation
    kind = main.attributes["function_type"].value
    notes = (
        main.attributes["torchlin.interface"].value
        if "torchlin.interface" in main.attributes
        else "{}"
    )
    signature = Signature(
        _ports(main, "arg_attrs", kind.inputs, "input"),
        _ports(main, "res_attrs", kind.results, "output"),
        json.loads(notes),
    )
    with module.context:
        reflection = {REFLECTION_KEY: ir.StringAttr.get(signature.to_json())}
        main.attributes["iree.reflection"] = ir.DictAttr.get(reflection)


def _compiler() -> Path:
    """The ``iree-compile`` program, found without loading the compiler into this process."""
    spec = importlib.util.find_spec("iree")
    folders = [] if spec is None else spec.submodule_search_locations or []
    for folder in folders:
        for program in Path(folder, "compiler", "_mlir_libs").glob("iree-compile*"):
            return program
    raise CompileError("iree-compile is missing: install iree-base-compiler")


def compile_module(module: ir.Module, target: str, schedule: bool, winograd: bool) -> Path:
    """Compiles ``module``, which it changes, and gives the path of the result in the cache."""
    _attach_signature(module)
    if schedule:
        schedule_cpu(module.operation, Machine.host(), winograd)
    cache = Path(os.environ.get("TORCHLIN_CACHE") or platformdirs.user_cache_dir("torchlin"))
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        source, product = Path(folder, "model.mlirbc"), Path(folder, "model.vmfb")
        with source.open("wb") as file:
            module.operation.write_bytecode(file)
        with source.open("rb") as file:
            key = hashlib.file_digest(file, "sha256")
        key.update(repr((_FLAGS, sorted(host_features()))).encode())
        cached = cache / f"{key.hexdigest()}.vmfb"
        if not cached.exists():
            # A child process, since some valid programs crash the compiler.
            done = subprocess.run(
                [_compiler(), source, "-o", product, *_FLAGS], capture_output=True, check=False
            )
            if done.returncode:
                said = done.stderr.decode(errors="replace")[:3000]
                raise CompileError(f"iree-compile failed with status {done.returncode}:\n{said}")
            product.replace(cached)
    return cached
