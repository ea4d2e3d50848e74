"""A ``.vmfb`` in memory: checked for damage, and opened far enough to tell what it is for."""

from __future__ import annotations

import dataclasses
import functools
import io
import json
import re
import struct
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from iree._runtime.libs import _runtime as rt
from numpy.typing import NDArray

from torchlin.errors import InputError, RunError
from torchlin.interface.declarations import declared_signature, default_function
from torchlin.interface.signature import Signature
from torchlin.system.archives import Archive, Notes
from torchlin.system.files import check_readable
from torchlin.system.host import missing_features
from torchlin.system.installation import iree_version
from torchlin.system.memory import contents, copy_of, is_read_only
from torchlin.system.targets import host_architecture, is_gpu
from torchlin_ir.abi import DECLARATION_KEY
from torchlin_ir.names import GENERAL_FUNCTION, WEIGHT_NOTES

#: Goes up when an older torchlin would misread what a newer one writes.
FORMAT_VERSION = 2
#: Reflection attributes of each public function.
BUILD_KEY = "torchlin.build"
SIGNATURE_KEY = "torchlin.signature"
#: In a module that draws random numbers: the function that takes their seed, an i64.
SEED_FUNCTION = "torchlin_seed"
#: Only if there are weights in an archive: the bytes of each.
WEIGHTS_KEY = "torchlin.weights"
#: The ZIP comment of a file with packed weights, before the digest of all that precedes that.
DIGEST_MARK, DIGEST_LENGTH = b"torchlin xxh3 ", 32

_DECLARATION = "iree.abi.declaration"
_START = re.compile(rb"PK\x03\x04.{26}module\.fb", re.DOTALL)


@functools.cache
def vm_instance() -> Any:
    return rt.VmInstance()


def status_text(error: Exception) -> str:
    """Gives the message of an IREE status, without its code and its place in IREE's source."""
    first = str(error).partition("\nstack:")[0]
    found = re.search(r"\b([A-Z_]{7,}); (.*?)(?:; while .*|; \n.*|; )?$", first, re.DOTALL)
    if found is not None and found[1] == "RESOURCE_EXHAUSTED":
        return f"out of memory: {found[2]}"[:500]
    return (first if found is None else found[2]).strip()[:500]


@dataclass(frozen=True)
class Build:
    """What a module was compiled for."""

    format: int
    iree: str
    target: str
    architecture: str
    features: list[str]
    #: Whether a call changes the module's own state, as drawing random numbers does.
    stateful: bool
    #: The name and the features of each further CPU that has code, from the least to the best.
    better: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    @property
    def targets(self) -> list[str]:
        return [self.target, *self.better]

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))


def _release(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:2]]


def start_of(data: memoryview, entry: zipfile.ZipInfo) -> int:
    """Finds where the bytes of ``entry`` lie in its archive."""
    return entry.header_offset + 30 + sum(struct.unpack_from("<26xHH", data, entry.header_offset))


def _checksum(data: memoryview, entry: zipfile.ZipInfo) -> int:
    start = start_of(data, entry)
    return zlib.crc32(data[start : start + entry.file_size])


def digest(data: NDArray[np.uint8]) -> bytes:
    return xxhash.xxh3_128_hexdigest(data[:-DIGEST_LENGTH].data).encode()


