"""Ensembles of decision trees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchlin_conversion.builders import scores as shared
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.forest import AGGREGATES, MEMBER, Forest, forest_scores
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Attributes, Floats, Ints
from torchlin_conversion.registry import lowers
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import F32
from torchlin_ir.errors import Refusal

_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "LEAF")


def _columns(*lists: Sequence[object] | Array) -> list[Array]:
    arrays = [np.asarray(x, None if len(x) else np.int64) for x in lists]
    if {array.shape for array in arrays} != {(len(arrays[0]),)}:
        raise Refusal("the attributes of the nodes, or of the leaves, differ in length")
    return arrays


def _node_columns(missing: Ints | None, *others: Sequence[object] | Array) -> list[Array]:
    """The first tells whether a missing value passes each node's test. By default none does."""
    flags, *columns = _columns(missing or [0] * len(others[0]), *others)
    return [flags != 0, *columns]


def _member_sets(modes: Array, values: Tensor | None) -> list[Array]:
    """A NaN ends each set."""
    members = np.zeros(0) if values is None else values.array.reshape(-1)
    ends = np.flatnonzero(np.isnan(members))
    if len(ends) != np.sum(modes == MEMBER) or ((modes < 0) | (modes > MEMBER)).any():
        raise Refusal("nodes_modes is invalid, or does not fit membership_values")
    return [part[:-1] for part in np.split(members, ends + 1)[:-1]]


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
    nodes_hitrates: Tensor | None = None,
    membership_values: Tensor | None = None,
    aggregate_function: int = 1,
    post_transform: int = 0,
) -> Tensor:
    """``nodes_hitrates`` is only a hint about speed."""
    if aggregate_function not in range(4) or post_transform not in range(5):
        raise Refusal("its aggregate_function or post_transform is not supported")
    missing, features, modes, splits, *links = _node_columns(
        nodes_missing_value_tracks_true, nodes_featureids, nodes_modes.array, nodes_splits.array,
        nodes_falsenodeids, nodes_truenodeids, nodes_falseleafs, nodes_trueleafs,
    )  # fmt: skip
    targets, weights = _columns(leaf_targetids, leaf_weights.array)
    numbers, roots = np.array(links[:2]), np.array(tree_roots, np.int64)
    if (numbers < 0).any() or (roots < 0).any():
        raise Refusal("a root or a child does not exist")
    forest = Forest(
        roots, np.where(links[2:], -1 - numbers, numbers), features, modes, splits, missing,
        _member_sets(modes, membership_values), len(targets), np.arange(len(targets)), targets,
        weights,
    )  # fmt: skip
    scores = forest_scores(forest, x, n_targets, AGGREGATES[aggregate_function])
    return shared.transformed(scores, shared.TRANSFORMS[post_transform]).to(x.dtype)


def _either(numbers: Floats | None, tensor: Tensor | None) -> Array:
    if numbers and tensor:
        raise Refusal("an attribute is given both as a list and as a tensor")
    return np.array(numbers or [], np.float64) if tensor is None else tensor.array.reshape(-1)


