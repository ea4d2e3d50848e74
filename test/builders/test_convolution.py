import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.export import Dim

import torchlin
from support import with_onnx
from support.windows import Geometry, Graph, geometries, onnx_reference, randn
from support.with_torch import check

full = pytest.mark.full
RANKS = [pytest.param(1, marks=full), 2, pytest.param(3, marks=full)]
#: Groups, then the input and the output channels of each: dense, grouped and depthwise.
CHANNELS = st.sampled_from([(1, 3, 4), (2, 2, 3), (3, 1, 1), (2, 1, 2), (1, 1, 1)])
TOLERANCES = {
    torch.float32: {"rtol": 1e-4, "atol": 1e-4},
    torch.float64: {"rtol": 1e-12, "atol": 1e-12},
    torch.float16: {},
    torch.bfloat16: {},
    torch.int64: {},
}


def tensor(*shape, dtype=torch.float32):
    """Whole numbers for the narrow types, so that the order of a sum does not matter."""
    x = torch.from_numpy(randn(*shape))
    return x.to(dtype) if dtype in (torch.float32, torch.float64) else x.round().to(dtype)


def varying(x, rank):
    return dict.fromkeys([*range(x.dim() - rank - 1), *range(x.dim() - rank, x.dim())], Dim.AUTO)


def output_padding(draw, g):
    return [draw(st.integers(0, stride - 1)) for stride in g.strides]


@pytest.mark.parametrize("rank", RANKS)
@given(data=st.data())
def test_torch_convolutions(rank, data):
    draw = data.draw
    g, (groups, inputs, outputs) = draw(geometries(rank)), draw(CHANNELS)
    dtype, extra = draw(st.sampled_from(list(TOLERANCES))), output_padding(draw, g)
    if dtype == torch.int64:
        g.dilations = [1] * rank  # Eager has no such kernel.
    x = tensor(*draw(st.sampled_from([[2], [], [1]])), groups * inputs, *g.sizes, dtype=dtype)
    weight = tensor(groups * outputs, inputs, *g.kernel, dtype=dtype)
    mirrored = tensor(groups * inputs, outputs, *g.kernel, dtype=dtype)
    bias = tensor(groups * outputs, dtype=dtype) if draw(st.booleans()) else None

    def convolutions(x):
        conv, transposed = getattr(F, f"conv{rank}d"), getattr(F, f"conv_transpose{rank}d")
        return (
            conv(x, weight, bias, g.strides, g.before, g.dilations, groups),
            transposed(x, mirrored, bias, g.strides, g.before, extra, groups, g.dilations),
        )

    dynamic = [varying(x, rank)] if draw(st.booleans()) else None
    check(convolutions, x, dynamic=dynamic, **TOLERANCES[dtype])


@pytest.mark.parametrize("rank", RANKS)
@given(data=st.data())
def test_onnx_convolutions(rank, data):
    draw = data.draw
    g, (groups, inputs, outputs) = draw(geometries(rank, uneven=True)), draw(CHANNELS)
    graph, window = Graph(draw(st.booleans())), g.attributes | {"group": groups}
    if auto_pad := draw(st.sampled_from([None, None, "SAME_UPPER", "SAME_LOWER", "VALID"])):
        # ONNX Runtime refuses automatic padding with a dilation.
        window = {"strides": g.strides, "auto_pad": auto_pad, "group": groups}
    x = graph.image(randn(2, groups * inputs, *g.sizes))
    operand = graph.input if draw(st.booleans()) else lambda constant: constant
    bias = operand(randn(groups * outputs)) if draw(st.booleans()) else None
    graph.add("Conv", x, operand(randn(groups * outputs, inputs, *g.kernel)), bias, **window)
    mirrored = operand(randn(groups * inputs, outputs, *g.kernel))
    graph.add("ConvTranspose", x, mirrored, bias, output_padding=output_padding(draw, g), **window)
    graph.check(atol=1e-4)


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=full)])
def test_transposed_convolution_to_a_given_shape(dynamic):
    graph, weight = Graph(dynamic), randn(2, 3, 3, 4)
    x = graph.image(randn(1, 2, 4, 3))
    graph.add("ConvTranspose", x, weight, strides=[3, 2], output_shape=[13, 5])
    graph.add(
        "ConvTranspose", x, weight, strides=[3, 2], output_shape=[11, 7], auto_pad="SAME_UPPER"
    )
    graph.check()


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_named_padding_and_other_spellings():
    def convolutions(x, weight, bias, by_time):
        return (
            F.conv2d(x, weight, bias, padding="same", dilation=(1, 3)),
            F.conv2d(x[0], weight, padding="valid", stride=2),
            torch.conv_tbc(x[0], by_time, bias, 1),
        )

    check(convolutions, tensor(2, 3, 6, 8), tensor(4, 3, 4, 2), tensor(4), tensor(2, 8, 4))


@pytest.mark.parametrize("schedule", [False, pytest.param(True, marks=full)])
def test_stride_leaves_input_unread_along_an_axis_of_one_window(schedule):
    """IREE rejects the plain Linalg op for this, unless the unread cells are sliced off."""
    weight = tensor(4, 8, 3, 1, 1)
    check(lambda x: F.conv3d(x, weight, stride=(2, 1, 1)), tensor(1, 8, 4, 7, 7), schedule=schedule)


@pytest.mark.parametrize("schedule", [False, pytest.param(True, marks=full)])
def test_zeros_between_cells_survive_padding(schedule):
    """IREE gives wrong values for a strided ``insert_slice`` that is then padded."""
    weight = tensor(4, 6, 3, 3)
    check(
        lambda x: F.conv_transpose2d(x, weight, None, 2, 1, 1),
        tensor(2, 4, 10, 9),
        schedule=schedule,
    )


