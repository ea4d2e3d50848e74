"""The module that is exported for a call, and the sizes that it is exported for."""

from __future__ import annotations

import copy
import functools
import json
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from transformers.cache_utils import DummyLayer, DynamicCache, DynamicLayer, EncoderDecoderCache
from transformers.exporters.exporter_dynamo import _pytree_flatten, _pytree_unflatten
from transformers.utils import ModelOutput

from torchlin.errors import ModelError
from torchlin.frontends.torch.attributes import Snapshot
from torchlin.huggingface import caches
from torchlin.huggingface.calls import CROSS, OLD_MASK, Call
from torchlin.huggingface.copies import copy_of, disposable
from torchlin.interface.signature import listed

#: The name of a tensor, and one of its axes.
Axis = tuple[str, int]

#: Export takes a size of 0 or 1 for a static one.
_LEAST_SIZE = 2
#: Stands in the result for the cache that the call was given.
_THE_CACHE = "<the cache>"
_WINDOW_MASKS = ("create_sliding_window_causal_mask", "create_chunked_causal_mask")
_SEQUENCES = ("embeds", "encoder_hidden_states", "encoder_outputs")


def _usual_axes(name: str, tensor: Any) -> list[int]:
    """Guesses the axes that vary from call to call: the batch, and the tokens or samples."""
    if tensor.ndim == 4 and ("mask" in name or name.startswith(CROSS)):
        return [0, 2] if name.startswith(CROSS) else [0, 2, 3]
    is_sequence = tensor.ndim == 2 or any(word in name for word in _SEQUENCES)
    return [0, 1][: min(tensor.ndim, 1 + is_sequence)]


def dynamic_axes(call: Call, varied: Collection[Axis], is_exact: bool) -> set[Axis]:
    """Chooses the axes to export as dynamic. If ``is_exact``, sizes of 0 and 1 stay as they are."""
    usual = [(name, axis) for name, x in call.tensors.items() for axis in _usual_axes(name, x)]

    def may_vary(name: str, axis: int) -> bool:
        x = call.tensors[name]
        if name == OLD_MASK and axis == x.ndim - 1:
            return True
        broadcasts = axis == 0 and x.ndim > 1 and len(x) == 1 < call.rows
        return x.shape[axis] >= _LEAST_SIZE or not (is_exact or broadcasts)

    return {each for each in (*usual, *varied) if may_vary(*each)}


class _TracedLayer(DynamicLayer):
    """A layer that keeps all its keys and values, also those that a mask hides as too old.

    It asks nothing about its length, since each such question would cost another export.
    """

    def __init__(self, window: int | None, keys: Any, values: Any) -> None:
        super().__init__()
        self.sliding_window, self.is_sliding = window, window is not None
        self.keys, self.values, self.is_initialized = keys, values, True

    def get_seq_length(self) -> Any:
        return self.keys.shape[-2]

    def get_mask_sizes(self, query_length: Any) -> tuple[Any, Any]:
        return self.get_seq_length() + query_length, 0


def _masks_its_windows(model: Any) -> bool:
    """Whether a mask hides what lies before a window. If not, only the cache's forgetting does."""
    homes = {sys.modules[kind.__module__] for x in model.modules() for kind in type(x).__mro__}
    return any(hasattr(home, name) for home in homes for name in _WINDOW_MASKS)


def _unify(sizes: Sequence[Any]) -> None:
    """Gives equal sizes one symbol. The trace then has far less to prove, and assumes less."""
    for size in sizes[1:]:
        torch._check(size == sizes[0], lambda: "sizes that must be equal differ")


def _traced_cache(layout: caches.Layout, count: int, tensors: caches.Tensors) -> Any:
    windows, cache = dict(layout), DynamicCache()
    cache.layers += [
        DummyLayer() if windows.get(n, 0) is None else DynamicLayer() for n in range(count)
    ]
    for number, keys, values in caches.by_layer(tensors):
        cache.layers[number] = _TracedLayer(windows.get(number), keys, values)
    _unify([x.shape[2] for x in tensors.values()])
    return cache


def _flat_result(result: Any, cache: Any, inputs: caches.Tensors) -> dict[str, Any]:
    """Describes a result in text, beside its tensors. A name stands for an input that it holds."""
    fields: Any = result
    if isinstance(result, ModelOutput):
        fields = {name: _THE_CACHE if x is cache else x for name, x in result.items()}
    elif type(result) is tuple and cache is not None:
        fields = tuple(_THE_CACHE if x is cache else x for x in result)
    leaves, structure = _pytree_flatten(fields)
    _, kind = _pytree_flatten(type(result) if isinstance(result, ModelOutput) else None)
    names = {id(x): name for name, x in inputs.items()}
    return {"form": json.dumps([kind, structure]), "leaves": [names.get(id(x), x) for x in leaves]}


@functools.cache
def _form(text: str) -> tuple[Any, Any]:
    kind, structure = json.loads(text)
    return _pytree_unflatten([], kind), structure


def result_of(outputs: Mapping[str, Any], call: Call) -> Any:
    """Builds what the method returns from what the compiled model does."""
    kind, structure = _form(outputs["form"])
    leaves = [call.tensors[x] if type(x) is str else x for x in outputs["leaves"]]
    fields = _pytree_unflatten(leaves, structure)

    def with_cache(x: Any) -> Any:
        return call.cache if type(x) is str and x == _THE_CACHE else x

    if kind is not None:
        return kind(**{name: with_cache(x) for name, x in fields.items()})
    return tuple(map(with_cache, fields)) if type(fields) is tuple else fields


