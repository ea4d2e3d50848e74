"""A model that is compiled once if it can be, and otherwise for the inputs that it is run on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx.backend import base

import onnx
from torchlin import api
from torchlin.errors import InputError, ModelError
from torchlin.frontends.onnx.file import quoted, text
from torchlin.frontends.onnx.types import true_inputs
from torchlin_conversion.builders.tensor import FOLD_LIMIT
from torchlin_conversion.report import LoweringError

_KEPT_VARIANTS = 64


def _structure(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_structure(item) for item in value]
    return None if value is None else np.shape(value)


class Prepared(base.BackendRep):
    """Where a rank depends on the sizes or values of inputs, there is a variant for each of those.

    ``fixed`` names the inputs whose values are compiled in: as few as will do.
    """

    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        if not isinstance(model, onnx.ModelProto):
            raise ModelError(f"expected an onnx.ModelProto, not a {type(model).__name__}")
        self._model = model
        self._options = options
        self._inputs = {text(value.name): value for value in true_inputs(model.graph)}
        self._result = base.namedtupledict("Outputs", [text(v.name) for v in model.graph.output])
        self._variants: dict[str, Any] = {}
        self._general = None
        self.fixed: list[str] = []
        if all(value.type.tensor_type.HasField("shape") for value in self._inputs.values()):
            try:
                self._general = self._compile(model)
            except LoweringError as error:
                if not any(refused.runtime_inputs for refused in error.refused):
                    raise

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """``inputs`` is a list, a mapping from names, or the only input."""
        feeds = self._feeds(inputs)
        compiled = self._general or self._variant(feeds)
        results = compiled(*(x for name, x in feeds.items() if name not in self.fixed))
        return self._result(*(results if isinstance(results, tuple) else [results]))

    def _compile(self, model: onnx.ModelProto, args: Sequence[Any] = ()) -> Any:
        return api.compile(model, args, **self._options)

    def _feeds(self, inputs: Any) -> dict[str, Any]:
        if not isinstance(inputs, (Mapping, list, tuple)):
            inputs = [inputs]
        by_name = isinstance(inputs, Mapping)
        if len(inputs) != len(self._inputs) or (by_name and set(inputs) != set(self._inputs)):
            wanted = ", ".join(map(quoted, self._inputs)) or "none"
            given = ", ".join(map(quoted, inputs)) if by_name else f"{len(inputs)} inputs"
            raise InputError(f"the model's inputs are {wanted}, but it got {given}")
        values = [inputs[name] for name in self._inputs] if by_name else inputs
        return {
            name: np.asarray(x) if declared.type.HasField("tensor_type") else x
            for (name, declared), x in zip(self._inputs.items(), values, strict=True)
        }

    def _key(self, feeds: Mapping[str, Any]) -> str:
        values = [(name, feeds[name].dtype, feeds[name].tobytes()) for name in self.fixed]
        return repr((_structure(list(feeds.values())), values))

    def _variant(self, feeds: Mapping[str, Any]) -> Any:
        if self._key(feeds) not in self._variants:
            try:
                compiled = self._compile(*self._specialised(feeds, self.fixed))
            except LoweringError as error:
                self.fixed = self._fewest_to_fix(feeds, error)
                compiled = self._compile(*self._specialised(feeds, self.fixed))
            if len(self._variants) >= _KEPT_VARIANTS:
                del self._variants[next(iter(self._variants))]
            self._variants[self._key(feeds)] = compiled
        return self._variants[self._key(feeds)]

    def _specialised(self, feeds: Mapping[str, Any], fixed: list[str]) -> tuple[Any, list[Any]]:
        """The model with initializers for the inputs ``fixed``, and the other inputs."""
        model = self._model
        if fixed:
            model = onnx.ModelProto()
            model.CopyFrom(self._model)
        for name in fixed:
            tensor = onnx.numpy_helper.from_array(feeds[name], name)
            wanted = self._inputs[name].type.tensor_type.elem_type
            if tensor.data_type != wanted:
                dtype = onnx.helper.tensor_dtype_to_np_dtype(wanted)
                raise InputError(f"input {quoted(name)} must be {dtype}, not {feeds[name].dtype}")
            model.graph.initializer.append(tensor)
        return model, [x for name, x in feeds.items() if name not in fixed]

    def _fewest_to_fix(self, feeds: Mapping[str, Any], error: LoweringError | None) -> list[str]:
        def refusal(fixed: list[str]) -> LoweringError | None:
            try:
                api.lower(*self._specialised(feeds, fixed))
            except LoweringError as error:
                return error
            return None

        small = {n for n, x in feeds.items() if isinstance(x, np.ndarray) and x.size <= FOLD_LIMIT}
        fixed = list(self.fixed)
        while error is not None:
            free = [name for name in feeds if name not in fixed]
            behind = {free[n] for refused in error.refused for n in refused.runtime_inputs} & small
            if not behind:
                raise error
            fixed += [name for name in free if name in behind]
            error = refusal(fixed)
        for name in fixed[len(self.fixed) :]:
            fewer = [other for other in fixed if other != name]
            fixed = fewer if refusal(fewer) is None else fixed
        return fixed
