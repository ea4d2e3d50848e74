"""Supplies a compiled model's calls with NumPy's arrays, and with the pool's threads."""

from __future__ import annotations

import ctypes
import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from torchlin.interface.signature import Port
from torchlin.runtime.arenas import Arena
from torchlin.runtime.native import LoadedCode, Shape
from torchlin.runtime.ports import Held, carrier_of

#: A result of more bytes is aligned to a cache line, and its memory may be used again.
_SMALL_BYTES = 16 << 10
#: At an array's ``id`` over 8, this reads its data pointer, which NumPy's C ABI puts first after
#: the object's header. ``array.ctypes.data`` would take a third of a tiny call's time, each time.
_DATA_POINTERS = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_int64))
_LINE_BYTES = 64
#: A caller often holds one result while the next is made, so two blocks serve a loop of calls.
_RECYCLED_BLOCKS = 2
#: A larger block is not kept for the next call, unless its size is static.
_MOST_RECYCLED_BYTES = 32 << 20


class _Recycler:
    """Makes results of one shape, in the memory of an earlier one to which nothing refers any more.

    Every view of a result, a Torch tensor too, keeps a reference to its block.
    """

    def __init__(self, shape: Shape, dtype: np.dtype[Any], size: int, blocks: int) -> None:
        self._shape, self._dtype, self._room, self._most = shape, dtype, size + _LINE_BYTES, blocks
        self._blocks = [np.empty(0, np.uint8)]
        self._unused = sys.getrefcount(self._blocks[0])
        self._blocks.clear()

    def __call__(self) -> Any:
        for n in range(len(self._blocks)):
            if sys.getrefcount(self._blocks[n]) == self._unused:
                block = self._blocks[n]
                break
        else:
            block = np.empty(self._room, np.uint8)
            self._blocks = [block, *self._blocks][: self._most]
        start = -_DATA_POINTERS[id(block) >> 3] % _LINE_BYTES
        return ndarray(self._shape, self._dtype, block, start)


class NumpyHost:
    def __init__(self, code: LoadedCode, threads: int, arenas: list[Arena]) -> None:
        self._code, self._threads, self.arenas = code, threads, arenas

    @staticmethod
    def address(tensor: Any) -> int:
        if type(tensor) is Held:
            return tensor.address
        return _DATA_POINTERS[id(tensor) >> 3] if isinstance(tensor, ndarray) else tensor.data_ptr()

    def allocator(self, port: Port, shape: Shape) -> Callable[[], Any]:
        dtype = carrier_of(port.dtype)
        if (size := math.prod(shape) * dtype.itemsize) <= _SMALL_BYTES:
            return functools.partial(np.empty, shape, dtype)
        is_kept = size <= _MOST_RECYCLED_BYTES or all(type(n) is int for n in port.shape or ())
        return _Recycler(shape, dtype, size, _RECYCLED_BLOCKS if is_kept else 0)

    def prepare(self, words: memoryview) -> None:
        self._code.use_pool(words, self._threads)
