"""Quantized ONNX models against ONNX Runtime: QDQ form, operator form, and the conversions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

import torchlin
from onnx import TensorProto
from support.quantized import accumulators, assert_within_one_step, full_range
from support.with_onnx import assert_same, model, node, reference

I8, U8, F32 = np.int8, np.uint8, np.float32
MS = {"domain": "com.microsoft"}


class Graph:
    """Builds a model from many small cases, so that they share one run of the compiler."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.outputs = [], {}, {}, []

    def _name(self):
        return f"v{len(self.nodes) + len(self.inputs) + len(self.constants)}"

    def input(self, array):
        self.inputs[name := self._name()] = np.asarray(array)
        return name

    def constant(self, array):
        self.constants[name := self._name()] = np.asarray(array)
        return name

    def op(self, kind, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(node(kind, " ".join(names), name := self._name(), **attributes))
        return name

    def ints(self, dtype, *shape):
        return self.input(full_range(self.rng, dtype, *shape))

    def activation(self, zero, *shape, scale=0.02):
        return self.op("DequantizeLinear", self.ints(zero.dtype, *shape), F32(scale), zero)

    def weight(self, dtype, *shape, axis=None, symmetric=False):
        each = () if axis is None else (shape[axis],)
        scale = self.rng.uniform(0.005, 0.01, each).astype(F32)
        zero = np.zeros(each, dtype) if symmetric else full_range(self.rng, dtype, *each)
        ints = full_range(self.rng, dtype, *shape)
        return self.op("DequantizeLinear", ints, scale, zero, axis=axis or 0)

    def output(self, value, scale=None, zero=None):
        self.outputs.append(
            value if scale is None else self.op("QuantizeLinear", value, F32(scale), zero)
        )

    def proto(self, **options):
        outputs = " ".join(self.outputs)
        return model(self.nodes, self.inputs, self.constants, outputs=outputs, **options)

    def check(self, integers=True, share=0.03, **options):
        proto, inputs = self.proto(**options), list(self.inputs.values())
        if integers:
            assert "f32" not in accumulators(torchlin.lower(proto))
        got = torchlin.compile(proto, threads=1)(*inputs)
        assert_within_one_step(got, reference(proto, inputs), share)


@given(st.data())
def test_convolution_runs_in_integers(data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    g, rank = Graph(pick(*range(100))), pick(2, 1, 3)
    groups, depth, each = pick((1, 5, 7), (3, 2, 2), (4, 1, 1), (2, 1, 3), (1, 16, 20))
    kernel = [pick(3, 1, 2) for _ in range(rank)]
    zero = full_range(g.rng, pick(I8, U8))
    x = g.activation(zero, pick(1, 2), groups * depth, *(pick(6, 5, 9) for _ in range(rank)))
    shape = groups * each, depth, *kernel
    w = g.weight(pick(I8, U8), *shape, axis=pick(0, None), symmetric=pick(False, True))
    y = g.op(
        "Conv", x, w, g.rng.normal(size=groups * each).astype(F32), group=groups,
        strides=[pick(1, 2) for _ in kernel], dilations=[pick(1, 2) for _ in kernel],
        pads=[pick(1, 0, 2) for _ in kernel * 2],
    )  # fmt: skip
    g.output(g.op("Relu", y) if pick(False, True) else y, 0.3, full_range(g.rng, pick(I8, U8)))
    g.check()


def test_biases():
    """A bias of the sums' scale, of its own, in int8, and one that would overflow the sums."""
    g = Graph()
    x = g.activation(U8(131), 1, 3, 6, 6, scale=0.02)
    w = g.op("DequantizeLinear", full_range(g.rng, I8, 4, 3, 3, 3), F32(0.01))
    for ints, scale, step in (
        (np.array([900, -4000, 50, 0], np.int32), F32(0.02) * F32(0.01), 0.1),
        (np.array([900, -4000, 50, 0], np.int32), F32(0.00137), 0.1),
        (np.array([100, -100, 5, 0], I8), F32(0.05), 0.1),
        (np.array([2**31 - 1, -(2**31), 7, 2**30], np.int32), F32(0.02) * F32(0.01), 4000),
    ):
        g.output(g.op("Conv", x, w, g.op("DequantizeLinear", ints, scale)), step, I8(3))
    g.check()


def test_matrix_products():
    g = Graph()
    a, rows = g.activation(U8(140), 2, 5, 24), g.activation(I8(-3), 6, 24)
    g.output(g.op("MatMul", a, g.weight(I8, 24, 7, axis=1, symmetric=True)), 0.1, U8(128))
    g.output(g.op("MatMul", a, g.weight(U8, 24, 7, axis=1)), 0.2, I8(0))
    g.output(g.op("MatMul", a, g.op("Transpose", g.weight(I8, 7, 24, axis=0))))
    g.output(g.op("MatMul", a, g.activation(I8(9), 2, 24, 3)), 0.3, I8(-7))
    bias = g.rng.normal(size=7).astype(F32)
    w = g.weight(I8, 7, 24, axis=0)
    g.output(g.op("Gemm", rows, w, bias, transB=1, alpha=0.5, beta=2.0), 0.1, I8(5))
    g.check()


def test_sums_that_would_overflow_are_not_made_in_32_bits():
    g, depth = Graph(), 40_000
    a = g.op("DequantizeLinear", g.input(np.full((1, depth), 255, U8)), F32(2**-8), U8(0))
    b = g.op("DequantizeLinear", np.full((depth, 2), -128, I8), F32(2**-8), I8(127))
    g.output(g.op("MatMul", a, b), 400, I8(0))
    g.check(integers=False)


def test_elementwise_pooling_and_movement():
    g = Graph()
    a, b = g.activation(U8(100), 2, 4, 7, 7), g.activation(I8(-20), 2, 4, 7, 7, scale=0.0313)
    g.output(g.op("Relu", g.op("Add", a, b)), 0.0171, U8(3))
    g.output(g.op("Clip", g.op("Sub", a, b), F32(-1.03), F32(2.5)), 0.0171, I8(-9))
    g.output(g.op("Add", a, g.activation(I8(5), 4, 1, 1)), 0.0377, I8(0))
    g.output(g.op("Mul", a, F32(-0.7)), 0.0171, I8(0))
    g.output(g.op("Concat", a, b, g.op("Relu", a), axis=1), 0.0291, U8(120))
    g.output(g.op("Concat", a, a, axis=-1), 0.02, U8(100))
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 0]}
    g.output(g.op("MaxPool", a, ceil_mode=1, **window), 0.02, U8(100))
    g.output(g.op("MaxPool", b, **window), 0.0473, U8(100))
    g.output(g.op("AveragePool", a, count_include_pad=1, **window), 0.0131, I8(0))
    g.output(g.op("AveragePool", b, **window), 0.0131, I8(0))
    g.output(g.op("GlobalAveragePool", a), 0.0071, U8(7))
    g.output(g.op("GlobalMaxPool", b), 0.0313, I8(-20))
    g.output(g.op("ReduceMean", b, np.array([0, -1]), keepdims=0), 0.0131, I8(0))
    g.output(g.op("Gather", g.op("Transpose", a), np.array([2, -1])), 0.0231, U8(90))
    g.check()


