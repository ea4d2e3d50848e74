"""Feature preparation and GGUF blocks, beyond what ONNX's node tests cover."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import torchlin
from onnx import helper
from support.onnx_cases import Cases, Dynamic
from support.with_onnx import assert_same, check_model, model, node
from torchlin.checking.compare import Tolerance, difference
from torchlin.cli.array_files import named_results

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


def test_imputing_normalizing_and_encoding():
    c = Cases("ai.onnx.ml")
    holes, rows = np.float32([[1, np.nan], [np.nan, 0]]), np.float32([[-3, 1], [-1, -2], [0, 0]])
    c.add("Imputer", holes, imputed_value_floats=[5.0, 6.0], replaced_value_float=np.nan)
    c.add("Imputer", np.int64([[1, -1]]), imputed_value_int64s=[7], replaced_value_int64=-1)
    for norm in "MAX", "L1", "L2":
        c.add("Normalizer", Dynamic(rows, "n"), norm=norm)
    c.add("OneHotEncoder", np.float32([[2.5], [7], [0]]), cats_int64s=[0, 2, 3])
    c.add("FeatureVectorizer", rows, rows, inputdimensions=[3, 1])
    c.add("OneHotEncoder", np.int64([3, 0]), cats_int64s=[0, 2, 3], zeros=0)
    compiled = c.check()
    with pytest.raises(torchlin.errors.RunError, match="a category is unknown"):
        compiled(*list(c.inputs.values())[:-1], np.int64([3, 1]))


def test_zip_map_gives_a_dict_for_each_row(tmp_path):
    x = np.float32([[0.25, 0.75], [1, 0]])
    nodes = [
        ml("ZipMap", "x", "y", classlabels_int64s=[7, 3]),
        ml("ZipMap", "x", "z", classlabels_strings=["a", "b"]),
    ]
    proto = ml_model(nodes, {"x": x}, outputs="y z", shapes={"x": ["n", 2]})
    check_model(proto, [x]).save(tmp_path / "m.vmfb")
    results = torchlin.load(tmp_path / "m.vmfb")(x[:1])
    assert results == ([{7: 0.25, 3: 0.75}], [{"a": 0.25, "b": 0.75}])
    assert_same([array for _, array in named_results(results)], [x[:1], x[:1]])
    assert difference(results[0], [{7: 0.25, 3: 0.75}], Tolerance(1e-4, 1e-4)) is None
    assert difference(results[0], [{7: 0.75, 3: 0.25}], Tolerance(1e-4, 1e-4)) is not None
