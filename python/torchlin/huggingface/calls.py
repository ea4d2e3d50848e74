"""Takes a call apart: its tensors, its cache, and its *kind*, which is all the rest."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers.exporters.exporter_dynamo import _pytree_flatten, _pytree_unflatten
from transformers.generation.utils import ALL_CACHE_NAMES

from torchlin.errors import InputError, UsageError
from torchlin.huggingface import caches

#: The mask over a cache and the new tokens is two inputs, so that no size is the sum of two others.
OLD_MASK, NEW_MASK = "mask_of_cache", "mask_of_tokens"
CROSS = "cross_attention."


class Parameters:
    """What a method takes."""

    def __init__(self, module: Any, name: str) -> None:
        self.signature = inspect.signature(getattr(type(module), name).__get__(module))
        self._module = module
        declared = self.signature.parameters
        self._positional = [x.name for x in declared.values() if x.kind is x.POSITIONAL_OR_KEYWORD]
        self._optional = {x.name for x in declared.values() if x.default is None}
        side = "decoder_" if "decoder_input_ids" in declared else ""
        #: The arguments that may have the new tokens, and the mask that also covers the cache.
        self.tokens = f"{side}input_ids", f"{side}inputs_embeds"
        self.mask = f"{side}attention_mask"
        kept = declared.get("logits_to_keep")
        self.takes_kept_positions = kept is not None and "Tensor" in str(kept.annotation)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Names the arguments, and drops those that only repeat a default."""
        if args:
            self.signature.bind_partial(*args, **kwargs)
        given = dict(zip(self._positional[: len(args)], args, strict=True), **kwargs)
        config = getattr(self._module, "config", None)
        if given.get("return_dict") is True and getattr(config, "return_dict", False):
            del given["return_dict"]
        return {name: x for name, x in given.items() if x is not None or name not in self._optional}


class Call:
    """One call of a model's method. Calls of one ``kind`` differ only in sizes and elements."""

    def __init__(self, parameters: Parameters, arguments: dict[str, Any]) -> None:
        self._cache_name = next((x for x in ALL_CACHE_NAMES if arguments.get(x) is not None), None)
        self._mask_name = parameters.mask
        self._tokens = next((name for name in parameters.tokens if name in arguments), "")
        self.cache: Any = arguments.pop(self._cache_name) if self._cache_name else None
        self.own, self.cross = caches.halves(self.cache)
        self.layout = None if self.cache is None else caches.layout_of(self.own)
        if self.cache is not None:
            self._unify_steps(parameters, arguments)
        #: The inputs of the compiled model, by name.
        self.tensors: caches.Tensors = {}
        #: For each argument, what holds its tensors, and their names.
        self._structures: dict[str, tuple[Any, list[str]]] = {}
        for name in sorted(arguments):
            self._add(name, arguments[name])
        self.lacks_cross_attention = False
        if self.cross is not None:
            caches.layout_of(self.cross)
            self.add_cross_attention()
        if torch.is_grad_enabled() and any(x.requires_grad for x in self.tensors.values()):
            raise UsageError("an optimized model gives no gradients, but an input requires one")

    def _unify_steps(self, parameters: Parameters, arguments: dict[str, Any]) -> None:
        """Brings the steps of ``generate`` to one kind, whatever the padding and the strategy."""
        if getattr(arguments.get(self._tokens), "ndim", 0) < 2:
            return
        rows, count = arguments[self._tokens].shape[:2]
        past = self.own.get_seq_length()
        if "position_ids" in arguments and self._mask_name in parameters.signature.parameters:
            arguments.setdefault(self._mask_name, torch.ones(rows, past + count, dtype=torch.long))
        kept = arguments.get("logits_to_keep", 0)
        if parameters.takes_kept_positions and type(kept) is int:
            arguments["logits_to_keep"] = torch.arange(count)[-kept:]
        mask = arguments.get(self._mask_name)
        if isinstance(mask, torch.Tensor) and mask.shape[-1] == past + count:
            del arguments[self._mask_name]
            arguments[OLD_MASK], arguments[NEW_MASK] = mask[..., :past], mask[..., past:]

    def _add(self, name: str, value: Any) -> None:
        try:
            leaves, structure = _pytree_flatten(value)
        except (TypeError, RecursionError):
            raise InputError(
                f"{name!r} must hold only tensors and constants, but is a {type(value).__name__}"
            ) from None
        names = [name] if len(leaves) == 1 else [f"{name}.{n}" for n in range(len(leaves))]
        self.tensors.update(zip(names, leaves, strict=True))
        self._structures[name] = structure, names

    def add_cross_attention(self) -> None:
        """Makes inputs of the keys and values that the cache has of the encoder's results."""
        self.lacks_cross_attention = not any(self.cache.is_updated.values())
        if not self.lacks_cross_attention:
            self.tensors |= {CROSS + name: x for name, x in caches.tensors_of(self.cross).items()}

    @property
    def kind(self) -> str:
        types = [(name, str(x.dtype), x.ndim) for name, x in self.tensors.items()]
        return json.dumps([self._structures, types, self.layout, self.cross is None])

    def arguments(self, tensors: caches.Tensors, cache: Any) -> dict[str, Any]:
        """Puts the call together again, with other tensors and another cache."""
        arguments = {
            name: _pytree_unflatten([tensors[x] for x in names], structure)
            for name, (structure, names) in self._structures.items()
        }
        if OLD_MASK in arguments:
            old, new = arguments.pop(OLD_MASK), arguments.pop(NEW_MASK)
            if not self.lacks_cross_attention:
                torch._check(old.shape[-1] == cache.get_seq_length())
            torch._check(new.shape[-1] == arguments[self._tokens].shape[1])
            arguments[self._mask_name] = torch.cat([old, new], -1)
        return arguments | ({self._cache_name: cache} if self._cache_name else {})

    @functools.cached_property
    def rows(self) -> int:
        """The size of the batch: that of the tokens, since images may have another."""
        batches = {name: len(x) for name, x in self.tensors.items() if x.ndim > 1}
        return batches.get(self._tokens, max(batches.values(), default=1))
