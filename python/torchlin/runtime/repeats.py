"""Serves short calls without IREE's virtual machine, which costs more than their work.

After a call, the control block holds all that the program needs. So while the shapes stay the same,
a call is a copy into the same inputs, a jump into the machine code, and a copy of the results.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from torchlin.runtime.ports import Array, Held
from torchlin.system.memory import aligned
from torchlin_ir.names import ENTRY_WORD, STATUS_WORD

#: Past these, IREE's share of a call is small, or the copies cost more than it does.
_MOST_SECONDS, _MOST_BYTES = 300e-6, 32 << 10
#: The short calls with one set of shapes, in a row, after which more are expected.
_PATIENCE = 8
_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_int64)

#: Makes a call in a context that nobody else uses. Gives its control block, and the results.
Recorder = Callable[[list[Any]], tuple[Array, list[Array]]]


def _held(array: Array) -> Held:
    memory = aligned(array.nbytes)
    copy = memory.view(array.dtype).reshape(array.shape)
    copy[...] = array
    return Held(copy, memory)


class _Recording:
    def __init__(self, record: Recorder, inputs: Sequence[Array]) -> None:
        self._held = [_held(x) for x in inputs]
        control, self.results = record(list(self._held))
        self.inputs = [(x.array, x.array.shape, x.array.dtype) for x in self._held]
        self.words = control.data
        self.enter, self.address = _ENTRY(self.words[ENTRY_WORD]), control.ctypes.data


class Repeater:
    """It serves one caller at a time. Others, and any call that fails, go through IREE."""

    def __init__(self) -> None:
        #: Whoever pops the one item has the recorder's context until it is put back.
        self._turn: list[_Recording | None] = [None]
        self._shapes: list[tuple[int, ...]] = []
        self._streak = 0

    def run(self, inputs: Sequence[Any]) -> list[Array] | None:
        """The results, if the inputs are like those of the recording."""
        try:
            recording = self._turn.pop()
        except IndexError:
            return None
        try:
            if recording is None or len(inputs) != len(recording.inputs):
                return None
            for x, (copy, shape, dtype) in zip(inputs, recording.inputs, strict=False):
                if type(x) is not np.ndarray or x.shape != shape or x.dtype != dtype:
                    return None
                copy[...] = x
            started = perf_counter()
            recording.enter(recording.address)
            is_slow = perf_counter() - started > 3 * _MOST_SECONDS
            if recording.words[STATUS_WORD]:
                recording = None
                return None
            self._streak, results = 0, [y.copy() for y in recording.results]
            if is_slow:  # The work depends on the data, and may be worth the workers.
                recording = None
            return results
        finally:
            self._turn.append(recording)

    def note(
        self, inputs: Sequence[Array], results: Sequence[Array], seconds: float, record: Recorder
    ) -> None:
        """Tells of a call that IREE has run on the calling thread."""
        shapes = [x.shape for x in inputs]
        self._streak = self._streak + 1 if shapes == self._shapes and seconds < _MOST_SECONDS else 0
        self._shapes = shapes
        if self._streak != _PATIENCE:
            return
        sizes = [x.nbytes for x in (*inputs, *results)]
        if 0 in sizes or sum(sizes) > _MOST_BYTES:
            return
        try:
            recording = self._turn.pop()
        except IndexError:
            return
        try:
            recording = None  # A new call overwrites the control block, even if it fails.
            recording = _Recording(record, inputs)
        finally:
            self._turn.append(recording)
