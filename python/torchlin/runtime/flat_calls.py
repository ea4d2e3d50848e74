"""Calls a function with one value a port: checks the inputs, and converts both ways."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from torchlin.artifact import Artifact
from torchlin.errors import CheckError, InputError
from torchlin.interface.signature import tensor_text
from torchlin.runtime.instance import Instance
from torchlin.runtime.native import Shape
from torchlin.runtime.ports import Converter, Held, SizeNameError, Sizes, is_torch
from torchlin_ir.names import GENERAL_FUNCTION, NAME_CONTRADICTED, NO_ROOM

_INPUTS_SHOWN = 4


class FlatFunction:
    """The artifact's function. Inputs that contradict a size's name go to its general version."""

    def __init__(self, artifact: Artifact, instance: Instance) -> None:
        self._instance, self._functions = instance, instance.functions
        self._signature, self._name = artifact.signature, str(artifact.function)
        self._has_general = self._name == "main" and GENERAL_FUNCTION in artifact.signatures
        self._is_native = instance.is_native
        self._inputs = [Converter(port) for port in self._signature.inputs]
        self._outputs = [Converter(port) for port in self._signature.outputs]
        self._foreign = [n for n, port in enumerate(self._outputs) if port.is_foreign]
        #: The shapes that were checked last, and the name of the function that takes them.
        self._latest: tuple[Any, str] = None, self._name

    def run(self, inputs: Sequence[Any], as_torch: bool | None = None) -> list[Any]:
        """Gives Torch tensors if ``as_torch``, or by default if any input is one.

        A ``Held`` input that the function gives back is that result.
        """
        if len(inputs) != len(self._inputs):
            self._signature.bind(inputs, {})
        arrays, shapes = [], []
        for port, x in zip(self._inputs, inputs):  # noqa: B905  A keyword takes time.
            is_ready = type(x) is ndarray and x.dtype is port.plain_dtype and x.flags.carray
            if not is_ready and type(x) is not Held:
                if as_torch is None and is_torch(x):
                    as_torch = True
                if not (self._is_native and port.is_dense_tensor(x)):
                    x = port.to_dense(x)
            arrays.append(x)
            shapes.append(x.shape)
        checked, name = self._latest
        if shapes != checked:
            name = GENERAL_FUNCTION if self._contradiction(arrays) else self._name
            self._latest = (checked := shapes), name
        try:
            results = (self._functions.get(name) or self._instance.open(name))(arrays, checked)
        except CheckError as error:
            results = self._after_check(error, name, arrays, shapes)
        for n in self._foreign:
            if type(results[n]) is not Held:
                results[n] = self._outputs[n].from_array(results[n], False)
        return [self.to_torch(n, x) for n, x in enumerate(results)] if as_torch else results

    def to_torch(self, position: int, result: Any) -> Any:
        """Converts a result that ``run`` has given as a NumPy array or a number."""
        port = self._outputs[position]
        if port.is_number:
            return result
        return port.from_array(result.view(port.carrier) if port.is_foreign else result, True)

    def _contradiction(self, arrays: Sequence[Any]) -> str:
        """Checks the shapes. Says how they contradict a name, if the general version takes that."""
        sizes: Sizes = {}
        found = ""
        for port, x in zip(self._inputs, arrays, strict=True):
            try:
                if type(x) is not Held:
                    port.check_shape(x.shape, sizes)
            except SizeNameError as error:
                if not self._has_general:
                    raise
                found = found or str(error)
        return found

    def _after_check(
        self, error: CheckError, name: str, arrays: list[Any], shapes: list[Shape]
    ) -> list[Any]:
        """Raises the error for a failed check, unless the general version can serve the call."""
        if NO_ROOM in str(error):
            raise error
        if name == GENERAL_FUNCTION:
            why = self._contradiction(arrays) or NAME_CONTRADICTED + " of the state"
            raise InputError(f"{why}. Without that name, {error}") from error
        if self._has_general and NAME_CONTRADICTED in str(error):  # Only the code sees a state's.
            try:
                return self._instance.open(GENERAL_FUNCTION)(arrays, shapes)
            except CheckError as second:
                return self._after_check(second, GENERAL_FUNCTION, arrays, shapes)
        pairs = zip(self._inputs, arrays, strict=True)
        dynamic = [
            f"{port.port.name!r} is {tensor_text(port.port.dtype, x.shape)}"
            for port, x in pairs
            if not port.is_static and type(x) is not Held
        ]
        if dynamic:
            error.args = (f"{error}; input {', '.join(dynamic[:_INPUTS_SHOWN])}",)
        raise error
