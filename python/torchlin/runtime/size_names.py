"""Serves an ONNX model whose exporter gave one name to sizes that differ.

Sizes of one name are compiled as one size, which spares the code every test for a broadcast. The
first call that proves a name wrong gets a second version of the model, which does not rely on it.
"""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from torchlin.artifact import Artifact
from torchlin.errors import RunError
from torchlin.interface.signature import Signature
from torchlin.runtime.model import CompiledModel
from torchlin.runtime.ports import SizeNameError, Sizes
from torchlin_ir.errors import TorchlinError
from torchlin_ir.names import NO_ROOM

_Result = TypeVar("_Result")


def repeats_a_name(signature: Signature) -> bool:
    names = Counter(size for port in signature.inputs for size in port.shape or ())
    return any(size and isinstance(size, str) and count > 1 for size, count in names.items())


class DoubtingModel(CompiledModel):
    """``without`` compiles the same model again, with no trust in the names that it is given."""

    def __init__(
        self,
        artifact: Artifact,
        threads: int | None,
        seed: int,
        without: Callable[[frozenset[str]], Artifact],
    ) -> None:
        super().__init__(artifact, threads, seed)
        self._without = without
        self._compiling = threading.Lock()
        self._versions: dict[frozenset[str], CompiledModel] = {}
        #: The names that calls which succeeded have proved wrong.
        self._wrong: frozenset[str] = frozenset()

    def _version(self, names: frozenset[str]) -> CompiledModel:
        with self._compiling:
            if names not in self._versions:
                self._versions[names] = CompiledModel(
                    self._without(names), self._threads, self._seed
                )
            return self._versions[names]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._serve(lambda model: CompiledModel.__call__(model, *args, **kwargs))

    def _run_function(self, inputs: Sequence[Any], as_torch: bool, sizes: Sizes) -> list[Any]:
        return self._serve(lambda model: model._engine.run(inputs, as_torch, sizes))

    def _serve(self, call: Callable[[CompiledModel], _Result]) -> _Result:
        try:
            return call(self)
        except SizeNameError as error:
            first, names = error, self._wrong | {error.name}
        while True:
            try:
                results = call(self._version(names))
            except SizeNameError as error:
                names |= {error.name}
            except RunError as error:  # The graph itself needs the sizes to agree.
                if NO_ROOM in str(error):
                    raise
                raise first from error
            except TorchlinError as error:
                raise type(first)(f"{first}. Without that name: {error}", first.name) from error
            else:
                self._wrong = names if names > self._wrong else self._wrong
                return results

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the version that serves the calls made so far."""
        CompiledModel.save(self._versions.get(self._wrong, self), path)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledModel.__reduce__(self._versions.get(self._wrong, self))
