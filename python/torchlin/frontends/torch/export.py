"""From an ``nn.Module`` or a ``.pt2`` file to an exported program, and on to the Torch dialect."""

from __future__ import annotations

import contextlib
import inspect
import os
import traceback
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin.frontends.torch import private
from torchlin.frontends.torch.decompose import check_writes, decomposed
from torchlin.frontends.torch.graph import import_program
from torchlin.frontends.torch.nodes import is_users_file
from torchlin_conversion.report import printable

_SHOWN_LINES = 8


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


def _shares_a_buffer(model: Any) -> bool:
    """Whether one of the module's buffers is also held by a plain object, such as a cache."""
    buffers, seen = {id(buffer) for buffer in model.buffers()}, set()
    own = vars(torch.nn.Module()).keys()
    left = [x for part in model.modules() for name, x in vars(part).items() if name not in own]
    while buffers and left:
        item = left.pop()
        if id(item) in buffers:
            return True
        if id(item) not in seen and not callable(item) and not inspect.ismodule(item):
            seen.add(id(item))
            if isinstance(item, (list, tuple, dict)):
                left += item.values() if isinstance(item, dict) else item
            else:
                left += getattr(item, "__dict__", {}).values()
    return False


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
        examples = _examples(args, kwargs or {})
        if _shares_a_buffer(model):
            # Only a strict export sees that the two are one, and so can follow a write to it.
            with contextlib.suppress(Exception), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "While compiling, we found certain side effects")
                return torch.export.export(
                    model, *examples, dynamic_shapes=dynamic_shapes, strict=True
                )
        return torch.export.export(model, *examples, dynamic_shapes=dynamic_shapes)
    except Exception as error:
        hint = "" if len(args) or kwargs else " without example inputs"
        raise failure(f"torch.export cannot capture the model{hint}", error) from error


def _saved_guards(program: Any) -> list[str]:
    """A program that was read from a file has the guards on its sizes only as text."""
    environment = private.shape_environment(program.graph_module)
    return [] if environment is None or environment.guards else private.guards_as_text(program)


def import_torch(
    model: Any, args: Any = (), dynamic_shapes: Any = None, kwargs: Mapping[str, Any] | None = None
) -> ir.Module:
    program = exported(model, args, dynamic_shapes, kwargs)
    guards = _saved_guards(program)
    check_writes(program)
    try:
        # PyTorch warns of its own internals here, which the user can do nothing about.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            program = decomposed(program)
    except Exception as error:
        raise failure("PyTorch cannot make the model functional", error) from error
    return import_program(program, guards)
