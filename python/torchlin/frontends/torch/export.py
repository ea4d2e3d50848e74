"""From an ``nn.Module`` or a ``.pt2`` file to an exported program, and on to the Torch dialect."""

from __future__ import annotations

import dataclasses
import os
import traceback
import warnings
import weakref
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin.frontends.torch import private
from torchlin.frontends.torch.capture import captured
from torchlin.frontends.torch.decompose import check_writes, decomposed
from torchlin.frontends.torch.nodes import is_users_file
from torchlin.frontends.torch.program import import_program
from torchlin.frontends.torch.sizes import Variant, as_when_traced
from torchlin_conversion.report import printable

_SHOWN_LINES = 8
#: For each program that was exported here, what the module does at sizes of 0 and 1.
_variants: weakref.WeakKeyDictionary[Any, list[Variant]] = weakref.WeakKeyDictionary()


def failure(what: str, error: Exception) -> ModelError:
    """One of PyTorch's errors in a few lines, with the line of the model where it arose."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users_file(f.filename)]
    inside = any(frame.name == "forward" for frame in frames)
    where = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if inside else ""
    said = [printable(line[:300]) for line in str(error).splitlines() if line.strip()]
    return ModelError(f"{what}{where}: {type(error).__name__}: " + "\n  ".join(said[:_SHOWN_LINES]))


def _load(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        raise ModelError(f"'{path}' is not a whole .pt2 file: write it with torch.export.save")
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if "serialized_exported_program.json" in names:  # The format of PyTorch 2.7.
            return torch.export.load(path)
        programs = {}
        if any(name.endswith("archive_format") for name in names):
            with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
                programs = private.load_pt2(file).exported_programs
    except Exception as error:
        raise failure(f"'{path}' cannot be read", error) from error
    if "model" not in programs:
        raise ModelError(f"'{path}' holds no exported program: write it with torch.export.save")
    return programs["model"]


def _examples(args: Any, kwargs: Mapping[str, Any]) -> Any:
    """The example inputs as distinct tensors: a trace would take two that alias for one input."""
    storages = set()

    def distinct(given: Any) -> Any:
        if isinstance(given, np.ndarray):
            native = np.array(given, given.dtype.newbyteorder("="), order="C")
            if native.dtype.kind != "V":
                return torch.from_numpy(native)
            return torch.from_numpy(native.view(f"i{native.itemsize}")).view(
                getattr(torch, native.dtype.name)
            )
        if (
            isinstance(given, torch.Tensor)
            and given.layout is torch.strided
            and not given.is_nested
        ):
            if private.storage_identity(given) in storages:
                return given.detach().clone()
            storages.add(private.storage_identity(given))
        return given

    alone = isinstance(args, (torch.Tensor, np.ndarray))
    return private.tree_map(distinct, ((args,) if alone else tuple(args), dict(kwargs)))


def exported(
    model: Any, args: Any = (), dynamic_shapes: Any = None, kwargs: Mapping[str, Any] | None = None
) -> Any:
    """``model`` as an ``ExportedProgram``."""
    if isinstance(model, (str, os.PathLike, torch.export.ExportedProgram)):
        if dynamic_shapes is not None:
            raise ModelError("the model is already exported: give dynamic_shapes to torch.export")
        return model if isinstance(model, torch.export.ExportedProgram) else _load(Path(model))
    if not isinstance(model, torch.nn.Module):
        raise ModelError(f"a {type(model).__name__} is not a model: expected an nn.Module")
    if isinstance(args, Mapping):
        args, kwargs = (), {**args, **(kwargs or {})}
    try:
        program, variants = captured(model, _examples(args, kwargs or {}), dynamic_shapes)
    except ModelError as error:
        raise ModelError(f"the model cannot be captured: {error}") from error
    except Exception as error:
        hint = "" if len(args) or kwargs else " without example inputs"
        raise failure(f"torch.export cannot capture the model{hint}", error) from error
    _variants[program] = variants
    return program


def _functional(program: Any) -> Any:
    check_writes(program)
    try:
        # PyTorch warns of its own internals here, which the user can do nothing about.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return decomposed(program)
    except Exception as error:
        raise failure("PyTorch cannot make the model functional", error) from error


def import_torch(
    model: Any, args: Any = (), dynamic_shapes: Any = None, kwargs: Mapping[str, Any] | None = None
) -> ir.Module:
    program = exported(model, args, dynamic_shapes, kwargs)
    variants = [
        dataclasses.replace(each, program=each.program and _functional(each.program))
        for each in _variants.get(program, ())
    ]
    with as_when_traced(program) as saved_guards:
        return import_program(_functional(program), saved_guards, variants)