def test_empty_batch_and_complex_elements():
    def convolutions(empty, x, weight):
        return (
            F.conv2d(empty, weight.real),
            F.conv_transpose2d(empty, weight.real),
            F.conv2d(x, weight),
        )

    torch.manual_seed(0)
    x, weight = (torch.randn(2, 2, n, n, dtype=torch.complex64) for n in (5, 2))
    check(convolutions, torch.empty(0, 2, 4, 4), x, weight)


def test_channels_that_do_not_fit_are_refused():
    graph = Graph()
    graph.add("Conv", graph.image(randn(1, 3, 4)), randn(2, 2, 1))
    with pytest.raises(torchlin.TorchlinError, match=r"channels .* differ: 3 and 2"):
        torchlin.lower(graph.model())


def check_gradients(g, channels, transposed, extra, dynamic):
    groups, inputs, outputs = channels
    x = tensor(2, groups * inputs, *g.sizes)
    depths = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    weight = tensor(*depths, *g.kernel)
    window = (
        g.strides,
        g.before,
        g.dilations,
        transposed,
        extra if transposed else [0] * g.rank,
        groups,
    )
    gradient = torch.convolution(x, weight, None, *window).cos()

    def gradients(*operands):
        backward = torch.ops.aten.convolution_backward
        masked = backward(*operands, None, *window, [True, False, False])[0]
        return backward(*operands, [groups * outputs], *window, [True] * 3), masked

    axes = [varying(x, g.rank)] * 2 + [None] if dynamic else None
    check(gradients, gradient, x, weight, dynamic=axes, **TOLERANCES[torch.float32])


@full
@pytest.mark.parametrize("rank", [1, 2, 3])
@given(data=st.data())
def test_convolution_gradients(rank, data):
    draw = data.draw
    g, flags = draw(geometries(rank)), st.booleans()
    check_gradients(g, draw(CHANNELS), draw(flags), output_padding(draw, g), draw(flags))


@full
def test_gradients_with_unread_input():
    g = Geometry([8, 5], [3, 2], [2, 1], [1, 2], [1, 0], [1, 0])
    check_gradients(g, (2, 2, 3), False, None, False)


def check_columns(g, dynamic):
    window = g.kernel, g.dilations, g.before, g.strides

    def there_and_back(x):
        columns = F.unfold(x, *window)
        return columns, F.fold(columns.square(), x.shape[-2:], *window), F.unfold(x[0], *window)

    x = tensor(2, 3, *g.sizes)
    check(there_and_back, x, dynamic=[varying(x, 2)] if dynamic else None)


@full
@given(geometries(2), st.booleans())
def test_unfold_and_fold(g, dynamic):
    check_columns(g, dynamic)


def test_unfold_and_fold_overlapping_windows():
    check_columns(Geometry([8, 5], [3, 2], [2, 1], [1, 2], [1, 0], [1, 0]), False)


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=full)])
def test_onnx_col2im_and_deformed_convolution(dynamic):
    graph, window = Graph(dynamic, opset=22), {"strides": [2, 1], "pads": [1, 0, 0, 2]}
    sizes = graph.input(np.array([6, 4]))
    graph.add("Col2Im", graph.input(randn(2, 12, 15), [0, 2]), sizes, np.array([3, 2]), **window)
    x, offsets = graph.image(randn(2, 4, 6, 4)), graph.image(randn(2, 24, 3, 5) * 2)
    weight, mask = randn(6, 2, 3, 2), graph.image(randn(2, 12, 3, 5))
    graph.add("DeformConv", x, weight, offsets, randn(6), mask, group=2, offset_group=2, **window)
    graph.check()


@full
def test_causal_convolution_carries_its_state():
    graph = Graph(dynamic=True, opset=29)
    x, past = graph.image(randn(2, 3, 5)), graph.input(randn(2, 3, 4), [0])
    options = {"results": 2, "dilation": 2, "activation": "silu"}
    graph.add("CausalConvWithState", x, randn(3, 1, 3), randn(3), past, **options)
    compiled = graph.check(onnx_reference)
    for length in 0, 1:
        arrays = [randn(2, 3, length), randn(2, 3, 4)]
        with_onnx.assert_same(compiled(*arrays), onnx_reference(graph.model(), arrays))


@pytest.mark.parametrize("dynamic", [None, [{2: torch.export.Dim.DYNAMIC}]])
def test_transposed_kernel_that_the_stride_does_not_divide(dynamic):
    torch.manual_seed(0)
    layer = torch.nn.ConvTranspose2d(4, 6, (3, 5), (2, 3), (1, 0), output_padding=1, groups=2)
    check(layer, torch.randn(2, 4, 5, 4), dynamic=dynamic)


@pytest.mark.parametrize("padding", [(1, 1), pytest.param((0, 3), marks=pytest.mark.full)])
def test_the_portable_form_of_a_transposed_convolution(padding):
    """Its phases have kernels of 2 x 1 and 1 x 2, whose taps become channels."""
    layer = torch.nn.ConvTranspose2d(3, 4, 3, 2, padding, output_padding=(1, 0))
    x = torch.randn(2, 3, 5, 6)
    module = torchlin.lower(layer, x, guards=False)
    assert "tensor<4x6x1x1xf32>" in str(module)
    with torch.no_grad():
        torch.testing.assert_close(torchlin.compile(module)(x), layer(x))
