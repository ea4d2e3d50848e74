"""Brings bytes into memory that is aligned to a page, from which IREE uses weights in place."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]

_PAGE = 4096
#: Bytes. A smaller file is read in no time, and each mapping holds a file descriptor.
_WORTH_MAPPING = 1 << 22
#: Bytes. Whole huge pages would be a multiple of fewer.
WORTH_HUGE_PAGES = 6 << 20


def aligned(size: int) -> Bytes:
    """Allocates bytes that start on a page. NumPy asks for huge pages where it can."""
    block = np.empty(size + _PAGE, np.uint8)
    start = -block.ctypes.data % _PAGE
    return block[start : start + size]


def copy_of(raw: bytes) -> Bytes:
    data = aligned(len(raw))
    data[:] = np.frombuffer(raw, np.uint8)
    return data


def huge(memory: mmap.mmap) -> mmap.mmap:
    with suppress(AttributeError, OSError):  # Only Linux has huge pages to offer.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def anonymous(size: int) -> Bytes:
    """Maps zeros, which cost nothing until they are touched."""
    try:
        memory = mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY)
    except (OSError, OverflowError):
        raise MemoryError from None
    return np.frombuffer(huge(memory) if size >= WORTH_HUGE_PAGES else memory, np.uint8)


@functools.cache
def c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def ask_for_huge_pages(address: int, size: int) -> None:
    """Asks for huge pages in untouched memory that another allocator has handed out."""
    start = ctypes.c_void_p(address - address % mmap.PAGESIZE)
    c_library().madvise(start, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)


def contents(path: Path, mapped: bool) -> Bytes:
    """Reads a file. If ``mapped``, it may be replaced or removed, but not written to."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if mapped and size >= _WORTH_MAPPING:
            memory = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
            return np.frombuffer(huge(memory), np.uint8)
        data = aligned(size)
        return data[: file.readinto(data.data)]


def is_read_only(path: Path) -> bool:
    """Tells whether nobody may write to a file, and this process could not either, as root can."""
    return not path.stat().st_mode & 0o222 and not os.access(path, os.W_OK)


def give_back() -> None:
    """Returns freed memory to the system."""
    with suppress(AttributeError):  # Only glibc holds on to it, and only glibc has this.
        c_library().malloc_trim(0)