class _AsFile(io.RawIOBase):
    """Reads memory as a file. ``io.BytesIO`` would make a copy."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._at = data, 0

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._at = offset + (0, self._at, len(self._data))[whence]
        return self._at

    def read(self, size: int | None = -1, /) -> bytes:
        part = bytes(self._data[self._at :][: None if size == -1 else size])
        self._at += len(part)
        return part


def _is_whole(data: NDArray[np.uint8]) -> bool:
    """Verifies the checksums of a ``.vmfb``, which is a ZIP archive, or else its digest.

    The digest is five times as fast to check.
    """
    if (end := data[-len(DIGEST_MARK) - DIGEST_LENGTH :].tobytes()).startswith(DIGEST_MARK):
        return end == DIGEST_MARK + digest(data)
    try:
        with zipfile.ZipFile(_AsFile(data.data)) as archive:
            entries = archive.infolist()
        return bool(entries) and all(_checksum(data.data, each) == each.CRC for each in entries)
    except (zipfile.BadZipFile, struct.error, ValueError, OverflowError, NotImplementedError):
        return False


class Artifact:
    """Holds its own copy of the bytes, unless they are of a file that nobody writes to.

    ``function`` and ``signature`` are those of one function; ``select`` gives the others.
    """

    def __init__(self, data: NDArray[np.uint8], label: str) -> None:
        self.data = data
        self.label = label
        self.weights: Archive | None = None
        try:
            self.module = rt.VmModule.wrap_buffer(vm_instance(), data)
        except (RuntimeError, ValueError) as error:
            raise self.incompatible(error) from None
        notes = {n: self.module.lookup_function(n).reflection for n in self.module.function_names}
        ours = {name: each for name, each in notes.items() if BUILD_KEY in each}
        shared: dict[str, str] = next(iter(ours.values()), {})
        #: The bytes of each weight in an archive. Plain ``iree-compile`` does not record them.
        self._weight_sizes = json.loads(shared.get(WEIGHTS_KEY, "{}")) if ours else None
        self._weight_notes = shared.get(WEIGHT_NOTES, "{}")
        if ours:
            self.build = self._read_build(shared[BUILD_KEY])
            self.signatures = {n: Signature.from_json(x[SIGNATURE_KEY]) for n, x in ours.items()}
        else:  # From plain iree-compile, which records neither the CPU nor whether there is state.
            self.build = Build(FORMAT_VERSION, iree_version(), "cpu", host_architecture(), [], True)
            texts = {n: x.get(DECLARATION_KEY) or x.get(_DECLARATION, "") for n, x in notes.items()}
            found = {name: declared_signature(text) for name, text in texts.items()}
            self.signatures = {name: each for name, each in found.items() if each is not None}
        if not self.signatures:
            raise RunError(
                f"{label} is an IREE module that was not compiled by torchlin, "
                "and has no synchronous function from tensors and numbers to results"
            )
        #: None if there are several, and none is the default.
        self.function = default_function(self.signatures)

    def _read_build(self, text: str) -> Build:
        build = json.loads(text)
        if build["format"] > FORMAT_VERSION:
            raise RunError(
                f"{self.label} has format {build['format']}, but this torchlin reads up to format "
                f"{FORMAT_VERSION}: upgrade torchlin, or compile the model again"
            )
        if _release(build["iree"]) > _release(iree_version()):
            raise self.incompatible()
        return Build(
            **{f.name: build[f.name] for f in dataclasses.fields(Build) if f.name in build}
        )

    @property
    def functions(self) -> list[str]:
        """The names of the functions that are the user's."""
        return [name for name in self.signatures if name != GENERAL_FUNCTION]

    def _known(self, function: str | None) -> str:
        if function is None or function not in self.signatures:
            what = "no function 'main'" if function is None else f"no function {function!r}"
            names = ", ".join(map(repr, self.functions))
            raise InputError(f"{self.label} has {what}: choose one of {names}")
        return function

    @property
    def signature(self) -> Signature:
        return self.signatures[self._known(self.function)]

    def select(self, function: str) -> Artifact:
        """Gives the same module, with another of its functions."""
        other = Artifact(self.data, self.label)
        other.module = self.module  # A context knows its modules by identity.
        other.function, other.weights = self._known(function), self.weights
        return other

    def attach(self, weights: Archive) -> None:
        if self._weight_sizes is not None:
            weights.check(self._weight_sizes, Notes.from_json(self._weight_notes))
        self.weights = weights

    @staticmethod
    def read(path: Path, never_changes: bool = False) -> Artifact:
        check_readable(path, RunError)
        try:
            with path.open("rb") as file:
                if not _START.match(file.read(64)):
                    raise RunError(f"'{path}' is not a compiled model (.vmfb)")
            data = contents(path, mapped=never_changes or is_read_only(path))
        except OSError as error:
            raise RunError(f"'{path}' is damaged or cannot be read: {error.strerror}") from None
        if not _is_whole(data):
            raise RunError(f"'{path}' is damaged or cut short: copy or compile it again")
        return Artifact(data, f"'{path}'")

    @staticmethod
    def from_bytes(raw: bytes) -> Artifact:
        return Artifact(copy_of(raw), "the model")

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"function": self.function, "weights": self.weights}
        return Artifact.from_bytes, (self.data.tobytes(),), state

    def incompatible(self, cause: Exception | None = None) -> RunError:
        # Searched for in the bytes, since the runtime may have refused to open the module.
        made = re.search(rb'\{"format": \d+, "iree": "([\w.]+)"', self.data.data)
        built = "another version of IREE" if made is None else f"IREE {made[1].decode()}"
        why = "" if cause is None else f" ({status_text(cause)})"
        return RunError(
            f"{self.label} was compiled for {built}, and does not open in IREE's runtime "
            f"{iree_version()}{why}: compile the model again"
        )

    @functools.cached_property
    def target_number(self) -> int:
        """Finds the best of ``build.targets`` that this CPU runs. If there is none, it gives 0."""
        best_first = reversed(list(enumerate(self.build.better.values(), 1)))
        return next((n for n, features in best_first if not missing_features(features)), 0)

    def cpu_problem(self) -> str | None:
        """Says why this CPU would meet an instruction that it does not have, if it would."""
        build, here = self.build, host_architecture()
        if is_gpu(build.architecture):
            return None
        if build.architecture != here:
            return f"it is for {build.architecture}, and this machine is {here}"
        if self.target_number or not (missing := missing_features(build.features)):
            return None
        lacks = f"this one lacks {', '.join(missing)}"
        return f"{lacks} for {build.target}, the least of its targets" if build.better else lacks
