"""Ensembles of decision trees, walked through one table of integers.

Features become unsigned keys in the order of their values, with 0 for NaN. Every kind of split,
with its rule for NaN, is then one test without a branch: whether ``key - low <= span``, modulo the
width. Several trees descend side by side, so that one's loads hide the wait for another's.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.structured import blank, generic, loop_index
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import F32, F64, I32, I64, U32, U64, DType
from torchlin_ir.errors import Refusal
from torchlin_ir.maths.loops import iterate
from torchlin_ir.scalar import Scalar, maximum, minimum, where
from torchlin_ir.size import Size

#: The tests of a node, in the order of ONNX's codes.
LEQ, LT, GTE, GT, EQ, NEQ, MEMBER = range(7)
AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_SIDE_BY_SIDE = 8
_FEATURE, _LOW, _SPAN, _CHILDREN = range(4)
_UNSIGNED = {F32: U32, F64: U64}


@dataclass(frozen=True)
class Forest:
    """A root or a child is the number of a node, or ``-1 - n`` for leaf ``n``."""

    roots: Array
    #: For each node. ``children`` has a row for a test that fails, then one for a test that holds.
    children: Array
    features: Array
    modes: Array
    splits: Array
    missing_holds: Array
    #: The values of each ``MEMBER`` node, in order.
    members: Sequence[Array]
    leaves: int
    #: For each vote: the leaf that casts it, its target and its weight.
    voters: Array
    targets: Array
    weights: Array


def _check(forest: Forest, width: int) -> None:
    count = len(forest.features)
    named = np.append(forest.roots, forest.children)
    if not -forest.leaves <= named.min() <= named.max() < count:
        raise Refusal("a root or a child does not exist")
    if ((forest.targets < 0) | (forest.targets >= width)).any():
        raise Refusal("a leaf votes for a target that does not exist")
    if ((forest.features < 0) | (forest.features >= 2**31)).any():
        raise Refusal("a node tests a feature that does not exist")
    level = np.unique(forest.roots)
    for _ in range(count + 1):
        if not (level := level[level >= 0]).size:
            return
        level = np.unique(forest.children[:, level])
    raise Refusal("a tree has a cycle")


def _key(x: Scalar) -> Scalar:
    unsigned = _UNSIGNED[x.dtype]
    bits, sign = x.bitcast(unsigned), 1 << (unsigned.bits - 1)
    return where(x != x, 0, where(bits >= sign, -bits, bits | sign))


def _keys(values: Array, dtype: DType) -> Array:
    """As ``_key``. Both zeros have one key, and no number has one of the two lowest or highest."""
    with np.errstate(over="ignore"):
        bits = np.ascontiguousarray(values, dtype.numpy).view(_UNSIGNED[dtype].numpy)
    sign = bits.dtype.type(1 << (dtype.bits - 1))
    return np.where(np.isnan(values), 0, np.where(bits >= sign, -bits, bits | sign))


def _ranges(forest: Forest, dtype: DType) -> tuple[Array, Array]:
    """The first and last key for which each test holds. A range that ends lower wraps around."""
    key, modes = _keys(forest.splits, dtype), forest.modes
    one, top = key.dtype.type(1), key.dtype.type(np.iinfo(key.dtype).max)
    below, above = np.isin(modes, [LEQ, LT]), np.isin(modes, [GTE, GT])
    key = np.where(key == 0, np.where(above, top - one, one + one), key)  # No number passes a NaN.
    low = np.select([below, np.isin(modes, [GT, NEQ])], [one, key + one], key)
    high = np.select([above, np.isin(modes, [LT, NEQ])], [top, key - one], key)
    missing = forest.missing_holds
    return np.where(below & missing, 0, low), np.where(above & missing, 0, high)


def _table(forest: Forest, dtype: DType) -> Tensor:
    """A row for each node. One that accepts several lone keys becomes a chain of tests."""
    low, high = _ranges(forest, dtype)
    columns = [forest.features, low, high - low, *forest.children]
    table = np.stack([column.astype(low.dtype) for column in columns], 1)
    extra: list[list[int]] = []
    members = iter(forest.members)
    several = (forest.modes == MEMBER) | ((forest.modes == EQ) & forest.missing_holds)
    for node in np.flatnonzero(several):
        keys = _keys(next(members), dtype) if forest.modes[node] == MEMBER else [low[node]]
        first, *rest = [*map(int, keys), *[0] * bool(forest.missing_holds[node])] or [1]
        feature, _, _, otherwise, then = map(int, table[node])
        for key in rest:
            extra.append([feature, key, 0, otherwise, then])
            otherwise = len(table) + len(extra) - 1
        table[node] = np.array([feature, first, 0, otherwise, then], table.dtype)
    table = np.concatenate([table, np.array(extra, table.dtype).reshape(-1, 5)])
    return Tensor.constant(table.view(f"i{table.itemsize}"))


def _reached(forest: Forest, x: Tensor) -> list[Tensor]:
    """The leaves, as a tensor of [groups, rows] for each place in a group of trees.

    The last group is filled up with a leaf past the real ones.
    """
    lanes = min(len(forest.roots), _SIDE_BY_SIDE)
    padded = np.append(forest.roots, [-1 - forest.leaves] * (-len(forest.roots) % lanes))
    roots = Tensor.constant(padded.reshape(-1, lanes), I32)
    table, keys = _table(forest, x.dtype), elementwise(_key, x)
    shape = [roots.shape[0], x.shape[0]]

    def descend(node: Scalar, row: Size) -> Scalar:
        at = maximum(node, 0).size
        low, span = (table[at, column].to(keys.dtype) for column in (_LOW, _SPAN))
        holds = keys[row, table[at, _FEATURE]] - low <= span
        return where(node < 0, node, table[at, holds.to(I64) + _CHILDREN].to(I32))

    def walk(*_: Scalar) -> list[Scalar]:
        group, row = (loop_index(*pair) for pair in enumerate(shape))
        ends = iterate(
            lambda *nodes: functools.reduce(operator.and_, nodes) >= 0,
            lambda *nodes: [descend(node, row) for node in nodes],
            *(roots[group, lane] for lane in range(lanes)),
        )
        return [-1 - node for node in ends]

    return generic(2, [], [(blank(shape, I32), [0, 1]) for _ in range(lanes)], walk)


def _votes(forest: Forest, width: int, how: str, dtype: DType) -> tuple[Tensor, Tensor | None]:
    """Each leaf's weight for every target; or its only weight, and the target of that."""
    idle, merge = {"MIN": (np.inf, np.minimum), "MAX": (-np.inf, np.maximum)}.get(how, (0, np.add))
    single = width > 1 and len(np.unique(forest.voters)) == len(forest.voters)
    weights = np.full((forest.leaves + 1, 1 if single else width), idle, dtype.numpy)
    cells = forest.voters if single else forest.voters * width + forest.targets
    merge.at(weights.reshape(-1), cells, forest.weights)
    if not single:
        return Tensor.constant(weights), None
    targets = np.zeros(forest.leaves + 1, np.int32)
    targets[forest.voters] = forest.targets
    return Tensor.constant(weights), Tensor.constant(targets)


