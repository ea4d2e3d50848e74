"""Reads an ONNX file and its tensors. Weights stay where they lie in their file."""

from __future__ import annotations

import math
import os
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from torchlin.errors import ModelError
from torchlin.frontends.onnx.library import pb
from torchlin.frontends.onnx.wire import OWN_FILE, without_weights
from torchlin.system.memory import contents
from torchlin_conversion.report import printable
from torchlin_conversion.torch_types import ONNX_DTYPES
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import BOOL, DType
from torchlin_ir.size import ceil_div

#: The most bytes that a sparse tensor may take once it is dense.
MAX_DENSE_BYTES = 2**31
_LARGE_WEIGHT = 1 << 16
#: The field that holds the elements if ``raw_data`` does not, for types that are stored plainly.
_PLAIN_FIELDS = {
    "float32": "float_data", "float64": "double_data", "int64": "int64_data",
    **dict.fromkeys(["bool", "int8", "uint8", "int16", "uint16", "int32"], "int32_data"),
}  # fmt: skip


def text(name: str | bytes) -> str:
    """A name from the model. Protobuf gives bytes for one that is not UTF-8."""
    return name.decode(errors="backslashreplace") if isinstance(name, bytes) else name


def quoted(name: str | bytes | os.PathLike[str]) -> str:
    """A name from the model, made safe and short for a message."""
    shown = printable(text(os.fspath(name)))
    return f"'{shown if len(shown) <= 200 else shown[:100] + '...' + shown[-100:]}'"


def _bytes_of(path: Path, mapped: bool) -> Array:
    try:
        if path.stat().st_size >= 2**31:
            raise ModelError(
                f"{quoted(path)} is over 2 GB, which no valid ONNX file is: "
                "save the model with external data"
            )
        return contents(path, mapped)
    except OSError as error:
        raise ModelError(f"cannot read {quoted(path)}: {error.strerror}") from None


def parsed(data: bytes | memoryview, what: str) -> pb.ModelProto:
    """The model in ``data``, which an error calls ``what``."""
    try:
        model = pb.ModelProto.FromString(data)
    except DecodeError:
        raise ModelError(f"{what} is not an ONNX model, or is truncated") from None
    if not model.HasField("graph"):
        raise ModelError(f"{what} is not an ONNX model, or is truncated: it has no graph")
    return model


def read_model(path: Path) -> pb.ModelProto:
    """The model in the file ``path``, without its external data."""
    return parsed(_bytes_of(path, mapped=False).data, quoted(path))


def read_graph(path: Path, mapped: bool) -> tuple[pb.ModelProto, TensorReader]:
    """The model without any of its weights, and the reader that has them.

    If they are ``mapped``, the file must stay as it is while they are in use.
    """
    data = _bytes_of(path, mapped)
    return parsed(without_weights(data.data), quoted(path)), TensorReader(path, data)


def _elements(tensor: pb.TensorProto, dtype: DType, raw: Array | None = None) -> Array:
    """The elements of ``tensor``, or those in the bytes ``raw``."""
    if tensor.HasField("segment"):
        raise ValueError
    if raw is None and tensor.HasField("raw_data"):
        raw = np.frombuffer(tensor.raw_data, np.uint8)
    if raw is not None and (dtype.bits % 8 == 0 or dtype is BOOL):
        return raw.view(dtype.numpy)
    if raw is None and dtype.name in _PLAIN_FIELDS:
        return np.array(getattr(tensor, _PLAIN_FIELDS[dtype.name])).astype(dtype.numpy)
    from onnx.numpy_helper import to_array

    if raw is not None:
        tensor = pb.TensorProto(
            dims=tensor.dims, data_type=tensor.data_type, raw_data=raw.tobytes()
        )
    array = to_array(tensor)
    if dtype.is_integer and dtype.is_narrow:  # As bytes these have the same values, with no copy.
        return array.astype(np.int8).view(array.dtype) if array.size > _LARGE_WEIGHT else array
    return array


def element_type(code: int, what: str) -> DType:
    if code not in ONNX_DTYPES:
        known = code in pb.TensorProto.DataType.values()
        name = pb.TensorProto.DataType.Name(code) if known else code
        raise ModelError(f"{what} has the element type {name}, which is not supported")
    return ONNX_DTYPES[code]


