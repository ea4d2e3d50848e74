"""The values of a model's state, and the calls that take them one step further."""

from __future__ import annotations

import itertools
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
#: IREE's alignment of buffers, in bytes.
_LINE = 64


def _held(wanted: dict[int, tuple[Array, int | None, int]]) -> dict[int, Held]:
    """A copy of each array, with room for so many elements along an axis.

    They share one block, which can then have huge pages.
    """
    shapes = {
        key: [room if n == axis else size for n, size in enumerate(array.shape)]
        for key, (array, axis, room) in wanted.items()
    }
    sizes = {key: math.prod(shape) * wanted[key][0].itemsize for key, shape in shapes.items()}
    starts = [0, *itertools.accumulate(size + _LINE - size % _LINE for size in sizes.values())]
    try:
        block, held = aligned(starts[-1]), {}
    except (MemoryError, ValueError):
        raise RunError(f"out of memory: the state needs {starts[-1]} bytes") from None
    for (key, (array, _, _)), (start, end) in zip(
        wanted.items(), itertools.pairwise(starts), strict=True
    ):
        store = block[start : start + sizes[key]].view(array.dtype).reshape(shapes[key])
        store[tuple(map(slice, array.shape))] = array
        held[key] = Held(store, block[start:end])
    return held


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
        pairs = list(enumerate(zip(self.states, arrays, strict=True)))
        lengths = {n: x.shape[state.axis] for n, (state, x) in pairs if state.axis is not None}
        held = _held(
            {n: (x, s.axis, lengths.get(n, 0) + _FIRST_ROOM) for n, (s, x) in pairs if s.in_place}
        )
        items = [held.get(n) or self.ports[n].from_array(x, False) for n, x in enumerate(arrays)]
        return Values(items, np.array(list(lengths.values()), np.int64))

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
        wanted = max(2 * room, length + more + _FIRST_ROOM)
        full = [n for n in self._places if fill(n) == (length, room)]
        held = _held({n: (self.array(values, n), self.states[n].axis, wanted) for n in full})
        return Values([held.get(n, x) for n, x in enumerate(values.items)], values.lengths)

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
            # If the function was left to IREE's own compiler, it has made a new tensor.
            if state.in_place and not isinstance(items[n], Held):
                items[n] = _held({n: (self.ports[n].to_array(items[n], {}), None, 0)})[n]
        return [x for n, x in enumerate(results) if n not in self._outputs], Values(items, lengths)

    def call(self, run: Run, inputs: Sequence[Any], as_torch: bool | None = None) -> list[Any]:
        """All outputs of the model for all its inputs, which stay as they are."""
        inputs = self.signature.bind(inputs, {})
        as_torch = any(map(is_torch, inputs)) if as_torch is None else as_torch
        pairs: list[tuple[State, Converter]] = list(zip(self.states, self.ports, strict=True))
        values = self.values([port.to_array(inputs[state.input], {}) for state, port in pairs])
        for state in reversed(self.states):
            del inputs[state.input]
        others, values = self.step(run, inputs, values, as_torch, {})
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
