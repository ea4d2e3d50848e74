"""Keeps sums of bytes times weights inside 16 bits, for any bytes.

``pmaddubsw`` adds two such products in 16 bits, and saturates. It is the fastest way to multiply
bytes without VNNI, and faster still if a chain of its results is added up before it is widened.
Weights are constant, and most are far from their limits. So the few that could overflow a chain are
taken out at compile time, and multiplied in steps of their own.

Arrays here are [..., group, column, 4], as the kernel reads them. The first two weights of a
column in each group share a 16-bit lane, and so do the last two.
"""

from __future__ import annotations

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import ceil_div
from torchlin_schedule import tuning

#: The most that a lane's positive weights may add up to, and likewise its negative ones.
_ROOM = np.iinfo(np.int16).max // np.iinfo(np.uint8).max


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


def split(weights: Array, length: int) -> tuple[Array, Array]:
    """Splits weights into those that fit in chains of ``length`` groups, and the outliers."""
    chains = _chains(weights, length)
    by_lane = chains.swapaxes(-2, -3)
    for sign in (1, -1):
        where = np.nonzero(_overflows(chains, sign))
        lanes = by_lane[where].reshape(-1, 2 * length)
        sizes = np.maximum(sign * lanes.astype(np.int16), 0)
        while len(over := np.flatnonzero(sizes.sum(1) > _ROOM)):
            largest = sizes[over].argmax(1)
            sizes[over, largest] = lanes[over, largest] = 0
        by_lane[where] = lanes.reshape(-1, length, 2)
    kept = chains.reshape(*weights.shape[:-3], -1, *weights.shape[-2:])
    kept = kept[..., : weights.shape[-3], :, :]
    return kept, weights - kept


def outlier_steps(outliers: Array) -> tuple[Array, Array]:
    """Lists the groups that hold an outlier: the index of each, and its [column, 4] weights.

    A group comes twice if it would overflow even alone.
    """
    indices = np.argwhere(outliers.any((-1, -2)))
    first, second = split(outliers[tuple(indices.T)][:, np.newaxis], 1)
    both = np.concatenate([first, second], axis=1)
    used = both.any((-1, -2))
    return np.repeat(indices, used.sum(1), axis=0), both[used]


def cycles(weights: Array, length: int) -> float:
    """Estimates the cost of chains of ``length``, in multiplications of a whole group."""
    *outer, groups, _, _ = weights.shape
    chains = ceil_div(groups, length)
    extra = np.count_nonzero(split(weights, length)[1].any((-1, -2)))
    return float(np.prod(outer) * (groups + chains) + tuning.OUTLIER_COST * extra)
