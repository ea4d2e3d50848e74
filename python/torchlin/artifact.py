"""A ``.vmfb`` in memory: checked for damage, and opened far enough to tell what it is for."""

from __future__ import annotations

import dataclasses
import functools
import json
import mmap
import os
import re
import struct
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from iree._runtime.libs import _runtime as rt
from numpy.typing import NDArray

from torchlin.errors import RunError
from torchlin.interface.signature import Signature
from torchlin.system.files import check_readable
from torchlin.system.host import missing_features
from torchlin.system.installation import iree_version
from torchlin.system.targets import host_architecture, is_gpu

#: Goes up when an older torchlin would misread what a newer one writes.
FORMAT_VERSION = 1
#: Reflection attributes of the function ``main``.
BUILD_KEY = "torchlin.build"
SIGNATURE_KEY = "torchlin.signature"
#: In a module that draws random numbers: the function that takes their seed, an i64.
SEED_FUNCTION = "seed"

_PAGE = 4096
_START = re.compile(rb"PK\x03\x04.{26}module\.fb", re.DOTALL)


@functools.cache
def vm_instance() -> Any:
    return rt.VmInstance()


def status_text(error: Exception) -> str:
    """The message of an IREE status, without its code and its place in IREE's source."""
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

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))


def _release(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:2]]


def _aligned(size: int) -> NDArray[np.uint8]:
    """Memory from which IREE uses weights in place. NumPy asks for huge pages where it can."""
    block = np.empty(size + _PAGE, np.uint8)
    start = -block.ctypes.data % _PAGE
    return block[start : start + size]


def _checksum(data: memoryview, entry: zipfile.ZipInfo) -> int:
    name_size, extra_size = struct.unpack_from("<26xHH", data, entry.header_offset)
    start = entry.header_offset + 30 + name_size + extra_size
    return zlib.crc32(data[start : start + entry.file_size])


def reseal(path: Path) -> None:
    """Renews the checksum of the program, the first entry, after a change in place."""
    with zipfile.ZipFile(path) as archive:
        program, directory = archive.infolist()[0], archive.start_dir
    with (
        path.open("r+b") as file,
        mmap.mmap(file.fileno(), 0) as mapped,
        memoryview(mapped) as data,
    ):
        for place in program.header_offset + 14, directory + 16:
            struct.pack_into("<I", data, place, _checksum(data, program))


def _is_whole(file: BinaryIO, data: NDArray[np.uint8]) -> bool:
    """A ``.vmfb`` is also a ZIP archive, with a checksum of the program and of each resource."""
    try:
        with zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
        return bool(entries) and all(_checksum(data.data, each) == each.CRC for each in entries)
    except (zipfile.BadZipFile, struct.error, ValueError, OverflowError, NotImplementedError):
        return False


class Artifact:
    """Holds its own copy of the bytes, so the file may change or vanish while the model runs."""

    def __init__(self, data: NDArray[np.uint8], label: str) -> None:
        self.data = data
        self.label = label
        try:
            self.module = rt.VmModule.wrap_buffer(vm_instance(), data)
        except (RuntimeError, ValueError) as error:
            raise self.incompatible(error) from None
        self.main = self.module.lookup_function("main")
        notes = {} if self.main is None else self.main.reflection
        if BUILD_KEY not in notes:
            raise RunError(f"{label} is an IREE module, but was not compiled by torchlin")
        build = json.loads(notes[BUILD_KEY])
        if build["format"] > FORMAT_VERSION:
            raise RunError(
                f"{label} has format {build['format']}, but this torchlin reads up to format "
                f"{FORMAT_VERSION}: upgrade torchlin, or compile the model again"
            )
        self.build = Build(**{f.name: build[f.name] for f in dataclasses.fields(Build)})
        self.signature = Signature.from_json(notes[SIGNATURE_KEY])
        if _release(self.build.iree) > _release(iree_version()):
            raise self.incompatible()

    @staticmethod
    def read(path: Path) -> Artifact:
        check_readable(path, RunError)
        try:
            with path.open("rb") as file:
                if not _START.match(file.read(64)):
                    raise RunError(f"'{path}' is not a compiled model (.vmfb)")
                data = _aligned(os.fstat(file.fileno()).st_size)
                file.seek(0)
                file.readinto(data.data)
                if not _is_whole(file, data):
                    raise RunError(f"'{path}' is damaged or cut short: copy or compile it again")
        except OSError as error:
            raise RunError(f"'{path}' is damaged or cannot be read: {error.strerror}") from None
        return Artifact(data, f"'{path}'")

    @staticmethod
    def from_bytes(raw: bytes) -> Artifact:
        data = _aligned(len(raw))
        data[:] = np.frombuffer(raw, np.uint8)
        return Artifact(data, "the model")

    def __reduce__(self) -> tuple[Any, ...]:
        return Artifact.from_bytes, (self.data.tobytes(),)

    def incompatible(self, cause: Exception | None = None) -> RunError:
        # Searched for in the bytes, since the runtime may have refused to open the module.
        made = re.search(rb'\{"format": \d+, "iree": "([\w.]+)"', self.data.data)
        built = "another version of IREE" if made is None else f"IREE {made[1].decode()}"
        why = "" if cause is None else f" ({status_text(cause)})"
        return RunError(
            f"{self.label} was compiled for {built}, and does not open in IREE's runtime "
            f"{iree_version()}{why}: compile the model again"
        )

    def cpu_problem(self) -> str | None:
        """Why this CPU would meet an instruction that it does not have, if it would."""
        build, here = self.build, host_architecture()
        if is_gpu(build.architecture):
            return None
        if build.architecture != here:
            return f"it is for {build.architecture}, and this machine is {here}"
        missing = missing_features(build.features)
        return f"this one lacks {', '.join(missing)}" if missing else None
