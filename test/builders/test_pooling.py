import copy
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.export import Dim

import torchlin
from support import with_onnx
from support.windows import Graph, geometries, onnx_reference, randn
from support.with_torch import assert_same, check

full = pytest.mark.full
RANKS = [pytest.param(1, marks=full), 2, pytest.param(3, marks=full)]
FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


def functional(name, rank):
    return getattr(F, f"{name}{rank}d")


def image(draw, sizes, dtype=torch.float32):
    """An input, batched or not, with many equal cells; and which of its axes are dynamic."""
    shape = [*draw(st.sampled_from([[2, 3], [3], [1, 2]])), *sizes]
    x = (torch.from_numpy(randn(*shape)) * 3).round().to(torch.int64).to(dtype)
    dynamic = draw(st.booleans())
    return x, [dict.fromkeys(range(x.dim()), Dim.AUTO)] if dynamic else None


@pytest.mark.parametrize("rank", RANKS)
@given(data=st.data())
def test_torch_pools(rank, data):
    draw = data.draw
    g, dtype = draw(geometries(rank)), draw(st.sampled_from(FLOATS))
    ceil_mode, count_pad = draw(st.booleans()), draw(st.booleans())
    divisor = [draw(st.sampled_from([None, None, 3, -2]))] if rank > 1 else []
    x, dynamic = image(draw, g.sizes, dtype)
    window = g.kernel, g.strides, g.before

    def pools(x):
        wide = x.float() if rank == 3 and dtype.itemsize == 2 else x  # Eager has no such kernel.
        return (
            functional("avg_pool", rank)(wide, *window, ceil_mode, count_pad, *divisor),
            functional("max_pool", rank)(x, *window, g.dilations, ceil_mode, return_indices=True),
        )

    check(pools, x, dynamic=dynamic)


@full
@pytest.mark.parametrize("rank", [1, 2, 3])
@given(data=st.data())
def test_torch_adaptive_pools(rank, data):
    draw = data.draw
    sizes = [draw(st.sampled_from([7, 6, 1, 2, 4, 9, 12])) for _ in range(rank)]
    counts = [draw(st.sampled_from([3, 1, 2, 5, 8])) for _ in range(rank)]
    x, dynamic = image(draw, sizes, draw(st.sampled_from([torch.float32, torch.float64])))

    def pools(x):
        maxima = functional("adaptive_max_pool", rank)(x, counts, return_indices=True)
        return functional("adaptive_avg_pool", rank)(x, counts), maxima

    check(pools, x, dynamic=dynamic)


@pytest.mark.parametrize("rank", RANKS)
@given(data=st.data())
def test_onnx_pools(rank, data):
    draw = data.draw
    g, graph = draw(geometries(rank, uneven=True)), Graph(draw(st.booleans()), opset=22)
    window = g.attributes | {"ceil_mode": draw(st.integers(0, 1))}
    if auto_pad := draw(st.sampled_from([None, None, "SAME_UPPER", "SAME_LOWER", "VALID"])):
        # ONNX Runtime pads wrongly for a dilation, or for a stride above the kernel.
        strides = list(map(min, g.strides, g.kernel))
        window = {"kernel_shape": g.kernel, "strides": strides, "auto_pad": auto_pad}
    x = graph.image((randn(2, 3, *g.sizes) * 3).round())
    graph.add("AveragePool", x, count_include_pad=draw(st.integers(0, 1)), **window)
    graph.add("MaxPool", x, results=2, storage_order=draw(st.integers(0, 1)), **window)
    graph.add("LpPool", x, p=draw(st.sampled_from([2, 1, 3])), **window)
    graph.check()


def test_same_padding_covers_the_dilated_kernel():
    graph, x = Graph(dynamic=True), randn(1, 2, 7, 6)
    window = {"kernel_shape": [3, 2], "dilations": [2, 3], "auto_pad": "SAME_LOWER"}
    graph.add("MaxPool", graph.image(x), **window)
    padded = F.pad(torch.from_numpy(x), [2, 1, 2, 2], value=-math.inf)
    graph.check(lambda *_: [F.max_pool2d(padded, [3, 2], 1, dilation=[2, 3]).numpy()])


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=full)])
def test_onnx_global_pools_unpool_and_response_norm(dynamic):
    graph = Graph(dynamic)
    x = graph.image(randn(2, 5, 4, 6))
    for op in "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool":
        graph.add(op, x)
    graph.add("LRN", x, size=3, alpha=0.5, beta=0.6, bias=2.0)
    window = {"kernel_shape": [2, 3], "strides": [2, 3]}
    graph.add("MaxUnpool", *graph.add("MaxPool", x, results=2, **window), **window)
    graph.check()


