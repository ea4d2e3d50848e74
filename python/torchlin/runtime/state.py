"""The values of a model's state, and the calls that take them one step further."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from torchlin.errors import CheckError, RunError
from torchlin.interface.signature import Signature
from torchlin.interface.state import FIRST_ROOM, model_signature, next_room, states_of, without
from torchlin.runtime.flat_calls import FlatFunction
from torchlin.runtime.ports import Array, Converter, Held, is_torch
from torchlin.system.memory import aligned
from torchlin_ir.names import NO_ROOM

#: The inputs of the compiled function: each state that has a value, and None for the others. If any
#: has room to spare, the lengths of those come last. A feed never changes, though its memory may.
Feed: TypeAlias = list[Any]

#: IREE's alignment of buffers, in bytes.
_LINE = 64


def _held(wanted: Mapping[int, tuple[Array, int | None, int]]) -> dict[int, Held]:
    """Copies each array, with room for so many elements along an axis.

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


def first_part(array: Array, axis: int, length: int) -> Array:
    """Gives a view of the first ``length`` elements along ``axis``."""
    return array[(*[slice(None)] * axis, slice(length))]


class Stepper:
    """Keeps no values itself. A state goes by its number in ``states``."""

    def __init__(self, signature: Signature, function: FlatFunction) -> None:
        self.signature, self.states = model_signature(signature), states_of(signature)
        self.ports = [Converter(self.signature.inputs[x.input]) for x in self.states]
        self._function = function
        growing = [n for n, state in enumerate(self.states) if state.axis is not None]
        #: For each state that has room to spare, its place among the lengths.
        self._places = {n: place for place, n in enumerate(growing)}
        #: The inputs and the outputs that are not state.
        self.inputs = without(range(len(self.signature.inputs)), [x.input for x in self.states])
        self.outputs = without(range(len(self.signature.outputs)), [x.output for x in self.states])
        self._fed = [(x.input, x.output) for x in self.states if not x.in_place]
        self._fed += [(-1, -1)] if growing else []
        self._in_place = [(n, x.input, x.output) for n, x in enumerate(self.states) if x.in_place]
        self.empty_feed: Feed = [None] * len(self.signature.inputs)
        self.empty_feed += [np.zeros(len(growing), np.int64)] if growing else []

    def with_arrays(self, feed: Feed, arrays: Mapping[int, Array]) -> Feed:
        """Gives some states new values, in their carrier types. Those kept in place are copied."""
        feed, wanted = feed.copy(), {}
        if self._places:
            feed[-1] = feed[-1].copy()
        for n, array in arrays.items():
            state, room = self.states[n], 0
            if state.axis is not None:
                feed[-1][self._places[n]] = array.shape[state.axis]
                room = array.shape[state.axis] + FIRST_ROOM
            if state.in_place:
                wanted[state.input] = array, state.axis, room
            else:
                feed[state.input] = self.ports[n].from_array(array, False)
        for position, held in _held(wanted).items():
            feed[position] = held
        return feed

    def with_length(self, feed: Feed, length: int) -> Feed:
        """Shortens the states that have room to spare. Nothing is copied."""
        return [*feed[:-1], np.minimum(feed[-1], length)] if self._places else feed

    def arrays(self, feed: Feed) -> dict[int, Array]:
        """Gives each state that has a value, in its carrier type. That may be its own memory."""
        found: dict[int, Array] = {}
        for n, state in enumerate(self.states):
            if type(item := feed[state.input]) is not Held:
                found |= {} if item is None else {n: item.view(self.ports[n].carrier)}
            elif state.axis is None:
                found[n] = item.array
            else:
                found[n] = first_part(item.array, state.axis, feed[-1][self._places[n]])
        return found

    def _longest(self, inputs: Sequence[Any]) -> int:
        """Finds the largest dynamic size of the inputs that are not state."""
        pairs = zip((self.signature.inputs[n] for n in self.inputs), inputs, strict=True)
        axes = (zip(port.shape or (), getattr(x, "shape", ()), strict=False) for port, x in pairs)
        return max((n for each in axes for size, n in each if isinstance(size, str)), default=0)

    def _with_room(self, feed: Feed, position: int, more: int) -> Feed:
        """Makes room in the state that is input ``position``, and in all that are as full.

        ``more`` is a guess at what the call appends.
        """

        def fill(n: int) -> tuple[int, int]:
            state = self.states[n]
            return feed[-1][self._places[n]], feed[state.input].shape[state.axis]

        length, room = fill(next(n for n, x in enumerate(self.states) if x.input == position))
        wanted = next_room(room, length + more)
        arrays = self.arrays(feed)
        full = {n: self.states[n] for n in self._places if fill(n) == (length, room)}
        held = _held({x.input: (arrays[n], x.axis, wanted) for n, x in full.items()})
        return [held.get(n, x) for n, x in enumerate(feed)]

    def step(self, feed: Feed, inputs: Sequence[Any], as_torch: bool) -> tuple[list[Any], Feed]:
        """Gives the outputs for ``inputs``, neither with the state, and the state afterwards."""
        given = feed.copy()
        for n, position in enumerate(self.inputs):
            given[position] = inputs[n]
        try:
            results = self._function.run(given, False)
        except CheckError as error:
            if not (full := re.search(rf"{NO_ROOM}(\d+)", str(error))):
                raise
        else:
            feed, outputs = feed.copy(), []
            for n, m in self._fed:
                feed[n] = results[m]
            for state, n, m in self._in_place:
                if results[m] is not feed[n]:  # IREE's own code has made a new tensor.
                    feed[n] = _held({n: (results[m].view(self.ports[state].carrier), None, 0)})[n]
            for m in self.outputs:
                outputs.append(self._function.to_torch(m, results[m]) if as_torch else results[m])
            return outputs, feed
        return self.step(
            self._with_room(feed, int(full[1]), self._longest(inputs)), inputs, as_torch
        )

    def call(self, inputs: Sequence[Any], as_torch: bool | None = None) -> list[Any]:
        """Gives all outputs of the model for all its inputs, which stay as they are."""
        inputs = self.signature.bind(inputs, {})
        as_torch = any(map(is_torch, inputs)) if as_torch is None else as_torch
        pairs = list(enumerate(zip(self.states, self.ports, strict=True)))
        given = {n: port.to_array(inputs[state.input]) for n, (state, port) in pairs}
        others = [inputs[n] for n in self.inputs]
        outputs, feed = self.step(self.with_arrays(self.empty_feed, given), others, as_torch)
        results, arrays = dict(zip(self.outputs, outputs, strict=True)), self.arrays(feed)
        for n, (state, port) in pairs:
            results[state.output] = port.from_array(np.require(arrays[n], None, "C"), as_torch)
        return [results[n] for n in range(len(results))]
