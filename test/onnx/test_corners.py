"""Small ONNX models at corners where lowerings tend to go wrong.

Each is compared with ONNX Runtime, whose graph optimizations are off.
"""

from collections.abc import Callable

import numpy as np
import pytest

import onnx
from onnx import helper, numpy_helper
from support.with_onnx import check_model, node

Case = tuple[onnx.ModelProto, list[np.ndarray]]
CASES: dict[str, Callable[[], Case]] = {}


def case(make: Callable[[np.random.Generator], Case]) -> None:
    """Registers ``make`` under its own name, with a freshly seeded generator."""
    CASES[make.__name__] = lambda: make(np.random.default_rng(0))


def build(nodes, inputs, constants=None, *, outputs="y", shapes=None, types=None, opset=21) -> Case:
    """Build a case.

    ``shapes`` gives symbolic shapes to inputs. ``types`` gives ``(dtype, shape)`` to
    outputs that shape inference cannot type.
    """

    def info(name, dtype, shape):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, element, shape)

    shapes, types = shapes or {}, types or {}
    graph = helper.make_graph(
        nodes,
        "main",
        [info(name, a.dtype, shapes.get(name, a.shape)) for name, a in inputs.items()],
        [
            info(name, *types[name]) if name in types else helper.make_empty_tensor_value_info(name)
            for name in outputs.split()
        ],
        [numpy_helper.from_array(np.asarray(a), name) for name, a in (constants or {}).items()],
    )
    imports = [helper.make_opsetid("", opset)]
    imports += [helper.make_opsetid(domain, 1) for domain in {n.domain for n in nodes} - {""}]
    model = helper.make_model(graph, opset_imports=imports, ir_version=10)
    model = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
    onnx.checker.check_model(model)
    return model, list(inputs.values())


def randn(rng, *shape) -> np.ndarray:
    return rng.standard_normal(shape, dtype=np.float32)


def randint(rng, dtype, *shape) -> np.ndarray:
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype=dtype, endpoint=True)


def f32(*values) -> np.ndarray:
    return np.array(values, np.float32)


def i64(*values) -> np.ndarray:
    return np.array(values, np.int64)


# Pooling


@case
def average_pool_ceil_counts_pad(rng):
    """Windows that overhang the padding count the padding but not the overhang."""
    pool = node(
        "AveragePool",
        "x",
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1, 1, 1, 1],
        ceil_mode=1,
        count_include_pad=1,
    )
    return build([pool], {"x": randn(rng, 1, 2, 6, 10)})


@case
def average_pool_trailing_pads(rng):
    """Padding only at the end of each axis, left out of the divisor."""
    pool = node("AveragePool", "x", kernel_shape=[3, 3], pads=[0, 0, 1, 2])
    return build([pool], {"x": randn(rng, 1, 2, 4, 5)})


@case
def average_pool_dilated_padded(rng):
    """Only dilated taps that land on real data count in the divisor."""
    pool = node("AveragePool", "x", kernel_shape=[3, 2], dilations=[3, 2], pads=[1, 1, 1, 1])
    return build([pool], {"x": randn(rng, 1, 2, 9, 6)})


@case
def average_pool3d_dilated_ceil(rng):
    """Three spatial axes with dilation and ceil_mode."""
    pool = node(
        "AveragePool",
        "x",
        kernel_shape=[2, 2, 3],
        dilations=[2, 2, 2],
        strides=[2, 3, 2],
        ceil_mode=1,
    )
    return build([pool], {"x": randn(rng, 1, 1, 6, 7, 8)})


@case
def max_pool_ceil_drops_last_window(rng):
    """A ceil_mode window that would start inside the trailing padding is dropped."""
    pool = node("MaxPool", "x", kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1)
    return build([pool], {"x": randn(rng, 1, 2, 5, 9)}, opset=22)


@case
def max_pool_ceil_drops_last_window_opset21(rng):
    """The same at an opset whose shape inference still counts the dropped window."""
    pool = node("MaxPool", "x", kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1)
    return build([pool], {"x": randn(rng, 1, 2, 5, 9)})