class Traced(torch.nn.Module):
    """Makes one kind of call of a model's method, with tensors for all that varies.

    If the call's cache lacks the keys and values of cross-attention, the result is just those.
    """

    def __init__(self, model: Any, method: str, call: Call) -> None:
        super().__init__()
        self.model = copy_of(model, disposable)
        self._method = method
        #: A closure keeps the call's own tensors and cache out of the export's search for state.
        self._arguments: Callable[..., dict[str, Any]] = lambda *given: call.arguments(*given)
        self._layout, self._has_cross = call.layout, call.cross is not None
        self._is_for_cross_attention = call.lacks_cross_attention
        self._dynamic: Collection[Axis] = ()
        #: The inputs whose first axis is a dynamic batch.
        self._batched: list[str] = []
        self._layers = 0
        self._past: caches.Tensors = {}
        self._try_eagerly(call)

    def _run(self, tensors: caches.Tensors, cache: Any) -> Any:
        return getattr(self.model, self._method)(**self._arguments(tensors, cache))

    def _try_eagerly(self, call: Call) -> None:
        """Lets the model raise its own errors, fill its tables and show the shapes of its cache."""
        self._run(call.tensors, cache := copy.deepcopy(call.cache))
        if cache is None:
            return
        own, _ = caches.halves(cache)
        self._layers, self._past = len(own.layers), caches.tensors_of(own)
        if not self._past or any(x.ndim != 4 for x in self._past.values()):
            raise ModelError(
                "the model keeps no keys and values in its cache: pass use_cache=False"
            )
        before = Snapshot(self.model)
        self._run(call.tensors, copy.deepcopy(call.cache))
        if changed := before.changed():
            raise ModelError(
                f"the model keeps state beside its cache, in {listed(changed)}, which a compiled "
                "model cannot follow"
            )

    def examples(self, call: Call, dynamic: Collection[Axis]) -> tuple[Any, Any]:
        """Gives the arguments to export with, and their dynamic shapes."""
        self._dynamic = dynamic

        def example(like: Any, sizes: Mapping[int, int]) -> tuple[Any, Any]:
            shape = [
                max(sizes[n], _LEAST_SIZE) if n in sizes else x for n, x in enumerate(like.shape)
            ]
            return like.new_zeros(shape), dict.fromkeys(sizes, torch.export.Dim.AUTO)

        inputs = {
            name: example(x, {n: size for n, size in enumerate(x.shape) if (name, n) in dynamic})
            for name, x in call.tensors.items()
        }
        self._batched = [
            name
            for name, x in call.tensors.items()
            if (name, 0) in dynamic and x.ndim > 1 and len(x) == call.rows
        ]
        past = {
            name: example(
                x, {2: call.own.get_seq_length()} | ({0: len(x)} if self._batched else {})
            )
            for name, x in ({} if self._is_for_cross_attention else self._past).items()
        }
        arguments, shapes = (
            tuple({name: pair[n] for name, pair in group.items()} for group in (inputs, past))
            for n in (0, 1)
        )
        return arguments, shapes

    def _refuse_empty(self, inputs: caches.Tensors) -> None:
        """Ends an export for no rows or no tokens at once. Such a call gets its own program."""
        for name, axis in self._dynamic:
            size = inputs[name].shape[axis]
            is_past = name == OLD_MASK and axis > 0
            if type(size) is int and size == 0 and not is_past:
                raise ModelError(f"{name} is empty")

    def _cross_attention(self, inputs: caches.Tensors) -> caches.Tensors:
        halves = (_traced_cache((), self._layers, {}) for _ in range(2))
        self._run(inputs, cache := EncoderDecoderCache(*halves))
        return caches.tensors_of(cache.cross_attention_cache)

    def _cache(self, inputs: caches.Tensors, past: caches.Tensors) -> Any:
        own = _traced_cache(self._layout or (), self._layers, past)
        if any(own.is_sliding) and not _masks_its_windows(self.model):
            least = min(window for _, window in self._layout or () if window)
            if next(iter(past.values())).shape[2] >= least:
                raise ModelError(f"the model has no mask for its window of {least} tokens")
        if not self._has_cross:
            return own
        given = {x.removeprefix(CROSS): inputs[x] for x in inputs if x.startswith(CROSS)}
        cache = EncoderDecoderCache(own, DynamicCache())  # It would ask a full one for its length.
        cache.cross_attention_cache = _traced_cache((), self._layers, given)
        cache.is_updated = {number: f"{number}.keys" in given for number in range(self._layers)}
        return cache

    def _step(self, inputs: caches.Tensors, past: caches.Tensors) -> dict[str, Any]:
        cache = self._cache(inputs, past)
        attributes = set(vars(cache))
        result = self._run(inputs, cache)
        if added := sorted(vars(cache).keys() - attributes):
            raise ModelError(f"the model adds {listed(added)} to its cache")
        present = caches.tensors_of(caches.halves(cache)[0])
        rows, _, length, _ = next(iter(present.values())).shape
        _unify([x.shape[2] for x in present.values()])
        return _flat_result(result, cache, inputs) | {"present": present, "sizes": (length, rows)}

    def forward(self, inputs: caches.Tensors, past_key_values: caches.Tensors) -> dict[str, Any]:
        self._refuse_empty(inputs)
        batched = [*(inputs[name] for name in self._batched), *past_key_values.values()]
        _unify([x.shape[0] for x in batched])
        if self._layout is None:
            return _flat_result(self._run(inputs, None), None, inputs)
        if self._is_for_cross_attention:
            return self._cross_attention(inputs)
        return self._step(inputs, past_key_values)