@pytest.mark.full
def test_what_does_not_fuse_is_still_right():
    g = Graph()
    x = g.activation(I8(4), 1, 4, 5, 5)
    scales, zeros = F32([0.01, 0.02, 0.03, 0.04]), I8([1, -2, 3, 0])
    by_channel = g.op("DequantizeLinear", g.ints(I8, 1, 4, 5, 5), scales, zeros)
    g.output(g.op("Conv", by_channel, g.weight(I8, 3, 4, 2, 2)), 0.2, I8(0))
    g.output(g.op("Conv", x, g.weight(I8, 3, 4, 2, 2, axis=1)), 0.2, I8(0))
    g.output(g.op("ConvTranspose", x, g.weight(I8, 4, 3, 3, 3), strides=[2, 2]), 0.2, I8(0))
    g.output(g.op("MatMul", x, g.weight(I8, 5, 3, axis=0)), 0.1, I8(0))
    g.output(g.op("Flatten", by_channel), 0.0371, I8(0))
    g.output(g.op("ReduceMean", by_channel, np.array([1])), 0.0131, I8(0))
    g.output(g.op("Add", g.op("Relu", x), g.op("Add", x, by_channel)), 0.0713, I8(0))
    flipped = g.activation(I8(4), 1, 4, 5, 5, scale=-0.02)
    g.output(g.op("MaxPool", flipped, kernel_shape=[2, 2]), 0.0231, I8(0))
    g.output(g.op("Tanh", x), 0.01, I8(0))
    g.check(integers=False)


