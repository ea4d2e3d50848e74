"""Decides which weights of a graph are compiled in, and notices when they change.

PyTorch's version counters miss a write through ``.data`` or NumPy, so each call hashes the bytes of
those weights. That is one more pass over them, which pays for filters and quantized weights.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
import xxhash

from torchlin.dynamo.lending import is_one_block, memory_of
from torchlin.frontends.torch.strides import base_of

aten = torch.ops.aten

Run = Callable[[Sequence[Any]], Any]

#: Below this many bytes, a matrix stays in the cache between the hash and the product.
_SMALL = 1 << 16
#: One graph is compiled with the weights of at most this many modules.
_MOST_MODULES = 8
#: By name, since transformers' op exists only once that is imported.
_PRODUCTS = (
    "aten.mm.default",
    "aten.addmm.default",
    "aten.bmm.default",
    "aten.baddbmm.default",
    "aten._grouped_mm.default",
    "transformers.grouped_mm_fallback.default",
)


def _readers(node: Any) -> list[Any]:
    """The nodes that compute something from ``node``, also through views."""
    views = [user for user in node.users if base_of(user) is base_of(node)]
    others = [user for user in node.users if user not in views]
    return others + [reader for view in views for reader in _readers(view)]


def _pays(node: Any) -> bool:
    """A product packs a matrix as it goes, in less time than the hash takes.

    A table that is only looked up gains nothing either.
    """
    example = node.meta.get("val")
    return is_one_block(example) and not all(
        reader.target is aten.embedding.default
        or (str(reader.target) in _PRODUCTS and example.nbytes >= _SMALL)
        for reader in _readers(node)
    )


def _digest(inputs: Sequence[Any], positions: Sequence[int]) -> bytes:
    """Dynamo's guards have already compared the shapes, strides and dtypes."""
    state = xxhash.xxh3_128()
    for position in positions:
        state.update(memory_of(inputs[position]))
    return state.digest()


class _Module:
    """The weights of one of the modules that share a graph."""

    def __init__(self, inputs: Sequence[Any], positions: Sequence[int]) -> None:
        # PyTorch refuses to swap a tensor that has a weak reference, so these are to storages.
        self._weights = {n: weakref.ref(inputs[n].untyped_storage(), self.thaw) for n in positions}
        self._addresses = [id(inputs[n]) for n in positions]
        #: The weights that are compiled in, and their hash. Empty once they have changed.
        self.positions, self.digest = positions, _digest(inputs, positions)
        self.run: Run | None = None
        #: Whether it was needed again after a newer graph seemed to have taken its place.
        self.stays = False

    def thaw(self, _gone: Any = None) -> None:
        self.positions, self.run = [], None

    def owns(self, inputs: Sequence[Any]) -> bool:
        """Whether one weight has the same memory, or all are the same objects with new memory."""
        if any(weight() is inputs[n].untyped_storage() for n, weight in self._weights.items()):
            return True
        return self._addresses == [id(inputs[n]) for n in self._weights]

    def identities(self) -> set[int]:
        return {id(x) for weight in self._weights.values() if (x := weight()) is not None}


_everywhere: weakref.WeakSet[_Module] = weakref.WeakSet()
_lock = threading.RLock()


def _make_room(new: _Module) -> None:
    """After a recompile, the older graph is seldom called again, and gives up its copy."""
    weights = new.identities()
    for old in _everywhere:
        if old.run is not None and not old.stays and old.identities() <= weights:
            old.run, old.stays = None, True
    _everywhere.add(new)


class FrozenWeights:
    """The compiled forms of one graph: one for each module, and one with the weights as inputs."""

    def __init__(
        self,
        placeholders: Sequence[Any],
        weights: Collection[str],
        build: Callable[[Sequence[Any], Sequence[int]], Run],
    ) -> None:
        self._build = build
        #: The positions of the weights that are worth compiling in.
        self.candidates = [n for n, x in enumerate(placeholders) if x.name in weights and _pays(x)]
        if all(placeholders[n].meta["val"].ndim < 2 for n in self.candidates):
            self.candidates = []  # Biases and scales alone are not worth a compile for each module.
        self._modules: list[_Module] = []
        self._builds_left = _MOST_MODULES
        self._plain: Run | None = None

    def _module_of(self, inputs: Sequence[Any]) -> _Module:
        for module in self._modules:
            if module.owns(inputs):
                if module.positions and _digest(inputs, module.positions) != module.digest:
                    module.thaw()
                return module
        chosen = self.candidates
        new = _Module(inputs, chosen)
        with _lock:
            self._modules = [module for module in self._modules if module.identities()]
            twins = [x for x in self._modules if (x.positions, x.digest) == (chosen, new.digest)]
            if twins:
                new.run = twins[0].run
            elif self._builds_left:
                self._builds_left -= 1
            else:
                new.thaw()
            if new.positions and new.run is None:
                _make_room(new)
            self._modules.append(new)
        return new

    def function_for(self, inputs: Sequence[Any]) -> Run:
        module = self._module_of(inputs) if self.candidates else None
        if module is None or not module.positions:
            if self._plain is None:
                with _lock:
                    self._plain = self._plain or self._build(inputs, [])
            return self._plain
        if (run := module.run) is None:
            with _lock:
                run = module.run or self._build(inputs, module.positions)
                module.run = run
        return run
