"""From a model to the Torch dialect. torch and onnx are imported only for their own models."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin.system.files import check_readable
from torchlin.system.plugins import load_plugins
from torchlin_ir.float_mode import default_float_mode

_BY_SUFFIX = {".onnx": "onnx", ".pt2": "torch", ".mlir": "mlir", ".mlirbc": "mlir"}
_EXPECTED = "a .onnx, .pt2, .mlir or .mlirbc file"


def framework_of(model: Any) -> str:
    """``onnx``, ``torch`` or ``mlir``. A path must name a file that can be read."""
    if isinstance(model, (str, os.PathLike)):
        path = Path(model)
        check_readable(path, ModelError)
        if path.suffix.lower() == ".vmfb":
            raise ModelError(f"'{path}' is already compiled: expected {_EXPECTED}")
        if path.suffix.lower() not in _BY_SUFFIX:
            raise ModelError(f"'{path}' is not a model: expected {_EXPECTED}")
        return _BY_SUFFIX[path.suffix.lower()]
    classes = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(model).__mro__}
    if type(model).__name__ == "ModelProto":
        return "onnx"
    if isinstance(model, ir.Module):
        return "mlir"
    if classes & {("torch", "Module"), ("torch", "ExportedProgram")}:
        return "torch"
    raise ModelError(
        f"an object of type {type(model).__name__} is not a model: expected an nn.Module, "
        f"an ExportedProgram, an onnx.ModelProto, a torch_mlir.ir.Module, or {_EXPECTED}"
    )


@default_float_mode()
def import_model(
    model: Any,
    args: Any = (),
    dynamic_shapes: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    mapped: bool = False,
) -> ir.Module:
    """``model`` in the Torch dialect, in a context of its own, with the function ``main``.

    If ``mapped``, its weights may be those in its file, which must then outlast it unchanged.
    """
    load_plugins()
    framework = framework_of(model)
    if not isinstance(args, (tuple, list, Mapping)):
        args = (args,)
    if framework == "torch":
        if importlib.util.find_spec("torch") is None:
            raise ModelError(f"'{model}' needs PyTorch: install torchlin with the extra [torch]")
        from torchlin.frontends.torch.export import import_torch

        if isinstance(args, Mapping):
            raise ModelError("args must be a tuple: pass example inputs by name in kwargs")
        return import_torch(model, args, dynamic_shapes, **({"kwargs": kwargs} if kwargs else {}))
    if dynamic_shapes is not None:
        raise ModelError("dynamic_shapes is for PyTorch modules: this model declares its own sizes")
    if framework == "onnx":
        from torchlin.frontends.onnx.graph import import_onnx

        if args and kwargs:
            raise ModelError("give an ONNX model's example inputs by position or by name, not both")
        return import_onnx(model, kwargs or args, mapped)
    from torchlin.frontends.mlir import import_mlir

    return import_mlir(model if isinstance(model, ir.Module) else Path(model))
