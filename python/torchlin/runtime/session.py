"""A compiled model with a state of its own."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from torchlin.errors import InputError, RunError
from torchlin.interface import torch_calls
from torchlin.interface.calls import adapter
from torchlin.interface.signature import Signature
from torchlin.interface.state import session_signature, without
from torchlin.runtime.ports import Array, Converter, Sizes, is_torch
from torchlin.runtime.state import Run, Stepper, Values

if TYPE_CHECKING:
    from torchlin.runtime.model import CompiledModel


class Session:
    """From ``CompiledModel.session``. It takes and gives what is not state, in the model's order.

    Sessions share the model's weights, and may run side by side. The calls of one take turns.
    """

    def __init__(self, model: CompiledModel, stepper: Stepper, run: Run) -> None:
        self._model, self._stepper, self._run = model, stepper, run
        self._signature = session_signature(stepper.signature, stepper.states)
        self._call = adapter(self._signature, self._step)
        self._ports = [Converter(port) for port in self._signature.inputs]
        numbers = without(range(len(stepper.signature.inputs)), [x.input for x in stepper.states])
        sources = (size for state in stepper.states for size in state.sizes or ())
        #: The axes that decide the sizes of the state: by the model's input, and by the session's.
        self._deciding = {(x[0], x[1]): numbers.index(x[0]) for x in sources if isinstance(x, list)}
        shared = {size for port in self._signature.inputs for size in port.shape or ()}
        #: The axes of the state that have the name of one in another input.
        self._named = [
            (name, n, axis)
            for n, port in enumerate(stepper.ports)
            for axis, name in enumerate(port.port.shape or ())
            if isinstance(name, str) and name and name in shared and axis == stepper.states[n].axis
        ]
        self._may_spoil = any(state.overwrites for state in stepper.states)
        self._turn = threading.Lock()
        self.reset()

    @property
    def signature(self) -> Signature:
        """The name, dtype and shape of each input and output that is not state."""
        return self._signature

    def reset(self) -> None:
        """Forgets all calls so far."""
        with self._turn:
            self._values: Values | None = None
            self._sizes: dict[tuple[int, int], int] = {}
            self._is_spoilt = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def _deciding_sizes(self, inputs: Sequence[Any]) -> dict[tuple[int, int], int]:
        shapes = {n: self._ports[n].to_array(inputs[n], {}).shape for n in self._deciding.values()}
        sizes = {source: shapes[n][source[1]] for source, n in self._deciding.items()}
        for source, first in self._sizes.items():
            if sizes[source] != first:
                name = self._ports[self._deciding[source]].port.name
                raise InputError(
                    f"axis {source[1]} of input {name!r} is {sizes[source]}, but was {first} in "
                    "the session's first call: reset the session to change it"
                )
        return sizes

    def _first_values(self, sizes: dict[tuple[int, int], int]) -> Values:
        stepper, arrays = self._stepper, []
        buffers = iter(torch_calls.first_state(stepper.signature))
        for state, port in zip(stepper.states, stepper.ports, strict=True):
            if state.sizes is None:
                arrays.append(next(buffers).view(port.carrier))
            else:
                shape = [n if isinstance(n, int) else sizes[n[0], n[1]] for n in state.sizes]
                arrays.append(np.zeros(shape, port.carrier))
        return stepper.values(arrays)

    def _step(self, inputs: Sequence[Any], as_torch: bool | None = None) -> list[Any]:
        inputs = self._signature.bind(inputs, {})
        as_torch = any(map(is_torch, inputs)) if as_torch is None else as_torch
        with self._turn:
            if self._is_spoilt:
                raise RunError(
                    "an earlier call failed while it changed the state: reset the session"
                )
            sizes = self._deciding_sizes(inputs)
            values = self._values or self._first_values(sizes)
            named: Sizes = {
                name: (self._stepper.array(values, n).shape[axis], self._stepper.ports[n].port.name)
                for name, n, axis in self._named
            }
            self._is_spoilt = self._may_spoil and self._values is not None
            try:
                results, values = self._stepper.step(self._run, inputs, values, as_torch, named)
            except InputError as error:  # Nothing has run, unless a run is its cause.
                self._is_spoilt &= isinstance(error.__cause__, RunError)
                raise
            self._values, self._sizes, self._is_spoilt = values, sizes, False
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        with self._turn:
            values, count = self._values, len(self._stepper.states)
            arrays = values and [self._stepper.array(values, n).copy() for n in range(count)]
            return _session_of, (self._model,), (arrays, self._sizes, self._is_spoilt)

    def __setstate__(
        self, state: tuple[list[Array] | None, dict[tuple[int, int], int], bool]
    ) -> None:
        arrays, self._sizes, self._is_spoilt = state
        self._values = None if arrays is None else self._stepper.values(arrays)

    def __repr__(self) -> str:
        return f"<Session: {self._signature}>"


def _session_of(model: CompiledModel) -> Session:
    return model.session()
