"""Lays constant weights out, at compile time, in the order in which a register tile reads them."""

from __future__ import annotations

import math

import numpy as np

from torchlin_ir.constants import Array
from torchlin_schedule.kernels.gemm.blocking import RegisterTile

_TINY = np.finfo(np.float32).tiny


def _fill(panel: Array, source: Array) -> None:
    """Copies [..., column]. NumPy alone would take one element at a time, and miss the cache."""
    if source.strides[-1] == source.itemsize:
        row = f"V{source.shape[-1] * source.itemsize}"
        panel.view(row)[...] = source.view(row)
        return
    # Columns lie far apart, often by a multiple of 4 KB. Here they get different cache sets.
    columns = np.moveaxis(source, -1, 0)
    spaced = np.empty((len(columns), columns[0].size // 16 * 16 + 16 | 16), source.dtype)
    spaced[:, : columns[0].size].reshape(columns.shape)[...] = columns
    panel.reshape(-1, len(columns))[...] = spaced[:, : columns[0].size].T


def prepack(weights: Array, tile: RegisterTile, scale: Array | None = None) -> Array:
    """Lays [batch, K..., N] weights out as [batch, panel, K, NR], each column times its scale."""
    batch, *depth, columns = weights.shape
    numbers = np.array(tile.column_numbers(columns)).reshape(-1, tile.nr)
    packed = np.empty((batch, len(numbers), *depth, tile.nr), weights.dtype)
    panels = packed.reshape(batch, len(numbers), math.prod(depth), tile.nr)
    factors = None
    if scale is not None and (scale != 1).any():
        factors = np.broadcast_to(scale, (batch, columns))[:, numbers][:, :, np.newaxis]
    for n, chosen in enumerate(numbers):  # Panel by panel, while each is in the cache.
        in_sequence = chosen[-1] - chosen[0] == tile.nr - 1
        source = weights[..., slice(chosen[0], chosen[-1] + 1) if in_sequence else chosen]
        if batch == 1:
            _fill(packed[0, n], source[0])
        else:
            packed[:, n] = source
        if factors is not None:
            panels[:, n] *= factors[:, n]
        without_subnormals(panels[:, n])
    return panels


def without_subnormals(weights: Array) -> Array:
    """Flushes f32 ``weights`` in place. Some CPUs take a hundred cycles for a subnormal factor."""
    if weights.dtype == np.float32 and (is_tiny := np.abs(weights) < _TINY).any():
        weights[is_tiny] = 0
    return weights
