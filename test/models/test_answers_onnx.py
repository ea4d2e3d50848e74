"""Compositions of ONNX ops that have one right answer, against ONNX Runtime."""

import numpy as np
import onnx.parser
import pytest

import torchlin
from onnx import TensorProto
from support.with_onnx import assert_same, check, check_model, model, node, reference
from torchlin.errors import RunError


@pytest.fixture
def randn():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.standard_normal(shape, np.float32)


def i64(*numbers):
    return np.array(numbers, np.int64)


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {text}')


def check_text(text, *inputs):
    check_model(parsed(text), [np.asarray(x) for x in inputs])


def test_sum_of_mask_or_its_complement(randn):
    """Every term counts, although the terms do not depend on the input."""
    nodes = [
        node("Not", "m", "n"),
        node("Or", "m n", "all"),
        node("Cast", "all", "ones", to=TensorProto.INT64),
        node("ReduceSum", "ones axis"),
    ]
    check(nodes, {"m": randn(3, 40) < 0}, {"axis": i64(1)})


def test_sum_of_integers_clipped_to_one_value(randn):
    nodes = [node("Clip", "x one one", "c"), node("ReduceSum", "c axis")]
    x = (randn(3, 40) * 1e8).astype(np.int32)
    check(nodes, {"x": x}, {"one": np.int32(1), "axis": i64(1)})


def test_scaled_product_equals_its_scaled_maximum(randn):
    """A value has the same bits in each of its uses, so one element is True."""
    nodes = [
        node("MatMul", "x w", "m"),
        node("Mul", "m c", "s"),
        node("Reshape", "s flat", "f"),
        node("ReduceMax", "f", "p"),
        node("Mul", "p k", "pk"),
        node("Mul", "s k", "sk"),
        node("Equal", "sk pk"),
    ]
    inputs = {"x": randn(40, 32)}
    check(
        nodes, inputs, {"w": randn(32, 16), "c": randn(16), "flat": i64(-1), "k": np.float32(0.37)}
    )


def test_conv_beside_a_nodata_region(randn):
    """An output whose window holds no -9999 is as accurate as if there were none."""
    x = randn(1, 64, 32, 32)
    x[..., :13] = -9999
    nodes = [node("Conv", "x w", "c", pads=[1] * 4), node("Slice", "c from to axis")]
    constants = {"w": randn(64, 64, 3, 3) / 24, "from": i64(14), "to": i64(32), "axis": i64(3)}
    check(nodes, {"x": x}, constants, atol=1e-4)


def test_conv3x3_one_infinite_pixel(randn):
    """Only the outputs whose window holds the infinity are touched by it."""
    x = randn(1, 32, 16, 16)
    x[0, 3, 6, 9] = np.inf
    nodes = [node("Conv", "x w", "c", pads=[1] * 4), node("Tanh", "c")]
    check(nodes, {"x": x}, {"w": randn(32, 32, 3, 3) / 17}, atol=1e-4)


def test_dot_product_of_four_million_terms():
    """The terms are positive, so that the error of one running sum would grow with it."""
    x, w = np.random.default_rng(0).random((2, 4_000_000), np.float32)
    nodes = [
        node("MatMul", "x w", "of_vectors"),
        node("Einsum", "x w", "by_subscripts", equation="i,i->"),
        node("MatMul", "row column", "of_matrices"),
        node("MatMul", "row weights", "by_weights"),
    ]
    inputs = {"x": x, "w": w, "row": x[None], "column": w[:, None]}
    outputs = " ".join(each.output[0] for each in nodes)
    proto = model(nodes, inputs, {"weights": w[:, None]}, outputs=outputs)
    got = torchlin.compile(proto, threads=1)(*inputs.values())
    exact = np.array(x.astype(np.float64) @ w.astype(np.float64), np.float32)
    assert_same(got, [exact, exact, exact.reshape(1, 1), exact.reshape(1, 1)], rtol=2e-5, atol=0)


def test_division_by_a_sum_plus_tiny(randn):
    """A subnormal guard makes a row of zeros give zeros, and not NaN."""
    x = np.abs(randn(4, 40))
    x[2] = 0
    nodes = [node("ReduceSum", "x axis", "s"), node("Add", "s tiny", "t"), node("Div", "x t")]
    check(nodes, {"x": x}, {"axis": i64(1), "tiny": np.float32(1e-40)})


