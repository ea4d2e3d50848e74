"""Finds the keys that matter of a map that is a model's input."""

from __future__ import annotations

from torchlin.errors import ModelError
from torchlin.frontends.onnx.file import quoted, text
from torchlin.frontends.onnx.library import pb
from torchlin.frontends.onnx.order import values_read


def _vocabulary(node: pb.NodeProto) -> tuple[int | str, ...]:
    if (node.domain, node.op_type) != ("ai.onnx.ml", "DictVectorizer"):
        return ()
    return tuple(key for each in node.attribute for key in (*each.ints, *map(text, each.strings)))


def map_keys(graph: pb.GraphProto, name: str) -> list[int | str]:
    """Gives the vocabulary of the ``DictVectorizer`` that reads the input ``name``."""
    found = {_vocabulary(node) for node in graph.node if name in values_read(node)}
    if len(found) != 1 or () in found or any(value.name == name for value in graph.output):
        raise ModelError(
            f"input {quoted(name)} is a map, which only DictVectorizer with one vocabulary may read"
        )
    return list(found.pop())
