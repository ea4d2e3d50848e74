"""Small functions on ONNX's protos."""

from __future__ import annotations

import numpy as np

import onnx
from onnx import helper
from random_graphs.values import (
    code,
)

#: The first in which convolutions and pools take bfloat16.
OPSET = 22


def info(name: str, dtype: np.dtype, shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, code(dtype), shape)


def as_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


def has_body(node: onnx.NodeProto) -> bool:
    return any(a.type == a.GRAPH for a in node.attribute)


def reads(node: onnx.NodeProto) -> list[str]:
    """The names that a node uses, also from inside its subgraphs."""
    names = [name for name in node.input if name]
    for graph in (a.g for a in node.attribute if a.type == a.GRAPH):
        own = {x.name for x in graph.input} | {name for n in graph.node for name in n.output}
        names += [name for n in graph.node for name in reads(n) if name not in own]
    return list(dict.fromkeys(names))


def needed(nodes: list[onnx.NodeProto], outputs: list[str], cut=()) -> list[onnx.NodeProto]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if any(name in wanted and name not in cut for name in node.output):
            kept.append(node)
            wanted.update(reads(node))
    return kept[::-1]
