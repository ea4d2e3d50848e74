"""Runs an ONNX model on ONNX Runtime, with graph optimizations off."""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import onnx
from onnx import helper, numpy_helper
from torchlin.errors import ModelError
from torchlin.frontends.onnx.file import TensorReader

#: For each integer product: the inputs that are its weight, the weight's zero point, and the
#: activation's zero point.
_PRODUCTS = {
    "MatMulInteger": (1, 3, 2),
    "MatMulIntegerToFloat": (1, 5, 4),
    "QGemm": (3, 5, 2),
    "QLinearConv": (3, 5, 2),
    "QLinearMatMul": (3, 5, 2),
}


def _avoid_saturation(graph: onnx.GraphProto, reader: TensorReader) -> None:
    """Restates int8 weights that meet uint8 activations as uint8, which changes no result.

    On x86 without VNNI, ONNX Runtime sums such mixed products in 16 bits, and saturates.
    """
    inputs = {value.name for value in graph.input}
    signed = {
        t.name: t for t in graph.initializer if t.data_type == t.INT8 and t.name not in inputs
    }
    unsigned = {t.name for t in graph.initializer if t.data_type == t.UINT8}
    unsigned.update(n.output[-1] for n in graph.node if n.op_type == "DynamicQuantizeLinear")
    restated: dict[str, str] = {}
    for node in graph.node:
        positions = _PRODUCTS.get(node.op_type)
        if positions is None or max(positions) >= len(node.input):
            continue
        weight, zero, other = (node.input[position] for position in positions)
        if other in unsigned and weight in signed and zero in signed:
            for position in positions[:2]:
                name = node.input[position]
                node.input[position] = restated.setdefault(name, f"{name}__as_uint8")
    arrays = {new: reader.dense(signed[old]).view(np.uint8) ^ 128 for old, new in restated.items()}
    graph.initializer.extend(numpy_helper.from_array(np.asarray(a), n) for n, a in arrays.items())


def session(model: onnx.ModelProto, path: Path | None, expose: Sequence[str] = ()) -> Any:
    """``path`` locates external data. The values ``expose`` are added to the outputs."""
    if importlib.util.find_spec("onnxruntime") is None:
        raise ModelError("the reference is ONNX Runtime: install torchlin with the extra [check]")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if path is not None:
        folder = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(folder, str(path.absolute().parent))
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    _avoid_saturation(changed.graph, TensorReader(path))
    known = {value.name for value in model.graph.output}
    changed.graph.output.extend(
        helper.make_empty_tensor_value_info(name) for name in expose if name not in known
    )
    return onnxruntime.InferenceSession(
        changed.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