@case
def max_pool_indices_multichannel(rng):
    """Indices count over the whole tensor, batch and channel included."""
    pool = node("MaxPool", "x", "y i", kernel_shape=[2, 2], strides=[2, 2])
    return build([pool], {"x": randn(rng, 2, 3, 4, 6)}, outputs="y i", shapes={"x": ["n", 3, 4, 6]})


# Convolution


@case
def conv_asymmetric_pads(rng):
    """A different amount of padding on each of the four sides."""
    return build(
        [node("Conv", "x w", pads=[0, 1, 2, 3], strides=[2, 1])],
        {"x": randn(rng, 1, 2, 6, 5)},
        {"w": randn(rng, 3, 2, 3, 3)},
    )


@case
def conv_depthwise_large_kernel(rng):
    """A padded 7x7 depthwise convolution with bias."""
    return build(
        [node("Conv", "x w b", group=8, pads=[3, 3, 3, 3])],
        {"x": randn(rng, 1, 8, 28, 28)},
        {"w": randn(rng, 8, 1, 7, 7), "b": randn(rng, 8)},
    )


@case
def conv_transpose_asymmetric_pads(rng):
    """A transposed convolution cropped by a different amount on each side."""
    return build(
        [node("ConvTranspose", "x w", strides=[2, 2], pads=[1, 0, 0, 2])],
        {"x": randn(rng, 1, 2, 4, 3)},
        {"w": randn(rng, 2, 3, 3, 3)},
    )


# Quantization


@case
def matmul_integer_zero_points(rng):
    """uint8 operands with zero points above 127."""
    return build(
        [node("MatMulInteger", "a b az bz")],
        {"a": randint(rng, np.uint8, 3, 6), "b": randint(rng, np.uint8, 6, 4)},
        {"az": np.uint8(130), "bz": np.uint8(201)},
    )


@case
def qlinear_matmul_saturates(rng):
    """int8 results round to nearest and saturate at both ends."""
    return build(
        [node("QLinearMatMul", "a as az b bs bz ys yz")],
        {"a": randint(rng, np.int8, 4, 6), "b": randint(rng, np.int8, 6, 5)},
        {
            "as": np.float32(0.02),
            "az": np.int8(-9),
            "bs": np.float32(0.03),
            "bz": np.int8(4),
            "ys": np.float32(0.07),
            "yz": np.int8(11),
        },
    )


@case
def qlinear_conv_per_channel(rng):
    """uint8 input, per-channel int8 weights, a bias, and padding at the zero point."""
    return build(
        [node("QLinearConv", "x xs xz w ws wz ys yz b", pads=[1, 1, 1, 1])],
        {"x": randint(rng, np.uint8, 1, 2, 5, 5)},
        {
            "xs": np.float32(0.02),
            "xz": np.uint8(150),
            "w": randint(rng, np.int8, 3, 2, 3, 3) // 2,
            "ws": f32(0.01, 0.02, 0.005),
            "wz": np.zeros(3, np.int8),
            "ys": np.float32(0.09),
            "yz": np.uint8(120),
            "b": np.array([900, -400, 50], np.int32),
        },
    )


@case
def conv_integer_3d_grouped(rng):
    """Quantized grouped convolution with three spatial axes."""
    return build(
        [node("ConvInteger", "x w xz", group=2)],
        {"x": randint(rng, np.uint8, 1, 4, 3, 4, 4)},
        {"w": randint(rng, np.uint8, 4, 2, 2, 2, 2), "xz": np.uint8(140)},
    )


@case
def qdq_conv_bias_own_scale(rng):
    """A bias whose scale is not the product of the input and weight scales."""
    nodes = [
        node("QuantizeLinear", "x xs z", "xq"),
        node("DequantizeLinear", "xq xs z", "xd"),
        node("DequantizeLinear", "w ws z", "wd"),
        node("DequantizeLinear", "b bs z", "bd"),
        node("Conv", "xd wd bd"),
    ]
    return build(
        nodes,
        {"x": 4 * randn(rng, 1, 2, 5, 5)},
        {
            "xs": np.float32(0.5),
            "ws": np.float32(0.25),
            "bs": np.float32(2**-6),
            "z": np.int8(0),
            "w": randint(rng, np.int8, 3, 2, 3, 3) // 16,
            "b": np.array([3, -21, 77], np.int8),
        },
    )


