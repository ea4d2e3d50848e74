"""Stores each large constant of a conversion once, under the name of the weight that it is from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from torch_mlir import ir

from torchlin_ir import constants
from torchlin_ir.constants import Array
from torchlin_ir.contents import ByContent

_BLOCK = 128


class Weight(NamedTuple):
    name: str
    array: Array
    attribute: ir.Attribute


def _layout(array: Array) -> tuple[Any, ...]:
    return array.ctypes.data, array.shape, array.strides


def _dense(array: Array) -> Array:
    """In blocks, since a large transpose in one go misses the cache at every element."""
    if array.ndim != 2 or array.flags.c_contiguous:
        return np.asarray(array, order="C")
    dense = np.empty(array.shape, array.dtype)
    for start in range(0, array.shape[1], _BLOCK):
        dense[:, start : start + _BLOCK] = array[:, start : start + _BLOCK]
    return dense


class Store:
    def __init__(self) -> None:
        #: The weights that the op being converted reads, or whose derivatives it reads.
        self.sources: Sequence[Weight] = ()
        self._made: ByContent[ir.Attribute] = ByContent()

    def _source(self, array: Array) -> Weight | None:
        viewed = [each for each in self.sources if np.may_share_memory(each.array, array)]
        alike = [each for each in self.sources if each.array.size == array.size]
        return next((found[0] for found in (viewed, alike) if len(found) == 1), None)

    def attribute(self, array: Array, element: ir.Type) -> ir.Attribute:
        kind, source = ir.RankedTensorType.get(array.shape, element), self._source(array)
        if source and source.attribute.type == kind and _layout(source.array) == _layout(array):
            return source.attribute
        dense, label = _dense(array), source.name if source else ""
        return self._made.get(
            dense, lambda: constants.to_attribute(dense, element, label=label), kind
        )


_store: ContextVar[Store | None] = ContextVar("store", default=None)


@contextmanager
def storing() -> Iterator[Store]:
    token = _store.set(store := Store())
    try:
        yield store
    finally:
        _store.reset(token)


def stays_transposed(array: Array) -> bool:
    """Whether matrices are better stored as their transposes, which is how they lie in memory."""
    is_large = array.size > constants.INLINE_LIMIT and not array.flags.c_contiguous
    return is_large and array.mT.flags.c_contiguous


def stored(array: Array, element: ir.Type) -> ir.Attribute:
    store = _store.get()
    if store is None or array.size <= constants.INLINE_LIMIT or constants.is_splat(array):
        return constants.to_attribute(array, element)
    return store.attribute(array, element)
