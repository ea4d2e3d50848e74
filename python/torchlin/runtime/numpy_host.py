"""Supplies a compiled model's calls with NumPy's arrays, and with the pool's threads."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from ctypes import addressof, c_char
from typing import Any

import numpy as np

from torchlin.interface.signature import Port
from torchlin.runtime.arenas import Arena
from torchlin.runtime.devices import open_device
from torchlin.runtime.native import Code, Shape
from torchlin.runtime.ports import Held, carrier_of

#: A result of more bytes is aligned to a cache line, and may come from the pool of buffers.
_SMALL_BYTES = 16 << 10
_first_byte = c_char.from_buffer


class NumpyHost:
    def __init__(self, code: Code, threads: int, arenas: list[Arena]) -> None:
        self._code, self._threads, self.arenas = code, threads, arenas

    @staticmethod
    def address(tensor: Any) -> int:
        if type(tensor) is Held:
            return tensor.address
        try:
            return addressof(_first_byte(tensor))
        except (TypeError, ValueError):  # It is read-only or empty. This way takes much longer.
            return tensor.ctypes.data

    def allocator(self, port: Port, shape: Shape) -> Callable[[], Any]:
        dtype = carrier_of(port.dtype)
        if math.prod(shape) * dtype.itemsize <= _SMALL_BYTES:
            return functools.partial(np.empty, shape, dtype)
        is_static = all(isinstance(size, int) for size in port.shape or ())
        return functools.partial(open_device(None, 1).empty, shape, dtype, is_static)

    def prepare(self, words: memoryview) -> None:
        self._code.use_pool(words, self._threads)
