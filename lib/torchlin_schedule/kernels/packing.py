"""Lays constant weights out, at compile time, in the order in which a register tile reads them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Size
from torchlin_schedule.expression import Buffer
from torchlin_schedule.kernels.integer_dot import GROUP
from torchlin_schedule.kernels.tile import Depth, Tile
from torchlin_schedule.layout import Run, View


@dataclass(frozen=True)
class Operand:
    """The vector operand of a product: a view of [batch, row, column], and its reduced loops.

    If it is ``packed``, the view is of [batch, panel, element of the panel].
    """

    buffer: Buffer
    view: View
    depth: list[Depth]
    packed: bool = False
    #: For integers: where the last group of a run starts, if it overlaps the one before.
    overlap: int | None = None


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
    return _operand(panels, runs, panels.shape[-1])


def integer_operand(panels: Array, runs: Sequence[Run], lanes: int) -> Operand:
    """Puts four neighbours along the depth in each lane. A partial last group steps back."""
    length, columns = int(runs[-1].size), panels.shape[-1]
    whole, rest = divmod(length, GROUP)
    panels = panels.reshape(*panels.shape[:2], -1, length, columns)
    if rest:
        panels = np.insert(panels, [whole * GROUP] * (GROUP - rest), 0, axis=3)
    if columns < lanes:
        panels, columns = np.pad(panels, [(0, 0)] * 4 + [(0, lanes - columns)]), lanes
    panels = panels.reshape(*panels.shape[:2], -1, GROUP, columns).swapaxes(3, 4)
    operand = _operand(panels, [*runs[:-1], Run(whole, GROUP)], columns * GROUP, int(rest > 0))
    return dataclasses.replace(operand, overlap=length - GROUP if rest else None)


def _operand(panels: Array, runs: Sequence[Run], step: int, extra_steps: int = 0) -> Operand:
    depth: list[Depth] = []
    stride: Size = step
    for run in reversed(runs):
        depth.insert(0, Depth(run.size, run.stride, stride))
        stride *= run.size + (extra_steps if len(depth) == 1 else 0)
    view = View.dense([*panels.shape[:2], panels[0, 0].size])
    return Operand(Buffer.constant(panels), view, depth, packed=True)
