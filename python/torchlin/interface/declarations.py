"""Signatures from MLIR's types, and from the declaration that plain ``iree-compile`` records."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from torchlin.interface.signature import Port, Signature
from torchlin_ir.dtypes import DType, stored_as
from torchlin_ir.errors import Refusal

_NUMBERS = ("i1", "i8", "i16", "i32", "i64", "f32", "f64")
_STRING = r'"(?:[^"\\]|\\.)*"'
_VALUE = re.compile(rf'%\w+: ([^ ,)]+)( \{{(?:{_STRING}|[^"}}])*\}})?|{_STRING}|(\) -> \()')


def default_function(names: Collection[str]) -> str | None:
    """Picks the public function that is meant if none is named."""
    if len(names) == 1:
        return next(iter(names))
    return next((name for name in ("main", "forward") if name in names), None)


def port_of(name: str, kind: str, dtype: str | None, sizes: Sequence[str]) -> Port | None:
    """Makes the port for a value of the MLIR type ``kind``, or None if a call cannot carry it."""
    shape: list[int | str] | None = None
    element = "i64" if kind == "index" else kind
    if tensor := re.fullmatch(r"tensor<((?:[\d?]+x)*)(.+)>", kind):
        given, element = tensor[1].split("x")[:-1], tensor[2]
        names = sizes if len(sizes) == len(given) else [""] * len(given)
        shape = [s if n == "?" else int(n) for n, s in zip(given, names, strict=True)]
    try:
        found = stored_as(element) if dtype is None else DType.named(dtype)
    except Refusal:
        return None
    if found.storage != element.lstrip("su") or (shape is None and element not in _NUMBERS):
        return None
    return Port(name, found.name, shape)


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return escape[1] or bytes.fromhex(escape[2].decode())


def _strings(notes: str, key: str) -> list[str]:
    """Reads the string, or the array of strings, that an attribute dictionary has for ``key``."""
    for entry in re.finditer(rf"([\w.]+) = ({_STRING}|\[(?:{_STRING}|, )*\])|{_STRING}", notes):
        if entry[1] == key:
            raw = (text[1:-1].encode() for text in re.findall(_STRING, entry[2]))
            plain = (re.sub(rb"\\(?:(\\)|([0-9A-F]{2}))", _unescaped, text) for text in raw)
            return [text.decode(errors="replace") for text in plain]
    return []


def declared_signature(declaration: str) -> Signature | None:
    """Reads ``iree.abi.declaration``. None unless it is a plain call that gives something."""
    if not declaration.startswith("sync func "):
        return None
    inputs: list[Port] = []
    outputs: list[Port] = []
    ports, stem = inputs, "input"
    for value in _VALUE.finditer(declaration):
        if value[3]:
            ports, stem = outputs, "output"
        elif value[1]:
            notes = value[2] or ""
            name = next(iter(_strings(notes, "torchlin.name")), f"{stem}_{len(ports)}")
            dtype = next(iter(_strings(notes, "torchlin.dtype")), None)
            if (port := port_of(name, value[1], dtype, _strings(notes, "torchlin.sizes"))) is None:
                return None
            ports.append(port)
    return Signature(inputs, outputs, {}) if outputs else None
