"""Serves calls without IREE's virtual machine, whose code a long call has pushed out of the cache.

After a call, the control block holds all that the program needs. So while the shapes stay the same,
a call only puts in the addresses of its inputs and results, and jumps into the machine code.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from torchlin.runtime.devices import CpuDevice
from torchlin.runtime.interrupts import Context, watched
from torchlin.runtime.ports import Array
from torchlin_ir.names import ENTRY_WORD, PORTS_WORD, STATUS_WORD, STOP_WORD

#: A call that takes less needs neither the workers nor a way to stop it.
_SHORT_SECONDS = 300e-6
#: Up to this many bytes, a copy is quicker than a look at an address.
_MOST_COPIED = 16 << 10
#: The short calls with one set of shapes, in a row, after which more are expected.
_PATIENCE = 8
_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_int64)


class _Recording:
    """A context's latest call. A small array has a copy here, whose address stays in the block."""

    def __init__(
        self, control: Array, inputs: Sequence[Array], results: Sequence[Array], is_short: bool
    ) -> None:
        self.words, self.address, self.is_short = control.data, control.ctypes.data, is_short
        self.enter = _ENTRY(self.words[ENTRY_WORD])
        ports = []
        for word, x in enumerate([*inputs, *results], PORTS_WORD):
            copy = np.empty(x.shape, x.dtype) if x.nbytes <= _MOST_COPIED else None
            if copy is not None:
                self.words[word] = copy.ctypes.data
            ports.append((word, copy, x.shape, x.dtype))
        self.inputs, self.results = ports[: len(inputs)], ports[len(inputs) :]


class Repeater:
    """For one function. Any call that it does not serve, or that fails, goes through IREE.

    ``is_static`` says of each result whether its size is always the same.
    """

    def __init__(self, is_static: Sequence[bool]) -> None:
        self._is_static = is_static
        self._idle: list[Context] = []
        self._device: Any = None
        #: Tells this function's recordings from those of another that shares the contexts.
        self._key = object()
        self._shapes: list[tuple[int, ...]] = []
        self._streak = 0

    def run(self, inputs: Sequence[Any]) -> list[Array] | None:
        """The results, if the inputs are like those of a context's latest call."""
        idle = self._idle
        try:
            context = idle.pop()
        except IndexError:
            return None
        try:
            key, recording = context.latest
            if key is not self._key or len(inputs) != len(recording.inputs):
                return None
            return self._repeat(context, recording, inputs)
        finally:
            idle.append(context)

    def _repeat(
        self, context: Context, recording: _Recording, inputs: Sequence[Any]
    ) -> list[Array] | None:
        words, dense, results = recording.words, [], []
        for x, (word, copy, shape, dtype) in zip(inputs, recording.inputs, strict=False):
            if type(x) is not np.ndarray or x.shape != shape or x.dtype != dtype:
                return None
            if copy is None:
                dense.append(x if x.flags.c_contiguous and x.flags.aligned else x.copy())
                words[word] = dense[-1].ctypes.data
            else:
                copy[...] = x
        for n, (word, copy, shape, dtype) in enumerate(recording.results):
            if copy is None:
                try:
                    results.append((n, self._device.empty(shape, dtype, self._is_static[n])))
                except (MemoryError, RuntimeError):  # IREE's own attempt gives the error.
                    return None
                words[word] = results[-1][1].ctypes.data
        words[STOP_WORD] = 0
        if recording.is_short:
            started = perf_counter()
            recording.enter(recording.address)
            if perf_counter() - started > 3 * _SHORT_SECONDS:  # The work depends on the data.
                context.latest = None, None
        else:
            watched(context.stop, recording.enter, recording.address)
        if words[STATUS_WORD]:
            return None
        copies = [copy.copy() for _, copy, _, _ in recording.results if copy is not None]
        for n, result in results:
            copies.insert(n, result)
        return copies

    def note(
        self,
        idle: list[Context],
        device: CpuDevice,
        ticket: object,
        arrays: tuple[Sequence[Array], Sequence[Array]],
        seconds: float,
        could_share: bool,
    ) -> None:
        """Tells of a call that IREE has run on the calling thread, with its inputs and results.

        If it ``could_share`` its work with other threads, only a short one is worth repeating.
        """
        shapes, is_short = [x.shape for x in arrays[0]], seconds < _SHORT_SECONDS
        self._streak = self._streak + 1 if shapes == self._shapes else 0
        self._shapes, self._idle, self._device = shapes, idle, device
        if self._streak < (_PATIENCE if is_short else 1) or (could_share and not is_short):
            return
        try:
            context = idle.pop()
        except IndexError:
            return
        try:
            if context.latest[0] is ticket and context.control is not None:
                context.latest = self._key, _Recording(context.control, *arrays, is_short)
        finally:
            idle.append(context)
