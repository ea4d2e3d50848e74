"""Finds arrays with equal bytes. Most differ in a sample, and then the rest is never read."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import numpy as np

from torchlin_ir.constants import Array

_T = TypeVar("_T")
_SAMPLES = 256
_BLOCK = 1 << 18


def _same(a: Array, b: Array) -> bool:
    if a.ctypes.data == b.ctypes.data:
        return True
    blocks = (slice(n, n + _BLOCK) for n in range(0, a.size, _BLOCK))
    return all(np.array_equal(a[each], b[each]) for each in blocks)


class ByContent(Generic[_T]):
    """A table whose keys are contiguous arrays. It holds on to them."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Array, _T]] = {}

    def get(self, array: Array, make: Callable[[], _T], kind: Hashable = None) -> _T:
        """The value for these bytes and this ``kind``. ``make`` gives it the first time."""
        data = array.reshape(-1).view(np.uint8)
        key: Hashable = kind, data.size, data[:: data.size // _SAMPLES | 1].tobytes()
        while key in self._entries:
            if _same(self._entries[key][0], data):
                return self._entries[key][1]
            key = key, zlib.crc32(data.data)
        self._entries[key] = data, make()
        return self._entries[key][1]
