"""Runs a compiled model on IREE's runtime."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from iree._runtime.libs import _runtime as rt

from torchlin.artifact import Artifact, status_text, vm_instance
from torchlin.errors import InputError, RunError
from torchlin.interface.calls import adapter
from torchlin.interface.signature import Signature
from torchlin.interface.state import model_signature, states_of
from torchlin.runtime.devices import CpuDevice, check_gpu, check_threads, never_free, open_device
from torchlin.runtime.interrupts import Context
from torchlin.runtime.placement import Placement
from torchlin.runtime.ports import Converter, Held, SizeNameError, Sizes, is_torch, shared_results
from torchlin.runtime.repeats import Repeater
from torchlin.runtime.seeds import check_seed, set_seed
from torchlin.runtime.session import Session
from torchlin.runtime.state import Stepper
from torchlin.system.archives import Archive
from torchlin.system.files import atomic_write
from torchlin.system.host import without_preempting
from torchlin.system.targets import is_gpu
from torchlin_ir.names import GENERAL_FUNCTION, NAME_CONTRADICTED, NO_ROOM, REPEATABLE

#: What IREE's bindings turn a failed status into.
_STATUSES = (RuntimeError, ValueError, IndexError)


class _Contexts:
    """A module on one device.

    An IREE context serves one call at a time, so each concurrent caller gets its own; they share
    the weights. A module with state has a single context, and its callers take turns.
    """

    def __init__(self, artifact: Artifact, device: CpuDevice) -> None:
        self.device = device
        self._artifact = artifact
        self._turn = threading.Lock() if artifact.build.stateful else contextlib.nullcontext()
        self.idle = [self._new_context()]
        weakref.finalize(self, _release, self.idle, device, os.getpid()).atexit = False

    def _new_context(self) -> Any:
        modules = [self.device.module, self._artifact.module]
        if self._artifact.weights is not None:
            provider = self._artifact.weights.index.create_provider()
            modules.insert(0, rt.create_io_parameters_module(vm_instance(), provider))
        try:
            return Context(rt.VmContext(vm_instance(), modules), self._artifact.module)
        except _STATUSES as error:
            if "'io_parameters' not registered" in str(error):
                raise RunError(
                    f"{self._artifact.label} has its weights in an archive: give that .irpa file "
                    "to 'torchlin run --weights' or to torchlin.load(weights=...)"
                ) from None
            if "version" in str(error) or "import" in str(error):
                raise self._artifact.incompatible(error) from None
            raise RunError(f"cannot start {self._artifact.label}: {status_text(error)}") from None

    def seed(self, seed: int) -> None:
        if self._artifact.build.stateful:
            with self._turn:
                set_seed(self._artifact, self.idle[0], seed)

    def invoke(self, function: Any, arguments: Any, returned: Any, ticket: object) -> None:
        with self._turn:
            try:
                context = self.idle.pop()
            except IndexError:
                context = self._new_context()
            try:
                context.latest = ticket, None
                if self.device.has_workers:
                    without_preempting(context.invoke, function, arguments, returned)
                else:
                    context.invoke(function, arguments, returned)
            finally:
                self.idle.append(context)


class _Engine:
    """Calls one function with one value a port.

    ``host`` is that of another function of the module, whose contexts, and so state, it shares.
    """

    def __init__(
        self, artifact: Artifact, threads: int | None, seed: int, host: _Engine | None
    ) -> None:
        self._artifact = artifact
        self._threads = threads
        self._seed = seed
        self._host = host
        signature = Signature([], [], {}) if artifact.function is None else artifact.signature
        self._inputs = [Converter(port) for port in signature.inputs]
        self._outputs = [Converter(port) for port in signature.outputs]
        self._in_place = [state for state in states_of(signature) if state.in_place]
        self._general: _Engine | None = None
        if artifact.function == "main" and GENERAL_FUNCTION in artifact.signatures:
            # Not ``self``, which would then be freed only by the garbage collector.
            owner = host or weakref.proxy(self)
            self._general = _Engine(artifact.select(GENERAL_FUNCTION), threads, seed, owner)
        self._start_afresh()
        _engines.add(self)

    def _start_afresh(self) -> None:
        self._opening = threading.Lock()
        #: By whether they stay on the calling thread although there are workers.
        self._contexts: dict[bool, _Contexts] = {}
        #: By the number of bits in the size of the inputs. None if there is no choice.
        self._placements: dict[int, Placement] | None = None
        shapes = (port.port.shape or () for port in self._outputs)
        is_static = [all(isinstance(size, int) for size in shape) for shape in shapes]
        self._repeater = Repeater(is_static) if self._is_repeatable() else None

    def _is_repeatable(self) -> bool:
        artifact, ports = self._artifact, self._inputs + self._outputs
        if artifact.function is None or artifact.weights is not None or artifact.build.stateful:
            return False
        is_plain = not self._in_place and not any(port.is_foreign for port in ports)
        # Windows passes arguments in other registers than the machine code expects.
        return is_plain and REPEATABLE in artifact.main.reflection and sys.platform != "win32"

    def after_fork(self) -> None:
        never_free(self._contexts)  # Freeing a context would wait for threads that are gone.
        self._start_afresh()

    def open(self, alone: bool = False) -> _Contexts:
        with self._opening:
            if alone not in self._contexts:
                if problem := self._artifact.cpu_problem():
                    raise RunError(
                        f"{self._artifact.label} was compiled for another CPU: {problem}. "
                        "Compile it here, or for a target that this machine can run"
                    )
                build = self._artifact.build
                gpu = build.architecture if is_gpu(build.architecture) else None
                device = open_device(gpu, 1 if alone else self._threads)
                check_gpu(self._artifact, device)
                contexts = (
                    self._host.open(alone) if self._host else _Contexts(self._artifact, device)
                )
                if self._seed and self._host is None:
                    contexts.seed(self._seed)
                self._contexts[alone] = contexts
                if device.has_workers and not build.stateful:
                    self._placements = collections.defaultdict(Placement)
            return self._contexts[alone]

    def run(
        self, inputs: Sequence[Any], as_torch: bool | None = None, sizes: Sizes | None = None
    ) -> list[Any]:
        """A ``Held`` input that the function gives back is that result. ``sizes`` are known."""
        try:
            return self._run(inputs, as_torch, sizes)
        except (SizeNameError, RunError) as error:
            if self._general is None or (
                type(error) is RunError and NAME_CONTRADICTED not in str(error)
            ):
                raise
            contradiction = str(error)
        try:
            return self._general.run(inputs, as_torch)
        except RunError as error:  # The graph itself needs the sizes to agree.
            if NO_ROOM in str(error):
                raise
            raise InputError(contradiction) from error

    def _run(self, inputs: Sequence[Any], as_torch: bool | None, sizes: Sizes | None) -> list[Any]:
        repeater = None if sizes else self._repeater
        if repeater is not None and not as_torch and (repeated := repeater.run(inputs)) is not None:
            return repeated
        contexts = self._contexts.get(False) or self.open()
        if len(inputs) != len(self._inputs):
            self._artifact.signature.bind(inputs, {})
        sizes = dict(sizes) if sizes else {}
        arrays: list[Any] = [
            x if type(x) is Held else port.to_array(x, sizes)
            for port, x in zip(self._inputs, inputs, strict=True)
        ]
        results: list[Any] | None = None if repeater is None else repeater.run(arrays)
        if results is None:
            invoke = self._invoke if repeater is None else self._invoke_and_note
            results = self._placed(invoke, contexts, arrays)
        if as_torch is None:
            as_torch = any(map(is_torch, inputs))
        return [
            result
            if type(result) is Held
            else port.from_number(result)
            if port.is_number
            else port.from_array(result, as_torch)
            for port, result in zip(self._outputs, results, strict=True)
        ]

    def _placed(
        self, invoke: Callable[..., list[Any]], contexts: _Contexts, arrays: list[Any]
    ) -> list[Any]:
        """Makes the call on the workers or on the calling thread, whichever is faster."""
        try:
            if self._placements is None:
                return invoke(contexts, arrays)
            size = sum([0 if type(x) is Held else x.nbytes for x in arrays])
            return self._placements[size.bit_length()].run(
                lambda alone: invoke(self._contexts.get(alone) or self.open(alone), arrays)
            )
        except _STATUSES as error:
            raise RunError(f"the model stopped: {status_text(error)}") from None

    def _invoke_and_note(self, contexts: _Contexts, arrays: list[Any]) -> list[Any]:
        started, ticket = time.perf_counter(), object()
        results = self._invoke(contexts, arrays, ticket)
        if self._repeater is not None and not contexts.device.has_workers:
            seconds, could_share = time.perf_counter() - started, self._placements is not None
            self._repeater.note(
                contexts.idle, contexts.device, ticket, (arrays, results), seconds, could_share
            )
        return results

    def _invoke(self, contexts: _Contexts, arrays: list[Any], ticket: object = None) -> list[Any]:
        arguments, returned = rt.VmVariantList(len(arrays)), rt.VmVariantList(len(self._outputs))
        device = contexts.device
        borrowed: list[Any] = []
        for port, array in zip(self._inputs, arrays, strict=True):
            if type(array) is Held:
                if array.reference is None:
                    buffer, shape = device.share(array.memory), array.array.shape
                    array.reference = rt.HalBufferView(buffer, shape, port.element_type).ref
                arguments.push_ref(array.reference)
            elif port.is_number:
                push = arguments.push_float if port.dtype.is_float else arguments.push_int
                push(port.to_number(array))
            else:
                if array.dtype == bool:  # IREE's own code reads only the lowest bit.
                    array = np.asarray(array.view(np.uint8) != 0)
                buffer = device.put(array, borrowed)
                arguments.push_ref(rt.HalBufferView(buffer, array.shape, port.element_type))
        contexts.invoke(self._artifact.main, arguments, returned, ticket)
        kept = {}
        for state in self._in_place:
            held = arrays[state.input]
            if returned.get_as_ref(state.output) == held.reference:
                kept[state.output] = held
            else:
                borrowed.append(held.array)
        results = [
            returned.get_variant(position)
            if port.is_number
            else kept.get(position)
            or device.get(returned.get_as_object(position, rt.HalBufferView), port.carrier)
            for position, port in enumerate(self._outputs)
        ]
        if len(results) + len(borrowed) > 1:
            for position in shared_results(results, borrowed):
                results[position] = results[position].copy()
        return results


def _release(contexts: list[Any], device: CpuDevice, process: int) -> None:
    """Gives back what the device's pool still holds for a model that is gone."""
    if process == os.getpid():
        contexts.clear()
        device.allocator.trim()