def test_blank_optional_outputs_are_not_asked_for(randn):
    """BatchNormalization-9 is in training mode only if it names one of them."""
    x, (scale, bias, mean), variance = randn(2, 3, 4) + 5, randn(3, 3, 1), randn(3, 1) ** 2
    nodes = [
        node("BatchNormalization", "x scale bias mean variance", "y"),
        node("BatchNormalization", "x scale bias mean variance", "trained m v sm sv"),
        node("MaxPool", "x", "pooled", kernel_shape=[4]),
    ]
    nodes[0].output.extend([""] * 4)
    nodes[2].output.append("")
    vectors = {"scale": scale, "bias": bias, "mean": mean, "variance": variance}
    constants = {name: vector.ravel() for name, vector in vectors.items()}
    proto = model(nodes, {"x": x}, constants, outputs="y trained pooled", opset=9)

    def normalized(mean, variance):
        return (x - mean) / np.sqrt(variance + np.float32(1e-5)) * scale + bias

    statistics = x.mean((0, 2), keepdims=True), x.var((0, 2), keepdims=True)
    expected = [normalized(mean, variance), normalized(*statistics), x.max(2, keepdims=True)]
    assert_same(torchlin.compile(proto, threads=1)(x), expected)


def test_index_of_reshaped_sum(randn):
    """A reduction may be viewed in a higher rank, and then indexed."""
    nodes = [
        node("ReduceSum", "x axis", "s"),
        node("Reshape", "s shape", "r"),
        node("Gather", "r zero", axis=1),
    ]
    check(nodes, {"x": randn(24, 32)}, {"axis": i64(1), "shape": i64(2, 3, 4), "zero": np.int64(0)})


def test_difference_of_sums_of_two_flattened_convs(randn):
    """Two reductions with different spaces may meet in one elementwise op."""
    nodes = [
        node("Conv", "a v", "p"),
        node("Flatten", "p", "pf"),
        node("ReduceSum", "pf axis", "ps"),
        node("Conv", "b w", "q"),
        node("Flatten", "q", "qf"),
        node("ReduceSum", "qf axis", "qs"),
        node("Sub", "ps qs"),
    ]
    inputs = {"a": randn(1, 3, 2, 3), "b": randn(1, 3, 2, 2)}
    check(nodes, inputs, {"v": randn(16, 3, 1, 1), "w": randn(24, 3, 1, 1), "axis": i64(1)})


def test_sum_to_the_power_zero(randn):
    """The user of a reduction may ignore its value."""
    nodes = [node("ReduceSum", "x axis", "s"), node("Pow", "s zero")]
    check(nodes, {"x": randn(4, 32)}, {"axis": i64(1), "zero": np.float32(0)})


def test_long_elementwise_chain_after_a_sum(randn):
    """A chain may be longer than Python's stack is deep."""
    chain = [node(("Abs", "Neg")[n % 2], f"t{n}", f"t{n + 1}") for n in range(1200)]
    nodes = [node("ReduceSum", "x axis", "t0"), *chain]
    check(nodes, {"x": randn(4, 32)}, {"axis": i64(1)}, outputs="t1200")


def test_sum_of_thirty_two_inputs(randn):
    """With the result, that is more tensors than one of IREE's dispatches can bind."""
    names = [f"x{n}" for n in range(32)]
    check([node("Sum", " ".join(names))], {name: randn(4, 32) for name in names})