def forest_scores(forest: Forest, x: Tensor, width: int, how: str) -> Tensor:
    """The votes for each of ``width`` targets, for each row of ``x``. No vote gives 0."""
    if not len(forest.roots) or width < 1:
        raise Refusal("it needs a tree and a target")
    _check(forest, width)
    require(x.rank == 2, f"the input must be a matrix, not {x}")
    require(x.shape[1] > int(forest.features.max(initial=-1)), "the input has too few features")
    dtype = F64 if x.dtype is F64 else F32
    reached, (weights, targets) = _reached(forest, x.to(dtype)), _votes(forest, width, how, dtype)
    idle, merge = {"MIN": (np.inf, minimum), "MAX": (-np.inf, maximum)}.get(how, (0, operator.add))

    def score(row: Size, target: Size) -> Scalar:
        def add(group: Size, total: Scalar) -> list[Scalar]:
            for leaf in (lane[group, row].size for lane in reached):
                if targets is None:
                    total = merge(total, weights[leaf, target])
                else:
                    total = merge(total, where(targets[leaf] == target, weights[leaf, 0], idle))
            return [total]

        (total,) = for_loop(reached[0].shape[0], [Scalar.of(idle, dtype)], add)
        if how == "AVERAGE":
            return total / len(forest.roots)
        return total if how == "SUM" else where(total == idle, 0, total)

    return generate([x.shape[0], width], dtype, score)