def test_response_norm_of_an_even_size():
    graph = Graph()
    graph.add("LRN", graph.image(randn(2, 5, 3)), size=4, alpha=0.5)
    graph.check(onnx_reference)


@pytest.mark.parametrize("dtype", [np.uint8, *(pytest.param(t, marks=full) for t in "bed")])
def test_onnx_max_pool_element_types(dtype):
    graph = Graph()
    x = graph.image((randn(1, 2, 5, 6) * 60).astype(np.int64).astype(dtype))
    graph.add("MaxPool", x, results=2, kernel_shape=[2, 3], pads=[1, 0, 1, 2])
    graph.check()


def test_integer_pools():
    values = (torch.from_numpy(randn(1, 2, 5, 6)) * 90).long()

    def pools(*inputs):
        maxima = [F.max_pool2d(x, 3, 2, 1, return_indices=True) for x in inputs]
        return maxima, F.avg_pool2d(inputs[-1], 3, 2, 1, count_include_pad=False)

    check(pools, *(values.to(dtype) for dtype in INTEGERS[:-1]), values * (2**53 + 1))


def test_maxima_keep_nan_and_infinity():
    x = torch.from_numpy(randn(1, 2, 6, 6))
    x[0, 0, :3, :3], x[0, 1, 1, 1], x[0, 1, 2, 2], x[0, 1, 5, 5] = (
        -math.inf,
        math.nan,
        math.nan,
        math.inf,
    )

    def pools(x):
        return F.max_pool2d(x, 3, 2, 1, return_indices=True), F.adaptive_max_pool2d(x, (4, 2), True)

    check(pools, x)


def test_half_averages_accumulate_in_f32():
    def pools(*inputs):
        return [(F.avg_pool2d(x, 24), F.adaptive_avg_pool2d(x, (1, 1))) for x in inputs]

    x = torch.full((1, 1, 24, 24), 301.0)
    check(pools, x.half(), x.bfloat16())


def test_empty_batch():
    def pools(x):
        maxima = F.max_pool2d(x, 2, return_indices=True)
        return maxima, F.avg_pool2d(x, 3, 2, 1, True), F.adaptive_avg_pool2d(x, (2, 3))

    check(pools, torch.empty(0, 2, 5, 4))


@full
def test_one_compile_serves_every_size():
    def pools(x):
        """No ceil mode here: for that, ``torch.export`` fixes whether a size is odd."""
        maxima = F.max_pool2d(x, 2, 2, 1, return_indices=True)
        return maxima, F.avg_pool2d(x, 3, 2, 1, False, False), F.adaptive_avg_pool2d(x, (3, 4))

    graph = Graph(dynamic=True, opset=22)
    x = graph.image(randn(1, 2, 8, 9))
    graph.add("AveragePool", x, kernel_shape=[3, 3], strides=[2, 3], pads=[1, 0, 0, 2], ceil_mode=1)
    from_onnx = graph.check()
    from_torch = check(pools, torch.randn(1, 2, 8, 9), dynamic=[{2: Dim.AUTO, 3: Dim.AUTO}])
    for size in range(4, 12):
        x = randn(1, 2, size, 16 - size)
        with_onnx.assert_same(from_onnx(x), with_onnx.reference(graph.model(), [x]))
        assert_same(from_torch(torch.from_numpy(x)), pools(torch.from_numpy(x)))


@pytest.mark.parametrize("opset", [21, pytest.param(17, marks=full)])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_lone_window_overhangs_by_less_than_a_stride(dynamic, opset):
    graph, window = Graph(dynamic, opset), {"kernel_shape": [7, 3], "strides": [7, 2]}
    x = graph.image(randn(1, 2, 5, 2))
    graph.add("AveragePool", x, **window)
    graph.add("AveragePool", x, count_include_pad=1, pads=[1, 0, 0, 0], **window)
    graph.add("MaxPool", x, results=2, **window)
    graph.add("LpPool", x, **window)
    compiled = graph.check()
    for shape in [(1, 2, 15, 6), (2, 2, 1, 9)] if dynamic else []:
        x = randn(*shape)
        with_onnx.assert_same(compiled(x), with_onnx.reference(graph.model(), [x]))


