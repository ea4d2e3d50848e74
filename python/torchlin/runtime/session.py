"""A compiled model with a state of its own."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from torchlin.errors import CheckError, InputError, RunError, UsageError
from torchlin.interface import torch_calls
from torchlin.interface.calls import adapter
from torchlin.interface.signature import Signature, listed
from torchlin.interface.state import (
    SPOILT,
    batch_axes,
    changed_size,
    deciding_axes,
    session_signature,
    truncatable_axes,
)
from torchlin.runtime.ports import Array, Converter, is_torch
from torchlin.runtime.state import Stepper, first_part
from torchlin.system.locks import Mutex

#: The sizes that the state has taken from the other inputs, by the model's input and axis.
_Sizes: TypeAlias = dict[tuple[int, int], int]


class _Model(Protocol):
    def session(self) -> Session: ...


class Session:
    """Calls a model and keeps its state. It takes and gives the rest, in the model's order.

    Sessions share the model's weights, and may run side by side. The calls of one take turns.
    """

    def __init__(self, model: _Model, stepper: Stepper, state: Mapping[str, Any] | None) -> None:
        self._model, self._stepper = model, stepper
        self._signature = session_signature(stepper.signature, stepper.states)
        self._mutex = Mutex()
        self._call = adapter(self._signature, self._run)
        #: For each axis that decides a size of the state: the number of its input in the session.
        self._deciding = {x: stepper.inputs.index(x[0]) for x in deciding_axes(stepper.states)}
        self._overwrites = any(state.overwrites for state in stepper.states)
        self._first = self._checked({} if state is None else state)
        self._reset()

    def _checked(self, state: Mapping[str, Any]) -> dict[int, Array]:
        """Copies a first state."""
        ports = self._stepper.ports
        names = {port.port.name: n for n, port in enumerate(ports)}
        if not isinstance(state, Mapping):
            raise InputError(f"a first state must be a dict by name, not a {type(state).__name__}")
        for name in state:
            if name not in names:
                has = listed(list(names)) or "none"
                raise InputError(f"there is no state {name!r}: the model has {has}")
        return {names[name]: ports[names[name]].to_array(x).copy() for name, x in state.items()}

    @property
    def signature(self) -> Signature:
        """The name, dtype and shape of each input and output that is not state."""
        return self._signature

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def reset(self) -> None:
        """Goes back to the first state."""
        self._mutex.run(self._reset)

    @property
    def state(self) -> dict[str, Array]:
        """A copy of each state, by name. A size that the first call will decide is 0 until then."""
        return self._mutex.run(self._state)

    def truncate(self, length: int) -> None:
        """Keeps the first ``length`` elements along each axis that grows. It copies nothing."""
        if not isinstance(length, numbers.Integral) or length < 0:
            raise UsageError(f"the length must be an integer of at least 0, not {length!r}")
        self._mutex.run(self._truncate, min(int(length), 2**62))

    def select(self, rows: Sequence[int]) -> None:
        """Makes the batch consist of these of its rows: it reorders, repeats and drops."""
        picked = np.asarray(rows)
        if picked.ndim != 1 or (picked.size and picked.dtype.kind not in "iu"):
            raise UsageError(f"rows must be a list of integers, not {rows!r}")
        self._mutex.run(self._select, picked.astype(np.int64))

    def fork(self) -> Session:
        """Gives an independent session with a copy of this one's state. They share the weights."""
        other = Session(self._model, self._stepper, None)
        self._mutex.run(lambda: other._restore(self._arrays(), self._sizes, self._first))
        return other

    # What follows runs under the mutex.

    def _reset(self) -> None:
        self._restore(self._first, {}, self._first)

    def _restore(self, arrays: Mapping[int, Array], sizes: _Sizes, first: dict[int, Array]) -> None:
        self._feed = self._stepper.with_arrays(self._stepper.empty_feed, arrays)
        self._first = first
        self._has_values = bool(arrays)
        self._is_spoilt = False
        #: None until a call has shown that its inputs fit ``_sizes``, and every state has a value.
        self._expected: list[tuple[int, int, int]] | None = None
        self._sizes = sizes

    def _require_whole(self) -> None:
        if self._is_spoilt:
            raise RunError(SPOILT)

    def _arrays(self) -> dict[int, Array]:
        self._require_whole()
        return self._stepper.arrays(self._feed)

    def _missing(self, sizes: _Sizes) -> dict[int, Array]:
        """Makes the first values of the states that have none yet."""
        stepper, arrays = self._stepper, {}
        buffers = iter(torch_calls.first_state(stepper.signature))
        for n, (state, port) in enumerate(zip(stepper.states, stepper.ports, strict=True)):
            buffer = next(buffers) if state.sizes is None else None
            if self._feed[state.input] is not None:
                continue
            if buffer is not None:
                arrays[n] = buffer.view(port.carrier)
            else:
                given = state.sizes or ()
                shape = [x if isinstance(x, int) else sizes.get((x[0], x[1]), 0) for x in given]
                arrays[n] = np.zeros(shape, port.carrier)
        return arrays

    def _state(self) -> dict[str, Array]:
        arrays = self._arrays() | self._missing({})
        ports = enumerate(self._stepper.ports)
        return {port.port.name: port.from_array(arrays[n].copy(), False) for n, port in ports}

    def _truncate(self, length: int) -> None:
        stepper, shortened = self._stepper, {}
        axes = truncatable_axes(stepper.signature, stepper.states)
        for n, array in self._arrays().items():
            for axis in () if stepper.states[n].in_place else axes[n]:
                array = shortened[n] = first_part(array, axis, length)
        self._feed = stepper.with_length(stepper.with_arrays(self._feed, shortened), length)

    def _select(self, rows: Array) -> None:
        stepper, sizes, selected = self._stepper, dict(self._sizes), {}
        axes, arrays = batch_axes(stepper.signature, stepper.states), self._arrays()
        if not arrays:
            raise UsageError("the session has no rows to select before its first call")
        for n in axes.keys() & arrays.keys():
            axis, port = axes[n], stepper.ports[n].port
            count = arrays[n].shape[axis]
            if rows.size and not 0 <= rows.min() <= rows.max() < count:
                raise UsageError(f"state {port.name!r} has {count} rows, so not {rows.tolist()}")
            if isinstance((port.shape or ())[axis], int) and len(rows) != count:
                raise UsageError(f"state {port} is compiled for {count} rows, not {len(rows)}")
            selected[n] = arrays[n].take(rows, axis)
            if isinstance(source := (stepper.states[n].sizes or port.shape or ())[axis], list):
                sizes[source[0], source[1]] = len(rows)
        self._feed = stepper.with_arrays(self._feed, selected)
        self._expected, self._sizes = None, sizes

    def _deciding_sizes(self, inputs: Sequence[Any]) -> _Sizes:
        """Reads the sizes that the state takes from ``inputs``, and holds them to those it has."""
        ports = {n: Converter(self._signature.inputs[n]) for n in self._deciding.values()}
        shapes = {n: port.to_array(inputs[n]).shape for n, port in ports.items()}
        sizes = {source: shapes[n][source[1]] for source, n in self._deciding.items()}
        for source, size in self._sizes.items():
            if sizes[source] != size:
                name = ports[self._deciding[source]].port.name
                parts = changed_size(name, source[1], sizes[source], size)
                raise InputError("".join(map(str, parts)))
        return sizes

    def _run(self, inputs: Sequence[Any], as_torch: bool | None = None) -> list[Any]:
        if len(inputs) != len(self._signature.inputs):
            self._signature.bind(inputs, {})
        for x in inputs:
            if type(x) is not np.ndarray and as_torch is None and is_torch(x):
                as_torch = True
        return self._mutex.run(self._step, inputs, bool(as_torch))

    def _is_as_expected(self, inputs: Sequence[Any]) -> bool:
        """Finds out quickly whether the deciding sizes are those of the call before."""
        for n, axis, size in self._expected or ():
            if getattr(inputs[n], "shape", ())[axis : axis + 1] != (size,):
                return False
        return self._expected is not None

    def _step(self, inputs: Sequence[Any], as_torch: bool) -> list[Any]:
        if self._is_spoilt:
            self._require_whole()
        feed, sizes = self._feed, None
        if not self._is_as_expected(inputs):
            sizes = self._deciding_sizes(inputs)
            if any(feed[state.input] is None for state in self._stepper.states):
                feed = self._stepper.with_arrays(feed, self._missing(sizes))
        self._is_spoilt = self._overwrites and self._has_values
        try:
            results, self._feed = self._stepper.step(feed, inputs, as_torch)
        except (InputError, CheckError) as error:  # Nothing has run, unless a check has failed.
            self._is_spoilt &= getattr(error.__cause__ or error, "has_written", False)
            raise
        if sizes is not None:
            self._has_values, self._sizes = True, sizes
            self._expected = [(self._deciding[x], x[1], size) for x, size in sizes.items()]
        self._is_spoilt = False
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        return _session_of, (self._model,), self._mutex.run(self._pickled)

    def _pickled(self) -> tuple[Any, ...]:
        arrays = self._stepper.arrays(self._feed)
        copies = [
            arrays[n].copy() if n in arrays else None for n in range(len(self._stepper.states))
        ]
        return copies, self._sizes, self._is_spoilt, self._first

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        copies, sizes, is_spoilt, *first = pickled  # Format 1 has no first state.
        arrays = {n: x for n, x in enumerate(copies or ()) if x is not None}
        self._restore(arrays, sizes, dict(*first))
        self._is_spoilt = is_spoilt

    def __repr__(self) -> str:
        return f"<Session: {self._signature}>"


def _session_of(model: _Model) -> Session:
    """Pickles name this function."""
    return model.session()
