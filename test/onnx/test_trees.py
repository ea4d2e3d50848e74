"""Ensembles of decision trees, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

import torchlin
from onnx import numpy_helper
from support.onnx_cases import Cases, Dynamic
from support.with_onnx import assert_same, model, node, reference
from torchlin_conversion.report import LoweringError

MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
EDGES = [-np.inf, -1.5, -0.0, 0.0, 1e-30, 2, np.inf, np.nan]


def ml_model(nodes, inputs, **options):
    proto = model(nodes, inputs, **options)
    proto.opset_import[1].version = 5
    return proto


def grown(rng, trees, kind, votes, splits=(-1, 0, 0.5, 1)):
    """Random trees over three features, as the older ops list them. The first is one leaf."""
    nodes, cast = [], []

    def grow(tree, name, depth, unused):
        if not depth or rng.random() < 0.2:
            nodes.append((tree, name, 0, "LEAF", 0.0, 0, 0, 0))
            cast.extend((tree, name, target, float(weight)) for target, weight in votes(tree))
            return
        test = int(rng.integers(3)), str(rng.choice(MODES)), float(rng.choice(splits))
        children = next(unused), next(unused)
        nodes.append((tree, name, *test, int(rng.integers(2)), *children))
        for child in children:
            grow(tree, child, depth - 1, unused)

    for tree in range(trees):
        grow(tree, 0, 4 if tree else 0, itertools.count(1))
    of_nodes = "treeids nodeids featureids modes values missing_value_tracks_true"
    names = [f"nodes_{name}" for name in f"{of_nodes} truenodeids falsenodeids".split()]
    names += [f"{kind}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*cast, strict=True)]
    return dict(zip(names, map(list, columns), strict=True))


def test_every_mode_at_the_edges_of_the_floats():
    c = Cases("ai.onnx.ml")
    x = c.rng.choice(EDGES, (300, 3))
    trees = grown(c.rng, 43, "target", lambda _: [(0, c.rng.random())], EDGES)
    for dtype in np.float32, np.float64:
        c.add("TreeEnsembleRegressor", Dynamic(x.astype(dtype), "n"), n_targets=1, **trees)
    compiled = c.check()
    assert compiled(np.float32(x[:0]), x[:0])[0].shape == (0, 1)


def test_classifiers():
    c = Cases("ai.onnx.ml")
    x, rng = Dynamic(c.floats(40, 3).round(), "n"), c.rng
    for labels, votes, options in [
        ([4, 9, 2], lambda _: enumerate(rng.random(3)), {}),
        (
            [0, 1, 2],
            lambda n: [(n % 3, rng.normal())],
            {"post_transform": "SOFTMAX", "base_values": [0.1, 0.5, 0.0]},
        ),
        ([5, 7], lambda _: [(0, rng.random() / 5)], {}),
        (
            [5, 7],
            lambda _: [(0, rng.normal())],
            {"post_transform": "LOGISTIC", "base_values": [0.3]},
        ),
    ]:
        trees = grown(rng, 5, "class", votes)
        c.add("TreeEnsembleClassifier", x, classlabels_int64s=labels, outputs=2, **trees, **options)
    c.check()


@pytest.mark.full
def test_regressors_aggregate_and_transform():
    c = Cases("ai.onnx.ml")
    x, rng = c.floats(20, 3).round(), c.rng
    for how in "AVERAGE", "MIN", "MAX":
        trees = grown(rng, 3, "target", lambda _: [(int(rng.integers(3)), rng.normal())])
        c.add("TreeEnsembleRegressor", x, n_targets=3, aggregate_function=how, **trees)
    trees = grown(rng, 3, "target", lambda _: enumerate(rng.normal(size=2)))
    options = {"aggregate_function": "AVERAGE", "base_values": [1.0, 2.0]}
    c.add("TreeEnsembleRegressor", x, n_targets=2, **trees, **options)
    trees = grown(rng, 3, "target", lambda _: [(0, rng.normal()), (2, rng.normal())])
    c.add("TreeEnsembleRegressor", x, n_targets=3, post_transform="SOFTMAX_ZERO", **trees)
    trees = grown(rng, 1, "target", lambda _: [(0, 0.5)])
    c.add("TreeEnsembleRegressor", x, n_targets=1, post_transform="PROBIT", **trees)
    c.check()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"classlabels_strings": ["a", "b"]}, "labels must be integers"),
        ({"classlabels_int64s": [0, 1], "base_values": [0.0, 1.0]}, "2 base values for 1 scores"),
        ({"classlabels_int64s": [0, 1], "post_transform": "SOFTMAX"}, "runtimes disagree"),
        ({"classlabels_int64s": [0, 1], "class_nodeids": [3]}, "does not exist"),
    ],
)
def test_unclear_classifiers_are_refused(changes, reason):
    c = Cases("ai.onnx.ml")
    trees = grown(c.rng, 1, "class", lambda _: [(0, 0.5)])
    c.add("TreeEnsembleClassifier", c.floats(2, 3), outputs=2, **trees | changes)
    with pytest.raises(LoweringError, match=reason):
        torchlin.lower(c.model())


def forest(output="y", **changes):
    attributes = {
        "n_targets": 2, "tree_roots": [0, 3, 4],
        "nodes_featureids": [0, 1, 1, 0, 1],
        "nodes_modes": numpy_helper.from_array(np.array([0, 3, 6, 4, 1], np.uint8)),
        "nodes_splits": numpy_helper.from_array(np.array([1, 0, 0, 2, 1], np.float32)),
        "membership_values": numpy_helper.from_array(np.array([-1, 2, np.nan], np.float32)),
        "nodes_truenodeids": [1, 0, 2, 4, 6], "nodes_trueleafs": [0, 1, 1, 1, 1],
        "nodes_falsenodeids": [2, 1, 3, 5, 7], "nodes_falseleafs": [0, 1, 1, 1, 1],
        "nodes_missing_value_tracks_true": [1, 0, 0, 0, 1],
        "leaf_targetids": [0, 1, 0, 1, 0, 0, 1, 0],
        "leaf_weights": numpy_helper.from_array(np.linspace(-2, 3, 8, dtype=np.float32)),
    }  # fmt: skip
    return node("TreeEnsemble", "x", output, domain="ai.onnx.ml", **(attributes | changes))


def test_trees_aggregate_and_transform():
    values = [-1, 0, 1, 2, np.nan]
    x = np.array([(a, b) for a in values for b in values], np.float32)
    nodes = [forest(f"y{n}", aggregate_function=n) for n in range(4)]
    scores = reference(ml_model(nodes, {"x": x}, outputs="y0 y1 y2 y3"), [x])
    # ONNX Runtime swaps the codes of the two transforms, so those are computed here.
    nodes += [forest("softmax", post_transform=1), forest("logistic", post_transform=2)]
    proto = ml_model(
        nodes, {"x": x}, outputs="y0 y1 y2 y3 softmax logistic", shapes={"x": ["n", 2]}
    )
    odds = np.exp(scores[1])
    expected = [*scores, odds / odds.sum(1, keepdims=True), odds / (1 + odds)]
    assert_same(torchlin.compile(proto)(x), expected)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"nodes_truenodeids": [0, 0, 2, 4, 6]}, "cycle"),
        ({"nodes_truenodeids": [1, 0, 2, 4, 8]}, "does not exist"),
        ({"nodes_featureids": [0, 1, 1, 0, 2]}, "too few features"),
    ],
)
def test_broken_trees_are_refused(changes, reason):
    with pytest.raises(LoweringError, match=reason):
        torchlin.lower(ml_model([forest(**changes)], {"x": np.zeros((1, 2), np.float32)}))