@dataclass(frozen=True)
class _Ensemble(Attributes):
    """The older ops list leaves among the nodes, and name each by its tree and its id there."""

    nodes_treeids: Ints
    nodes_nodeids: Ints
    nodes_featureids: Ints
    nodes_modes: list[str]
    nodes_falsenodeids: Ints
    nodes_truenodeids: Ints
    nodes_values: Floats | None = None
    nodes_values_as_tensor: Tensor | None = None
    nodes_missing_value_tracks_true: Ints | None = None
    nodes_hitrates: Floats | None = None
    nodes_hitrates_as_tensor: Tensor | None = None
    base_values: Floats | None = None
    base_values_as_tensor: Tensor | None = None

    def forest(self, votes: Sequence[Array]) -> Forest:
        missing, features, names, splits, *links, trees, ids = _node_columns(
            self.nodes_missing_value_tracks_true,
            self.nodes_featureids,
            self.nodes_modes,
            _either(self.nodes_values, self.nodes_values_as_tensor),
            self.nodes_falsenodeids,
            self.nodes_truenodeids,
            self.nodes_treeids,
            self.nodes_nodeids,
        )
        if not len(trees) or not set(names.tolist()) <= set(_MODES):
            raise Refusal("it needs nodes, and known names in nodes_modes")
        modes = np.array([_MODES.index(name) for name in names.tolist()])
        inner = modes != _MODES.index("LEAF")
        numbers = np.where(inner, np.cumsum(inner) - 1, -np.cumsum(~inner))
        pairs = zip(trees.tolist(), ids.tolist(), strict=True)
        by_name = dict(zip(pairs, numbers.tolist(), strict=True))

        def find(trees: Array, ids: Array) -> Array:
            found = [by_name.get(pair) for pair in zip(trees.tolist(), ids.tolist(), strict=True)]
            if None in found or len(by_name) != len(numbers):
                raise Refusal("a node that is referred to does not exist, or two have one id")
            return np.array(found, np.int64)

        roots = numbers[np.sort(np.unique(trees, return_index=True)[1])]
        children = np.array([find(trees[inner], link[inner]) for link in links])
        voters = find(*votes[:2])
        cast = voters < 0  # Old converters also give weights to inner nodes, where nothing ends.
        return Forest(
            roots, children, features[inner], modes[inner], splits[inner], missing[inner], [],
            int(np.sum(~inner)), -1 - voters[cast], votes[2][cast], votes[3][cast],
        )  # fmt: skip

    def with_base(self, scores: Tensor) -> Tensor:
        base = _either(self.base_values, self.base_values_as_tensor)
        if len(base) not in (0, scores.shape[1]):
            raise Refusal(f"it has {len(base)} base values for {scores.shape[1]} scores")
        if not len(base):
            return scores
        return elementwise(lambda a, b: a + b, scores, Tensor.constant(base, scores.dtype))


@lowers("ai.onnx.ml.TreeEnsembleRegressor")
def tree_ensemble_regressor(
    x: Tensor,
    *,
    n_targets: int,
    ensemble: _Ensemble,
    target_treeids: Ints,
    target_nodeids: Ints,
    target_ids: Ints,
    target_weights: Floats | None = None,
    target_weights_as_tensor: Tensor | None = None,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
) -> Tensor:
    if aggregate_function not in AGGREGATES:
        raise Refusal(f"the aggregate_function {aggregate_function!r} is not supported")
    weights = _either(target_weights, target_weights_as_tensor)
    forest = ensemble.forest(_columns(target_treeids, target_nodeids, target_ids, weights))
    scores = forest_scores(forest, shared.samples(x), n_targets, aggregate_function)
    scores = ensemble.with_base(scores)
    return shared.regressed(scores, post_transform).to(F32)


@lowers("ai.onnx.ml.TreeEnsembleClassifier")
def tree_ensemble_classifier(
    x: Tensor,
    *,
    ensemble: _Ensemble,
    class_treeids: Ints,
    class_nodeids: Ints,
    class_ids: Ints,
    classlabels_int64s: Ints | None = None,
    classlabels_strings: list[str] | None = None,
    class_weights: Floats | None = None,
    class_weights_as_tensor: Tensor | None = None,
    post_transform: str = "NONE",
) -> tuple[Tensor, Tensor]:
    """For two classes, converters file the second one's score under id 0.

    As in ONNX Runtime, that is a probability if no weight is negative, and otherwise a margin.
    """
    labels = shared.class_labels(classlabels_int64s, classlabels_strings)
    weights = _either(class_weights, class_weights_as_tensor)
    forest = ensemble.forest(_columns(class_treeids, class_nodeids, class_ids, weights))
    binary = len(labels) == 2 and len(set(class_ids)) == 1
    if binary and class_ids[0]:
        raise Refusal("runtimes disagree on two classes of which only the second has weights")
    scores = forest_scores(forest, shared.samples(x), 1 if binary else len(labels), "SUM")
    scores = ensemble.with_base(scores)
    if not binary:
        return shared.best_labels(scores, labels), shared.transformed(scores, post_transform).to(
            F32
        )
    total = int((weights >= 0).all())
    chosen = shared.binary_labels(scores, total / 2, labels)
    return chosen, shared.both_classes(scores, post_transform, total).to(F32)
