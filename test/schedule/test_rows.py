"""A slice moves up past the work that treats each row on its own."""

import numpy as np
import pytest

from support.scheduled import plan_of, scheduled
from support.with_onnx import assert_same, model, node, reference

RNG = np.random.default_rng(0)
LAYER = [
    node("MatMul", "x w", "a"),
    node("Add", "a x", "b"),
    node("LayerNormalization", "b scale", "c"),
    node("MatMul", "c v", "d"),
    node("Add", "d b", "e"),
]
CONSTANTS = {name: RNG.normal(0, 0.3, (24, 24)).astype("f4") for name in "wv"}
CONSTANTS |= {"scale": RNG.normal(1, 0.3, 24).astype("f4"), "one": [1], "end": [2**40]}
CONSTANTS |= {"back": [-2], "third": np.int64(2), "axis": np.int64(1)}


def layer(nodes, outputs="y", batch=1, length=20):
    x = RNG.normal(size=(batch, 20, 24)).astype("f4")
    return model(nodes, {"x": x}, CONSTANTS, outputs=outputs, shapes={"x": [batch, length, 24]}), x


def rows_multiplied(proto):
    return [x.flops // (2 * 24 * 24) for x in plan_of(proto).steps if x.kind == "matmul"]


PICK = node("Gather", "e third", axis=1)
MIXED = [node("MatMul", "x w", "a"), node("Softmax", "a", "c", axis=1), node("MatMul", "c v", "e")]


@pytest.mark.parametrize(
    ("nodes", "options", "rows"),
    [
        ([*LAYER, PICK], {}, [1, 1]),
        ([*LAYER, PICK], {"outputs": "y c"}, [20, 1]),
        ([*LAYER, PICK, node("Slice", "e back end one", "z")], {"outputs": "y z"}, [20, 20]),
        ([*MIXED, PICK], {}, [20, 1]),
        ([*LAYER, PICK], {"batch": 2}, [2, 2]),
    ],
    ids=["alone", "another user", "another slice", "rows that mix", "a batch"],
)
def test_only_the_rows_that_nothing_needs_are_left_out(nodes, options, rows):
    proto, x = layer(nodes, **options)
    assert rows_multiplied(proto) == rows
    assert_same(scheduled(proto)[0](x), reference(proto, [x]))


def test_the_last_rows_of_a_dynamic_length():
    proto, x = layer([*LAYER, node("Slice", "e back end one")], length="n")
    compiled, _ = scheduled(proto)
    for length in 1, 2, 3, 20:
        assert_same(compiled(x[:, :length]), reference(proto, [x[:, :length]]))
    assert compiled(x[:, :0]).shape == (1, 0, 24)
