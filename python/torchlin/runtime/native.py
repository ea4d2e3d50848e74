"""Python as a host of compiled code. Every call of the CPU schedule's code goes through here.

``torchlin_ir.abi`` has the protocol. A frame remembers the sizes of its latest call, and offers
results of those sizes ahead, so that a call with the same sizes enters the code only once.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import struct
import weakref
from collections.abc import Callable, Sequence
from threading import get_ident, main_thread
from typing import Any, Protocol

import numpy as np
from iree._runtime.libs import _runtime as rt

from torchlin.errors import CheckError, RunError, described_check
from torchlin.interface.signature import Port, Signature, tensor_text
from torchlin.runtime.arenas import NO_ARENA, Arena, new_arena
from torchlin.runtime.workers import function_address, shared_pool
from torchlin.system.memory import Bytes, aligned, c_library
from torchlin_ir import abi
from torchlin_ir.abi import ARENA, ARENA_BYTES

Shape = tuple[int, ...]
#: It is called with the GIL, which the code gives up through the frame's hooks. So ``ctypes``
#: raises what a signal's handler has raised meanwhile.
_ENTRY = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
#: How NumPy, PyTorch and IREE say that they cannot allocate.
_NO_MEMORY = (MemoryError, RuntimeError, ValueError)


class LoadedCode:
    """A module's machine code, loaded by a context of IREE, and the addresses that it exports."""

    def __init__(self, context: Any, export: Any) -> None:
        self._context = context
        context.invoke(export, rt.VmVariantList(0), returned := rt.VmVariantList(2))
        buffer = returned.get_as_object(0, rt.HalBuffer)
        table = buffer.map().asarray([buffer.byte_length() // 8], np.dtype(np.int64)).tolist()
        self.weights = table[abi.TABLE_WEIGHTS]
        self.globals = table[abi.TABLE_GLOBALS]
        self.entries = table[abi.TABLE_ENTRIES :]
        self._worker = table[abi.TABLE_WORKER]
        self._executable = returned.get_as_ref(1)

    def use_weights(self, block: Bytes) -> None:
        """Lets new frames read this block in place of the module's own weights."""
        self._block = block
        self.weights = block.ctypes.data

    def use_pool(self, words: memoryview, threads: int) -> None:
        """Lets the calls of a frame run on so many threads, with the help of the shared pool."""
        words[abi.THREADS] = threads
        if threads > 1:
            (pool := shared_pool()).grow(threads - 1, self._worker, self._executable)
            words[abi.POOL] = pool.address


class Host(Protocol):
    """Supplies a ``NativeFunction`` with tensors and threads."""

    #: The arenas that no call is using.
    arenas: list[Arena]

    def address(self, tensor: Any) -> int:
        """Gives the address of a dense tensor."""

    def allocator(self, port: Port, shape: Shape) -> Callable[[], Any]:
        """Gives a function that makes a result of this shape."""

    def prepare(self, words: memoryview) -> None:
        """Writes the words of a new frame that say where its threads come from."""


class _Frame:
    def __init__(self, size: int) -> None:
        self.bytes = aligned(8 * size)
        self.bytes.fill(0)
        self.words = self.bytes.data.cast("q")
        self.address = self.bytes.ctypes.data
        #: The thread and the inputs' shapes of the latest call.
        self.thread = 0
        self.shapes: Sequence[Shape] | None = None
        #: For each result whose descriptor has sizes: its number, its word, and what makes it.
        self.offers: list[tuple[int, int, Callable[[], Any]]] = []


def _rank(port: Port) -> abi.Rank:
    return None if port.shape is None else len(port.shape)


def _as_word(dtype: str, number: Any) -> int:
    bits = np.array(np.asarray(number).item(), dtype).tobytes()
    return int.from_bytes(bits, "little", signed=True)


class NativeFunction:
    """Calls one function. Each concurrent call has its own frame and arena."""

    def __init__(
        self, code: LoadedCode, manifest: abi.Manifest, signature: Signature, host: Host
    ) -> None:
        self._code, self._checks, self._host = code, manifest.checks, host
        self._enter = _ENTRY(code.entries[manifest.entry])
        self._outputs = outputs = signature.outputs
        self._layout = layout = abi.FrameLayout.of(
            [*map(_rank, signature.inputs)], [*map(_rank, outputs)]
        )
        self._address, self._arenas = host.address, host.arenas
        #: For each input: its word, and what gives the value of that.
        self._inputs = [
            (word, functools.partial(_as_word, port.dtype) if port.shape is None else host.address)
            for word, port in zip(layout.inputs, signature.inputs, strict=True)
        ]
        sources = list(enumerate(manifest.in_place))
        self._in_place = [(n, source) for n, source in sources if source is not None]
        self._numbers = [n for n, port in enumerate(outputs) if port.shape is None]
        self._supplied = [n for n, x in sources if x is None and outputs[n].shape is not None]
        self._no_results: list[Any] = [None] * len(outputs)
        self._idle: list[_Frame] = []
        _functions.add(self)

    def __call__(
        self, inputs: Sequence[Any], shapes: Sequence[Shape], threads: int = 0
    ) -> list[Any]:
        """Takes dense inputs that fit the signature. ``threads`` overrides the host's count."""
        try:
            frame = self._idle.pop()
        except IndexError:
            frame = self._new_frame()
        words, address = frame.words, self._address
        if threads:
            words[abi.THREADS] = threads
        if frame.thread != get_ident():
            self._move_here(frame)
        if shapes is not frame.shapes and shapes != frame.shapes:
            self._describe(frame, shapes)
        for (word, value_of), x in zip(self._inputs, inputs):  # noqa: B905  A keyword takes time.
            words[word] = value_of(x)
        results = self._no_results.copy()
        try:
            for n, word, allocate in frame.offers:
                results[n] = result = allocate()
                words[word] = address(result)
        except _NO_MEMORY:  # This call may need less than the last.
            self._describe(frame, shapes)
        try:
            arena = self._arenas.pop()
        except IndexError:
            arena = NO_ARENA
        try:
            while True:
                words[ARENA] = arena.address
                words[ARENA_BYTES] = arena.size
                if not (status := self._enter(frame.address)) or status >= abi.FIRST_CHECK:
                    break
                if least := words[abi.ARENA_LEAST]:
                    arena = NO_ARENA  # Frees the old one first.
                    arena = new_arena(least, words[abi.ARENA_WANTED])
                    words[abi.ARENA_LEAST] = 0
                else:
                    self._supply(frame, results)
        finally:
            self._arenas.append(arena)
        if status:
            raise self._failure(frame, status)
        if self._in_place or self._numbers:
            self._complete(frame, inputs, results)
        self._idle.append(frame)
        return results

    def _complete(self, frame: _Frame, inputs: Sequence[Any], results: list[Any]) -> None:
        """Fills in the results that the host has not made."""
        frame.words[abi.HAS_WRITTEN] = 0
        for n, source in self._in_place:
            results[n] = inputs[source]
        for n in self._numbers:
            offset = 8 * self._layout.results[n]
            results[n] = np.frombuffer(frame.bytes, self._outputs[n].dtype, 1, offset).item()

    def _new_frame(self) -> _Frame:
        frame = _Frame(self._layout.words)
        words = frame.words
        words[abi.WEIGHTS] = self._code.weights
        words[abi.GLOBALS] = self._code.globals
        words[abi.UNLOCK] = function_address(ctypes.pythonapi.PyEval_SaveThread)
        words[abi.LOCK] = function_address(ctypes.pythonapi.PyEval_RestoreThread)
        words[abi.YIELD] = function_address(c_library().sched_yield)
        self._host.prepare(words)
        return frame

    @staticmethod
    def _move_here(frame: _Frame) -> None:
        """Lets a call of the main thread run the handlers of signals, as Python code would."""
        frame.thread = get_ident()
        is_main = frame.thread == main_thread().ident
        frame.words[abi.POLL] = _CHECK_SIGNALS if is_main else 0

    def _describe(self, frame: _Frame, shapes: Sequence[Shape]) -> None:
        """Writes the inputs' sizes, and forgets the results'."""
        if sizes := list(itertools.chain.from_iterable(shapes)):
            struct.pack_into(f"{len(sizes)}q", frame.words, 8 * self._layout.input_sizes[0], *sizes)
        for n in self._supplied:
            frame.words[self._layout.descriptors[n] + abi.WANTED] = abi.UNSUPPLIED
        frame.shapes = shapes
        frame.offers = []

    def _supply(self, frame: _Frame, results: list[Any]) -> None:
        """Makes the results that the code has asked for."""
        words, layout = frame.words, self._layout
        asked = {n for n in self._supplied if words[layout.descriptors[n] + abi.WANTED] > 0}
        frame.offers = [offer for offer in frame.offers if offer[0] not in asked]
        for n in asked:
            port, descriptor = self._outputs[n], layout.descriptors[n]
            shape = tuple(words[descriptor + abi.SIZES :][: _rank(port)])
            results[n] = None
            try:
                results[n] = (allocate := self._host.allocator(port, shape))()
            except _NO_MEMORY:
                what = f"output {port.name!r} of {tensor_text(port.dtype, shape)}"
                raise RunError(f"the model stopped: out of memory for {what}") from None
            words[layout.results[n]] = self._address(results[n])
            words[descriptor + abi.WANTED] = 0
            frame.offers.append((n, layout.results[n], allocate))

    def _failure(self, frame: _Frame, status: int) -> CheckError:
        message, place, formula = self._checks[status - abi.FIRST_CHECK]
        condition = formula.format(*frame.words[abi.NUMBERS :][: abi.MOST_NUMBERS])
        error = CheckError(f"the model stopped: {described_check(message, place, condition)}")
        error.has_written = bool(frame.words[abi.HAS_WRITTEN])
        frame.words[abi.HAS_WRITTEN] = 0
        self._idle.append(frame)
        return error


_CHECK_SIGNALS = function_address(ctypes.pythonapi.PyErr_CheckSignals)
_functions: weakref.WeakSet[NativeFunction] = weakref.WeakSet()


def _forget_frames() -> None:
    """Drops the frames in a forked child, which lacks the threads that they name."""
    for function in _functions:
        function._idle.clear()


os.register_at_fork(after_in_child=_forget_frames)
