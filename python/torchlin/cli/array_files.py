"""Reads a model's inputs from ``.npy``, ``.npz`` and ``.pb`` files, and writes its results."""

from __future__ import annotations

import os
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchlin.errors import InputError, OutputError
from torchlin.system.files import atomic_write, check_readable

Array = NDArray[Any]

_NUMPY_STARTS = (b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")
_DAMAGE = (ValueError, EOFError, OSError, MemoryError, RuntimeError, SyntaxError, TypeError)


def _from_numpy(path: Path) -> list[tuple[str | None, Array]]:
    with path.open("rb") as file:
        if not file.read(8).startswith(_NUMPY_STARTS):
            raise InputError(f"'{path}' is not a NumPy file")
        file.seek(0)
        try:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except (*_DAMAGE, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
            if "allow_pickle" in str(error):
                raise InputError(f"'{path}' holds Python objects, which are never loaded") from None
            raise InputError(f"'{path}' is damaged or cut short: {str(error)[:200]}") from None
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise InputError(f"'{path}' is an archive of other things than arrays")
    # np.savez calls the arrays that it was given by position arr_0, arr_1 and so on.
    unnamed = sorted((k for k in arrays if re.fullmatch(r"arr_\d+", k)), key=lambda k: int(k[4:]))
    return [*((None, arrays.pop(key)) for key in unnamed), *arrays.items()]


def _from_protobuf(path: Path) -> Array:
    from google.protobuf.message import DecodeError

    import onnx

    try:
        tensor = onnx.load_tensor_from_string(path.read_bytes())
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise InputError(f"'{path}' keeps its elements in another file, which is not read")
        return onnx.numpy_helper.to_array(tensor)
    except (*_DAMAGE, DecodeError, KeyError):
        raise InputError(f"'{path}' is not a whole ONNX TensorProto") from None


def _split(spec: str) -> tuple[str | None, Path]:
    """Names and paths may both hold an equals sign, so the reading that finds a file is taken."""
    readings: list[tuple[str | None, str]] = [(None, spec)]
    readings += [(spec[:at], spec[at + 1 :]) for at, letter in enumerate(spec) if letter == "="]
    name, path = next((each for each in readings if os.path.exists(each[1])), readings[:2][-1])
    return name, Path(path)


def _read(spec: str) -> list[tuple[str | None, Array]]:
    name, path = _split(spec)
    check_readable(path, InputError)
    if path.suffix.lower() not in (".npy", ".npz", ".pb"):
        raise InputError(f"'{path}' is not an input: expected a .npy, .npz or .pb file")
    if path.suffix.lower() == ".pb":
        return [(name, _from_protobuf(path))]
    found = _from_numpy(path)
    if name is None:
        return found
    if len(found) != 1:
        raise InputError(f"'{path}' holds {len(found)} arrays, but input {name!r} takes one")
    return [(name, found[0][1])]


def read_inputs(specs: Sequence[str]) -> tuple[list[Array], dict[str, Array]]:
    """Reads the inputs by position and by name, from arguments of the form ``[NAME=]FILE``."""
    args, kwargs = [], {}
    for name, array in (item for spec in specs for item in _read(spec)):
        if name is None:
            args.append(array)
        elif name in kwargs:
            raise InputError(f"input {name!r} was given twice")
        else:
            kwargs[name] = array
    return args, kwargs


def named_results(returned: Any) -> Iterator[tuple[str, Array]]:
    """Gives each array of a result a file stem, which owes nothing to the model's names."""
    for position, result in enumerate(returned if isinstance(returned, tuple) else [returned]):
        if isinstance(result, list) and result and isinstance(result[0], dict):
            yield f"output_{position}", np.array([[*row.values()] for row in result], np.float32)
        elif isinstance(result, list):
            yield from ((f"output_{position}_{n}", item) for n, item in enumerate(result))
        elif result is not None:
            yield f"output_{position}", np.asarray(result)


def write_results(folder: Path, results: Sequence[tuple[str, Array]]) -> None:
    """Writes the results. No file is replaced until all have been written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder '{folder}': {error.strerror}") from None
    with ExitStack() as files:
        for stem, array in results:
            file = files.enter_context(atomic_write(folder / f"{stem}.npy"))
            is_numpys = array.dtype.type.__module__ == "numpy"
            np.save(file, array if is_numpys else array.view(f"V{array.itemsize}"))
            file.flush()
