"""From a model to the Torch dialect. torch and onnx are imported only for their own models."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch_mlir import ir

from torchlin.errors import ModelError


def import_model(model: Any, args: Sequence[Any] = (), dynamic_shapes: Any = None) -> ir.Module:
    """``model`` in the Torch dialect, in a context of its own, with the function ``main``."""
    suffix = Path(model).suffix.lower() if isinstance(model, (str, os.PathLike)) else None
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if suffix in (".mlir", ".mlirbc"):
        from torchlin.frontends.mlir import import_mlir

        return import_mlir(Path(model))
    if suffix == ".onnx" or "onnx" in packages or type(model).__name__ == "ModelProto":
        from torchlin.frontends.onnx_graph import import_onnx

        return import_onnx(model, args)
    if suffix == ".pt2" or "torch" in packages:
        from torchlin.frontends.torch_export import import_torch

        return import_torch(model, args, dynamic_shapes)
    given = f"'{model}'" if suffix is not None else f"a {type(model).__name__}"
    raise ModelError(
        f"{given} is not a model: expected an nn.Module, an ExportedProgram, an onnx.ModelProto, "
        "or a .onnx, .pt2, .mlir or .mlirbc file"
    )
