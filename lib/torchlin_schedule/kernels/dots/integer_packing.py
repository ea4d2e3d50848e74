"""Packs constant 8-bit weights for ``integer_dot``: four neighbours along the depth in a lane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torchlin_ir.constants import Array
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.layout import Run
from torchlin_schedule.kernels.dots import headroom
from torchlin_schedule.kernels.dots.packing import Operand, panel_view
from torchlin_schedule.kernels.dots.tile import Depth

GROUP = 4
_CHAINS = (1, 2, 3, 4)
#: The vectors of columns that stand for all the weights when a chain's length is chosen.
_SAMPLE = 8
#: What a group costs as masks and magnitudes, in the unit of ``headroom.cycles``.
_MAGNITUDES_COST = 2.3


@dataclass(frozen=True)
class Outliers:
    """Steps of one group each, for the weights that ``headroom`` took out."""

    #: The first step of each panel, and then the number of steps.
    starts: Buffer
    #: For each step: a counter for each outer loop of the depth, then a byte of the innermost run.
    places: Buffer
    weights: Buffer


@dataclass(frozen=True, kw_only=True)
class IntegerOperand(Operand):
    #: The bytes of weights in a group.
    group_bytes: int
    #: The first byte of each group that is left of a run after that loop.
    tail: Sequence[int]
    outliers: Outliers | None
    #: What the sums of each [panel, column] lack, if the products are not the plain ones.
    lacking: Buffer | None = None


def _in_groups(panels: Array, length: int) -> Array:
    """[..., depth, column] as [..., run, group, column, 4]. A partial last group steps back."""
    whole, rest = divmod(length, GROUP)
    *outer, _, columns = panels.shape
    runs = panels.reshape(*outer, -1, length, columns)
    if rest:
        runs = np.insert(runs, [whole * GROUP] * (GROUP - rest), 0, axis=-2)
    return runs.reshape(*runs.shape[:-2], -1, GROUP, columns).swapaxes(-1, -2)


def choose_chain(lanes: int, weights: Array, runs: Sequence[Run]) -> int | None:
    """How many groups are summed in 16 bits; None if too many weights would be outliers.

    ``weights`` is [..., depth, column].
    """
    length, columns = int(runs[-1].size), weights.shape[-1]
    width = min(lanes, columns)
    starts = np.unique(np.linspace(0, columns - width, _SAMPLE, dtype=int))
    sample = _in_groups(np.stack([weights[..., n : n + width] for n in starts]), length)
    cycles, chain = min((headroom.cycles(sample, n), n) for n in _CHAINS if n * GROUP <= length)
    return chain if cycles <= _MAGNITUDES_COST * sample[..., 0, 0].size else None


def _outliers(weights: Array, runs: Sequence[Run], firsts: Sequence[int]) -> Outliers | None:
    """``weights`` is [batch, panel, run, group, column, 4]; ``firsts`` has each group's byte."""
    outer = [int(run.size) for run in runs[:-1]]
    by_panel = weights.reshape(-1, *outer, *weights.shape[-3:])
    if not by_panel.any():
        return None
    indices, steps = headroom.outlier_steps(by_panel)
    indices[:, -1] = np.take(firsts, indices[:, -1])
    starts = np.searchsorted(indices[:, 0], np.arange(len(by_panel) + 1))
    tables = starts.astype(np.int32), indices[:, 1:].astype(np.int32), steps
    return Outliers(*(Buffer.constant(table, "outliers") for table in tables))


def integer_operand(
    panels: Array, runs: Sequence[Run], lanes: int, chain: int | None
) -> IntegerOperand:
    """``panels`` comes from ``pack``, and ``runs`` is the nest along the other operand's depth.

    With a ``chain``, that many groups must be able to be summed in 16 bits.
    """
    length, missing = int(runs[-1].size), max(lanes - panels.shape[-1], 0)
    weights = _in_groups(np.pad(panels, [(0, 0)] * 3 + [(0, missing)]), length)
    firsts = [min(first, length - GROUP) for first in range(0, length, GROUP)]
    outliers = None
    if chain is not None:
        weights, rest = headroom.split(weights, chain)
        outliers = _outliers(rest, runs, firsts)
    chain = chain or 1
    group_bytes, steps = weights.shape[-2] * GROUP, length // (chain * GROUP)
    depth, stride = [Depth(steps, chain * GROUP, chain * group_bytes)], len(firsts) * group_bytes
    for run in reversed(runs[:-1]):
        depth.insert(0, Depth(run.size, run.stride, stride))
        stride *= int(run.size)
    return IntegerOperand(
        Buffer.constant(weights, "packed"),
        panel_view(weights),
        depth,
        packed=True,
        each_step=chain * GROUP,
        group_bytes=group_bytes,
        tail=firsts[steps * chain :],
        outliers=outliers,
    )


def as_magnitudes(operand: IntegerOperand) -> IntegerOperand:
    """Each group of weights as two: masks for the inputs, and then magnitudes.

    Read as signed, ``x ^ 0x80`` is ``x - 128``, and ``x ^ 0x7F`` is ``127 - x``.
    """
    assert operand.buffer.array is not None
    shape = (*map(int, operand.view.shape[:2]), -1, operand.group_bytes // GROUP, GROUP)
    weights = operand.buffer.array.view(np.int8).reshape(shape)
    is_negative = weights < 0
    both = np.stack([np.where(is_negative, np.int8(127), np.int8(-128)), np.abs(weights)], 3)
    lacking = 128 * weights.sum((2, 4), np.int32) - (weights * is_negative).sum((2, 4), np.int32)
    return replace(
        operand,
        buffer=Buffer.constant(both, "packed"),
        view=panel_view(both),
        depth=[loop._replace(right=2 * loop.right) for loop in operand.depth],
        lacking=Buffer.constant(lacking, "packed"),
    )
