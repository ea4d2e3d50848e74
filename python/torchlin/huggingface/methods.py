"""A method of a transformers model that runs compiled code."""

from __future__ import annotations

import functools
import inspect
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch

from torchlin.errors import ModelError, UsageError
from torchlin.huggingface import caches
from torchlin.huggingface.calls import Call, Parameters
from torchlin.huggingface.copies import Override
from torchlin.huggingface.identity import Identity, hooks_of
from torchlin.huggingface.programs import Programs, Settings
from torchlin.runtime.torch_threads import let_rest

#: Their hooks are part of the model: they gather hidden states, or compute a weight.
_OWN_HOOKS = ("transformers.", "torch.")
#: An op on so many of the last token's logits takes one thread a fraction of a millisecond.
_FEW_LOGITS = 1 << 19


def _require_inference(model: Any) -> None:
    """Refuses a model that would do more in PyTorch than to compute its results on the CPU."""
    for path, module in model.named_modules(prefix=type(model).__name__):
        if module.training:
            raise UsageError(
                f"{path} is in training mode, but an optimized model is for inference: call "
                "eval(), or train the original with torch.compile"
            )
        homes = (str(getattr(hook, "__module__", "")) for hook in hooks_of(module))
        if module is not model and not all(home.startswith(_OWN_HOOKS) for home in homes):
            raise ModelError(f"{path} has a forward hook, which compiled code cannot call")
    for name, weight in model.named_parameters():
        if not weight.is_cpu:
            raise ModelError(f"{name} is on {weight.device}, but the weights must be on the CPU")


@dataclass
class _Generation:
    """One call of ``generate``, with those that it makes."""

    #: Whether a second model takes part, which may need PyTorch's threads.
    has_assistant: bool
    #: The methods that have looked for changes.
    looked: set[CompiledMethod] = field(default_factory=set)

    def note(self, method: CompiledMethod, result: Any) -> None:
        """transformers takes a dozen ops to choose from the logits, and OpenMP would share each."""
        self.looked.add(method)
        logits = getattr(result, "logits", None)
        has_few = logits is not None and len(logits) * logits.shape[-1] <= _FEW_LOGITS
        let_rest(has_few and not self.has_assistant)


_generation: ContextVar[_Generation | None] = ContextVar("generation", default=None)


class Generate(Override):
    """transformers' own ``generate``, in which a model is searched for changes only once."""

    def __init__(self, model: Any) -> None:
        self._model = model

    @property
    def __wrapped__(self) -> Any:
        return type(self._model).generate.__get__(self._model)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        has_assistant = kwargs.get("assistant_model") is not None
        outer = _generation.set(_generation.get() or _Generation(has_assistant))
        try:
            return self.__wrapped__(*args, **kwargs)
        finally:
            _generation.reset(outer)
            let_rest(False)


class CompiledMethod(Override):
    """Takes the calls of one method of ``model``. It may be called from several threads."""

    def __init__(self, model: Any, name: str, settings: Settings) -> None:
        self._model, self.__name__, self._settings = model, name, settings
        #: The model as it was last seen, and the programs for that, by kind of call.
        self._known: tuple[Identity | None, dict[str, Programs]] = None, {}

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledMethod, (self._model, self.__name__, self._settings)

    @functools.cached_property
    def _parameters(self) -> Parameters:
        return Parameters(self._model, self.__name__)

    @property
    def __signature__(self) -> inspect.Signature:
        """transformers passes only the arguments that it finds here."""
        return self._parameters.signature

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.is_autocast_enabled("cpu"):
            raise UsageError("an optimized model cannot follow autocast: give optimize a precision")
        generation = _generation.get()
        known = self._current(has_looked=generation is not None and self in generation.looked)
        call = Call(self._parameters, self._parameters.bind(args, kwargs))
        if call.lacks_cross_attention:
            tensors = self._run(call, *known)
            caches.fill(call.cross, tensors)
            call.cache.is_updated |= {number: True for number, _, _ in caches.by_layer(tensors)}
            call.add_cross_attention()
        result = self._run(call, *known)
        if generation is not None:
            generation.note(self, result)
        return result

    def _current(self, has_looked: bool) -> tuple[Identity, dict[str, Programs]]:
        """Reads the model again if it may have changed, and drops the programs if it has."""
        old, programs = self._known
        if old is not None and (has_looked or old.holds()):
            return old, programs
        _require_inference(self._model)
        new = Identity(self._model)
        self._known = known = new, programs if old and old.digest == new.digest else {}
        return known

    def _run(self, call: Call, identity: Identity, programs: dict[str, Programs]) -> Any:
        kind = call.kind
        if kind not in programs:
            programs.setdefault(
                kind, Programs(self._model, self.__name__, self._settings, identity)
            )
        return programs[kind].run(call)
