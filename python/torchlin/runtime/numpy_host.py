"""Supplies a compiled model's calls with NumPy's arrays, and with the pool's threads."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from torchlin.interface.signature import Port
from torchlin.runtime.arenas import Arena
from torchlin.runtime.devices import open_device
from torchlin.runtime.native import LoadedCode, Shape
from torchlin.runtime.ports import Held, carrier_of

#: A result of more bytes is aligned to a cache line, and may come from the pool of buffers.
_SMALL_BYTES = 16 << 10
#: At an array's ``id`` over 8, this reads its data pointer, which NumPy's C ABI puts first after
#: the object's header. ``array.ctypes.data`` would take a third of a tiny call's time, each time.
_DATA_POINTERS = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_int64))


class NumpyHost:
    def __init__(self, code: LoadedCode, threads: int, arenas: list[Arena]) -> None:
        self._code, self._threads, self.arenas = code, threads, arenas

    @staticmethod
    def address(tensor: Any) -> int:
        return tensor.address if type(tensor) is Held else _DATA_POINTERS[id(tensor) >> 3]

    def allocator(self, port: Port, shape: Shape) -> Callable[[], Any]:
        dtype = carrier_of(port.dtype)
        if math.prod(shape) * dtype.itemsize <= _SMALL_BYTES:
            return functools.partial(np.empty, shape, dtype)
        is_static = all(isinstance(size, int) for size in port.shape or ())
        return functools.partial(open_device(None, 1).empty, shape, dtype, is_static)

    def prepare(self, words: memoryview) -> None:
        self._code.use_pool(words, self._threads)
