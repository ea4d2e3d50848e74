"""Packs constant 8-bit weights: four neighbours along K in each lane."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Size
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import contiguous, filled_up, picked
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.layout import Axis
from torchlin_schedule.kernels.gemm.blocking import KLoop, RegisterTile, dense_strides
from torchlin_schedule.kernels.gemm.microkernels import headroom

#: The bytes that one lane takes in one instruction.
GROUP = 4
#: The vectors of columns that stand for all the weights when a chain's length is chosen.
_SAMPLE = 8


@dataclass(frozen=True)
class Outliers:
    """Steps of one group each, for the weights that ``headroom`` took out."""

    #: The first step of each panel, and then the number of steps.
    starts: Buffer
    #: For each step: a counter for each outer loop along K, then a byte of the innermost run.
    places: Buffer
    weights: Buffer
    #: Of those counters, in A.
    strides: tuple[Size, ...]


@dataclass(frozen=True)
class Int8Layout:
    """What the microkernel must know of its weights."""

    #: The bytes of weights in a group, and the groups in a step.
    group_bytes: int
    chain: int
    #: The first byte of each group that is left of a run after its whole steps.
    tail: Sequence[int]
    outliers: Outliers | None
    #: What the sums of each [panel, column] lack, if the products are not the plain ones.
    corrections: Buffer | None = None


class Int8Weights(NamedTuple):
    #: As [batch, panel, ...].
    panels: Array
    loops: tuple[KLoop, ...]
    layout: Int8Layout


def _in_groups(panels: Array, length: int) -> Array:
    """Views [..., K, column] as [..., run, group, column, 4]. A partial last group steps back."""
    whole, rest = divmod(length, GROUP)
    *outer, _, columns = panels.shape
    runs = panels.reshape(*outer, -1, length, columns)
    if rest:
        last = np.pad(
            runs[..., -rest:, :], [(0, 0)] * (runs.ndim - 2) + [(GROUP - rest, 0), (0, 0)]
        )
        runs = np.concatenate([runs[..., : whole * GROUP, :], last], -2)
    return runs.reshape(*runs.shape[:-2], -1, GROUP, columns).swapaxes(-1, -2)


def choose_chain(lanes: int, weights: Array, runs: Axis) -> int | None:
    """Chooses how many groups are summed in 16 bits; None if too many weights would be outliers.

    ``weights`` is [..., K, N].
    """
    length = int(runs[-1].size)
    columns = weights.shape[-1]
    width = min(lanes, columns)
    starts = np.unique(np.linspace(0, columns - width, _SAMPLE, dtype=int))
    sample = _in_groups(np.stack([weights[..., n : n + width] for n in starts]), length)
    chains = (n for n in tuning.CHAINS if n * GROUP <= length)
    cycles, chain = min((headroom.cycles(sample, n), n) for n in chains)
    return chain if cycles <= tuning.MAGNITUDES_COST * sample[..., 0, 0].size else None


def in_lanes(panels: Array, runs: Axis, lanes: int) -> Array:
    """Lays [batch, panel, K, NR] weights out as [batch, panel, run, group, column, 4]."""
    whole = filled_up(panels, 3, lanes) if panels.shape[-1] < lanes else panels
    return contiguous(_in_groups(whole, int(runs[-1].size)))


def in_other_panels(groups: Array, columns: int, old: RegisterTile, new: RegisterTile) -> Array:
    """Moves weights that are ``in_lanes`` from the panels of one tile to those of another."""
    _, lane_of = np.unique(old.column_numbers(columns), return_index=True)
    batch, _, *depth, _, _ = groups.shape
    rows = np.moveaxis(groups, 1, 3).reshape(batch, *depth, -1, GROUP)
    moved = picked(rows, lane_of[new.column_numbers(columns)], 3)
    return contiguous(np.moveaxis(moved.reshape(batch, *depth, -1, new.nr, GROUP), 3, 1))


def _outliers(weights: Array, runs: Axis, firsts: Sequence[int]) -> Outliers:
    """Lists the steps for [batch, panel, run, group, column, 4] outliers.

    ``firsts`` has the first byte of each group.
    """
    outer = [int(run.size) for run in runs[:-1]]
    steps = headroom.outlier_steps(weights)
    panels = math.prod(weights.shape[:2])
    is_used = steps.any((-1, -2)).reshape(panels, -1)
    indices = np.indices([*outer, len(firsts), 2], np.int32).reshape(len(runs) + 1, -1)
    places = np.stack([*indices[:-2], np.array(firsts, np.int32)[indices[-2]]], -1)

    def used(rows: Array) -> Buffer:
        kept = np.compress(is_used.reshape(-1), rows.reshape(is_used.size, -1), axis=0)
        return Buffer.constant(kept, "outliers")

    starts = np.pad(np.cumsum(is_used.sum(1)), [(1, 0)])
    return Outliers(
        Buffer.constant(starts.astype(np.int32), "outliers"),
        used(np.where(is_used[..., np.newaxis], places, 0)),
        used(steps),
        tuple(run.stride for run in runs),
    )


def pack_int8(weights: Array, runs: Axis, chain: int = 1, rest: Array | None = None) -> Int8Weights:
    """Describes weights that are ``in_lanes``. ``runs`` is K as it lies in A.

    ``rest`` has the outliers that were taken out, so that ``chain`` groups fit in 16 bits.
    """
    *outer, innermost = runs
    length = int(innermost.size)
    firsts = [min(first, length - GROUP) for first in range(0, length, GROUP)]
    outliers = None if rest is None else _outliers(rest, runs, firsts)
    group_bytes = weights.shape[-2] * GROUP
    steps = length // (chain * GROUP)
    strides = dense_strides([run.size for run in outer], len(firsts) * group_bytes)
    loops = [KLoop(*run, stride) for run, stride in zip(outer, strides, strict=True)]
    loops.append(KLoop(steps, chain * GROUP, chain * group_bytes))
    layout = Int8Layout(group_bytes, chain, firsts[steps * chain :], outliers)
    return Int8Weights(weights, tuple(loops), layout)


def as_magnitudes(packed: Int8Weights) -> Int8Weights:
    """Stores each group of weights as two: masks for A, and then magnitudes.

    Read as signed, ``x ^ 0x80`` is ``x - 128``, and ``x ^ 0x7F`` is ``127 - x``.
    """
    shape = (*packed.panels.shape[:2], -1, packed.layout.group_bytes // GROUP, GROUP)
    weights = packed.panels.view(np.int8).reshape(shape)
    is_negative = weights < 0
    both = np.stack([np.where(is_negative, np.int8(127), np.int8(-128)), np.abs(weights)], 3)
    total, negative = (
        x.sum(2, np.int32).sum(-1, np.int32) for x in (weights, weights * is_negative)
    )
    lacking = 128 * total - negative
    loops = tuple(loop._replace(b=2 * loop.b) for loop in packed.loops)
    layout = replace(packed.layout, corrections=Buffer.constant(lacking, "packed"))
    return Int8Weights(both, loops, layout)
