"""Lays constant weights out, at compile time, in the order in which a register tile reads them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Size
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.layout import Run, View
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


def pack(weights: Array, tile: Tile, scale: Array | None = None) -> Array:
    """[batch, depth, column] weights as [batch, panel, depth, column of the panel]."""
    batch, depth, columns = weights.shape
    numbers = np.array(tile.column_numbers(columns)).reshape(-1, tile.columns)
    packed = np.empty((batch, len(numbers), depth, tile.columns), weights.dtype)
    for n, chosen in enumerate(numbers):
        in_sequence = chosen[-1] - chosen[0] == tile.columns - 1
        packed[:, n] = weights[..., slice(chosen[0], chosen[-1] + 1) if in_sequence else chosen]
    if scale is not None and (scale != 1).any():
        factors = np.broadcast_to(scale, (batch, columns))[:, numbers]
        packed *= factors[:, :, np.newaxis].astype(weights.dtype)
    return packed


def float_operand(panels: Array, runs: Sequence[Run]) -> Operand:
    """``panels`` comes from ``pack``, and ``runs`` is the nest along the other operand's depth."""
    depth: list[Depth] = []
    stride: Size = panels.shape[-1]
    for run in reversed(runs):
        depth.insert(0, Depth(run.size, run.stride, stride))
        stride *= run.size
    return Operand(Buffer.constant(panels), panel_view(panels), depth, packed=True)


def panel_view(panels: Array) -> View:
    return View.dense([*panels.shape[:2], panels[0, 0].size])
