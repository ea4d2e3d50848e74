"""The values of a model's state, and the calls that take them one step further."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from torchlin.errors import RunError
from torchlin.interface.signature import Signature
from torchlin.interface.state import State, model_signature, states_of
from torchlin.runtime.ports import Array, Converter, Held, Sizes, is_torch
from torchlin.system.memory import aligned
from torchlin_ir.names import NO_ROOM

#: Calls the compiled function: with its inputs, whether to give Torch tensors, and named sizes.
Run: TypeAlias = Callable[[Sequence[Any], bool, Sizes], list[Any]]

#: The room that a state which grows has at first. It at least doubles when a call needs more.
_FIRST_ROOM = 256


def _held(array: Array, axis: int | None = None, room: int = 0) -> Held:
    """A copy of ``array``, with ``room`` elements along ``axis``."""
    shape = [room if n == axis else size for n, size in enumerate(array.shape)]
    memory = aligned(max(size := math.prod(shape) * array.itemsize, 1))
    store = memory[:size].view(array.dtype).reshape(shape)
    store[tuple(map(slice, array.shape))] = array
    return Held(store, memory)


@dataclass(frozen=True)
class Values:
    """One for each state, and the lengths of those that have room to spare."""

    items: list[Any]
    lengths: Array


class Stepper:
    def __init__(self, signature: Signature) -> None:
        self.signature, self.states = model_signature(signature), states_of(signature)
        self.ports = [Converter(self.signature.inputs[x.input]) for x in self.states]
        growing = [n for n, state in enumerate(self.states) if state.axis is not None]
        #: For each state that grows, its place among the lengths.
        self._places = {n: place for place, n in enumerate(growing)}
        self._outputs = {state.output for state in self.states}

    def values(self, arrays: Sequence[Array]) -> Values:
        """What is written in place is copied, so ``arrays`` stay as they are."""
        items: list[Any] = list(arrays)
        lengths = []
        for n, (state, array) in enumerate(zip(self.states, arrays, strict=True)):
            if state.axis is not None:
                lengths.append(array.shape[state.axis])
                items[n] = _held(array, state.axis, lengths[-1] + _FIRST_ROOM)
            else:
                items[n] = (
                    _held(array) if state.in_place else self.ports[n].from_array(array, False)
                )
        return Values(items, np.array(lengths, np.int64))

    def array(self, values: Values, n: int) -> Array:
        """The elements of one state, in its carrier type. They may be its own memory."""
        item, axis = values.items[n], self.states[n].axis
        if not isinstance(item, Held):
            return self.ports[n].to_array(item, {})
        if axis is None:
            return item.array
        return item.array[(*[slice(None)] * axis, slice(values.lengths[self._places[n]]))]

    def _longest(self, inputs: Sequence[Any]) -> int:
        """The largest dynamic size of the inputs that are not kept in place."""
        pairs = zip(self.signature.inputs, inputs, strict=True)
        axes = (zip(port.shape or (), getattr(x, "shape", ()), strict=False) for port, x in pairs)
        return max((n for each in axes for size, n in each if isinstance(size, str)), default=0)

    def _with_room(self, values: Values, number: int, more: int) -> Values:
        """Makes room in the state that is input ``number``, and in all that are as full.

        ``more`` is a guess at what the call appends.
        """

        def fill(n: int) -> tuple[int, int]:
            return values.lengths[self._places[n]], values.items[n].array.shape[self.states[n].axis]

        length, room = fill(next(n for n, x in enumerate(self.states) if x.input == number))
        items, wanted = list(values.items), max(2 * room, length + more + _FIRST_ROOM)
        for n in self._places:
            if fill(n) == (length, room):
                items[n] = _held(self.array(values, n), self.states[n].axis, wanted)
        return Values(items, values.lengths)

    def step(
        self, run: Run, inputs: Sequence[Any], values: Values, as_torch: bool, sizes: Sizes
    ) -> tuple[list[Any], Values]:
        """The outputs for ``inputs``, neither with the state, and the state afterwards."""
        while True:
            given = list(inputs)
            for state, item in zip(self.states, values.items, strict=True):
                given.insert(state.input, item)
            try:
                results = run([*given, values.lengths] if self._places else given, as_torch, sizes)
                break
            except RunError as error:
                _, is_full, number = str(error).partition(NO_ROOM)
                if not (is_full and number.isdecimal()):
                    raise
                values = self._with_room(values, int(number), self._longest(given))
        lengths = np.asarray(results.pop()) if self._places else values.lengths
        items = [results[state.output] for state in self.states]
        for n, state in enumerate(self.states):
            if state.in_place and not isinstance(
                items[n], Held
            ):  # IREE's own code makes a new one.
                items[n] = _held(self.ports[n].to_array(items[n], {}))
        return [x for n, x in enumerate(results) if n not in self._outputs], Values(items, lengths)

    def call(self, run: Run, inputs: Sequence[Any], as_torch: bool | None = None) -> list[Any]:
        """All outputs of the model for all its inputs, which stay as they are."""
        inputs = self.signature.bind(inputs, {})
        as_torch = any(map(is_torch, inputs)) if as_torch is None else as_torch
        sizes: Sizes = {}
        pairs: list[tuple[State, Converter]] = list(zip(self.states, self.ports, strict=True))
        values = self.values([port.to_array(inputs[state.input], sizes) for state, port in pairs])
        for state in reversed(self.states):
            del inputs[state.input]
        others, values = self.step(run, inputs, values, as_torch, sizes)
        results: dict[int, Any] = {}
        for n, (state, port) in enumerate(pairs):
            item = values.items[n]
            if isinstance(item, Held):
                item = port.from_array(np.require(self.array(values, n), None, "C"), as_torch)
            results[state.output] = item
        rest = iter(others)
        return [
            results[n] if n in results else next(rest) for n in range(len(self.signature.outputs))
        ]
