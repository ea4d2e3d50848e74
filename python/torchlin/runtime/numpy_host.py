"""Supplies a compiled model's calls with NumPy's arrays, and with the pool's threads."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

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
_LINE_BYTES = 64


def _on_a_line(shape: Shape, dtype: np.dtype[Any], room: int) -> Any:
    block = np.empty(room, np.uint8)
    return ndarray(shape, dtype, block, -_DATA_POINTERS[id(block) >> 3] % _LINE_BYTES)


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
        if all(isinstance(n, int) for n in port.shape or ()):
            return functools.partial(open_device(None, 1).empty, shape, dtype, True)
        return functools.partial(_on_a_line, shape, dtype, size + _LINE_BYTES)

    def prepare(self, words: memoryview) -> None:
        self._code.use_pool(words, self._threads)
