"""What a session says of its model, in ONNX Runtime's terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin.frontends.onnx.file import text
from torchlin.frontends.onnx.library import pb
from torchlin.interface.signature import Port, Signature
from torchlin_conversion.torch_types import ONNX_DTYPES

#: What ONNX Runtime gives for a model that states no version.
_NO_VERSION = 2**63 - 1
_CODES = {dtype.name: code for code, dtype in ONNX_DTYPES.items()}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output."""

    name: str
    #: Such as ``tensor(float)`` or ``seq(tensor(int64))``.
    type: str
    #: Each size is a number, a name or None. The list is also empty if the rank is unknown.
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def metadata_of(model: pb.ModelProto) -> ModelMetadata:
    return ModelMetadata(
        producer_name=text(model.producer_name),
        graph_name=text(model.graph.name),
        graph_description=text(model.graph.doc_string),
        domain=text(model.domain),
        description=text(model.doc_string),
        version=model.model_version if model.HasField("model_version") else _NO_VERSION,
        custom_metadata_map={text(x.key): text(x.value) for x in model.metadata_props},
    )


def _element_name(code: int) -> str:
    known = code in pb.TensorProto.DataType.values()
    return pb.TensorProto.DataType.Name(code).lower() if known else "undefined"


def _type_name(kind: pb.TypeProto) -> str:
    if kind.HasField("sequence_type"):
        return f"seq({_type_name(kind.sequence_type.elem_type)})"
    if kind.HasField("optional_type"):
        return f"optional({_type_name(kind.optional_type.elem_type)})"
    if kind.HasField("map_type"):
        key = _element_name(kind.map_type.key_type)
        return f"map({key},{_type_name(kind.map_type.value_type)})"
    return f"tensor({_element_name(kind.tensor_type.elem_type)})"


def _size(dim: pb.TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return text(dim.dim_param) or None


def declared(value: pb.ValueInfoProto) -> NodeArg:
    """Describes a value as the file declares it."""
    kind = value.type
    inner = kind.optional_type.elem_type if kind.HasField("optional_type") else kind
    shape = list(map(_size, inner.tensor_type.shape.dim))
    return NodeArg(text(value.name), _type_name(kind), shape)


def _completed(output: NodeArg, port: Port) -> NodeArg:
    found = port.shape or []
    stated = output.shape if len(output.shape) == len(found) else [None] * len(found)
    pairs = zip(found, stated, strict=True)
    shape = [a if isinstance(a, int) else b if b is not None else a or None for a, b in pairs]
    return NodeArg(output.name, f"tensor({_element_name(_CODES[port.dtype])})", shape)


def outputs_of(values: Sequence[pb.ValueInfoProto], signature: Signature | None) -> list[NodeArg]:
    """Describes the outputs, with what the compiler has found out about those that are tensors."""
    ports = {port.name: port for port in signature.outputs} if signature else {}
    return [
        _completed(x, ports[x.name]) if x.name in ports and x.type.startswith("tensor") else x
        for x in map(declared, values)
    ]
