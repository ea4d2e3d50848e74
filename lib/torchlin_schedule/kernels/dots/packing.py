"""Lays constant weights out, at compile time, in the order in which a register tile reads them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from torchlin_ir.constants import Array
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.layout import View
from torchlin_schedule.kernels.dots.tile import Depth, Tile

_TINY = np.finfo(np.float32).tiny


@dataclass(frozen=True)
class Operand:
    """The vector operand of a product: a view of [batch, row, column], and its reduced loops.

    If it is ``packed``, the view is of [batch, panel, element of the panel].
    """

    buffer: Buffer
    view: View
    depth: list[Depth]
    packed: bool = False
    #: The elements along the depth that one step of the innermost loop takes.
    each_step: int = 1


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


def pack(weights: Array, tile: Tile, scale: Array | None = None) -> Array:
    """[batch, depth..., column] weights as [batch, panel, depth, column of the panel]."""
    batch, *depth, columns = weights.shape
    numbers = np.array(tile.column_numbers(columns)).reshape(-1, tile.columns)
    packed = np.empty((batch, len(numbers), *depth, tile.columns), weights.dtype)
    panels = packed.reshape(batch, len(numbers), math.prod(depth), tile.columns)
    factors = None
    if scale is not None and (scale != 1).any():
        factors = np.broadcast_to(scale, (batch, columns))[:, numbers][:, :, np.newaxis]
    for n, chosen in enumerate(numbers):  # Panel by panel, while each is in the cache.
        in_sequence = chosen[-1] - chosen[0] == tile.columns - 1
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
    """Changes f32 ``weights`` in place. Some CPUs take a hundred cycles to multiply by one."""
    if weights.dtype == np.float32 and (is_tiny := np.abs(weights) < _TINY).any():
        weights[is_tiny] = 0
    return weights


def panel_view(panels: Array) -> View:
    return View.dense([*panels.shape[:2], panels[0, 0].size])
