"""Lays constant weights out in the order in which a register tile reads them."""

from __future__ import annotations

import math

import numpy as np

from torchlin_ir.constants import Array
from torchlin_schedule.graph.deferred import in_pieces, is_deferred, picked, surely
from torchlin_schedule.kernels.gemm.blocking import RegisterTile

_TINY = np.finfo(np.float32).tiny


def _spaced(source: Array) -> Array:
    """Copies [..., column] if its columns lie far apart, as often by a multiple of 4 KB.

    In the copy they get different cache sets. NumPy's transposition would else miss the cache.
    """
    if is_deferred(source) or source.strides[-1] == source.itemsize:
        return source
    columns = np.moveaxis(source, -1, 0)
    room = np.empty((len(columns), columns[0].size // 16 * 16 + 16 | 16), source.dtype)
    spaced = room[:, : columns[0].size]
    spaced.reshape(columns.shape)[...] = columns
    return np.ascontiguousarray(spaced.T).reshape(source.shape)


def prepack(weights: Array, tile: RegisterTile, scale: Array | None = None) -> Array:
    """Lays [batch, K..., N] weights out as [batch, panel, K, NR], each column times its scale."""
    batch, *depth, columns = weights.shape
    numbers = np.array(tile.column_numbers(columns)).reshape(-1, tile.nr)
    factors = None
    if scale is not None and (scale != 1).any():
        factors = np.broadcast_to(scale, (batch, columns))[:, numbers][:, :, np.newaxis]

    def panels(part: slice) -> Array:
        source = _spaced(picked(weights, numbers[part].reshape(-1), -1))
        some = source.reshape(batch, math.prod(depth), -1, tile.nr).swapaxes(1, 2)
        return without_subnormals(some if factors is None else some * factors[:, part])

    return in_pieces(panels, len(numbers), 1, weights, axis=1)


def without_subnormals(weights: Array) -> Array:
    """Flushes f32 ``weights``. Some CPUs take a hundred cycles for a subnormal factor."""
    if weights.dtype != np.float32:
        return weights
    sizes = np.abs(weights)
    return weights if surely(sizes >= _TINY) else np.where(sizes < _TINY, 0, weights)