_engines: weakref.WeakSet[_Engine] = weakref.WeakSet()


def _after_fork() -> None:
    for engine in _engines:
        engine.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _adapter(artifact: Artifact, engine: _Engine) -> Callable[..., Any]:
    """The function that takes the caller's arguments."""
    if artifact.function is None:
        return lambda *args, **kwargs: artifact.main  # It raises, and names the functions.
    signature, run = artifact.signature, engine.run
    if any(state.in_place for state in states_of(signature)):
        run = functools.partial(Stepper(signature).call, engine.run)
    return adapter(model_signature(signature), run)


class CompiledModel:
    """A compiled model, from ``compile`` or ``load``. Call it with arrays or Torch tensors.

    It may be called from several threads, and pickles.
    """

    def __init__(
        self,
        artifact: Artifact,
        threads: int | None = None,
        seed: int = 0,
        _host: _Engine | None = None,
    ) -> None:
        check_threads(threads)
        check_seed(seed)
        self._artifact = artifact
        self._threads = threads
        self._seed = seed
        self._engine = _Engine(artifact, threads, seed, _host)
        self._call: Any = _adapter(artifact, self._engine)
        # A model for another machine may be meant only for saving. It is refused when called.
        if artifact.build.target == "cpu" and artifact.cpu_problem() is None:
            self._engine.open()

    @property
    def signature(self) -> Signature:
        """The name, dtype and shape of each input and output."""
        return model_signature(self._artifact.signature)

    @property
    def functions(self) -> list[str]:
        """The names of the module's public functions."""
        return self._artifact.functions

    def function(self, name: str) -> CompiledModel:
        """A callable for one of ``functions``. It shares this one's weights and globals."""
        if name == self._artifact.function:
            return self
        return CompiledModel(self._artifact.select(name), self._threads, self._seed, self._engine)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def session(self) -> Session:
        """A callable that keeps the model's state from call to call, apart from all others."""
        return Session(self, Stepper(self._artifact.signature), self._run_function)

    def _run_function(self, inputs: Sequence[Any], as_torch: bool, sizes: Sizes) -> list[Any]:
        return self._engine.run(inputs, as_torch, sizes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an IREE module. An earlier file stays whole if that fails."""
        with atomic_write(path) as file:
            file.write(self._artifact.data.data)

    def __reduce__(self) -> tuple[Any, ...]:
        state = getattr(self._call, "state", None)  # Buffers that a PyTorch module changes.
        return CompiledModel, (self._artifact, self._threads, self._seed), state or None

    def __setstate__(self, state: list[Any]) -> None:
        self._call.state = state

    def __repr__(self) -> str:
        what = self.functions if self._artifact.function is None else self.signature
        return f"<CompiledModel for {self._artifact.build.target}: {what}>"


def reseed(model: CompiledModel, seed: int) -> None:
    """Lets the next call of ``model`` draw what its first would, had it been given ``seed``."""
    model._engine.open().seed(seed)


def load(
    path: str | os.PathLike[str],
    threads: int | None = None,
    *,
    seed: int = 0,
    weights: str | os.PathLike[str] | None = None,
) -> CompiledModel:
    """Opens a saved model. The file holds machine code: load only what you trust.

    ``weights`` is the ``.irpa`` file of a model that was compiled with ``--weights``.
    """
    artifact = Artifact.read(Path(path))
    if weights is not None:
        artifact.attach(Archive.read(Path(weights)))
    model = CompiledModel(artifact, threads, seed)
    model._engine.open()
    return model
