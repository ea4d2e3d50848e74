"""A module that has been started in this process: its code, its globals, and the way into each."""

from __future__ import annotations

import functools
import numbers
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from torchlin.artifact import SEED_FUNCTION, Artifact
from torchlin.errors import RunError, UsageError
from torchlin.interface.signature import Port, Signature
from torchlin.runtime.arenas import Arena
from torchlin.runtime.devices import never_free, open_device, thread_count
from torchlin.runtime.native import LoadedCode, NativeFunction, Shape
from torchlin.runtime.numpy_host import NumpyHost
from torchlin.runtime.packing import packed
from torchlin.runtime.vm import VmFunction, VmModule, new_context
from torchlin.system.locks import Mutex
from torchlin.system.memory import Bytes
from torchlin_ir import abi

#: Takes dense arrays that fit the signature, and their shapes. It gives a value a port.
RawFunction: TypeAlias = Callable[[Sequence[Any], Sequence[Shape]], list[Any]]

_SEED_SIGNATURE = Signature([Port("seed", "uint64", None)], [], {})


def check_seed(seed: int) -> None:
    if not (isinstance(seed, numbers.Integral) and 0 <= seed < 2**64):
        raise UsageError(f"seed must be an integer from 0 to 2**64 - 1, not {seed!r}")


def _exporter(artifact: Artifact) -> Any:
    """Finds the function that hands over the code of the best target that this CPU runs."""
    number = artifact.target_number
    name = abi.BETTER_EXPORT_FUNCTION.format(number) if number else abi.EXPORT_FUNCTION
    return artifact.module.lookup_function(name)


def _manifests(artifact: Artifact) -> dict[str, abi.Manifest]:
    """Finds the functions that Python can call without IREE's virtual machine.

    That machine has its own copy of the globals. So with state, it must be all functions or none.
    """
    if artifact.target_number:
        texts = _exporter(artifact).reflection
        names = texts.keys() & {*artifact.signatures, SEED_FUNCTION}
        better = {name: abi.Manifest.from_json(texts[name]) for name in names}
        return {name: manifest for name, manifest in better.items() if manifest}
    found: dict[str, abi.Manifest] = {}
    for name in *artifact.signatures, SEED_FUNCTION:
        if (function := artifact.module.lookup_function(name)) is None:
            continue
        text = function.reflection.get(abi.MANIFEST_KEY)
        if manifest := text and abi.Manifest.from_json(text):
            found[name] = manifest
        elif artifact.build.stateful:
            return {}
    return found


class Instance:
    """Starts at the first use, and again in a forked child. With state, its calls take turns."""

    def __init__(self, artifact: Artifact, threads: int | None, seed: int) -> None:
        self._artifact, self._threads, self._seed = artifact, threads, seed
        self._opening, self._calling = Mutex(), Mutex()
        #: Those that have been opened.
        self.functions: dict[str, RawFunction] = {}
        self._manifests = _manifests(artifact)
        #: Whether no function goes through IREE's virtual machine.
        self.is_native = self._manifests.keys() >= artifact.signatures.keys()
        self._arenas: list[Arena] = []
        self._code: LoadedCode | None = None
        self._vm: VmModule | None = None
        #: The weights that the load has packed. A forked child shares them.
        self._packed: Bytes | None = None
        _instances.add(self)

    def after_fork(self) -> None:
        never_free(self._vm)  # Freeing a context would wait for threads that are gone.
        self._code = self._vm = None
        self.functions.clear()

    def open(self, name: str | None) -> RawFunction:
        """Gives a function. With no name, it only finds out whether the module can start."""
        return self._opening.run(self._open, name or next(iter(self._artifact.signatures)))

    def _open(self, name: str) -> RawFunction:
        if problem := self._artifact.cpu_problem():
            raise RunError(
                f"{self._artifact.label} was compiled for another CPU: {problem}. "
                "Compile it here, or for a target that this machine can run"
            )
        if self._seed and not self.functions:
            self.set_seed(self._seed)
        return self._function(name, self._artifact.signatures[name])

    def _function(self, name: str, signature: Signature) -> RawFunction:
        if name not in self.functions:
            self.functions[name] = self._new_function(name, signature)
        return self.functions[name]

    def _new_function(self, name: str, signature: Signature) -> RawFunction:
        function: RawFunction
        if manifest := self._manifests.get(name):
            self._code = self._code or self._load()
            function = self._native(self._code, manifest, signature)
        else:
            self._vm = self._vm or VmModule(self._artifact, self._threads)
            function = VmFunction(self._vm, name, signature)
        if self._artifact.build.stateful:
            return functools.partial(self._calling.run, function)
        return function

    def _native(
        self, code: LoadedCode, manifest: abi.Manifest, signature: Signature
    ) -> RawFunction:
        threads = thread_count(self._threads) if manifest.is_parallel else 1
        return NativeFunction(code, manifest, signature, NumpyHost(code, threads, self._arenas))

    def _load(self) -> LoadedCode:
        exporter = _exporter(self._artifact)
        code = LoadedCode(new_context(self._artifact, open_device(None, 1)), exporter)
        if text := exporter.reflection.get(abi.PACKING_KEY):
            if self._packed is None:
                archive, threads = self._artifact.weights, thread_count(self._threads)
                self._packed = packed(code, abi.Packing.from_json(text), archive, threads)
            code.use_weights(self._packed)
        return code

    def set_seed(self, seed: int) -> None:
        """Restarts the module's draws, if it has any."""
        if self._artifact.module.lookup_function(SEED_FUNCTION) is not None:
            self._function(SEED_FUNCTION, _SEED_SIGNATURE)([np.array(seed, np.uint64)], [()])
        elif self._artifact.build.stateful:
            raise RunError(f"{self._artifact.label} cannot be seeded: compile the model again")


_instances: weakref.WeakSet[Instance] = weakref.WeakSet()


def _after_fork() -> None:
    for instance in _instances:
        instance.after_fork()


os.register_at_fork(after_in_child=_after_fork)
