"""``compile`` and ``lower``: a model's way through the stages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch_mlir import ir

from torchlin.codegen import compile_module
from torchlin.frontends import import_model
from torchlin.runtime import CompiledModel
from torchlin_conversion.driver import convert_to_linalg


def lower(model: Any, args: Sequence[Any] = (), *, dynamic_shapes: Any = None) -> ir.Module:
    """``model`` as portable Linalg, with one public function, ``main``."""
    module = import_model(model, args, dynamic_shapes)
    convert_to_linalg(module.operation)
    return module


def compile(
    model: Any,
    args: Sequence[Any] = (),
    *,
    dynamic_shapes: Any = None,
    target: str = "cpu",
    threads: int | None = None,
    schedule: bool = True,
    winograd: bool = True,
) -> CompiledModel:
    """Compiles ``model`` to a callable."""
    module = lower(model, args, dynamic_shapes=dynamic_shapes)
    return CompiledModel(compile_module(module, target, schedule, winograd), threads)
