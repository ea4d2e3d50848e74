"""Ensembles of decision trees."""

from dataclasses import dataclass

import numpy as np

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.control import for_loop, while_loop
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.normalization import softmax
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Floats, Ints
from torchlin_conversion.registry import lowers
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import BOOL, I64
from torchlin_ir.errors import Refusal
from torchlin_ir.maths.activations import sigmoid
from torchlin_ir.maths.functions import is_nan
from torchlin_ir.scalar import Scalar, maximum, minimum, where
from torchlin_ir.size import Size

_MEMBER = 6
_AVERAGE, _SUM, _MIN, _MAX = range(4)


@dataclass(frozen=True)
class _Nodes:
    """The interior nodes. A child that is leaf ``n`` is written ``-1 - n``."""

    children: Tensor
    features: Tensor
    modes: Tensor
    splits: Tensor
    missing_is_true: Tensor
    #: For each node, where its members start and end.
    spans: Tensor
    members: Tensor

    def _holds(self, node: Size, x: Scalar) -> Scalar:
        split, start = self.splits[node], self.spans[node, 0].size
        (result,) = for_loop(
            self.spans[node, 1].size - start,
            [False],
            lambda n, found: [found | (self.members[start + n] == x)],
        )
        for mode, test in enumerate(
            [x <= split, x < split, x >= split, x > split, x == split, x != split]
        ):
            result = where(self.modes[node] == mode, test, result)
        return result | (is_nan(x) & self.missing_is_true[node])

    def leaf(self, x: Tensor, row: Size, root: Scalar) -> Scalar:
        def descend(node: Scalar) -> list[Scalar]:
            holds = self._holds(node.size, x[row, self.features[node]])
            return [self.children[holds.to(I64), node]]

        return -1 - while_loop(lambda node: node >= 0, [root], descend)[0]


def _check_structure(children: Array, roots: Ints, leaves: int) -> None:
    count = children.shape[1]
    if (
        not all(0 <= root < count for root in roots)
        or not -leaves <= children.min() <= children.max() < count
    ):
        raise Refusal("a root or a child does not exist")
    level = np.unique(roots)
    for _ in range(count + 1):
        level = np.unique(children[:, level])
        if not (level := level[level >= 0]).size:
            return
    raise Refusal("a tree has a cycle")


def _member_spans(modes: Array, members: Array) -> Array:
    ends, spans = np.flatnonzero(np.isnan(members)), np.zeros((len(modes), 2), np.int64)
    if len(ends) != np.sum(modes == _MEMBER) or modes.max() > _MEMBER:
        raise Refusal("nodes_modes is invalid, or does not fit membership_values")
    spans[modes == _MEMBER] = np.stack([np.append(0, ends + 1)[:-1], ends], 1)
    return spans


def _aggregate(leaves: Tensor, weights: Tensor, targets: Tensor, width: int, how: int) -> Tensor:
    """``leaves`` has a row for each input, and a column for each tree."""
    rows, trees = leaves.shape

    def score(row: Size, target: Size) -> Scalar:
        def add(tree: Size, total: Scalar, seen: Scalar) -> list[Scalar]:
            leaf = leaves[row, tree]
            weight, counts = weights[leaf], targets[leaf] == target
            extreme = (minimum if how == _MIN else maximum)(total, weight)
            more = total + weight if how in (_AVERAGE, _SUM) else where(seen, extreme, weight)
            return [where(counts, more, total), seen | counts]

        total = for_loop(trees, [Scalar.of(0, weights.dtype), False], add)[0]
        return total / int(trees) if how == _AVERAGE else total

    return generate([rows, width], weights.dtype, score)


@lowers("ai.onnx.ml.TreeEnsemble")
def tree_ensemble(
    x: Tensor,
    *,
    n_targets: int,
    tree_roots: Ints,
    leaf_targetids: Ints,
    leaf_weights: Tensor,
    nodes_featureids: Ints,
    nodes_modes: Tensor,
    nodes_splits: Tensor,
    nodes_trueleafs: Ints,
    nodes_truenodeids: Ints,
    nodes_falseleafs: Ints,
    nodes_falsenodeids: Ints,
    nodes_missing_value_tracks_true: Ints | None = None,
    nodes_hitrates: Floats | None = None,
    membership_values: Tensor | None = None,
    aggregate_function: int = _SUM,
    post_transform: int = 0,
) -> Tensor:
    """``nodes_hitrates`` is only a hint about speed."""
    missing = nodes_missing_value_tracks_true or [0] * len(nodes_featureids)
    columns = [nodes_falsenodeids, nodes_truenodeids, nodes_falseleafs, nodes_trueleafs, missing]
    shapes = {(len(column),) for column in columns} | {nodes_modes.shape, nodes_splits.shape}
    if shapes != {(len(nodes_featureids),)} or leaf_weights.shape != (len(leaf_targetids),):
        raise Refusal("the attributes of the nodes, or of the leaves, differ in length")
    if (
        x.rank != 2
        or not tree_roots
        or n_targets < 1
        or min(*nodes_featureids, *columns[0], *columns[1]) < 0
    ):
        raise Refusal("it needs a matrix, a tree, a target, and numbers that are not negative")
    if aggregate_function not in range(4) or post_transform not in range(3):
        raise Refusal("its aggregate_function or post_transform is not supported")
    require(x.shape[1] > max(nodes_featureids), "the input has too few features")
    children = np.where(columns[2:4], -1 - np.array(columns[:2]), columns[:2])
    _check_structure(children, tree_roots, len(leaf_targetids))
    wide = x.dtype.accumulator
    members = np.zeros(0) if membership_values is None else membership_values.array.reshape(-1)
    nodes = _Nodes(
        Tensor.constant(children, I64),
        Tensor.constant(nodes_featureids, I64),
        Tensor.constant(nodes_modes.array, I64),
        Tensor.constant(nodes_splits.array, wide),
        Tensor.constant(missing, BOOL),
        Tensor.constant(_member_spans(nodes_modes.array, members)),
        Tensor.constant(members, wide),
    )
    roots, features = Tensor.constant(tree_roots, I64), x.to(wide)
    leaves = generate(
        [x.shape[0], len(tree_roots)], I64, lambda i, t: nodes.leaf(features, i, roots[t])
    )
    weights, targets = (
        Tensor.constant(leaf_weights.array, wide),
        Tensor.constant(leaf_targetids, I64),
    )
    scores = _aggregate(leaves, weights, targets, n_targets, aggregate_function)
    if post_transform:
        scores = softmax(scores, 1) if post_transform == 1 else elementwise(sigmoid, scores)
    return scores.to(x.dtype)
