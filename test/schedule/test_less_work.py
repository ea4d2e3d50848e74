"""Work that the plan leaves out: rows that a slice drops, and products of constants."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.scheduled import plan_of, scheduled
from support.with_onnx import assert_same, model, node, reference


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def flops(proto):
    return sum(step.flops for step in plan_of(proto).steps if step.kind == "matmul")


@given(
    st.sampled_from([2, 1]),
    st.integers(0, 2),
    st.integers(0, 8),
    st.integers(1, 3),
    st.sampled_from(["Softmax", "Relu", "CumSum", "Transpose"]),
    st.booleans(),
)
def test_only_the_rows_that_a_slice_keeps_are_computed(batch, axis, start, count, op, is_shared):
    x, attributes = randn(batch, 12, 12), {"perm": [0, 2, 1]} if op == "Transpose" else {}
    nodes = [
        node("MatMul", "x w", "m"),
        node("Add", "m x", "r"),
        node("LayerNormalization", "r g", "n"),
    ]
    nodes += [node(op, "n one" if op == "CumSum" else "n", "o", **attributes)]
    nodes += [node("MatMul", "o v", "p"), node("Add", "p r", "q"), node("Slice", "q from to axis")]
    start %= x.shape[axis]
    constants = {
        "w": randn(12, 12),
        "v": randn(12, 12).T.copy(),
        "g": randn(12),
        "one": np.int64(1),
    }
    constants |= {
        "from": np.array([start]),
        "to": np.array([start + count]),
        "axis": np.array([axis]),
    }
    proto = model(nodes, {"x": x}, constants, outputs="y n" if is_shared else "y")
    assert_same(scheduled(proto)[0](x), reference(proto, [x]), 1e-4, 1e-4)
    if axis == 1:
        first = count if op in ("Softmax", "Relu") and not is_shared else 12
        assert flops(proto) == 2 * batch * 12 * 12 * (first + count)


def test_a_product_of_constants_is_computed_once():
    x = randn(3, 40)
    nodes = [node("LayerNormalization", "a g", "n"), node("MatMul", "n b", "m")]
    nodes += [node("Add", "m w", "merged"), node("MatMul", "x merged")]
    constants = {"a": randn(40, 4), "g": randn(4), "b": randn(4, 24), "w": randn(40, 24)}
    proto = model(nodes, {"x": x}, constants)
    compiled, kinds = scheduled(proto)
    assert_same(compiled(x), reference(proto, [x]), 1e-4, 1e-4)
    assert kinds == ["matmul"]


def test_a_temporary_out_of_all_proportion_gives_a_warning():
    x = randn(10_000, 2)
    nodes = [node("Transpose", "x", "t"), node("MatMul", "x t", "m", name="pairs")]
    with pytest.warns(UserWarning, match="pairs needs a temporary of 400 MB"):
        plan_of(model([*nodes, node("MatMul", "m x")], {"x": x}))