@case
def quantize_ties_and_saturation(rng):
    """Halves round to even before an odd zero point is added; large values saturate."""
    return build(
        [node("QuantizeLinear", "x s z")],
        {"x": f32(0.25, 0.75, 1.25, -0.25, -0.75, 1e4, -1e4)},
        {"s": np.float32(0.5), "z": np.int8(3)},
    )


@case
def dynamic_quantize_linear(rng):
    """Scale and zero point computed from mostly negative data, so the zero point exceeds 127."""
    return build(
        [node("DynamicQuantizeLinear", "x", "y s z")], {"x": randn(rng, 3, 5) - 1}, outputs="y s z"
    )


@case
def qlinear_global_average_pool(rng):
    """The quantized mean operator that ONNX Runtime's quantizer emits."""
    pool = node("QLinearGlobalAveragePool", "x xs xz ys yz", domain="com.microsoft")
    return build(
        [pool],
        {"x": randint(rng, np.uint8, 2, 4, 5, 5)},
        {"xs": np.float32(0.05), "xz": np.uint8(131), "ys": np.float32(0.013), "yz": np.uint8(140)},
        types={"y": (np.uint8, [2, 4, 1, 1])},
    )


@case
def qlinear_add_untyped_result(rng):
    """A contrib operator in mid-graph, whose result ONNX shape inference cannot type."""
    nodes = [
        node("QLinearAdd", "a s z b s z ys z", "q", domain="com.microsoft"),
        node("DequantizeLinear", "q ys z"),
    ]
    return build(
        nodes,
        {"a": randint(rng, np.int8, 2, 6), "b": randint(rng, np.int8, 2, 6)},
        {"s": np.float32(0.02), "z": np.int8(-5), "ys": np.float32(0.037)},
        types={"y": (np.float32, [2, 6])},
    )


# Reductions


@case
def reduce_sum_noop(rng):
    """No axes with noop_with_empty_axes returns the input."""
    return build([node("ReduceSum", "x", noop_with_empty_axes=1)], {"x": randn(rng, 2, 3)})


@case
def reduce_over_empty_axis(rng):
    """Max and sum over a zero-length axis give -inf and zero."""
    nodes = [node("ReduceMax", "x axes"), node("ReduceSum", "x axes", "s")]
    return build(nodes, {"x": randn(rng, 2, 0, 3)}, {"axes": i64(1)}, outputs="y s")


@case
def reduce_sum_runtime_axes(rng):
    """The axes arrive as a graph input."""
    return build(
        [node("ReduceSum", "x axes")],
        {"x": randn(rng, 2, 3, 4), "axes": i64(-2)},
        types={"y": (np.float32, ["a", "b", "c"])},
    )


@case
def reduce_max_leading_nan(rng):
    """A row that starts with NaN reduces to NaN."""
    return build(
        [node("ReduceMax", "x axes", keepdims=0)],
        {"x": f32([np.nan, 1, 2], [3, 5, 4])},
        {"axes": i64(1)},
    )


# Resize


def resize(x, *, scales=None, sizes=None, **attributes) -> Case:
    if sizes is None:
        return build([node("Resize", "x _ s", **attributes)], {"x": x}, {"s": f32(*scales)})
    return build([node("Resize", "x _ _ s", **attributes)], {"x": x}, {"s": i64(*sizes)})


@case
def resize_nearest_asymmetric(rng):
    """The last source coordinate rounds past the end and must be clamped."""
    return resize(
        randn(rng, 1, 2, 3, 5), scales=(1, 1, 3, 3), coordinate_transformation_mode="asymmetric"
    )


@case
def resize_linear_fractional_scale(rng):
    """Weights follow the given scale, not the rounded size ratio."""
    return resize(randn(rng, 1, 2, 5, 7), scales=(1, 1, 1.7, 0.6), mode="linear")


@case
def resize_nearest_3d(rng):
    """Nearest-neighbour resizing of a volume."""
    return resize(
        randn(rng, 1, 2, 2, 3, 4),
        sizes=(1, 2, 4, 6, 8),
        nearest_mode="floor",
        coordinate_transformation_mode="asymmetric",
    )


@case
def resize_linear_antialias(rng):
    """Downscaling with an antialiasing filter."""
    return resize(randn(rng, 1, 2, 8, 12), sizes=(1, 2, 3, 5), mode="linear", antialias=1)


