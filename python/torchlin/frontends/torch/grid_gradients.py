"""The backward op of ``grid_sample``: each point weighs a few cells, which are the taps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

aten = torch.ops.aten

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_A = -0.75


def _folded_in(at: Any, size: Any, padding: int, align_corners: bool) -> tuple[Any, Any]:
    """The coordinate that ``padding`` puts in the place of ``at``, and its slope."""
    slope = torch.ones_like(at)
    if padding == _REFLECTION:
        low, span = (0.0, torch.sym_max(size - 1, 1)) if align_corners else (-0.5, size)
        phase = (at - low).abs().fmod(2 * span)
        slope = torch.where((at < low) == (phase < span), -slope, slope)
        at = torch.where(phase < span, phase, 2 * span - phase) + low
    if padding == _ZEROS:
        return at, slope
    return at.clamp(0, size - 1), torch.where((at > 0) & (at < size - 1), slope, 0)


@dataclass(frozen=True)
class _Taps:
    """Along one axis. The last axis of each tensor runs over the taps."""

    cells: Any
    weights: Any
    #: Of the weights, by the grid's coordinate.
    slopes: Any


def _taps(unit: Any, size: Any, mode: int, padding: int, align_corners: bool) -> _Taps:
    extent = size - 1 if align_corners else size
    at = ((unit + 1) * extent - (0 if align_corners else 1)) / 2
    if mode == _CUBIC:
        cells = at.floor() + torch.arange(-1, 3)
        d, side = (at - cells).abs(), (at - cells).sign()
        weights = torch.where(
            d < 1, (d * (_A + 2) - (_A + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * _A
        )
        slopes = torch.where(
            d < 1, (3 * (_A + 2) * d - 2 * (_A + 3)) * d, ((3 * d - 10) * d + 8) * _A
        )
        cells, _ = _folded_in(cells, size, padding, align_corners)
        return _Taps(cells, weights, slopes * side * extent / 2)
    at, slope = _folded_in(at, size, padding, align_corners)
    if mode == _NEAREST:
        return _Taps(at.round(), torch.ones_like(at), torch.zeros_like(at))
    cells = at.floor() + torch.arange(2)
    return _Taps(cells, 1 - (at - cells).abs(), slope * (torch.arange(2) * 2 - 1) * extent / 2)


def _combined(columns: Sequence[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """One value for each choice of a tap along every axis."""
    total = columns[0]
    for column in columns[1:]:
        total = combine(total.unsqueeze(-1), column.unsqueeze(-2)).flatten(-2)
    return total


def _backward(
    grad: Any,
    x: Any,
    grid: Any,
    mode: int,
    padding: int,
    align_corners: bool,
    wanted: Sequence[bool] = (True, True),
) -> tuple[Any, Any]:
    (batch, channels, *sizes), wide = x.shape, torch.promote_types(x.dtype, torch.float32)
    units = grid.to(wide).flatten(1, -2).split(1, -1)[::-1]
    axes = [_taps(*pair, mode, padding, align_corners) for pair in zip(units, sizes, strict=True)]
    insides = [(a.cells >= 0) & (a.cells < size) for a, size in zip(axes, sizes, strict=True)]
    steps = [
        torch.where(is_inside, a.cells, 0).long() * math.prod(sizes[n + 1 :])
        for n, (a, is_inside) in enumerate(zip(axes, insides, strict=True))
    ]
    inside = _combined(insides, torch.logical_and)
    places = _combined(steps, torch.add) + torch.arange(batch)[:, None, None] * math.prod(sizes)
    rows = x.to(wide).movedim(1, -1).flatten(0, -2)
    given = grad.to(wide).flatten(2).transpose(1, 2).unsqueeze(2)
    dots = (rows[places] * given).sum(-1)

    def along(axis: int) -> Any:
        factors = [a.slopes if n == axis else a.weights for n, a in enumerate(axes)]
        return torch.where(inside, dots * _combined(factors, torch.mul), 0).sum(-1)

    for_grid = torch.stack([along(axis) for axis in reversed(range(len(axes)))], -1)
    for_grid = for_grid.reshape(grid.shape).to(grid.dtype)
    if not wanted[0]:
        return None, for_grid
    shares = _combined([a.weights for a in axes], torch.mul).unsqueeze(-1) * given
    shares = torch.where(inside.unsqueeze(-1), shares, 0).flatten(0, 2)
    for_x = rows.new_zeros(rows.shape).index_add(0, places.flatten(), shares)
    for_x = for_x.reshape(batch, *sizes, channels).movedim(-1, 1)
    return for_x.to(x.dtype).contiguous(), for_grid


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten._grid_sampler_2d_cpu_fallback_backward.default: _backward,
    aten.grid_sampler_2d_backward.default: _backward,
    aten.grid_sampler_3d_backward.default: _backward,
}
