"""Calls a model's shared library through ``ctypes``, as another language would."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np


class Tensor(ctypes.Structure):
    _fields_ = (
        ("dtype", c_char_p),
        ("rank", c_int64),
        ("sizes", POINTER(c_int64)),
        ("data", c_void_p),
    )

    @staticmethod
    def of(array: np.ndarray) -> Tensor:
        """Lends a dense array."""
        sizes = (c_int64 * array.ndim)(*array.shape)
        return Tensor(array.dtype.name.encode(), array.ndim, sizes, array.ctypes.data)

    def copied(self) -> np.ndarray:
        array = np.empty(self.sizes[: self.rank], self.dtype.decode())
        ctypes.memmove(array.ctypes.data, self.data, array.nbytes)
        return array


class Port(ctypes.Structure):
    _fields_ = (
        *Tensor._fields_[:3],
        ("size_names", POINTER(c_char_p)),
        ("element_bytes", c_int64),
        ("name", c_char_p),
    )


class LibraryError(Exception):
    """A function of the library has failed, with this text."""


class Library:
    def __init__(self, path: Path) -> None:
        self._library, self._prefix = ctypes.CDLL(str(path)), path.stem
        self.inputs, self.outputs, self.states = map(self._ports, ("inputs", "outputs", "states"))

    def function(self, name: str) -> Any:
        return getattr(self._library, f"{self._prefix}_{name}")

    def _ports(self, side: str) -> list[Port]:
        ports = POINTER(Port)()
        count = self.function(side)(byref(ports))
        return ports[:count]

    def attempt(self, name: str, *arguments: Any) -> None:
        """Calls a function that can fail."""
        error = ctypes.create_string_buffer(1024)
        words = (c_int64(x) if isinstance(x, int) else x for x in arguments)
        if self.function(name)(*words, error):
            raise LibraryError(error.value.decode(errors="replace"))

    def open(self, threads: int = 1, weights: Path | None = None) -> Handle:
        return Handle(self, "", "open_weights", threads, weights and bytes(weights))


class Handle:
    """An open model, or a session. It is closed when it is dropped."""

    def __init__(self, library: Library, kind: str, opener: str, *arguments: Any) -> None:
        self.library, self._kind, self.pointer = library, kind, c_void_p()
        library.attempt(opener, byref(self.pointer), *arguments)
        self.close = weakref.finalize(self, library.function(f"{kind}close"), self.pointer)

    def reset(self) -> None:
        self.library.attempt("session_reset", self.pointer)

    def truncate(self, length: int) -> None:
        self.library.attempt("session_truncate", self.pointer, length)

    def get_state(self, name: str) -> np.ndarray:
        self.library.attempt(
            "session_get_state", self.pointer, name.encode(), byref(got := Tensor())
        )
        array = got.copied()
        self.library.function("release")(byref(got), c_int64(1))
        return array

    def set_state(self, name: str, array: np.ndarray) -> None:
        self.library.attempt(
            "session_set_state", self.pointer, name.encode(), byref(Tensor.of(array))
        )

    def session(self) -> Handle:
        return Handle(self.library, "session_", "session_open", self.pointer)

    def run(self, tensors: Sequence[Tensor]) -> list[np.ndarray]:
        count = len(self.library.outputs)
        inputs, outputs = (Tensor * len(tensors))(*tensors), (Tensor * count)()
        self.library.attempt(
            f"{self._kind}call", self.pointer, inputs, len(tensors), outputs, count
        )
        results = [tensor.copied() for tensor in outputs]
        self.library.function("release")(outputs, c_int64(count))
        return results

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        return self.run([*map(Tensor.of, arrays)])
