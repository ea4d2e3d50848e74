"""Lays constant weights out, at compile time, in the order in which a register tile reads them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from torchlin_ir.constants import Array
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.layout import View
from torchlin_schedule.kernels.dots.tile import Depth, Tile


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


def pack(weights: Array, tile: Tile, scale: Array | None = None) -> Array:
    """[batch, depth, column] weights as [batch, panel, depth, column of the panel]."""
    batch, depth, columns = weights.shape
    numbers = np.array(tile.column_numbers(columns)).reshape(-1, tile.columns)
    packed = np.empty((batch, len(numbers), depth, tile.columns), weights.dtype)
    is_scaled = scale is not None and bool((scale != 1).any())
    for n, chosen in enumerate(numbers):  # Panel by panel, while each is in the cache.
        in_sequence = chosen[-1] - chosen[0] == tile.columns - 1
        packed[:, n] = weights[..., slice(chosen[0], chosen[-1] + 1) if in_sequence else chosen]
        if scale is not None and is_scaled:
            packed[:, n] *= np.broadcast_to(scale, (batch, columns))[:, np.newaxis, chosen]
        without_subnormals(packed[:, n])
    return packed


def without_subnormals(weights: Array) -> Array:
    """Changes f32 ``weights`` in place. Some CPUs take a hundred cycles to multiply by one."""
    if weights.dtype == np.float32:
        weights[np.abs(weights) < np.finfo(np.float32).tiny] = 0
    return weights


def panel_view(panels: Array) -> View:
    return View.dense([*panels.shape[:2], panels[0, 0].size])
