"""Takes the weights out of a serialized model, so that protobuf does not copy them.

Each large tensor becomes external data, at its place in the model's own file.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from torchlin.frontends.onnx.library import pb

#: The location of such a tensor. No file can hold this name.
OWN_FILE = secrets.token_hex(8)
#: Bytes. A smaller message is left as it is.
_LARGE = 4096
_VARINT, _SIZED = 0, 2
_FIXED = {1: 8, 5: 4}
#: The fields that lead from a model to its initializers and to its nodes' constants.
_WAYS = {
    "model": {pb.ModelProto.GRAPH_FIELD_NUMBER: "graph"},
    "graph": {
        pb.GraphProto.INITIALIZER_FIELD_NUMBER: "tensor",
        pb.GraphProto.NODE_FIELD_NUMBER: "node",
    },
    "node": {pb.NodeProto.ATTRIBUTE_FIELD_NUMBER: "attribute"},
    "attribute": {
        pb.AttributeProto.T_FIELD_NUMBER: "tensor",
        pb.AttributeProto.G_FIELD_NUMBER: "graph",
    },
}
_LISTS = {getattr(pb.AttributeProto, f"{x}_FIELD_NUMBER") for x in ("FLOATS", "INTS", "STRINGS")}


def _number(data: memoryview, at: int) -> tuple[int, int]:
    """A varint, and where it ends."""
    value = 0
    for shift in range(0, 70, 7):
        value, at = value | (data[at] & 0x7F) << shift, at + 1
        if data[at - 1] < 0x80:
            return value, at
    raise ValueError


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _fields(data: memoryview, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """For each field: its number, its start, the start of its content, and its end."""
    while at < end:
        tag, content = _number(data, start := at)
        if tag & 7 == _SIZED:
            size, content = _number(data, content)
            at = content + size
        else:
            at = _number(data, content)[1] if tag & 7 == _VARINT else content + _FIXED[tag & 7]
        if at > end:
            raise ValueError
        yield tag >> 3, start, content, at


def _tensor(data: memoryview, at: int, end: int) -> bytes:
    raw, floats = pb.TensorProto.RAW_DATA_FIELD_NUMBER, pb.TensorProto.FLOAT_DATA_FIELD_NUMBER
    notes, found = bytearray(), []
    for number, start, content, stop in _fields(data, at, end):
        if number in (raw, floats):
            found.append((number, content, stop - content))
        else:
            notes += data[start:stop]
        if len(notes) >= _LARGE or len(found) > 1:
            return bytes(data[at:end])
    tensor = pb.TensorProto.FromString(bytes(notes))
    number, offset, length = found[0]
    is_plain = number == raw or tensor.data_type == tensor.FLOAT
    if not is_plain or tensor.data_location == tensor.EXTERNAL:
        return bytes(data[at:end])
    tensor.data_location = tensor.EXTERNAL
    for key, value in ("location", OWN_FILE), ("offset", offset), ("length", length):
        tensor.external_data.add(key=key, value=str(value))
    return tensor.SerializeToString()


def _message(kind: str, data: memoryview, at: int, end: int) -> bytes:
    if kind == "tensor":
        return _tensor(data, at, end)
    parts: list[bytes | memoryview] = []
    for number, start, content, stop in _fields(data, at, end):
        if kind == "attribute" and number in _LISTS:  # Each item may be a field of its own.
            break
        if stop - content >= _LARGE and number in _WAYS[kind]:
            inner = _message(_WAYS[kind][number], data, content, stop)
            parts += [data[at:start], _varint(number << 3 | _SIZED), _varint(len(inner)), inner]
            at = stop
    return b"".join([*parts, data[at:end]])


def without_weights(data: memoryview) -> bytes | memoryview:
    """What it cannot follow stays whole, for protobuf to judge."""
    try:
        return _message("model", data, 0, len(data))
    except (LookupError, ValueError, RecursionError, DecodeError):
        return data
