"""Calls through IREE's virtual machine: for code that IREE has generated, and for format 1."""

from __future__ import annotations

import collections
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from iree._runtime.libs import _runtime as rt

from torchlin.artifact import Artifact, status_text, vm_instance
from torchlin.errors import CheckError, RunError
from torchlin.interface.signature import Signature
from torchlin.interface.state import states_of
from torchlin.runtime.devices import CpuDevice, check_gpu, open_device
from torchlin.runtime.placement import Placement
from torchlin.runtime.ports import Converter, Held, shared_results
from torchlin.system.targets import is_gpu

#: What IREE's bindings turn a failed status into.
_STATUSES = (RuntimeError, ValueError, IndexError)
#: In format 1, this function gives a buffer whose first word stops a call once it is set. With the
#: attribute, no call is long enough to need that.
_CONTROL_FUNCTION, _BRIEF = "torchlin_control", "torchlin.brief"


def new_context(artifact: Artifact, device: CpuDevice) -> Any:
    """Starts a module on a device, with its own globals. It shares the weights."""
    modules = [device.module, artifact.module]
    if artifact.weights is not None:
        provider = artifact.weights.index.create_provider()
        modules.insert(0, rt.create_io_parameters_module(vm_instance(), provider))
    try:
        return rt.VmContext(vm_instance(), modules)
    except _STATUSES as error:
        if "'io_parameters' not registered" in str(error):
            raise RunError(
                f"{artifact.label} has its weights in an archive: give that .irpa file "
                "to 'torchlin run --weights' or to torchlin.load(weights=...)"
            ) from None
        if "version" in str(error) or "import" in str(error):
            raise artifact.incompatible(error) from None
        raise RunError(f"cannot start {artifact.label}: {status_text(error)}") from None


class _Context:
    """One of IREE's contexts, which serves one call at a time."""

    def __init__(self, artifact: Artifact, device: CpuDevice) -> None:
        self._context = new_context(artifact, device)
        self._stop = None
        control = artifact.module.lookup_function(_CONTROL_FUNCTION)
        if control is not None and _BRIEF not in control.reflection:
            self._context.invoke(control, rt.VmVariantList(0), returned := rt.VmVariantList(1))
            buffer = returned.get_as_object(0, rt.HalBuffer)
            self._stop = buffer.map().asarray([1], np.dtype(np.int64))

    def invoke(self, *call: Any) -> None:
        """Makes a call. If it can be stopped, the main thread only waits, and so hears signals."""
        if self._stop is None:
            self._context.invoke(*call)
            return
        self._stop[0] = 0
        if threading.current_thread() is not threading.main_thread():
            self._context.invoke(*call)
            return
        with ThreadPoolExecutor(1) as thread:
            try:
                running = thread.submit(self._context.invoke, *call)
                while wait([running], timeout=0.05).not_done:
                    pass  # A signal that went to another thread does not end a wait.
                running.result()
            finally:
                self._stop[0] = 1


class _Contexts:
    """A module on one device, with a context for each concurrent call."""

    def __init__(self, artifact: Artifact, device: CpuDevice) -> None:
        check_gpu(artifact, device)
        self.device, self._artifact = device, artifact
        self._idle = [_Context(artifact, device)]
        device.trim_after(self, self._idle)

    def invoke(self, *call: Any) -> None:
        try:
            context = self._idle.pop()
        except IndexError:
            context = _Context(self._artifact, self.device)
        try:
            context.invoke(*call)
        finally:
            self._idle.append(context)


class VmModule:
    """A module in IREE's virtual machine. If it has state, its callers must take turns."""

    def __init__(self, artifact: Artifact, threads: int | None) -> None:
        self.artifact, architecture = artifact, artifact.build.architecture
        device = open_device(architecture if is_gpu(architecture) else None, threads)
        self.shared = _Contexts(artifact, device)
        #: Whether a call may stay on the calling thread, although there are workers.
        self.has_choice = device.has_workers and not artifact.build.stateful
        self._alone: _Contexts | None = None

    def alone(self) -> _Contexts:
        self._alone = self._alone or _Contexts(self.artifact, open_device(None, 1))
        return self._alone


class VmFunction:
    """Calls one function, with the arguments of a ``NativeFunction``."""

    def __init__(self, module: VmModule, name: str, signature: Signature) -> None:
        self._module = module
        self._function = module.artifact.module.lookup_function(name)
        self._inputs = [Converter(port) for port in signature.inputs]
        self._outputs = [Converter(port) for port in signature.outputs]
        self._in_place = [state for state in states_of(signature) if state.in_place]
        #: By the number of bits in the size of the inputs.
        self._placements: dict[int, Placement] = collections.defaultdict(Placement)

    def __call__(self, inputs: Sequence[Any], _shapes: object) -> list[Any]:
        module = self._module
        try:
            if not module.has_choice:
                return self._invoke(module.shared, inputs)
            size = sum([0 if type(x) is Held else x.nbytes for x in inputs])
            return self._placements[size.bit_length()].run(lambda x: self._placed(x, inputs))
        except _STATUSES as error:
            raise CheckError(f"the model stopped: {status_text(error)}") from None

    def _placed(self, is_alone: bool, inputs: Sequence[Any]) -> list[Any]:
        """Makes a call: on this thread if ``is_alone``, or if another call has the workers."""
        users = self._module.shared.device.users
        if is_alone or users:
            return self._invoke(self._module.alone(), inputs)
        try:
            users.add(self)
            return self._invoke(self._module.shared, inputs)
        finally:
            users.discard(self)

    def _arguments(self, device: CpuDevice, inputs: Sequence[Any], borrowed: list[Any]) -> Any:
        arguments = rt.VmVariantList(len(inputs))
        for port, x in zip(self._inputs, inputs, strict=True):
            if type(x) is Held:
                if x.reference is None:
                    buffer = device.share(x.memory)
                    x.reference = rt.HalBufferView(buffer, x.shape, port.element_type).ref
                arguments.push_ref(x.reference)
            elif port.is_number:
                push = arguments.push_float if port.dtype.is_float else arguments.push_int
                push(port.to_number(x))
            else:
                # IREE's own code reads only the lowest bit of a bool.
                array = np.asarray(x.view(np.uint8) != 0) if x.dtype == bool else x
                buffer = device.put(array, borrowed, pooled=port.is_static)
                arguments.push_ref(rt.HalBufferView(buffer, x.shape, port.element_type))
        return arguments

    def _invoke(self, contexts: _Contexts, inputs: Sequence[Any]) -> list[Any]:
        device, returned = contexts.device, rt.VmVariantList(len(self._outputs))
        borrowed: list[Any] = []
        contexts.invoke(self._function, self._arguments(device, inputs, borrowed), returned)
        kept = {}
        for state in self._in_place:
            held = inputs[state.input]
            if returned.get_as_ref(state.output) == held.reference:
                kept[state.output] = held
            else:
                borrowed.append(held.array)
        results: list[Any] = [
            port.from_number(returned.get_variant(position))
            if port.is_number
            else kept.get(position)
            or device.get(returned.get_as_object(position, rt.HalBufferView), port.carrier)
            for position, port in enumerate(self._outputs)
        ]
        if len(results) + len(borrowed) > 1:
            for position in shared_results(results, borrowed):
                results[position] = results[position].copy()
        return results
