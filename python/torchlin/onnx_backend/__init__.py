"""torchlin as an ``onnx.backend.base.Backend``. This module itself is the back end.

``python -m torchlin.onnx_backend`` runs ONNX's back-end test suite on it.
"""

from __future__ import annotations

import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx.backend import base

import onnx
from onnx import helper
from torchlin.errors import InputError, UsageError
from torchlin.onnx_backend.prepared import Prepared

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_OPTIONS = ("target", "threads", "schedule")


def _declare(name: str, example: Any) -> onnx.ValueInfoProto:
    is_sequence = isinstance(example, (list, tuple))
    array = np.asarray(next(iter(example), np.float32(0)) if is_sequence else example)
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    if is_sequence:
        return helper.make_tensor_sequence_value_info(name, code, None)
    return helper.make_tensor_value_info(name, code, array.shape)


class _Backend(base.Backend, types.ModuleType):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0].upper() == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Says nothing of the model's ops: ``prepare`` refuses those with a reason."""
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        """Of ``kwargs``, ``target``, ``threads`` and ``schedule`` go to ``torchlin.compile``."""
        if not cls.supports_device(device):
            raise UsageError(f"the ONNX back end runs on the device CPU, not {device}")
        return Prepared(model, {k: v for k, v in kwargs.items() if k in _OPTIONS})

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """``opset_version`` is that of the node's domain; by default the newest."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise InputError(f"the node takes {len(names)} inputs, not {len(inputs)}")
            inputs = dict(zip(names, inputs, strict=True))
        graph = helper.make_graph(
            [node],
            "main",
            [_declare(name, example) for name, example in inputs.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opsets = {"": onnx.defs.onnx_opset_version()}
        known = [s.since_version for s in onnx.defs.get_all_schemas() if s.domain == node.domain]
        opsets[node.domain] = kwargs.get("opset_version", max(known, default=1))
        imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
        return cls.run_model(
            helper.make_model(graph, opset_imports=imports), inputs, device, **kwargs
        )


is_compatible = _Backend.is_compatible
prepare = _Backend.prepare
run_model = _Backend.run_model
run_node = _Backend.run_node
supports_device = _Backend.supports_device

sys.modules[__name__].__class__ = _Backend