@pytest.mark.parametrize("dynamic", [False, True])
def test_work_follows_the_input_and_not_the_window(dynamic):
    """With its padding, each of these inputs would take terabytes."""
    n, graph = 2**20, Graph(dynamic)
    x = graph.image(randn(1, 3, 7, 6).round())
    for window in (
        {"strides": [n, n], "ceil_mode": 1},
        {"pads": [n // 2] * 4},
        {"strides": [n - 4, n - 2], "pads": [n - 2] * 4},
    ):
        graph.add("AveragePool", x, kernel_shape=[n, n], **window)
        graph.add("MaxPool", x, results=2, kernel_shape=[n, n], **window)

    def reference(proto, arrays):
        """A window of 64, which ONNX Runtime can afford, lies on the input in the same way."""
        small = copy.deepcopy(proto)
        for attribute in [a for node in small.graph.node for a in node.attribute if a.ints]:
            attribute.ints[:] = [32 if i == n // 2 else i - n + 64 for i in attribute.ints]
        return with_onnx.reference(small, arrays)

    graph.check(reference)


def test_clipped_windows_with_dilation():
    graph = Graph(opset=22)
    x = graph.image(randn(1, 2, 4, 3).round())
    window = {"kernel_shape": [5, 9], "dilations": [3, 2], "pads": [4, 7, 4, 8]}
    window |= {"strides": [2, 1], "ceil_mode": 1}
    graph.add("AveragePool", x, **window)
    graph.add("MaxPool", x, results=2, **window)
    graph.check()


def test_window_larger_than_the_input_is_an_error():
    graph = Graph(dynamic=True)
    graph.add("MaxPool", graph.image(randn(1, 1, 4)), kernel_shape=[3])
    compiled = graph.check()
    with pytest.raises(torchlin.TorchlinError, match="window is larger"):
        compiled(randn(1, 1, 2))


@full
@pytest.mark.parametrize("rank", [2, 3])
def test_fractional_pool_and_unpool(rank):
    def pools(x, samples):
        pool = functional("fractional_max_pool", rank)
        kernel, counts = [2, 3, 2][:rank], [3, 4, 1][:rank]
        maxima = functional("max_pool", rank)(x, 2, return_indices=True)
        return (
            pool(x, kernel, counts, return_indices=True, _random_samples=samples),
            pool(x[1], kernel, counts, _random_samples=samples[1:]),
            functional("max_unpool", rank)(*maxima, 2, output_size=x.shape[2:]),
        )

    torch.manual_seed(0)
    check(pools, torch.randn(2, 3, *[8, 11, 4][:rank]), torch.rand(2, 3, rank))


def test_unpool_refuses_an_index_out_of_range():
    x, indices = torch.ones(1, 1, 1, 2), torch.tensor([[[[0, 7]]]])
    compiled = check(lambda x, indices: F.max_unpool2d(x, indices, 2), x, indices)
    with pytest.raises(torchlin.TorchlinError, match="out of range"):
        compiled(x, indices + 1)


@full
@pytest.mark.parametrize("rank", [2, 3])
@given(data=st.data())
def test_pool_gradients(rank, data):
    g = data.draw(geometries(rank, dilated=False))
    check_gradients(
        rank, g.sizes, [g.kernel, g.strides, g.before], *data.draw(st.tuples(*[st.booleans()] * 3))
    )


def test_pool_gradients_of_overlapping_windows():
    check_gradients(2, [6, 7], [[3, 3], [2, 1], [1, 1]], True, False, False)


def check_gradients(rank, sizes, window, ceil_mode, count_pad, dynamic):
    def backward(name):
        return getattr(torch.ops.aten, name.replace("#", f"{rank}d") + "_backward")

    def gradients(x, gradient, indices, small):
        return (
            backward("avg_pool#")(gradient, x, *window, ceil_mode, count_pad, None),
            backward("max_pool#_with_indices")(
                gradient, x, *window, [1] * rank, ceil_mode, indices
            ),
            backward("_adaptive_avg_pool#")(small, x),
        )

    x, small = (torch.from_numpy(randn(2, 2, *s)) for s in (sizes, [4, 5, 3][:rank]))
    pooled = functional("max_pool", rank)(x, *window, ceil_mode=ceil_mode, return_indices=True)
    axes = dict.fromkeys(range(x.dim()), Dim.AUTO)
    check(gradients, x, *pooled, small, dynamic=[axes] * 4 if dynamic else None)
