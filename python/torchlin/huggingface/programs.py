"""The compiled forms of one kind of call.

The first is exported for any batch and length. It checks what else its export assumed, such as the
size of an image. A call that fails those checks gets a further one, in which that size is dynamic.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import torch

from torchlin.api import artifact_of
from torchlin.artifact import Artifact
from torchlin.compiler import cache, fingerprints
from torchlin.compiler.options import Options
from torchlin.errors import CheckError, InputError, ModelError
from torchlin.huggingface import caches
from torchlin.huggingface.calls import Call
from torchlin.huggingface.identity import Identity
from torchlin.huggingface.tracing import Axis, Traced, dynamic_axes, result_of
from torchlin.runtime import CompiledModel
from torchlin.runtime.instance import Instance
from torchlin.runtime.torch_threads import TorchThreadsInstance, torch_thread_count
from torchlin.system.locks import Mutex

#: Each has a copy of the weights. A further one takes the place of the last.
_MOST_PROGRAMS = 8
#: The checks of what an export assumed about sizes.
_AT_A_SMALL_SIZE = "does something else"
_ASSUMPTIONS = re.compile(rf"was exported for|{_AT_A_SMALL_SIZE}|of input '.*' must be")
#: PyTorch can export only one model at a time.
_exporting = Mutex()


@dataclass(frozen=True)
class Settings:
    options: Options
    threads: int | None
    seed: int

    def started(self, artifact: Artifact) -> CompiledModel:
        """Starts a model on PyTorch's threads, unless it is to have more than those."""
        needs_more = (self.threads or 0) > torch_thread_count()
        kind = Instance if needs_more else TorchThreadsInstance
        return CompiledModel(artifact, _instance=kind(artifact, self.threads, self.seed))


class _Program:
    """One compiled form."""

    def __init__(self, artifact: Artifact, settings: Settings) -> None:
        self._compiled = settings.started(artifact)
        ports = self._compiled.signature.inputs
        self._shapes = {x.name.removeprefix("inputs."): x.shape or [] for x in ports}

    def varied_axes(self, call: Call) -> set[Axis]:
        """Finds the axes that are dynamic here, or that have another size in ``call``."""
        return {
            (name, axis)
            for name, x in call.tensors.items()
            for axis, size in enumerate(self._shapes[name])
            if size != x.shape[axis]
        }

    def has_session_of(self, call: Call) -> bool:
        return type(call.own) is caches.SessionCache and call.own.holding.owner is self

    def run(self, call: Call) -> Any:
        if call.cache is None:
            return result_of(self._compiled(call.tensors, {}), call)
        if call.lacks_cross_attention:
            return self._compiled(call.tensors, {})
        if self.has_session_of(call):
            session = call.own.holding.session
        else:
            session = self._compiled.session(caches.first_state(call.own))
        outputs = session(call.tensors)
        caches.hand_over(call.own, self, session, *outputs["sizes"])
        return result_of(outputs, call)


class Programs:
    """Runs the calls of one kind, for the model as ``identity`` has read it."""

    def __init__(self, model: Any, method: str, settings: Settings, identity: Identity) -> None:
        self._model, self._method = model, method
        self._settings, self._identity = settings, identity
        self._programs: list[_Program] = []

    def run(self, call: Call) -> Any:
        """Tries the programs that there are, and then exports at most twice."""
        known = iter(sorted(self._programs, key=lambda program: not program.has_session_of(call)))
        tried: list[_Program] = []
        attempts = [False, True]
        misfit: Exception | None = None
        while program := next(known, None) or _exporting.run(self._another, call, tried, attempts):
            tried.append(program)
            try:
                return program.run(call)
            except (InputError, CheckError) as error:
                if isinstance(error, CheckError) and not _ASSUMPTIONS.search(str(error)):
                    raise
                if _AT_A_SMALL_SIZE in str(error):  # Another general export would fail alike.
                    attempts = attempts[-1:]
                misfit = error
        raise ModelError(f"the model cannot be compiled for these sizes: {misfit}") from misfit

    def _another(self, call: Call, tried: list[_Program], attempts: list[bool]) -> _Program | None:
        if untried := [x for x in self._programs if x not in tried]:  # Another thread made it.
            return untried[0]
        key = None
        if self._identity.is_portable and len(self._programs) < _MOST_PROGRAMS:
            facts = self._identity.digest, self._method, call.kind, len(self._programs)
            key = fingerprints.described_key(facts, self._settings.options)
        with torch.inference_mode(False), torch.no_grad():
            artifact = (cache.follow(key) if key else None) or self._export(call, attempts, key)
        if artifact is None:
            return None
        program = _Program(artifact, self._settings)
        self._programs = [*self._programs[: _MOST_PROGRAMS - 1], program]
        return program

    def _export(self, call: Call, attempts: list[bool], key: str | None) -> Artifact | None:
        """Exports for any sizes, and if that has failed, with the call's own sizes of 0 and 1."""
        if not attempts:
            return None
        varied = {axis for program in self._programs for axis in program.varied_axes(call)}
        dynamic = dynamic_axes(call, varied, is_exact=attempts.pop(0))
        if dynamic == dynamic_axes(call, varied, is_exact=True):
            attempts.clear()
        if not self._identity.holds() and Identity(self._model).digest != self._identity.digest:
            key = None  # It would be a lie.
        traced = Traced(self._model, self._method, call)
        arguments, shapes = traced.examples(call, dynamic)
        state: Any = "cache" if arguments[1] else ()
        try:
            return artifact_of(traced, arguments, None, shapes, self._settings.options, state, key)
        except ModelError:
            if not attempts:
                raise
        return self._export(call, attempts, key)
