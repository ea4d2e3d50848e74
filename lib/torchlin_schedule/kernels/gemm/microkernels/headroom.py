"""Keeps sums of bytes times weights inside 16 bits, for any bytes.

``pmaddubsw`` adds two such products in 16 bits, and saturates. It is the fastest way to multiply
bytes without VNNI, and faster still if a chain of its results is added up before it is widened.
Weights are constant, and most are far from their limits. So the few that could overflow a chain are
taken out as they are packed, and multiplied in steps of their own.

Arrays here are [..., group, column, 4], as the kernel reads them. The first two weights of a
column in each group share a 16-bit lane, and so do the last two.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import contiguous, is_deferred

#: The most that a lane's positive weights may add up to, and likewise its negative ones.
_ROOM = np.iinfo(np.int16).max // np.iinfo(np.uint8).max
#: Puts the ranks of negative weights above those of all positive ones.
_NEGATIVE = np.int16(1 << 14)


def _chains(weights: Array, length: int) -> Array:
    """Views weights as [..., chain, group, lane, 2]. A short last chain is filled with zeros."""
    *outer, groups, columns, _ = weights.shape
    filled = np.pad(weights, [(0, 0)] * len(outer) + [(0, -groups % length), (0, 0), (0, 0)])
    return filled.reshape(*outer, -1, length, 2 * columns, 2)


def _overflows(chains: Array, sign: int) -> Array:
    """Tells for each [..., chain, lane] whether its weights of one sign are too large together."""
    part = np.maximum(chains, 0) if sign > 0 else np.minimum(chains, 0)
    return sign * np.add(part[..., 0], part[..., 1], dtype=np.int16).sum(-2, np.int16) > _ROOM


def fits(weights: Array, length: int) -> bool:
    """Tells whether no chain of ``length`` groups can overflow."""
    chains = _chains(weights, length)
    return not any(_overflows(chains, sign).any() for sign in (1, -1))


def _fitting(lanes: Array) -> Array:
    """Takes the largest of each sign out of [weight, lane] weights, until the rest have room."""
    wide = lanes.astype(np.int16)
    sizes = np.abs(wide)
    numbers = np.arange(len(lanes), dtype=np.int16)[:, np.newaxis]
    least = np.where(wide < 0, _NEGATIVE, np.int16(0))
    ranks = least + sizes * len(lanes) + numbers
    totals = sum(
        np.where((rank >= least) & (rank <= ranks), size, 0)
        for rank, size in zip(ranks, sizes, strict=True)
    )
    return np.where(totals <= _ROOM, lanes, 0)


def split(weights: Array, length: int) -> tuple[Array, Array]:
    """Splits weights into those that fit in chains of ``length`` groups, and the outliers."""
    chains = _chains(weights, length)
    by_lane = np.moveaxis(chains, (-3, -1), (0, 1))
    if is_deferred(weights):
        by_lane = _fitting(contiguous(by_lane).reshape(2 * length, -1)).reshape(by_lane.shape)
    else:  # Few lanes overflow, and the others stay as they are.
        where: Any = (..., *np.nonzero(_overflows(chains, 1) | _overflows(chains, -1)))
        by_lane[where] = _fitting(by_lane[where].reshape(2 * length, -1)).reshape(length, 2, -1)
    chains = np.moveaxis(by_lane, (0, 1), (-3, -1))
    kept = chains.reshape(*weights.shape[:-3], -1, *weights.shape[-2:])
    kept = contiguous(kept[..., : weights.shape[-3], :, :])
    return kept, weights - kept


def outlier_steps(outliers: Array) -> Array:
    """Spreads each group over two steps, as [..., group, 2, column, 4].

    The second is zero, unless the group would overflow even alone.
    """
    return np.stack(split(outliers, 1), -3)


def cycles(weights: Array, length: int) -> float:
    """Estimates the cost of chains of ``length``, in multiplications of a whole group."""
    *outer, groups, _, _ = weights.shape
    chains = ceil_div(groups, length)
    extra = np.count_nonzero(split(weights, length)[1].any((-1, -2)))
    return float(np.prod(outer) * (groups + chains) + tuning.OUTLIER_COST * extra)