@pytest.mark.full
def test_dynamic_sizes():
    g = Graph()
    x = g.activation(U8(120), 2, 3, 8, 9)
    y = g.op("Conv", x, g.weight(I8, 4, 3, 3, 3, axis=0), pads=[1, 1, 1, 1])
    g.output(y, 0.2, U8(128))
    g.output(g.op("GlobalAveragePool", x), 0.0031, U8(128))
    g.check(shapes={"v0": ["n", 3, "h", "w"]})


def test_integer_operators_are_exact():
    g = Graph()
    a, x = g.ints(U8, 2, 5, 33), g.ints(U8, 1, 4, 6, 5)
    g.output(g.op("MatMulInteger", a, full_range(g.rng, U8, 33, 4), U8(130), U8([1, 200, 128, 0])))
    g.output(g.op("MatMulInteger", a, g.ints(U8, 33, 4), g.ints(U8), g.ints(U8)))
    g.output(g.op("MatMulInteger", g.ints(U8, 33), g.ints(U8, 33, 4)))
    w = full_range(g.rng, U8, 6, 2, 3, 3)
    g.output(g.op("ConvInteger", x, w, U8(201), U8(77), group=2, pads=[1, 0, 2, 1]))
    g.output(g.op("ConvInteger", x, g.ints(U8, 2, 4, 2, 2), g.ints(U8), g.ints(U8), pads=[1] * 4))
    g.check()


def test_zero_points_per_row_and_per_filter():
    """ONNX Runtime has neither, so the reference is NumPy."""
    g = Graph()
    a, b, rows = (full_range(g.rng, I8, *shape) for shape in ((4, 4), (4, 3), (4,)))
    g.output(g.op("MatMulInteger", g.input(a), b, rows, I8(-5)))
    g.output(g.op("ConvInteger", g.input(b[None]), a[..., None], I8(-5), rows))
    left, right = a.astype(np.int32) - rows[:, None], b.astype(np.int32) + 5
    got = torchlin.compile(g.proto(), threads=1)(a, b[None])
    assert_same(got, [left @ right, (left @ right)[None]])


def test_operator_form():
    g = Graph()
    x, other = [(g.ints(U8, 2, 4, 6, 6), F32(s), U8(z)) for s, z in ((0.02, 131), (0.031, 90))]
    y, unit = (F32(0.0371), U8(120)), (F32(1 / 256), U8(0))
    w = full_range(g.rng, I8, 3, 4, 3, 3) // 2, F32([0.001, 0.002, 0.0005]), np.zeros(3, I8)
    bias = np.array([9000, -4000, 50], np.int32)
    g.output(g.op("QLinearConv", *x, *w, *y, bias, pads=[1, 1, 1, 1]))
    b = full_range(g.rng, U8, 6, 3), F32([0.01, 0.02, 0.005]), U8([128, 120, 140])
    g.output(g.op("QLinearMatMul", *x, *b, *y))
    rows = g.ints(U8, 6, 5), F32(0.01), U8(120)
    g.output(g.op("QGemm", *rows, *b, bias, *y, transA=1, alpha=0.5, **MS))
    g.output(g.op("QGemm", *rows, *b, bias, transA=1, **MS))
    g.output(g.op("QLinearAdd", *x, *other, *y, **MS))
    g.output(g.op("QLinearMul", *x, *other, *y, **MS))
    g.output(g.op("QLinearSigmoid", *x, *unit, **MS))
    g.output(g.op("QLinearLeakyRelu", *x, *y, alpha=0.1, **MS))
    g.output(g.op("QLinearConcat", *y, *x, *other, axis=2, **MS))
    g.output(g.op("QLinearWhere", g.input(g.rng.random((2, 4, 6, 6)) < 0.5), *x, *other, *y, **MS))
    for last in 0, 1:
        g.output(g.op("QLinearGlobalAveragePool", *x, *y, channels_last=last, **MS))
        window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "channels_last": last}
        g.output(g.op("QLinearAveragePool", *x, *y, **window, **MS))
    for opset in 11, 13:
        g.output(g.op("QLinearSoftmax", *x, *unit, axis=2, opset=opset, **MS))
    g.check(integers=False)


