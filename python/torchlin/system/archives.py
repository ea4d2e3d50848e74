"""IREE's parameter archives (``.irpa``), which hold weights by name, outside a module."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from iree._runtime.libs import _runtime as rt
from numpy.typing import NDArray

from torchlin.errors import OutputError, RunError
from torchlin.system.files import check_readable
from torchlin.system.memory import contents, copy_of, is_read_only

_BLOCK = 1 << 20


def write_archive(file: BinaryIO, weights: Mapping[str, NDArray[Any]]) -> None:
    index = rt.ParameterIndex()
    for name, array in weights.items():
        index.add_buffer(name, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    with tempfile.TemporaryDirectory(prefix="torchlin-") as folder:
        draft = Path(folder, "weights.irpa")  # IREE writes only to a path, and not atomically.
        try:
            index.create_archive_file(str(draft))
        except (RuntimeError, ValueError) as error:
            raise OutputError(f"cannot write the weights: {str(error)[:300]}") from None
        with draft.open("rb") as written:
            while block := written.read(_BLOCK):
                file.write(block)


class Archive:
    """Holds its own copy of the bytes, unless nobody may write to its file."""

    def __init__(self, data: NDArray[np.uint8], label: str) -> None:
        self.data = data
        self.label = label
        self.index = rt.ParameterIndex()
        try:
            self.index.load_from_file_handle(rt.FileHandle.wrap_memory(data), "irpa")
        except (RuntimeError, ValueError, IndexError):
            raise RunError(f"{label} is not a whole parameter archive (.irpa)") from None

    @staticmethod
    def read(path: Path) -> Archive:
        check_readable(path, RunError)
        try:
            data = contents(path, mapped=is_read_only(path))
        except OSError as error:
            raise RunError(f"cannot read '{path}': {error.strerror}") from None
        return Archive(data, f"'{path}'")

    @staticmethod
    def from_bytes(raw: bytes) -> Archive:
        return Archive(copy_of(raw), "the archive")

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive.from_bytes, (self.data.tobytes(),)

    def check(self, needed: Mapping[str, int]) -> None:
        """Requires the archive to hold just the weights ``needed``, each with so many bytes.

        IREE would take the start of a longer one, and pass over one that it does not ask for.
        """
        held = {name: entry.length for name, entry in self.index.items()}
        for name, size in needed.items():
            if name not in held:
                raise RunError(f"{self.label} lacks the weight {name!r}")
            if held[name] != size:
                raise RunError(f"{name!r} has {held[name]} bytes in {self.label}, not {size}")
        if unused := [name for name in held if name not in needed]:
            raise RunError(
                f"{self.label} has {len(unused)} weights that the module does not read, such as "
                f"{unused[0]!r}: compile the model from which this archive comes"
            )
