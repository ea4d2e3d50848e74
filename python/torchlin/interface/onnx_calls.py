"""Calls a compiled ONNX model that takes or gives sequences, optionals or maps.

A sequence is a list, a map is a dict, and an empty optional is None. The compiled function has
only tensors: ``torchlin_conversion.builders.containers`` lays them out.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from torchlin.errors import InputError
from torchlin.interface.signature import Port, Signature
from torchlin_ir.dtypes import DType


def _placeholder(port: Port) -> Any:
    shape = [size if isinstance(size, int) else 0 for size in port.shape or ()]
    return np.zeros(shape, DType.named(port.dtype).numpy)


def _pack(name: str, items: Sequence[Any], shape: list[int | None], data: Port) -> list[Any]:
    arrays, rows, start = [np.asarray(item) for item in items], [], 0
    for array in arrays:
        sizes = zip(shape, array.shape, strict=False)
        fits = array.ndim == len(shape) and all(a in (None, b) for a, b in sizes)
        if not fits or array.dtype.name != data.dtype:
            wanted = ", ".join("?" if size is None else str(size) for size in shape)
            raise InputError(
                f"input {name!r} must hold arrays of {data.dtype}[{wanted}], "
                f"not {array.dtype}{list(array.shape)}"
            )
        rows.append([start, *array.shape])
        start += array.size
    joined = np.concatenate([_placeholder(data), *(array.reshape(-1) for array in arrays)])
    return [joined, np.array(rows, np.int64).reshape(len(rows), 1 + len(shape))]


def _row(name: str, entries: Any, keys: list[int | str]) -> Any:
    """Lays a map out by ``keys``. Its other entries do not count."""
    kind = str if isinstance(keys[0], str) else numbers.Integral
    if not isinstance(entries, Mapping) or not all(isinstance(key, kind) for key in entries):
        raise InputError(f"input {name!r} must be one dict, with keys such as {keys[0]!r}")
    return [[entries.get(key, 0) for key in keys]]


def _flatten(layout: dict[str, Any], value: Any, ports: list[Port]) -> list[Any]:
    name, kind = layout["name"], layout["kind"]
    if value is None and (layout["optional"] or kind == "none"):
        return [_placeholder(port) for port in ports]
    if kind == "none":
        raise InputError(f"input {name!r} must be None, as it was when the model was compiled")
    if kind == "map":
        return [_row(name, value, layout["keys"])]
    flag = [np.array(True)] if layout["optional"] else []
    if kind == "tensor":
        return [*flag, value]
    if not isinstance(value, (list, tuple)):
        raise InputError(f"input {name!r} must be a list of arrays, not a {type(value).__name__}")
    if kind == "packed":
        return flag + _pack(name, value, layout["shape"], ports[-2])
    if len(value) != len(ports) - len(flag):
        raise InputError(
            f"input {name!r} must hold {len(ports) - len(flag)} arrays, not {len(value)}"
        )
    return [*flag, *value]


def _restore(layout: dict[str, Any], results: Iterator[Any]) -> Any:
    parts = list(islice(results, layout["ports"]))
    if layout["kind"] == "none" or (layout["optional"] and not parts.pop(0)):
        return None
    if layout["kind"] == "maps":
        return [dict(zip(layout["keys"], row, strict=True)) for row in parts[0].tolist()]
    if layout["kind"] != "packed":
        return parts[0] if layout["kind"] == "tensor" else parts
    data, table = parts
    return [data[at : at + math.prod(shape)].reshape(shape) for at, *shape in table.tolist()]


def adapt(signature: Signature, run: Callable[..., list[Any]]) -> Callable[..., Any]:
    """Wraps ``run``, which takes and gives tensors only, for the model's own values."""
    inputs, outputs = (signature.interface["onnx"][key] for key in ("inputs", "outputs"))
    names = [layout["name"] for layout in inputs]

    def call(*args: Any, **kwargs: Any) -> Any:
        ports, flat = iter(signature.inputs), []
        for layout, value in zip(inputs, signature.bind(args, kwargs, names), strict=True):
            flat += _flatten(layout, value, list(islice(ports, layout["ports"])))
        results = iter(run(flat))
        restored = tuple(_restore(layout, results) for layout in outputs)
        return restored[0] if len(restored) == 1 else restored

    return call
