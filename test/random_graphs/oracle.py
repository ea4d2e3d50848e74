"""The reference: ONNX Runtime with its optimizations off.

It has few kernels for bfloat16. Such a node runs in float32, and its results are rounded.
"""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np
import onnxruntime as ort

import onnx
from onnx import TensorProto, helper, numpy_helper
from random_graphs.protos import as_model, info
from random_graphs.values import BF16, F32, Reject, Value

Runner = Callable[[dict[str, np.ndarray]], list[np.ndarray]]


def _widen(graph: onnx.GraphProto) -> None:
    """Puts float32 in the place of bfloat16."""
    for port in (*graph.input, *graph.output):
        if port.type.tensor_type.elem_type == TensorProto.BFLOAT16:
            port.type.tensor_type.elem_type = TensorProto.FLOAT
    attributes = [a for node in graph.node for a in node.attribute]
    for tensor in (*graph.initializer, *(a.t for a in attributes if a.type == a.TENSOR)):
        if tensor.data_type == TensorProto.BFLOAT16:
            wide = numpy_helper.to_array(tensor).astype(F32)
            tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))
    for attribute in attributes:
        if attribute.type == attribute.GRAPH:
            _widen(attribute.g)
        elif attribute.name == "to" and attribute.i == TensorProto.BFLOAT16:
            attribute.i = TensorProto.FLOAT


def runner(model: onnx.ModelProto) -> Runner:
    """This, and the function that it gives, raise ``Reject`` for what is not valid."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    wide = copy.deepcopy(model)
    _widen(wide.graph)
    try:  # ONNX Runtime's errors have no base class of their own.
        if wide != model:
            model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        session = ort.InferenceSession(wide.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception:
        raise Reject from None
    rounded = [y.type.tensor_type.elem_type == TensorProto.BFLOAT16 for y in model.graph.output]

    def run(feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
        feeds = {name: x.astype(F32) if x.dtype == BF16 else x for name, x in feeds.items()}
        try:
            results = session.run(None, feeds)
        except Exception:
            raise Reject from None
        return [y.astype(BF16) if half else y for y, half in zip(results, rounded, strict=True)]

    return run


def node_runner(node: onnx.NodeProto, used: list[Value]) -> Runner:
    inputs = [info(x.name, x.dtype, [None] * x.rank) for x in used]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    return runner(as_model(helper.make_graph([node], "one", inputs, outputs)))