def test_dynamic_quantization():
    g = Graph()
    x, w = g.input(g.rng.normal(size=(2, 3, 16)).astype(F32)), full_range(g.rng, U8, 16, 5)
    for name, source in ("a", x), ("b", g.input(np.zeros(4, F32))), ("c", g.input(F32([1, 2, 7]))):
        g.nodes.append(node("DynamicQuantizeLinear", source, f"{name} {name}s {name}z"))
        g.outputs += [name, f"{name}s", f"{name}z"]
    g.output(g.op("MatMulIntegerToFloat", "a", w, "as", F32(0.01), "az", U8(125), **MS))
    g.output(g.op("DynamicQuantizeMatMul", x, w, F32(0.01), U8(125), F32(range(5)), **MS))
    g.check(integers=False, share=0)


def test_ties_saturation_axes_and_blocks():
    """Exact, and the same whether the operands are constants or inputs."""
    g = Graph()
    x = (g.rng.integers(-600, 600, (3, 70)) / 4).astype(F32)
    x[0, :5] = np.inf, -np.inf, 1e30, -1e30, np.nan
    blocks = (2.0 ** g.rng.integers(-2, 2, (3, 5))).astype(F32)
    for place in g.input, g.constant:
        for dtype in I8, U8, np.int16, np.uint16:
            cases = [
                (F32(0.5), dtype(3), {}),
                (F32([0.5, 1, 0.25]), np.array([1, 2, 3], dtype), {"axis": -2}),
                (blocks, full_range(g.rng, dtype, 3, 5), {"axis": 1, "block_size": 16}),
                (blocks, full_range(g.rng, dtype, 3, 5), {"axis": 1, "block_size": 14}),
            ]
            for scale, zero, options in cases[:: 1 if dtype is I8 else 2]:
                ints = g.op("QuantizeLinear", place(x), place(scale), place(zero), **options)
                g.output(ints)
                g.output(g.op("DequantizeLinear", ints, place(scale), place(zero), **options))
    proto = g.proto()
    tame = np.nan_to_num(x.clip(-1e6, 1e6), nan=-1e6)  # The evaluator overflows on the others.
    feeds, g.constants = (
        {name: tame if a is x else a for name, a in each.items()}
        for each in (g.inputs, g.constants)
    )
    expected = ReferenceEvaluator(g.proto()).run(None, feeds)
    assert_same(torchlin.compile(proto, threads=1)(*g.inputs.values()), expected, 0, 0)


@pytest.mark.parametrize(
    ("scale", "options", "reason"),
    [
        (F32([1, 2]), {}, "the parameters and the size of axis 1 differ"),
        (np.ones((2, 3), F32), {"block_size": 2}, "one value for each block of 2"),
        (F32(1), {"output_dtype": TensorProto.INT64}, "not a quantized type"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(scale, options, reason):
    g = Graph()
    g.output(g.op("QuantizeLinear", g.input(np.zeros((2, 3), F32)), scale, **options))
    with pytest.raises(torchlin.TorchlinError, match=reason):
        torchlin.lower(g.proto())