def _data_folders(model: Path) -> list[Path]:
    """Where links to a model's data may lead. Download caches link every file into a store.

    Hugging Face's has ``REPOSITORY/snapshots``, ``REPOSITORY/blobs`` and a shared ``blobs``.
    """
    home, real = model.parent.resolve(), model.resolve()
    for folder in home.parents:
        stores = [(above / "blobs").resolve() for above in (folder.parent, folder.parent.parent)]
        if folder.name == "snapshots" and any(map(real.is_relative_to, stores)):
            return [home, *stores]
    return [home, real.parent]


class TensorReader:
    """Gives the tensors of one model as arrays. ``path`` is the model's file, if it has one."""

    def __init__(self, path: Path | None, own: Array | None = None) -> None:
        self._path = path
        self._files: dict[str, Array] = {} if own is None else {OWN_FILE: own}

    @property
    def has_read_other_files(self) -> bool:
        return bool(self._files.keys() - {OWN_FILE})

    def dense(self, tensor: pb.TensorProto) -> Array:
        what = f"the tensor {quoted(tensor.name)}" if tensor.name else "a tensor"
        dtype, shape = element_type(tensor.data_type, what), list(tensor.dims)
        if min(shape, default=0) < 0:
            raise ModelError(f"{what} has the invalid shape {shape}")
        try:
            raw = None
            if tensor.data_location == pb.TensorProto.EXTERNAL:
                bits = 8 if dtype is BOOL else dtype.bits
                raw = self._external(tensor, what, ceil_div(math.prod(shape) * bits, 8))
            array = _elements(tensor, dtype, raw).reshape(shape)
        except (ValueError, OverflowError):
            raise ModelError(f"the data of {what} does not fit its shape {shape}") from None
        return array.view(np.uint8) != 0 if dtype is BOOL else array

    def sparse(self, tensor: pb.SparseTensorProto) -> Array:
        what, shape = f"the sparse tensor {quoted(tensor.values.name)}", list(tensor.dims)
        values, indices = self.dense(tensor.values), self.dense(tensor.indices)
        if math.prod(shape) * values.itemsize > MAX_DENSE_BYTES:
            raise ModelError(f"{what} would take over {MAX_DENSE_BYTES >> 30} GiB, the limit")
        try:
            array = np.zeros(shape, values.dtype)
            flat = indices.ndim == 1
            at = np.ravel_multi_index(
                (indices,) if flat else indices.T, array.size if flat else shape
            )
            array.reshape(-1)[at] = values.reshape(at.shape)
        except (ValueError, TypeError):
            raise ModelError(f"the indices of {what} do not fit its shape {shape}") from None
        return array

    def _external(self, tensor: pb.TensorProto, what: str, length: int) -> Array:
        entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
        location, offset = entries.get("location", ""), entries.get("offset", "0")
        if location == OWN_FILE and int(entries["length"]) != length:
            raise ValueError
        if not offset.isdecimal() or int(entries.get("length", length)) < length:
            raise ModelError(f"the external data of {what} has an invalid offset or length")
        if location not in self._files:
            self._files[location] = self._map(location, what)
        data = self._files[location][int(offset) :][:length]
        if data.size < length:
            raise ModelError(f"the external data {quoted(location)} is truncated: it lacks {what}")
        return data

    def _map(self, location: str, what: str) -> Array:
        if self._path is None:
            raise ModelError(
                f"{what} is stored in the file {quoted(location)}: "
                "pass the model's path, or load the model with its external data"
            )
        file = self._path.parent / location
        folders = _data_folders(self._path)
        real = Path(os.path.realpath(file))
        leaves = Path(location).is_absolute() or Path(os.path.normpath(location)).parts[:1] == (
            "..",
        )
        if leaves or not any(real.is_relative_to(folder) for folder in folders):
            raise ModelError(f"the external data {quoted(location)} is outside the model's folder")
        try:
            if not real.is_file():
                raise ModelError(f"the external data {quoted(file)} is missing")
            data = contents(real, mapped=True)
        except OSError as error:
            raise ModelError(f"cannot read {quoted(file)}: {error.strerror}") from None
        if data[:32].tobytes().startswith(b"version https://git-lfs"):
            raise ModelError(f"{quoted(file)} is a Git LFS pointer: run 'git lfs pull'")
        return data
