"""A ``DynamicCache`` whose keys and values are the state of a session.

A compiled call takes over the cache that it is given, since transformers changes a cache in place.
Whatever then asks for its layers gets them back, and the cache is an ordinary one again. So only
speed depends on the methods of ``SessionCache``.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from transformers.cache_utils import (
    DummyLayer,
    DynamicCache,
    DynamicLayer,
    DynamicSlidingWindowLayer,
    EncoderDecoderCache,
)

from torchlin.errors import ModelError
from torchlin.interface.signature import Port
from torchlin.runtime.ports import Array, Converter
from torchlin.runtime.session import Session

#: Keys and values, under names such as "3.keys".
Tensors = dict[str, Any]
#: The layers that are no plain ones, by number: a sliding window's size, or None for a dummy.
Layout = tuple[tuple[int, int | None], ...]

#: The argument of the traced module that is state.
PAST = "past_key_values"
_PARTS = ("keys", "values")


def halves(cache: Any) -> tuple[Any, Any]:
    """Gives the cache of self-attention, and that of cross-attention or None."""
    if type(cache) is EncoderDecoderCache:
        return cache.self_attention_cache, cache.cross_attention_cache
    return cache, None


def layout_of(cache: Any) -> Layout:
    """Describes the layers of a cache, and refuses one that does more than append."""
    if type(cache) is SessionCache:
        return cache.holding.layout
    if type(cache) is not DynamicCache or cache.offloading:
        what = "an offloaded cache" if type(cache) is DynamicCache else f"a {type(cache).__name__}"
        raise ModelError(f"{what} cannot be compiled: use the default cache, a DynamicCache")
    layout: list[tuple[int, int | None]] = []
    for number, layer in enumerate(cache.layers):
        if type(layer) in (DynamicSlidingWindowLayer, DummyLayer):
            layout.append((number, getattr(layer, "sliding_window", None)))
        elif type(layer) is not DynamicLayer:
            raise ModelError(
                f"a cache with a {type(layer).__name__} cannot be compiled, since it holds more "
                "than keys and values: use torch.compile, or pass use_cache=False"
            )
    return tuple(layout)


def tensors_of(cache: Any) -> Tensors:
    """Gives the keys and values of the layers that have any."""
    return {
        f"{number}.{part}": getattr(layer, part)
        for number, layer in enumerate(cache.layers)
        for part in _PARTS
        if layer.keys is not None and layer.keys.ndim > 1
    }


def by_layer(tensors: Tensors) -> Iterator[tuple[int, Any, Any]]:
    """Gives each layer's number, keys and values."""
    for number in sorted({int(name.partition(".")[0]) for name in tensors}):
        yield number, tensors[f"{number}.keys"], tensors[f"{number}.values"]


def fill(cache: Any, tensors: Tensors) -> None:
    for number, keys, values in by_layer(tensors):
        cache.update(keys, values, number)


def _tensor(array: Array) -> Any:
    port = Converter(Port("state", array.dtype.name, []))
    return port.from_array(array.view(port.carrier), as_torch=True)


def _state_of(session: Session) -> Tensors:
    tensors = session.state
    names = (name for name in tensors if name.startswith(PAST))
    return {name.removeprefix(f"{PAST}."): _tensor(tensors[name]) for name in names}


def first_state(cache: Any) -> Mapping[str, Any]:
    """Gives a session's state for a cache. Zeros stand for what a sliding window has dropped."""
    length = cache.get_seq_length()
    tensors = _state_of(cache.holding.session) if type(cache) is SessionCache else tensors_of(cache)
    return {
        f"{PAST}.{name}": torch.nn.functional.pad(x, (0, 0, length - x.shape[-2], 0))
        for name, x in (tensors.items() if length else ())
    }


@dataclass
class Holding:
    """What a ``SessionCache`` has in the place of its layers."""

    #: The compiled model that the session belongs to.
    owner: object
    session: Session
    length: int
    rows: int
    layout: Layout
    #: The length below which the session has zeros in a window that a token would see.
    least_length: int
    #: The ordinary cache, with empty layers.
    shell: Any
    #: Whether ``crop`` came after the last step. Only then does a layer that records forget.
    is_cropped: bool = False


def _least_length(cache: Any) -> int:
    if type(cache) is SessionCache:
        return cache.holding.least_length
    length = cache.get_seq_length()
    ends = [
        length - layer.keys.shape[-2] + layer.sliding_window - 1
        for layer in cache.layers
        if type(layer) is DynamicSlidingWindowLayer and length > 0 and layer.keys.shape[-2] < length
    ]
    return max(ends, default=0)


def hand_over(cache: Any, owner: object, session: Session, length: int, rows: int) -> None:
    """Lets ``session``, which has taken a step from the contents of ``cache``, stand for those."""
    layout, least_length = layout_of(cache), _least_length(cache)
    if type(cache) is SessionCache:
        shell = cache.holding.shell
    else:
        shell = copy.copy(cache)
        shell.layers = list(map(copy.copy, cache.layers))
        shell.reset()
        del cache.layers
        cache.__class__ = SessionCache
    cache.holding = Holding(owner, session, length, rows, layout, least_length, shell)


class SessionCache(DynamicCache):
    """The class of a ``DynamicCache`` for as long as a session has its contents."""

    holding: Holding
    is_compileable = False
    is_croppable = True

    def _ordinary_attributes(self) -> dict[str, Any]:
        filled = copy.deepcopy(self.holding.shell)
        fill(filled, _state_of(self.holding.session))
        if self.holding.is_cropped:
            filled.crop(0)
        attributes = {name: x for name, x in vars(self).items() if name != "holding"}
        return attributes | {"layers": filled.layers}

    def _release(self) -> None:
        self.__dict__ = self._ordinary_attributes()
        self.__class__ = DynamicCache

    @property
    def layers(self) -> Any:
        self._release()
        return self.layers

    @layers.setter
    def layers(self, layers: Any) -> None:
        self._release()
        self.layers = layers

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return DynamicCache, (), self._ordinary_attributes()

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return super().get_seq_length(layer_idx) if layer_idx else self.holding.length

    def crop(self, tokens_to_remove: int) -> None:
        length = self.holding.length + int(tokens_to_remove)
        if tokens_to_remove > 0 or length < self.holding.least_length:
            super().crop(tokens_to_remove)
        else:
            self.holding.session.truncate(length)
            self.holding.length = length
            self.holding.is_cropped = True

    def reorder_cache(self, beam_idx: Any) -> None:
        if len(beam_idx) == self.holding.rows:
            self.holding.session.select(beam_idx.tolist())
        else:
            super().reorder_cache(beam_idx)

    def activate_past_recording(self, **kwargs: Any) -> None:
        self.holding.shell.activate_past_recording(**kwargs)

    def get_recurrent_states_to_keep(self, layer_idx: int | None = None) -> int:
        return 0
