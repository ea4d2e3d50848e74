"""A case in ONNX: a node, whose operands may be other nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import onnx
from benchmarks.ops.cases import Check, OpCase, Operand
from onnx import helper, numpy_helper

_OPSET = 21


@dataclass(frozen=True)
class Node:
    #: Such as "Conv" or "com.microsoft.BiasGelu".
    kind: str
    #: Each an ``Operand``, a ``Node``, a constant, or None for one that is left out.
    operands: Sequence[Any]
    #: A function stands for a value that is made only when the case runs.
    attributes: Mapping[str, Any]
    outputs: int

    def leaves(self) -> Iterator[Operand]:
        for operand in self.operands:
            if isinstance(operand, Node):
                yield from operand.leaves()
            elif isinstance(operand, Operand):
                yield operand


def node(kind: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Node:
    return Node(kind, operands, attributes, outputs)


@dataclass(frozen=True)
class OnnxCase(OpCase):
    root: Node
    opset: int
    #: For an op that ONNX Runtime lacks: the same work in PyTorch, which is then the peer.
    in_torch: Callable[..., Any] | None

    def inputs(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [
            x for x, operand in zip(arrays, self.operands, strict=True) if not operand.is_weight
        ]

    def source(
        self, arrays: Sequence[np.ndarray], is_dynamic: bool, folder: Path
    ) -> onnx.ModelProto:
        graph = _Graph(iter(arrays), is_dynamic)
        outputs = map(helper.make_empty_tensor_value_info, graph.add(self.root))
        proto = helper.make_graph(graph.nodes, "case", graph.inputs, list(outputs), graph.weights)
        versions = {"": self.opset, "ai.onnx.ml": 3}
        domains = sorted({"", *(each.domain for each in graph.nodes)})
        opsets = [helper.make_opsetid(domain, versions.get(domain, 1)) for domain in domains]
        return helper.make_model(proto, opset_imports=opsets, ir_version=10)


def op(
    kind: str,
    *operands: Any,
    note: str = "",
    types: str = "f32",
    check: Check = "close",
    opset: int = _OPSET,
    in_torch: Callable[..., Any] | None = None,
    **attributes: Any,
) -> OnnxCase:
    root = node(kind, *operands, **attributes)
    title = f"{kind.rpartition('.')[2]} {note}".strip()
    return OnnxCase(title, list(root.leaves()), types, check, root, opset, in_torch)


class _Graph:
    def __init__(self, arrays: Iterator[np.ndarray], is_dynamic: bool) -> None:
        self._arrays = arrays
        self._is_dynamic = is_dynamic
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.weights: list[onnx.TensorProto] = []

    def add(self, new: Node) -> list[str]:
        operands = [self._value(operand) for operand in new.operands]
        results = [f"y{len(self.nodes)}_{n}" for n in range(new.outputs)]
        domain, _, kind = new.kind.rpartition(".")
        attributes = {key: x() if callable(x) else x for key, x in new.attributes.items()}
        self.nodes.append(helper.make_node(kind, operands, results, domain=domain, **attributes))
        return results

    def _value(self, operand: Any) -> str:
        if operand is None:
            return ""
        if isinstance(operand, Node):
            return self.add(operand)[0]
        if not isinstance(operand, Operand):
            return self._constant(np.asarray(operand))
        array = next(self._arrays)
        if operand.is_weight:
            return self._constant(array)
        free = operand.free_axes() if self._is_dynamic else []
        shape = [f"n{size}" if axis in free else size for axis, size in enumerate(array.shape)]
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(f"x{len(self.inputs)}", kind, shape))
        return self.inputs[-1].name

    def _constant(self, array: np.ndarray) -> str:
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name
