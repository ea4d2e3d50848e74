"""A product writes over the residual that it adds."""

import numpy as np
import onnx.parser
import pytest
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support.scheduled import machines, plan_of, scheduled
from support.with_onnx import assert_same, model, node, reference


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def overwrites(proto, machine=None):
    return str(plan_of(proto, machine)).count("overwrite")


def residual_block(rows, depth, columns, last, outputs="y"):
    nodes = [node("MatMul", "x u", "s"), node("MatMul", "s v", "h"), node("MatMul", "h w", "m")]
    shapes = {"u": (9, columns), "v": (columns, depth), "w": (depth, columns), "z": (columns, 5)}
    constants = {name: randn(*shape) / shape[0] ** 0.5 for name, shape in shapes.items()}
    x, constants["first"] = randn(rows, 9), np.int64(0)
    return model([*nodes, *last, node("MatMul", "a z")], {"x": x}, constants, outputs=outputs), x


ADD = node("Add", "m s", "a")


@given(
    machines, st.integers(130, 700), st.sampled_from([7, 64, 2048]), st.sampled_from([192, 384, 77])
)
def test_no_element_is_added_twice(machine, rows, depth, columns):
    proto, x = residual_block(rows, depth, columns, [ADD])
    assert overwrites(proto, machine) == (columns != 77)
    assert_same(scheduled(proto, machine)[0](x), reference(proto, [x]), 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("last", "outputs"),
    [
        ([ADD], "y s"),
        ([node("Add", "m s", "b"), node("MatMul", "s b", "a")], "y"),
        ([node("MatMul", "s w", "p"), node("Add", "p s", "a")], "y"),
        ([node("Gather", "s first", "t"), node("Sum", "m s t", "a")], "y"),
    ],
    ids=["a result", "a later user", "an operand", "another view"],
)
def test_a_residual_that_is_still_needed_stays(last, outputs):
    proto, x = residual_block(192, 192, 192, last, outputs)
    assert not overwrites(proto)
    assert_same(torchlin.compile(proto, threads=2)(x), reference(proto, [x]), 1e-3, 1e-3)


@pytest.mark.parametrize("same", [True, False])
def test_a_residual_that_a_branch_shares_with_the_operand(same):
    text = """<ir_version: 10, opset_import: ["": 21]>
    g (float[192,192] x, bool same) => (float[192,192] y) {
      s = Softmax(x)
      r = If(same) <then_branch = a () => (float[192,192] p) { p = Identity(s) },
                    else_branch = b () => (float[192,192] q) { q = Neg(s) }>
      m = MatMul(s, w)  t = Add(m, r)  y = MatMul(t, w)
    }"""
    proto, inputs = onnx.parser.parse_model(text), [3 * randn(192, 192), np.array(same)]
    proto.graph.initializer.append(onnx.numpy_helper.from_array(randn(192, 192), "w"))
    assert overwrites(proto) == 1
    assert_same(torchlin.compile(proto, threads=1)(*inputs), reference(proto, inputs), 1e-4, 1e-4)


@pytest.mark.parametrize("form", ["run-time weights", "4-bit weights", "winograd"])
def test_every_kind_of_product_writes_over_its_residual(form):
    x, constants = randn(200, 128), {"u": randn(128, 128) / 11}
    inputs, op, middle = {"x": x}, "MatMul", node("MatMul", "h w", "m")
    if form == "run-time weights":
        inputs["w"] = randn(128, 128) / 11
    elif form == "4-bit weights":
        codes = np.random.default_rng(0).integers(0, 256, (128, 4, 16), np.uint8)
        constants |= {"w": codes, "scales": np.abs(randn(128 * 4)) / 50}
        sizes = {"K": 128, "N": 128, "bits": 4, "block_size": 32}
        middle = node("MatMulNBits", "h w scales", "m", domain="com.microsoft", **sizes)
    else:
        inputs, op = {"x": randn(1, 64, 22, 23)}, "Conv"
        constants = {"u": randn(64, 64, 1, 1) / 8, "w": randn(64, 64, 3, 3) / 24}
        middle = node("Conv", "h w", "m", pads=[1] * 4)
    nodes = [node(op, "x u", "s"), node(op, "s u", "h"), middle, ADD, node(op, "a u")]
    proto, given = model(nodes, inputs, constants), [*inputs.values()]
    assert overwrites(proto) == 1
    assert_same(scheduled(proto)[0](*given), reference(proto, given), 2e-4, 2e-4)
