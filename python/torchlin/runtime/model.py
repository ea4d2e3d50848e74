"""``CompiledModel`` and ``load``."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torchlin.artifact import Artifact
from torchlin.interface.calls import adapter
from torchlin.interface.signature import Signature
from torchlin.interface.state import model_signature, states_of
from torchlin.runtime.devices import check_threads
from torchlin.runtime.flat_calls import FlatFunction
from torchlin.runtime.instance import Instance, check_seed
from torchlin.runtime.session import Session
from torchlin.runtime.state import Stepper
from torchlin.system.archives import Archive
from torchlin.system.files import atomic_write


def _adapter(artifact: Artifact, instance: Instance) -> Callable[..., Any]:
    """Makes the function that takes the caller's arguments."""
    if artifact.function is None:
        return lambda *args, **kwargs: artifact.signature  # It raises, and names the functions.
    signature, flat = artifact.signature, FlatFunction(artifact, instance)
    if any(state.in_place for state in states_of(signature)):
        return adapter(model_signature(signature), Stepper(signature, flat).call)
    return adapter(model_signature(signature), flat.run)


class CompiledModel:
    """A compiled model, from ``compile`` or ``load``. Call it with arrays or Torch tensors.

    It may be called from several threads, and pickles.
    """

    def __init__(
        self,
        artifact: Artifact,
        threads: int | None = None,
        seed: int = 0,
        _instance: Instance | None = None,
    ) -> None:
        check_threads(threads)
        check_seed(seed)
        self._artifact = artifact
        self._threads = threads
        self._seed = seed
        self._instance = _instance or Instance(artifact, threads, seed)
        self._call: Any = _adapter(artifact, self._instance)
        # A model for another machine may be meant only for saving. It is refused when called.
        if artifact.build.target == "cpu" and artifact.cpu_problem() is None:
            self._instance.open(artifact.function)

    @property
    def signature(self) -> Signature:
        """The name, dtype and shape of each input and output."""
        return model_signature(self._artifact.signature)

    @property
    def functions(self) -> list[str]:
        """The names of the module's public functions."""
        return self._artifact.functions

    def function(self, name: str) -> CompiledModel:
        """Gives a callable for one of ``functions``. It shares this one's weights and globals."""
        if name == self._artifact.function:
            return self
        return CompiledModel(self._artifact.select(name), self._threads, self._seed, self._instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def session(self, state: Mapping[str, Any] | None = None) -> Session:
        """Gives a callable that keeps the model's state from call to call, apart from all others.

        ``state`` has first values, by the names of their inputs. They are copied.
        """
        flat = FlatFunction(self._artifact, self._instance)
        return Session(self, Stepper(self._artifact.signature, flat), state)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an IREE module. An earlier file stays whole if that fails.

        Weights that ``compile`` has put into an archive are not written again.
        """
        with atomic_write(path) as file:
            file.write(self._artifact.data.data)

    def __reduce__(self) -> tuple[Any, ...]:
        state = getattr(self._call, "state", None)  # Buffers that a PyTorch module changes.
        return CompiledModel, (self._artifact, self._threads, self._seed), state or None

    def __setstate__(self, state: list[Any]) -> None:
        self._call.state = state

    def __repr__(self) -> str:
        what = self.functions if self._artifact.function is None else self.signature
        targets = self._artifact.build.targets
        target = targets[self._artifact.target_number]
        among = f" of {','.join(targets)}" if len(targets) > 1 else ""
        return f"<CompiledModel for {target}{among}: {what}>"


def reseed(model: CompiledModel, seed: int) -> None:
    """Lets the next call of ``model`` draw what its first would, had it been given ``seed``."""
    model._instance.set_seed(seed)


def load(
    path: str | os.PathLike[str],
    threads: int | None = None,
    *,
    seed: int = 0,
    weights: str | os.PathLike[str] | None = None,
) -> CompiledModel:
    """Opens a saved model. The file holds machine code: load only what you trust.

    ``weights`` is the ``.irpa`` file of a model that was compiled with ``weights=``, or that of
    another version of the model, such as a fine-tuned one.
    """
    artifact = Artifact.read(Path(path))
    if weights is not None:
        artifact.attach(Archive.read(Path(weights)))
    model = CompiledModel(artifact, threads, seed)
    model._instance.open(artifact.function)
    return model
