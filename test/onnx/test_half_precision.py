"""Where a chain of float16 arithmetic is rounded. Its squares overflow if it is rounded early."""

import numpy as np
import pytest

import torchlin
from support.with_onnx import assert_same, check, model, node

X = np.float16([[300, -400, 500, 256], [1, 2, -3, 1000]])
CONSTANTS = {"shape": [4, -1], "zero": [0], "two": [2], "twice": [2, 1], "pads": [0, 1, 0, 0]}
#: The op, its other inputs and its attributes.
LINKS = [
    ("Reshape", "shape", {}),
    ("Transpose", "", {}),
    ("Flatten", "", {"axis": 0}),
    ("Unsqueeze", "zero", {}),
    ("Slice", "zero two", {}),
    ("Gather", "zero", {}),
    ("Expand", "twice", {}),
    ("Tile", "twice", {}),
    ("Pad", "pads", {}),
    ("Concat", "squares", {"axis": 1}),
    ("Split", "", {"num_outputs": 1}),
    ("LeakyRelu", "", {}),
    ("CumSum", "zero", {}),
]


@pytest.mark.parametrize("shape", [X.shape, ("n", "m")])
def test_a_chain_goes_on_where_onnx_runtime_does(shape):
    nodes = []
    for n, (op, others, attributes) in enumerate(LINKS):
        given = f"squares {others}".replace("squares", f"squares{n}")
        nodes.append(node("Mul", "x x", f"squares{n}"))
        nodes += [node(op, given, f"moved{n}", **attributes), node("Sqrt", f"moved{n}", f"y{n}")]
    outputs = " ".join(f"y{n}" for n in range(len(LINKS)))
    compiled = check(nodes, {"x": X}, CONSTANTS, outputs=outputs, shapes={"x": shape}, rtol=1e-3)
    assert all(np.isfinite(y).all() for y in compiled(X))


def test_a_chain_goes_through_any_number_of_views_and_each_is_rounded_as_an_output():
    nodes = [node("Mul", "x x", "s"), node("Transpose", "s", "t"), node("Reshape", "t shape", "r")]
    nodes += [node("Split", "r", "a b", num_outputs=2), node("Sqrt", "b")]
    got = torchlin.compile(model(nodes, {"x": X}, CONSTANTS, outputs="y a"), threads=1)(X)
    assert_same(got, [abs(X.T[2:]), np.float16([[np.inf, 1], [np.inf, 4]])])


def test_a_cache_that_is_joined_to_a_chain_stays_in_float16():
    nodes = [node("Mul", "x x", "new"), node("Concat", "past new", "all", axis=0)]
    nodes.append(node("ReduceMax", "all"))
    inputs = {"x": X, "past": np.zeros((9, 4), np.float16)}
    assert "9x4xf32" not in str(torchlin.lower(model(nodes, inputs, outputs="y all")))
