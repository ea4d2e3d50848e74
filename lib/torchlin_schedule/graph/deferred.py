"""Constants whose values come only when the model loads, from an archive of weights.

The code that folds and packs constants is written once, in NumPy. A ``Deferred`` stands in for an
array there, and records what is done to it. The functions here take either kind.

Such code must not branch on an array itself. It asks in one of three ways:

    surely(x)       for a shortcut: a deferred array never gets it
    assumed(x, ..)  for what a kernel relies on: the load then refuses an archive that breaks it
    sample_of(x)    for a choice that decides only speed
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchlin_ir.constants import Array
from torchlin_schedule.graph.layout import View


class Deferred(ABC):
    """What it can do beyond the methods and functions of NumPy."""

    @abstractmethod
    def sample(self) -> Array:
        """Computes its values from the weights that the model has at compile time."""

    @abstractmethod
    def require(self, message: str) -> None:
        """Lets the load fail with ``message``, unless all of it is true."""

    @abstractmethod
    def in_memory(self) -> Array:
        """Gives a copy in row-major order, unless it is that already."""

    @abstractmethod
    def through(self, view: View) -> Array:
        """Views a flat array."""

    @abstractmethod
    def is_same(self, other: Array) -> bool:
        """Tells whether both read the same memory in the same order."""

    @abstractmethod
    def computed(self, step: Any, operands: Sequence[Array], like: Callable[..., Array]) -> Array:
        """Applies the op of the node ``step`` to ``operands``, as ``like`` does in NumPy."""


def is_deferred(array: object) -> bool:
    return isinstance(array, Deferred)


def sample_of(array: Array) -> Array:
    return array.sample() if isinstance(array, Deferred) else array


def surely(condition: Any) -> bool:
    """Tells whether all of ``condition`` is known to hold."""
    return not isinstance(condition, Deferred) and bool(np.all(condition))


def assumed(condition: Any, need: str) -> bool:
    """Tells whether all of ``condition`` holds. A deferred one that does is checked at load."""
    holds = bool(np.all(sample_of(condition)))
    if holds and isinstance(condition, Deferred):
        condition.require(f"its weights must be {need}")
    return holds


def all_finite(weights: Array) -> bool:
    return assumed(np.isfinite(weights), "finite")


def all_below(weights: Array, bound: float) -> bool:
    """Tells whether no magnitude reaches ``bound``, and none is NaN."""
    largest = np.abs(weights).max().astype(np.float32)
    return assumed(largest < bound, f"finite, and below {bound:g}")


def all_within(integers: Array, low: float, high: float) -> bool:
    least, most = (x.astype(np.int64) for x in (integers.min(), integers.max()))
    return assumed((low <= least) & (most <= high), f"integers from {low} to {high}")


def contiguous(array: Array) -> Array:
    return array.in_memory() if isinstance(array, Deferred) else np.asarray(array, order="C")


def strided(flat: Array, view: View) -> Array:
    """Gives the elements of a static view."""
    if isinstance(flat, Deferred):
        return flat.through(view)
    runs = [run for axis in view.axes for run in axis]
    nest = np.lib.stride_tricks.as_strided(
        flat[int(view.offset) :],
        [int(run.size) for run in runs],
        [int(run.stride) * flat.itemsize for run in runs],
    )
    return nest.reshape([int(size) for size in view.shape])


def in_pieces(
    function: Callable[[slice], Array], count: int, step: int, source: Array, axis: int = 0
) -> Array:
    """Joins what ``function`` gives for slices of ``range(count)``, along ``axis``.

    NumPy takes ``step`` at a time, so that its temporaries stay in the cache. Kernels have none.
    """
    if isinstance(source, Deferred) or count <= step:
        return function(slice(0, count))
    result = None
    for start in range(0, count, step):
        piece = function(part := slice(start, min(start + step, count)))
        if result is None:
            result = np.empty((*piece.shape[:axis], count, *piece.shape[axis + 1 :]), piece.dtype)
        result[(slice(None),) * axis + (part,)] = piece
    assert result is not None
    return result


def picked(array: Array, numbers: Array, axis: int) -> Array:
    """Takes elements along an axis. Each run of neighbours is a slice."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    before = (slice(None),) * (axis % array.ndim)
    parts = [array[(*before, slice(int(run[0]), int(run[-1]) + 1))] for run in runs]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


def filled_up(array: Array, axis: int, unit: int) -> Array:
    """Appends zeros along an axis, up to a multiple of ``unit``."""
    if not (missing := -array.shape[axis] % unit):
        return array
    return np.pad(array, [(0, missing * (n == axis)) for n in range(array.ndim)])
