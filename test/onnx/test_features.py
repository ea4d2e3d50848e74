"""Feature preparation, trees and GGUF blocks, beyond what ONNX's node tests cover."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import torchlin
from onnx import helper, numpy_helper
from support.with_onnx import assert_same, check_model, model, node, reference
from torchlin_conversion.report import LoweringError

BLOCKS = {
    "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34),
    "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144),
    "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18),
    "mxfp4": (32, 17),
}  # fmt: skip


def ml_model(nodes, inputs, **options):
    proto = model(nodes, inputs, **options)
    proto.ClearField("opset_import")
    proto.opset_import.extend([helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)])
    return proto


def ml(op, inputs, outputs="y", **attributes):
    return node(op, inputs, outputs, domain="ai.onnx.ml", **attributes)


def test_every_packed_format_matches_the_reference():
    rng = np.random.default_rng(0)
    inputs = {name: rng.integers(0, 256, 3 * size, np.uint8) for name, (_, size) in BLOCKS.items()}
    nodes = [
        node("DequantizePacked", name, f"y_{name}", format=f"gguf:{name}", shape=[3, elements])
        for name, (elements, _) in BLOCKS.items()
    ]
    proto = model(nodes, inputs, outputs=" ".join(n.output[0] for n in nodes), opset=29)
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(proto).run(None, inputs)
    assert_same(torchlin.compile(proto)(**inputs), expected, rtol=1e-6, atol=1e-30)


def test_features():
    grams = {
        "min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2, "ngram_counts": [0, 2, 6],
        "pool_int64s": [0, 2, 0, 1, 2, 2, 1, 0, 2], "ngram_indexes": [3, 0, 4, 1, 2],
        "weights": [0.5, 2.0, 3.0, 5.0, 7.0],
    }  # fmt: skip
    nodes = [
        node("TfIdfVectorizer", "t", "a", mode="TFIDF", **grams),
        node("TfIdfVectorizer", "t", "b", mode="IDF", **grams),
        ml(
            "LabelEncoder",
            "t",
            "c",
            keys_int64s=[2, 0],
            values_floats=[0.5, 4.0],
            default_float=9.0,
        ),
        ml("LabelEncoder", "x", "d", keys_floats=[np.nan, 1.0], values_int64s=[7, 8]),
        ml("Scaler", "x", "e", offset=[1.0, 2.0, 3.0], scale=[0.5, 0.25, 2.0]),
    ]
    inputs = {
        "t": np.random.default_rng(0).integers(0, 3, (3, 11)),
        "x": np.array([[1, np.nan, 3]], np.float32),
    }
    proto = ml_model(nodes, inputs, outputs="a b c d e", shapes={"t": ["n", "m"]})
    check_model(proto, list(inputs.values()))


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
    return ml("TreeEnsemble", "x", output, **(attributes | changes))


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