def test_loop_stacks_a_batch_of_one(randn):
    """A stacked row may have an axis of size 1."""
    proto = parsed("""g (int64 n, float[1,16] x) => (float[?,1,16] y) <bool on = {1}> {
      last, y = Loop(n, on, x) <body = step (int64 i, bool go, float[1,16] h)
          => (bool again, float[1,16] next, float[1,16] row) {
        again = Identity(go)  m = MatMul(h, w)  next = Tanh(m)  row = Identity(next)
      }>
    }""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(randn(16, 16) / 4, "w"))
    check_model(proto, [np.array(3), randn(1, 16)])


def test_loop_with_three_dynamic_states(randn):
    text = """g (int64 n, float[p,q,r] x, float[1,1,?] k) => (float[?,?,?] y) {
      on = Constant<value = bool {1}>()
      y, u, v, rows = Loop(n, on, x, x, x) <
          body = step (int64 i, bool go, float[?,?,?] a, float[?,?,?] b, float[?,?,?] c)
          => (bool again, float[?,?,?] a2, float[?,?,?] b2, float[?,?,?] c2, float[?,?,?] row) {
        again = Identity(go)  d = Sub(a, k)  b2 = Sub(d, b)  a2 = Tanh(b2)  c2 = Tanh(d)
        row = Transpose<perm = [2, 0, 1]>(b)
      }>
    }"""
    check_text(text, 2, randn(4, 2, 5), randn(1, 1, 5))


def test_control_flow_without_a_fixed_point(randn):
    """Nested loops may swap tensors whose sizes come from a branch."""
    text = """g (float[p,q,2] x, int64[1] from, int64[1] to, bool[1] flip, int64 n, float[1] k)
        => (float[?,?,?] y)
        <int64[1] two = {2}, int64[1] one = {1}, int64 three = {3}, bool on = {1},
         int64[3] starts = {8, -7, 0}, int64[3] axes = {0, 1, 2}, int64[3] steps = {-1, 1, 1},
         int64[3] ends = {-4611686018427387904, 4611686018427387904, 2}> {
      part = Slice(x, from, to, two, two)
      first = If(flip) <
        then_branch = yes () => (float[?,?,?] t) { t = Slice(part, starts, ends, axes, steps) },
        else_branch = no () => (float[?,?,?] e) { s = ReduceSum(part, two)  e = Add(s, part) }>
      y = Loop(n, on, first) <
          body = outer (int64 i, bool go, float[?,?,?] h) => (bool again, float[?,?,?] h2) {
        u, v, rows = Loop(three, on, h, h) <
            body = inner (int64 j, bool go2, float[?,?,?] a, float[?,?,?] b)
            => (bool again2, float[?,?,?] a2, float[?,?,?] b2, float[?,?] row) {
          again2 = Identity(go2)  a2 = Identity(b)  b2 = Identity(a)
          m = MatMul(a, k)  row = ReduceSum(m, one)
        }>
        again = Identity(go)  step = Cast<to = 1>(i)  h2 = Add(u, step)
      }>
    }"""
    check_text(text, randn(7, 16, 2), i64(1), i64(7), [False], 1, np.float32([-0.3]))


def test_loop_grows_along_alternate_axes(randn):
    text = """g (float[p,q] x, float[r,s] z, int64 n) => (float[?,?] y, float[?,?] w)
        <bool on = {1}, int64 two = {2}> {
      y, w = Loop(n, on, x, z) <body = step (int64 i, bool go, float[?,?] a, float[?,?] b)
          => (bool again, float[?,?] a2, float[?,?] b2) {
        again = Identity(go)  m = Mod(i, two)  odd = Cast<to = 9>(m)  b2 = Concat<axis = 0>(b, b)
        a2 = If(odd) <then_branch = yes () => (float[?,?] t) { t = Concat<axis = 0>(a, a) },
                      else_branch = no () => (float[?,?] e) { e = Concat<axis = 1>(a, a) }>
      }>
    }"""
    check_text(text, randn(2, 3), randn(4, 5), 3)


def test_if_untaken_branch_does_not_fit(randn):
    """There is a branch for each sample rate. At this length, only one of them is valid."""

    def branch(n, stride):
        return f"""rate{n} () => (float[n,3] y{n}) {{
          c{n} = Conv<strides = [{stride}]>(x, w)
          length{n} = Shape<start = 2>(c{n})  is_one{n} = Equal(length{n}, one)
          s{n} = If(is_one{n}) <then_branch = yes () => (a{n}) {{ a{n} = Squeeze(c{n}, last) }},
                                else_branch = no () => (b{n}) {{ b{n} = Identity(c{n}) }}>
          y{n} = Gemm(s{n}, u)
        }}"""

    proto = parsed(f"""g (float[n,2,t] x, int64 rate) => (float[n,3] y)
        <int64[1] one = {{1}}, int64[1] last = {{2}}, int64 high = {{16000}}> {{
      is_high = Equal(rate, high)
      y = If(is_high) <then_branch = {branch(1, 8)}, else_branch = {branch(2, 4)}>
    }}""")
    weights = [(randn(16, 2, 8), "w"), (randn(16, 3), "u")]
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(*pair) for pair in weights)
    x, high = randn(2, 2, 12), np.array(16000)
    compiled = torchlin.compile(proto, (x, high), threads=1)
    assert_same(compiled(x, high), reference(proto, [x, high]))
    with pytest.raises(RunError, match=r"branch that is taken is not valid: .*onnx\.Gemm"):
        compiled(x, np.array(8000))