# Broadcasts and views with dynamic sizes


@case
def add_dynamic_axis_of_size_one(rng):
    """A dynamic axis that is 1 at run time broadcasts."""
    return build(
        [node("Add", "a b")], {"a": randn(rng, 4, 3), "b": randn(rng, 1, 3)}, shapes={"b": ["n", 3]}
    )


@case
def reshape_merges_dynamic_axes(rng):
    """Two dynamic axes merge through a -1."""
    return build(
        [node("Reshape", "x shape")],
        {"x": randn(rng, 3, 4, 6)},
        {"shape": i64(-1, 6)},
        shapes={"x": ["a", "b", 6]},
    )


@case
def reshape_splits_heads_dynamic(rng):
    """[length, batch, 8] to [length, batch * 2, 4] and back to rows, as attention layers do."""
    nodes = [
        node("Shape", "x", "length", end=1),
        node("Shape", "x", "batch", start=1, end=2),
        node("Mul", "batch two", "heads"),
        node("Concat", "length heads four", "split", axis=0),
        node("Reshape", "x split", "h"),
        node("Softmax", "h", "p"),
        node("Mul", "length batch", "rows"),
        node("Concat", "rows eight", "merged", axis=0),
        node("Reshape", "p merged"),
    ]
    return build(
        nodes,
        {"x": randn(rng, 5, 3, 8)},
        {"two": i64(2), "four": i64(4), "eight": i64(8)},
        shapes={"x": ["length", "batch", 8]},
        types={"y": (np.float32, ["rows", 8])},
    )


# Indexing and scatter


@case
def slice_negative_step(rng):
    """A backward slice that covers only part of the axis."""
    return build(
        [node("Slice", "x starts ends axes steps")],
        {"x": randn(rng, 2, 12)},
        {"starts": i64(10), "ends": i64(2), "axes": i64(1), "steps": i64(-3)},
    )


@case
def pad_wraps_by_runtime_amounts(rng):
    """The index is ``i - n * (i // n)``, which the vectorizer takes for ``i``."""
    return build(
        [node("Pad", "x pads", mode="wrap")],
        {"x": randn(rng, 2, 5), "pads": i64(0, 3, 1, 20)},
        types={"y": (np.float32, ["a", "b"])},
    )


@case
def scatter_nd_unit_axis(rng):
    """Index pairs, one negative, select rows of a tensor with a unit axis."""
    return build(
        [node("ScatterND", "x i u")],
        {"x": randn(rng, 4, 1, 3), "i": i64([[2, 0]], [[-1, 0]]), "u": randn(rng, 2, 1, 3)},
    )


@case
def scatter_elements_add_dynamic(rng):
    """A dynamic number of updates accumulates into repeated positions."""
    return build(
        [node("ScatterElements", "x i u", reduction="add")],
        {"x": randn(rng, 5), "i": i64(1, 3, 1, -1), "u": randn(rng, 4)},
        shapes={"i": ["n"], "u": ["n"]},
    )


@case
def gather_opset12(rng):
    """An embedding look-up with dynamic indices at an old opset."""
    return build(
        [node("Gather", "table i")],
        {"i": i64([0, 5, 2], [-1, 1, 1])},
        {"table": randn(rng, 6, 4)},
        shapes={"i": ["a", "b"]},
        opset=12,
    )


# Types


@case
def div_integer_truncates(rng):
    """Integer division rounds toward zero and is exact for large values."""
    return build([node("Div", "a b")], {"a": i64(-9, 9, 5, 2**60 + 1), "b": i64(2, -4, 5, 3)})


@case
def sub_of_shifted_self(rng):
    """x - (x + c) on a one-element tensor keeps its sign."""
    return build([node("Add", "x c", "t"), node("Sub", "x t")], {"x": f32(3)}, {"c": np.float32(2)})


# Attention


@case
def attention_causal_grouped_query(rng):
    """The opset 23 Attention operator with fewer key heads than query heads."""
    return build(
        [node("Attention", "q k v", is_causal=1)],
        {"q": randn(rng, 1, 4, 3, 8), "k": randn(rng, 1, 2, 3, 8), "v": randn(rng, 1, 2, 3, 8)},
        opset=23,
    )


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    check_model(*CASES[name]())
