"""Checks files that are to be read, and writes files whole or not at all."""

from __future__ import annotations

import os
import secrets
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from torchlin.errors import OutputError
from torchlin_ir.errors import TorchlinError

_LFS_POINTER = b"version https://git-lfs"


def check_readable(path: Path, error: type[TorchlinError]) -> None:
    """Raises ``error`` unless ``path`` is a regular file with content of its own."""
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            what = "a folder, not a file" if stat.S_ISDIR(mode) else "not a regular file"
            raise error(f"'{path}' is {what}")
        with path.open("rb") as file:
            start = file.read(len(_LFS_POINTER))
    except FileNotFoundError:
        raise error(f"'{path}' does not exist") from None
    except OSError as cause:
        raise error(f"cannot read '{path}': {cause.strerror}") from None
    if not start:
        raise error(f"'{path}' is empty")
    if start == _LFS_POINTER:
        raise error(f"'{path}' is a Git LFS pointer, not the file itself: run 'git lfs pull'")


def check_writable(path: Path) -> None:
    """Fails now if ``atomic_write`` would fail after long work."""
    if os.path.isdir(path):
        raise OutputError(f"cannot write '{path}': it is a folder")
    try:
        if path.is_file() or not path.exists():
            tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except OSError as cause:
        raise OutputError(f"cannot write '{path}': {cause.strerror}") from None


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Opens a binary file that takes the place of ``path`` only if the block raises nothing."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as file:  # A device or a pipe must not be replaced.
                yield file
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".torchlin-{secrets.token_hex(8)}.tmp")
        try:
            with draft.open("xb") as file:
                yield file
            with suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()
    except OSError as cause:
        raise OutputError(f"cannot write '{path}': {cause.strerror or cause}") from None
