"""A model that the back end has prepared."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx.backend import base

import onnx
from torchlin.errors import InputError, ModelError
from torchlin.frontends.onnx.file import quoted, text
from torchlin.frontends.onnx.types import true_inputs
from torchlin.inference.variants import Variants


class Prepared(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        if not isinstance(model, onnx.ModelProto):
            raise ModelError(f"expected an onnx.ModelProto, not a {type(model).__name__}")
        self._inputs = {text(value.name): value for value in true_inputs(model.graph)}
        self._result = base.namedtupledict("Outputs", [text(v.name) for v in model.graph.output])
        self._variants = Variants(model, model.graph, options)

    @property
    def fixed(self) -> list[str]:
        """The inputs whose values are compiled in, since a rank depends on them."""
        return self._variants.fixed

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """``inputs`` is a list, a mapping from names, or the only input."""
        return self._result(*self._variants.run(self._feeds(inputs)))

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
