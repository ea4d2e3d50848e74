"""Compiled modules and kernels on disk, under a hash of what they were compiled from.

No lock is needed: an entry appears by an atomic rename and never changes, and a reader checks
it. The cache is only ever a shortcut, so no trouble with it fails a compile.
"""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from torchlin.artifact import Artifact
from torchlin.errors import OutputError, RunError
from torchlin.system import settings
from torchlin.system.files import atomic_write

#: Nothing else in the folder is ever removed: the user may have named one with other files in it.
_OURS = re.compile(r"[0-9a-f]{64}\.(vmfb|link|o)|\.torchlin-[0-9a-f]+\.tmp")
_BLOCK = 4096
_ABANDONED_SECONDS = 3600


def find(key: str) -> Artifact | None:
    if (folder := settings.cache_folder()) is None:
        return None
    path = folder / f"{key}.vmfb"
    try:
        artifact = Artifact.read(path, never_changes=True)
    except RunError:
        return None
    with suppress(OSError):
        os.utime(path)
    artifact.label = "the model"
    return artifact


def linked(early_key: str) -> str | None:
    """The key that ``link`` has tied to ``early_key``."""
    if (folder := settings.cache_folder()) is None:
        return None
    path = folder / f"{early_key}.link"
    with suppress(OSError, ValueError):
        key = bytes.fromhex(path.read_text()).hex()
        with suppress(OSError):
            os.utime(path)
        return key
    return None


def follow(early_key: str) -> Artifact | None:
    return None if (key := linked(early_key)) is None else find(key)


def find_object(key: str) -> bytes | None:
    """An object file, whose key is the hash of its bytes."""
    if (folder := settings.cache_folder()) is None:
        return None
    path = folder / f"{key}.o"
    with suppress(OSError):
        if hashlib.sha256(data := path.read_bytes()).hexdigest() == key:
            with suppress(OSError):
                os.utime(path)
            return data
    return None


def store_object(key: str, data: bytes, units: Iterable[str]) -> None:
    """``units`` are the keys of the kernels in it."""
    if (folder := settings.cache_folder()) is not None and len(data) <= settings.cache_bytes():
        _write(folder / f"{key}.o", data)
        for unit in units:
            link(unit, key)


def store(key: str, artifact: Artifact) -> None:
    limit = settings.cache_bytes()
    if (folder := settings.cache_folder()) is not None and artifact.data.nbytes <= limit:
        _write(folder / f"{key}.vmfb", artifact.data.data)
        # Looking at every file takes longer than a small compile, so only some of those do it.
        if artifact.data.nbytes > limit / 1000 or key.startswith("00"):
            with suppress(OSError):
                _prune(folder, limit)


def link(early_key: str, key: str) -> None:
    if (folder := settings.cache_folder()) is not None:
        _write(folder / f"{early_key}.link", key.encode())


def _write(path: Path, data: bytes | memoryview) -> None:
    with suppress(OSError, OutputError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # Entries are code that runs.
        with atomic_write(path) as file:
            file.write(data)


def _prune(folder: Path, limit: float) -> None:
    """Removes the least recently used entries that do not fit, and the drafts of dead writers."""
    entries = []
    for name in filter(_OURS.fullmatch, os.listdir(folder)):
        with suppress(OSError):
            found = os.stat(path := os.path.join(folder, name))
            if not name.endswith(".tmp"):
                entries.append((found.st_mtime_ns, max(found.st_size, _BLOCK), path))
            elif time.time() - found.st_mtime > _ABANDONED_SECONDS:
                os.unlink(path)
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            with suppress(OSError):
                os.unlink(path)
