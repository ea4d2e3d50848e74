"""IREE's parameter archives (``.irpa``), which hold weights by name, outside a module."""

from __future__ import annotations

import dataclasses
import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from iree._runtime.libs import _runtime as rt
from numpy.typing import NDArray

from torchlin.errors import OutputError, RunError
from torchlin.system.files import check_readable
from torchlin.system.memory import contents, copy_of, is_read_only

#: For the errors of every host.
RECOMPILE = "compile the model from which this archive comes"
UNSUITED = "the archive does not suit the kernels that were chosen"
_BLOCK = 1 << 20
#: Starts the metadata of each entry that torchlin writes. Any other metadata is passed over.
METADATA_MARK = b"torchlin:"
#: The one entry of a model that has no weights. It carries the metadata.
NO_WEIGHTS = "torchlin.none"


@dataclass
class Notes:
    """What a module and its archive both record, to tell whether they belong together."""

    #: The dtype and the shape of each weight, as text.
    types: dict[str, str] = field(default_factory=dict)
    #: A digest of each constant that stays in the module.
    kept: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @staticmethod
    def from_json(text: str) -> Notes:
        return Notes(**json.loads(text))

    def metadata(self) -> dict[str, bytes]:
        """Gives each entry's metadata: its type, and for the least name a line with the digests."""
        texts = dict(self.types) or {NO_WEIGHTS: ""}
        texts[min(texts)] += f"\n{json.dumps(self.kept, sort_keys=True)}"
        return {name: METADATA_MARK + text.encode() for name, text in texts.items()}

    @staticmethod
    def from_metadata(metadata: Mapping[str, bytes]) -> Notes:
        notes = Notes()
        for name, raw in metadata.items():
            if raw.startswith(METADATA_MARK):
                text = raw.removeprefix(METADATA_MARK).decode()
                notes.types[name], _, kept = text.partition("\n")
                notes.kept.update(json.loads(kept or "{}"))
        return notes


def write_archive(
    file: BinaryIO, weights: Mapping[str, NDArray[Any]], notes: Notes | None = None
) -> None:
    index = rt.ParameterIndex()
    metadata = notes.metadata() if notes else {}
    for name, array in (weights or {NO_WEIGHTS: np.zeros(1, np.uint8)}).items():
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        index.add_buffer(name, raw, metadata=metadata.get(name, b"").decode() or None)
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
            self.notes = Notes.from_metadata({n: x.metadata for n, x in self.index.items()})
        except (RuntimeError, ValueError, IndexError, TypeError):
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

    def check(self, needed: Mapping[str, int], notes: Notes) -> None:
        """Requires the archive to hold just the weights ``needed``, each with so many bytes.

        IREE would take the start of a longer one, and pass over one that it does not ask for.
        Where the archive has notes of its own, they must agree with the module's ``notes``.
        """
        held = {name: entry.length for name, entry in self.index.items() if name != NO_WEIGHTS}
        for name, size in needed.items():
            if name not in held:
                raise RunError(f"{self.label} lacks the weight {name!r}")
            if held[name] != size:
                raise RunError(f"{name!r} has {held[name]} bytes in {self.label}, not {size}")
        if unused := [name for name in held if name not in needed]:
            raise RunError(
                f"{self.label} has {len(unused)} weights that the module does not read, such as "
                f"{unused[0]!r}: {RECOMPILE}"
            )
        for name, kind in notes.types.items():
            if (found := self.notes.types.get(name, kind)) != kind:
                raise RunError(f"{name!r} is {found} in {self.label}, not {kind}")
        for name, digest in notes.kept.items():
            if self.notes.kept.get(name, digest) != digest:
                raise RunError(
                    f"{self.label} comes from a model that differs in {name!r}, which is compiled "
                    f"into the module: {RECOMPILE}"
                )
