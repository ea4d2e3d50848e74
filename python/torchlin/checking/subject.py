"""What a check needs from a model, and a model in MLIR, which offers the least of it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from torch_mlir import ir

from torchlin.checking.graph import Graph, Piece
from torchlin.checking.inputs import InputSpec, Symbol
from torchlin.errors import ModelError
from torchlin.frontends import import_model
from torchlin.interface.signature import Signature
from torchlin.runtime import CompiledModel
from torchlin_ir.dtypes import DType


@dataclass
class Trial:
    """One set of inputs, flat, and the reference's results for it."""

    origin: str
    inputs: list[Any]
    expected: list[Any] | None = None


@dataclass
class Ports:
    """What inputs a model takes."""

    #: None for an input that is not an array, and keeps the value that it was given.
    specs: list[InputSpec | None] = field(default_factory=list)
    symbols: dict[str, Symbol] = field(default_factory=dict)

    def add(self, name: str, dtype: DType, shape: Sequence[int | str], **limits: Any) -> None:
        """A string in ``shape`` names a dynamic size. Those without a name agree axis by axis."""
        sizes: list[Any] = []
        for axis, size in enumerate(shape):
            if isinstance(size, str):
                size = size or f"axis {axis}"
                self.symbols.setdefault(size, Symbol(is_batch=axis == 0 and len(shape) > 1))
            sizes.append(operator.itemgetter(size) if isinstance(size, str) else size)
        self.specs.append(InputSpec(name, dtype, sizes, **limits))


class Subject:
    """A model under check. Inputs and results are flat lists that hold NumPy arrays."""

    has_reference = False

    def __init__(self, model: Any, args: Any) -> None:
        self.model, self.args = model, args

    def imported(self) -> ir.Module:
        return import_model(self.model)

    def runs_by_itself(self) -> bool:
        """Whether the reference may be run although the import failed. A file may be unsound."""
        return False

    def given_trials(self) -> list[Trial]:
        """The inputs that came from the user, or with the model."""
        return [Trial("given", list(map(np.asarray, self.args)))] if self.args else []

    def ports(self, signature: Signature | None) -> Ports | None:
        """None if inputs cannot be made up. ``signature`` is there if lowering succeeded."""
        if signature is None:
            return None
        ports = Ports()
        for port in signature.inputs:
            ports.add(port.name, DType.named(port.dtype), port.shape or [])
        return ports

    def run(self, compiled: CompiledModel, inputs: Sequence[Any]) -> list[Any]:
        results = compiled(*inputs)
        return list(results) if isinstance(results, tuple) else [results]

    def as_array(self, result: Any) -> Any:
        return result

    def reference(self, inputs: Sequence[Any]) -> list[Any]:
        raise ModelError("a model in MLIR has no reference")

    def is_quantized(self) -> bool:
        return False

    def trace(self, inputs: Sequence[Any]) -> Graph:
        """The graph, with every value that the reference computes from ``inputs``."""
        raise ModelError("a model in MLIR has no reference")

    def extract(self, graph: Graph, piece: Piece) -> Any:
        """``piece`` as a model that ``torchlin.compile`` takes."""
        raise ModelError("a model in MLIR has no reference")

    def write(self, model: Any, trial: Trial, folder: Path) -> Path:
        """Writes a model from ``extract`` with its inputs, and gives the path of the model."""
        raise ModelError("a model in MLIR has no reference")
