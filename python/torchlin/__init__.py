"""A compiler for PyTorch and ONNX models: Python patterns to Linalg, run on IREE."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from torchlin.system import installation as _installation  # noqa: F401  It notes the time.
from torchlin_ir.errors import TorchlinError

if TYPE_CHECKING:
    from torchlin import builders, onnx_backend
    from torchlin.api import compile, lower
    from torchlin.checking.api import check
    from torchlin.opt.user_passes import register_pass
    from torchlin.runtime.model import CompiledModel, load
    from torchlin_conversion.registry import lowers

__all__ = [
    "CompiledModel",
    "TorchlinError",
    "builders",
    "check",
    "compile",
    "load",
    "lower",
    "lowers",
    "onnx_backend",
    "register_pass",
]

# Imported on first use, so that `load` and `torchlin-opt` do not pay for the rest.
_HOMES = {
    "CompiledModel": "torchlin.runtime",
    "check": "torchlin.checking.api",
    "compile": "torchlin.api",
    "load": "torchlin.runtime",
    "lower": "torchlin.api",
    "lowers": "torchlin_conversion.registry",
    "register_pass": "torchlin.opt.user_passes",
}


def __getattr__(name: str) -> Any:
    if name in ("builders", "onnx_backend"):
        return importlib.import_module(f"torchlin.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'torchlin' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
