"""Notices every write to some arrays, whoever makes it, and mostly without reading them.

Each array's whole pages are watched in the first of these ways that can be had:

    a private page         is write-protected, and the kernel lifts that at the first write.
                           This takes ``userfaultfd``, which Docker forbids, and Linux 6.7
    a private file's page  stops being the file's at the first write
    any other page         is hashed at each look, as are the bytes before and after the pages
"""

from __future__ import annotations

import ctypes
import fcntl
import functools
import mmap
import os
import platform
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from torchlin.system.locks import Mutex
from torchlin.system.memory import Bytes, c_library

#: Bytes. Fewer are hashed in about the time of a system call.
_WORTH_WATCHING = 1 << 15

# From linux/userfaultfd.h and linux/fs.h.
_USERFAULTFD = {"x86_64": 323, "aarch64": 282}
_USER_MODE_ONLY = 1
_UFFDIO_API, _UFFDIO_REGISTER, _PAGEMAP_SCAN = 0xC018AA3F, 0xC020AA00, 0xC0606610
_API_VERSION, _FEATURE_WP_ASYNC, _MODE_WP = 0xAA, 1 << 15, 2
_SCAN_WP_MATCHING, _SCAN_CHECK_WPASYNC, _PAGE_IS_WRITTEN = 1, 2, 2
#: The highest three bits of an entry of the pagemap say: present, swapped, and a file's.
_STATE_SHIFT, _ABSENT, _FILES_PAGE = 61, 0b000, 0b101


def _words(*values: int) -> bytearray:
    return bytearray(np.array(values, np.uint64))


class _Pages(NamedTuple):
    start: int
    end: int


class _Mapping(NamedTuple):
    start: int
    end: int
    is_private: bool
    file: str | None


def _mappings() -> list[_Mapping]:
    """Lists this process's memory. Neighbours that differ only in protection count as one."""
    found: list[_Mapping] = []
    for line in map(os.fsdecode, Path("/proc/self/maps").read_bytes().splitlines()):
        span, rights, _, _, inode, *name = line.split(maxsplit=5)
        start, end = (int(x, 16) for x in span.split("-"))
        kind = rights.endswith("p"), name[0] if inode != "0" and name else None
        if found and found[-1][1:] == (start, *kind):
            start = found.pop().start
        found.append(_Mapping(start, end, *kind))
    return found


def _userfaultfd() -> int | None:
    """Opens a descriptor whose write faults the kernel resolves by itself."""
    number = _USERFAULTFD.get(platform.machine())
    descriptor = c_library().syscall(number, os.O_CLOEXEC | _USER_MODE_ONLY) if number else -1
    if descriptor < 0:
        return None
    try:
        fcntl.ioctl(descriptor, _UFFDIO_API, _words(_API_VERSION, _FEATURE_WP_ASYNC, 0))
    except OSError:
        os.close(descriptor)
        return None
    return int(descriptor)


class _PageTables:
    """What the kernel tells of this process's pages."""

    def __init__(self) -> None:
        self._pagemap = os.open("/proc/self/pagemap", os.O_RDONLY)
        self._faults = _userfaultfd()
        self._regions = (ctypes.c_uint64 * 3)()
        self.mutex = Mutex()
        #: Counts the times that pages were protected, which hides a write from older watches.
        self.epoch = 0

    def _scan(self, pages: _Pages, flags: int, most_regions: int) -> bytearray:
        vector = ctypes.addressof(self._regions) if most_regions else 0
        head = 96, flags | _SCAN_CHECK_WPASYNC, *pages, 0, vector, most_regions, 0
        return _words(*head, 0, _PAGE_IS_WRITTEN, 0, _PAGE_IS_WRITTEN)

    def _is_protected(self, request: bytearray) -> bool:
        try:
            return fcntl.ioctl(self._pagemap, _PAGEMAP_SCAN, request) == 0
        except OSError:  # They are no longer the same pages.
            return False

    def protect(self, pages: _Pages) -> Callable[[], bool] | None:
        """Gives the test that the pages are still unwritten, if they can be protected."""
        if self._faults is None:
            return None
        is_unwritten = functools.partial(self._is_protected, self._scan(pages, 0, 1))
        if not is_unwritten():
            self.epoch += 1
            try:
                extent = pages.start, pages.end - pages.start
                fcntl.ioctl(self._faults, _UFFDIO_REGISTER, _words(*extent, _MODE_WP, 0))
                fcntl.ioctl(self._pagemap, _PAGEMAP_SCAN, self._scan(pages, _SCAN_WP_MATCHING, 0))
            except OSError:
                return None
        return is_unwritten

    def are_the_files(self, pages: _Pages) -> bool:
        """Tells whether the pages of a private mapping still show the file."""
        first, last = (8 * (address // mmap.PAGESIZE) for address in pages)
        entries = np.frombuffer(os.pread(self._pagemap, last - first, first), np.uint64)
        states = entries >> _STATE_SHIFT
        is_whole = entries.nbytes == last - first
        return is_whole and bool(((states == _FILES_PAGE) | (states == _ABSENT)).all())


@functools.cache
def _page_tables(process: int) -> _PageTables | None:
    """A forked child needs its own, and a sandbox may hide them."""
    with suppress(OSError):
        return _PageTables()
    return None


def _written_at(file: str) -> int | None:
    with suppress(OSError):
        return os.stat(file).st_mtime_ns
    return None


class Watch:
    """Watches ``arrays`` from now on. Their memory must stay mapped while it is asked."""

    def __init__(self, arrays: Sequence[Bytes]) -> None:
        self._tests: list[Callable[[], bool]] = []
        self._hashed: list[Bytes] = []
        #: A write to a file shows in its private mappings too.
        self._files: set[str] = set()
        self._tables = _page_tables(os.getpid())
        self._epoch = 0
        if self._tables is None:
            self._hashed += arrays
        else:
            self._tables.mutex.run(self._watch, self._tables, arrays)
        self._marks = self._current_marks()

    def _watch(self, tables: _PageTables, arrays: Sequence[Bytes]) -> None:
        mappings = _mappings()
        starts = [mapping.start for mapping in mappings]
        for array in arrays:
            head = -array.ctypes.data % mmap.PAGESIZE
            tail = len(array) - (array.ctypes.data + len(array)) % mmap.PAGESIZE
            pages = _Pages(array.ctypes.data + head, array.ctypes.data + tail)
            mapping = mappings[bisect_right(starts, pages.start) - 1]
            test = None
            if tail - head >= _WORTH_WATCHING and mapping.is_private and pages.end <= mapping.end:
                array[head : tail : mmap.PAGESIZE].max()  # Protected pages would come in singly.
                test = tables.protect(pages)
                if mapping.file is not None:
                    self._files.add(mapping.file)
                    if test is None and tables.are_the_files(pages):
                        test = functools.partial(tables.are_the_files, pages)
            if test is None:
                self._hashed.append(array)
            else:
                self._tests.append(test)
                self._hashed += array[:head], array[tail:]
        self._epoch = tables.epoch

    def _current_marks(self) -> list[int | None]:
        digests = [xxhash.xxh3_64_intdigest(array.data) for array in self._hashed]
        return [*digests, *map(_written_at, self._files)]

    def is_unwritten(self) -> bool:
        """Tells that no byte has changed. It may also be false when none has."""
        tables = self._tables
        return (
            tables is _page_tables(os.getpid())
            and all(test() for test in self._tests)
            and (tables is None or tables.epoch == self._epoch)
            and self._current_marks() == self._marks
        )
