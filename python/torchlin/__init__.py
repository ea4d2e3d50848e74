"""A compiler for PyTorch and ONNX models: Python patterns to Linalg, run on IREE."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from torchlin.system import installation as _installation  # It notes the time.
from torchlin_ir.errors import TorchlinError
from torchlin_ir.float_mode import default_float_mode

if TYPE_CHECKING:
    from torchlin import builders, errors, onnx_backend, tiles
    from torchlin.api import compile, lower
    from torchlin.checking.api import check
    from torchlin.huggingface.api import optimize
    from torchlin.inference.session import InferenceSession
    from torchlin.passes.rewrites import rewrites
    from torchlin.passes.user_passes import register_pass
    from torchlin.runtime.model import CompiledModel, load
    from torchlin_conversion.registry import lowers
    from torchlin_ir.extensions import register_dialect
    from torchlin_schedule.extensions import gemm_config, kernel

__all__ = [
    "CompiledModel",
    "InferenceSession",
    "TorchlinError",
    "builders",
    "check",
    "compile",
    "errors",
    "gemm_config",
    "kernel",
    "load",
    "lower",
    "lowers",
    "onnx_backend",
    "optimize",
    "register_dialect",
    "register_pass",
    "rewrites",
    "tiles",
]

# Imported on first use, so that `load` and `torchlin-opt` do not pay for the rest.
_HOMES = {
    "CompiledModel": "torchlin.runtime",
    "InferenceSession": "torchlin.inference.session",
    "check": "torchlin.checking.api",
    "compile": "torchlin.api",
    "gemm_config": "torchlin_schedule.extensions",
    "kernel": "torchlin_schedule.extensions",
    "load": "torchlin.runtime",
    "lower": "torchlin.api",
    "lowers": "torchlin_conversion.registry",
    "optimize": "torchlin.huggingface.api",
    "register_dialect": "torchlin_ir.extensions",
    "register_pass": "torchlin.passes.user_passes",
    "rewrites": "torchlin.passes.rewrites",
}


def __getattr__(name: str) -> Any:
    if name not in (*_HOMES, "builders", "errors", "onnx_backend", "tiles"):
        raise AttributeError(f"module 'torchlin' has no attribute {name!r}")
    _installation.check_system()
    # Modules compute constants as they load.
    with default_float_mode(), _installation.needing_the_compiler(TorchlinError):
        module = importlib.import_module(_HOMES.get(name, f"torchlin.{name}"))
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return list(__all__)
