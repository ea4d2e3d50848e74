"""The scales of ONNX Runtime's fused integer products broadcast over the product, in any order."""

import numpy as np
import onnxruntime
import pytest

import onnx
import torchlin
from support.onnx_cases import Cases, Dynamic, Weight
from support.scheduled import plan_of
from support.with_onnx import assert_same, model, node, reference

N = 8
#: The shapes of the two scales, for a product of [2, N, N]: square, so that a wrong axis fits too.
SHAPES = [
    ((N,), ()),
    ((1, N), (1,)),
    ((N, 1), ()),
    ((N, 1), (N,)),
    ((2, N, 1), (1, 1, N)),
    ((N,), (N,)),
    ((N, 1), (2, N, 1)),
    ((2, 1, 1), (N, N)),
]


def operands(c, *batch):
    a = c.rng.integers(0, 100, (*batch, 16), np.uint8)
    return a, Weight(c.rng.integers(-60, 60, (16, N), np.int8))


def scale(c, shape):
    return np.asarray(c.rng.uniform(0.01, 0.1, shape), np.float32)


@pytest.mark.parametrize("kind", [Weight, np.asarray])
def test_scales_in_either_order(kind):
    c = Cases()
    for shapes in SHAPES:
        for order in shapes, shapes[::-1]:
            scales = [kind(scale(c, shape)) for shape in order]
            c.add("MatMulIntegerToFloat", *operands(c, 2, N), *scales, Weight(np.uint8(3)))
    c.check()


def test_dynamic_sizes_a_vector_and_a_bias():
    c = Cases()
    a, b = operands(c, N)
    rows, columns = Dynamic(scale(c, (N, 1)), "m"), Dynamic(scale(c, (N,)), "n")
    c.add("MatMulIntegerToFloat", Dynamic(a, "m"), b, columns, rows)
    c.add("MatMulIntegerToFloat", a[0], b, scale(c, (N,)), scale(c, ()))
    c.add("MatMulIntegerToFloat", a, b, scale(c, (N,)), scale(c, ()), None, None, c.weight(N))
    c.add("DynamicQuantizeMatMul", c.floats(N, 16), Weight(b.array // 2), scale(c, (N, 1)))
    c.check()


def test_the_bias_is_not_scaled_by_the_rows():
    """ONNX Runtime's kernel scales it, unlike its schema and the graph that it has fused."""
    c = Cases()
    (a, b), rows, columns, bias = operands(c, N), scale(c, (N, 1)), scale(c, (N,)), c.floats(N)
    c.add("MatMulIntegerToFloat", a, b, columns, rows, None, None, bias)
    c.check([a.astype(np.float32) @ b.array * rows * columns + bias])


def test_the_order_does_not_change_the_plan():
    def kinds(order):
        c = Cases()
        c.add("MatMulIntegerToFloat", *operands(c, N), *[Weight(scale(c, n)) for n in order])
        return [step.kind for step in plan_of(c.model()).steps]

    assert kinds([(N,), ()]) == kinds([(), (N,)])


@pytest.mark.parametrize("scales", ["columns one", "one columns"])
def test_what_the_optimizer_writes(scales, tmp_path):
    c = Cases()
    a, b = operands(c, N)
    nodes = [node("MatMulInteger", "a b a_zero b_zero", "sums"), node("Mul", scales, "scale")]
    nodes += [node("Cast", "sums", "real", to=onnx.TensorProto.FLOAT), node("Mul", "real scale")]
    inputs = {"a": a, "one": scale(c, ()), "a_zero": np.array(7, np.uint8)}
    constants = {"b": b.array, "b_zero": np.zeros(N, np.int8), "columns": scale(c, (N,))}
    plain = model(nodes, inputs, constants)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(plain.SerializeToString(), options)
    fused = onnx.load(tmp_path / "fused.onnx")
    assert [each.op_type for each in fused.graph.node] == ["MatMulIntegerToFloat"]
    assert_same(torchlin.compile(fused)(**inputs), reference(plain, inputs.values()))
