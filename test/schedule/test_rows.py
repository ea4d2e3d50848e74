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


_SQUARE = [("MatMul", "w"), ("Add", "x"), ("Mul", "scale"), ("Gemm", "v"), ("Transpose", "")]
_SQUARE += [("Softmax", ""), ("LpNormalization", ""), ("CumSum", "axis"), ("MatMul", "x")]


@pytest.mark.full
@pytest.mark.parametrize("seed", range(24))
def test_any_ops_before_any_slice(seed):
    rng, names, nodes = np.random.default_rng(seed), ["x"], []
    for n, pick in enumerate([*rng.integers(0, len(_SQUARE), 2), 0, *rng.integers(0, 7, 3)]):
        op, other = _SQUARE[pick]
        other = rng.choice(names) if other == "x" else other
        options = {"axis": int(rng.integers(2))} if op in ("Softmax", "LpNormalization") else {}
        nodes.append(node(op, f"{names[-1]} {other}", f"t{n}", **options))
        names.append(f"t{n}")
    cut = {"starts": rng.integers(-24, 0, 2), "axes": rng.permutation(2)}
    cut |= {"steps": rng.integers(1, 3, 2) if seed % 4 == 0 else np.int64([1, 1])}
    cut["ends"] = cut["starts"] % 24 + [rng.integers(1, 9), rng.choice([5, 24, 24])]
    nodes.append(node("Slice", f"{names[-1]} starts ends axes steps"))
    x = rng.normal(size=(24, 24)).astype("f4")
    proto = model(nodes, {"x": x}, CONSTANTS | cut, shapes={"x": ["n" if seed % 2 else 24, 24]})
    assert_same(scheduled(proto)[0](x), reference(proto, [x]), 1e-3, 1e-3)


@pytest.mark.parametrize("length", [40, "n"])
@pytest.mark.parametrize("mask", ["none", "keys", "causal"])
def test_attention_takes_only_the_queries_that_are_needed(mask, length):
    nodes = [node("MatMul", "x w", "q"), node("Transpose", "x", "k", perm=[0, 1, 3, 2])]
    nodes += [node("MatMul", "q k", "s")]
    if mask == "causal":
        nodes += [node("Trilu", "s", "t", upper=0)]
    elif mask == "keys":
        nodes += [node("ReduceMin", "k third_axis", "m"), node("Add", "s m", "t")]
    nodes += [node("Softmax", "s" if mask == "none" else "t", "p"), node("MatMul", "p x", "a")]
    nodes += [node("Gather", "a third", axis=2)]
    x = RNG.normal(0, 0.5, (2, 3, 40, 24)).astype("f4")
    constants = CONSTANTS | {"third_axis": [2]}
    proto = model(nodes, {"x": x}, constants, shapes={"x": [2, 3, length, 24]})
    steps = [step for step in plan_of(proto).steps if step.kind == "attention"]
    assert steps, "the slice must not come between the two products"
    if length == 40:
        assert ("decode" in steps[0].choices) == (mask != "causal")
    assert_same(scheduled(proto)[0](x), reference(proto, [x]))
