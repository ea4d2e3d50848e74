"""Notices the tiles for which Winograd would be inexact, so that they are computed directly.

An output's error is relative to the largest inputs of its tile, and not just of its own window.
Every window holds one of a few *reference cells*. So a tile is safe if its squared norm is not far
above that of the least reference cell.

A norm weighs each channel as the filters do. Those differ, so the tile's norm takes about the most
that any filter makes of a channel, and a reference cell's the least. A large channel then cannot
hide an outlier from a filter that ignores it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from torchlin_ir.constants import Array
from torchlin_schedule.graph.deferred import contiguous, sample_of
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.vector import Vector, add_all, at_most, fma, zeros

#: By the outputs of a tile along an axis: the cells of which every window holds at least one.
_REFERENCE_CELLS = {2: (1,), 4: (2, 3)}
#: A tile is computed directly if its cells are, in the mean, this many times a reference cell.
_MOST_CONTRAST = 24
#: A filter's squared weights on a channel may be this far from the mean filter's, and still count
#: as the mean. Trained filters vary that much, and would else have few tiles that are safe.
_SLACK = 16
#: If the reference cells count for less than this, most tiles would be computed directly.
_LEAST_REFERENCE_SHARE = 0.02


def channel_factors(weights: Array) -> Array | None:
    """Gives each channel's factor in a tile's squared norm, and in a reference cell's.

    ``weights`` is [taps..., channel, filter]. None if the filters share too few channels.
    """
    taps = weights.reshape(-1, *weights.shape[-2:])
    with np.errstate(all="ignore"):
        taps = taps / np.abs(taps).max((0, 1))
        squares = contiguous(np.einsum(taps, [0, 1, 2], taps, [0, 1, 2], [1, 2]))
        shares = contiguous(squares / squares.sum(0))
        is_used = np.isfinite(shares)  # Not the filters of all zeros.
        used = np.where(is_used, shares, 0)
        mean = used.sum(1) / used.sum()
        in_tile = np.maximum(mean, used.max(1) / _SLACK).clip(1e-12)
        in_reference = np.minimum(mean, np.where(is_used, shares, 1).min(1) * _SLACK)
        if not sample_of(in_reference).sum() >= _LEAST_REFERENCE_SHARE:
            return None
    factors = np.stack([in_tile, in_reference])
    return (factors / factors[0].max()).astype(np.float32)


def reference_cells(outputs: Iterable[int]) -> list[tuple[int, ...]]:
    return list(itertools.product(*(_REFERENCE_CELLS[m] for m in outputs)))


class Squares:
    """Adds up the squares of a tile's cells as they are loaded, for one vector of channels."""

    def __init__(self, references: Sequence[tuple[int, ...]]) -> None:
        self._references = references
        self._sums: dict[object, Vector] = {}

    def add(self, cell: tuple[int, ...], x: Vector) -> None:
        chain = cell if cell in self._references else cell[-1] % 2
        self._sums[chain] = fma(x, x, self._sums[chain]) if chain in self._sums else x * x

    def totals(self) -> list[Vector]:
        """Gives the sum over the whole tile, and then each reference cell's square."""
        whole = add_all(self._sums.values())
        return [whole, *(self._sums[cell] for cell in self._references)]


class SquaredNorms:
    """Those of a tile and of each of its reference cells, over the channels."""

    def __init__(self, k: KernelBuilder, outputs: Mapping[int, int], width: int) -> None:
        self.references = reference_cells(outputs.values())
        self._sums = k.vars([zeros(width)] * (1 + len(self.references)))

    def add(self, squares: Sequence[Vector], in_tile: Vector, in_reference: Vector) -> None:
        """Adds what ``Squares`` gives, times the factors of its channels."""
        for n, (total, x) in enumerate(zip(self._sums, squares, strict=True)):
            total.value = fma(x, in_reference if n else in_tile, total.value)

    def excess(self, cells: int) -> Vector:
        """Gives a number that is at most 0 if the tile is safe. An infinity gives NaN."""
        whole, *references = (total.value.sum() for total in self._sums)
        least = functools.reduce(at_most, references)
        return fma(whole, 0.0, fma(least, -cells * _MOST_CONTRAST**2, whole))
