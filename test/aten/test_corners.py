"""Small PyTorch programs that exercise corners where lowerings tend to go wrong.

Each entry of ``CASES`` returns ``(module, args, dynamic_shapes)``, ready for
``torch.export.export``. The right value is ``module(*args)`` in eager mode.
"""

import functools
from collections.abc import Callable

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

from support.with_torch import Function, check_module

Case = tuple[nn.Module, tuple[torch.Tensor, ...], object | None]
CASES: dict[str, Callable[[], Case]] = {}

NAN, INF = float("nan"), float("inf")
QD = torch.ops.quantized_decomposed


def case(make: Callable[[], Case]) -> Callable[[], Case]:
    """Register ``make`` under its own name, with a fixed random seed."""

    @functools.wraps(make)
    def seeded() -> Case:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return make()

    CASES[make.__name__] = seeded
    return seeded


def program(fn: Callable, *args: torch.Tensor, dynamic: list[dict | None] | None = None) -> Case:
    """Build a case; ``dynamic`` holds one ``{axis: Dim}`` or ``None`` per argument."""
    return Function(fn).eval(), args, None if dynamic is None else (tuple(dynamic),)


def u8(*values) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.uint8)


# Pooling


@case
def avg_pool2d_ceil_counts_pad():
    """Windows that overhang the padding count the padding but not the overhang."""
    return program(lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True), torch.randn(1, 2, 6, 10))


@case
def avg_pool1d_excludes_pad():
    """One-dimensional average with count_include_pad off."""
    return program(
        lambda x: F.avg_pool1d(x, 4, 3, 2, ceil_mode=True, count_include_pad=False),
        torch.randn(2, 3, 11),
    )


@case
def avg_pool3d_excludes_pad():
    """Three-dimensional average with a different kernel, stride and pad on each axis."""
    return program(
        lambda x: F.avg_pool3d(x, (2, 3, 4), (1, 2, 3), (0, 1, 2), count_include_pad=False),
        torch.randn(1, 2, 4, 5, 7),
    )


@case
def max_pool2d_ceil_drops_last_window():
    """A ceil_mode window that would start inside the trailing padding is dropped."""
    return program(lambda x: F.max_pool2d(x, 2, 2, 1, ceil_mode=True), torch.randn(1, 2, 5, 9))


@case
def max_pool2d_ceil_dynamic():
    """ceil_mode with dynamic height and width, at a size where the last window is dropped."""
    return program(
        lambda x: F.max_pool2d(x, 2, 2, 1, ceil_mode=True),
        torch.randn(1, 2, 7, 9),
        dynamic=[{2: Dim.DYNAMIC, 3: Dim.DYNAMIC}],
    )


@case
def adaptive_avg_pool2d_uneven():
    """Output sizes that do not divide the input give overlapping windows of varying size."""
    return program(lambda x: F.adaptive_avg_pool2d(x, (3, 4)), torch.randn(1, 2, 8, 11))


@case
def adaptive_avg_pool2d_uneven_dynamic():
    """Adaptive average pooling whose windows are only known at run time."""
    return program(
        lambda x: F.adaptive_avg_pool2d(x, (3, 4)),
        torch.randn(1, 2, 8, 11),
        dynamic=[{2: Dim.DYNAMIC, 3: Dim.DYNAMIC}],
    )


@case
def adaptive_max_pool2d_indices():
    """Uneven adaptive max pooling with indices."""
    return program(
        lambda x: F.adaptive_max_pool2d(x, (3, 2), return_indices=True), torch.randn(1, 2, 7, 5)
    )


# Convolution


@case
def conv1d_grouped():
    """Grouped 1-d convolution that is not depthwise."""
    return program(nn.Conv1d(6, 9, 4, padding=2, groups=3), torch.randn(2, 6, 9))


@case
def conv3d_dilated():
    """Dilated, padded 3-d convolution with bias."""
    return program(nn.Conv3d(2, 3, 3, padding=2, dilation=2), torch.randn(1, 2, 5, 6, 7))


@case
def conv_transpose2d_grouped():
    """Grouped transposed convolution with output padding."""
    return program(
        nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1, groups=2), torch.randn(1, 4, 4, 5)
    )


@case
def conv_transpose2d_depthwise():
    """Transposed convolution with one group per channel."""
    return program(nn.ConvTranspose2d(3, 3, 4, 2, 1, groups=3), torch.randn(1, 3, 4, 5))


# Quantization


@case
def qdq_per_channel_linear():
    """uint8 activations and per-channel int8 weights around a linear layer."""

    def fn(x, weight, scales, zero_points):
        params = (0.03125, 140, 0, 255, torch.uint8)
        x = QD.dequantize_per_tensor(QD.quantize_per_tensor(x, *params), *params)
        return F.linear(
            x, QD.dequantize_per_channel(weight, scales, zero_points, 0, -128, 127, torch.int8)
        )

    weight = torch.randint(-128, 128, (3, 8), dtype=torch.int8)
    return program(
        fn, torch.randn(4, 8), weight, torch.tensor([0.01, 0.02, 0.04]), torch.tensor([0, 3, -5])
    )


@case
def qdq_mean():
    """A spatial mean between dequantize and quantize with different parameters."""

    def fn(q):
        mean = QD.dequantize_per_tensor(q, 0.05, 131, 0, 255, torch.uint8).mean((2, 3))
        return QD.quantize_per_tensor(mean, 0.013, -7, -128, 127, torch.int8)

    return program(fn, torch.randint(0, 256, (2, 4, 5, 5), dtype=torch.uint8))


# Reductions


@case
def argmax_with_nan():
    """argmax and max.dim pick the first NaN of a row."""
    x = torch.tensor([[1.0, NAN, 5.0, NAN], [NAN, 2.0, 3.0, 0.0], [4.0, 9.0, 9.0, -INF]])
    return program(lambda x: (x.argmax(1), *x.max(1)), x)


@case
def clamp_relu_maximum_with_nan():
    """NaN passes through relu, clamp and maximum from either operand."""
    return program(
        lambda x, y: (x.relu(), x.clamp(-1, 1), torch.maximum(x, y), x.clamp(min=y)),
        torch.tensor([NAN, -2.0, 3.0, 0.5]),
        torch.tensor([0.0, NAN, 1.0, 2.0]),
    )


@case
def max_min_of_bool():
    """True orders above False in max and min reductions."""
    x = torch.tensor([[False, True, False], [True, True, True], [False, False, False]])
    return program(lambda x: (x.max(), x.amax(1), x.amin(1)), x)


@case
def matmul_bfloat16_long():
    """A batched bfloat16 matmul accumulates in float32."""
    a, b = torch.rand(2, 2, 3, 2048), torch.rand(2048, 4)
    return program(torch.matmul, a.bfloat16(), b.bfloat16())


@case
def softmax_dynamic():
    """Softmax of large logits with every axis dynamic."""
    return program(
        lambda x: x.softmax(-1),
        100 * torch.randn(2, 3, 5),
        dynamic=[{0: Dim("a"), 1: Dim("b"), 2: Dim("c")}],
    )


# Interpolation


@case
def interpolate_nearest_fractional_scale():
    """Source pixels follow the given scale factor, not the rounded size ratio."""
    return program(lambda x: F.interpolate(x, scale_factor=1.7), torch.randn(1, 2, 5, 7))


@case
def interpolate_trilinear():
    """Linear interpolation over three spatial axes with aligned corners."""
    return program(
        lambda x: F.interpolate(x, (4, 3, 7), mode="trilinear", align_corners=True),
        torch.randn(1, 2, 3, 4, 5),
    )


# Broadcasts and views with dynamic sizes


@case
def expand_to_other_dynamic_size():
    """Unit axes expand to sizes read from another tensor."""
    return program(
        lambda x, y: x.expand(y.shape[0], -1, y.shape[1]),
        torch.randn(1, 3, 1),
        torch.randn(4, 5),
        dynamic=[None, {0: Dim("a"), 1: Dim("b")}],
    )


@case
def repeat_interleave_tensor_counts():
    """Per-row repeat counts, one of them zero."""
    return program(
        lambda x, counts: x.repeat_interleave(counts, 0, output_size=6),
        torch.randn(4, 2),
        torch.tensor([2, 0, 3, 1]),
    )


@case
def view_merges_and_splits_dynamic():
    """Two dynamic axes merge into one and split again."""

    def fn(x):
        rows = x.view(-1, 6)
        return rows, (rows * 2).view(x.shape[1], x.shape[0], 6)

    return program(fn, torch.randn(3, 4, 6), dynamic=[{0: Dim("a"), 1: Dim("b")}])


@case
def reshape_moves_dynamic_axis():
    """[n, 3] becomes [3, n]: no axis of the input survives."""
    return program(lambda x: x.reshape(3, -1) + 1, torch.randn(5, 3), dynamic=[{0: Dim.DYNAMIC}])


# Indexing and scatter


@case
def index_negative_dynamic_batch():
    """An index tensor with negative entries on the last axis of a dynamic batch."""
    return program(
        lambda x, i: x[..., i],
        torch.randn(3, 1, 1, 8),
        torch.tensor([-1, 0, -8, 5]),
        dynamic=[{0: Dim("n")}, None],
    )


@case
def index_select_of_strided_slice():
    """Rows gathered from a slice that is not contiguous."""
    return program(
        lambda x, i: x[:, 1].index_select(0, i), torch.randn(9, 3, 32), torch.tensor([7, 2, 4])
    )


@case
def index_put_bool_mask():
    """A scalar written wherever a two-dimensional mask is set."""
    return program(
        lambda x, mask, v: x.index_put((mask,), v),
        torch.randn(3, 4),
        torch.rand(3, 4) > 0.5,
        torch.tensor(7.0),
    )


@case
def index_put_accumulate_negative():
    """Accumulation into repeated rows, some named by a negative index."""
    return program(
        lambda x, i, v: x.index_put((i,), v, accumulate=True),
        torch.randn(5, 3),
        torch.tensor([1, -1, 1, 4]),
        torch.randn(4, 3),
    )


# Types


@case
def integer_operands_float_result():
    """True division and a fractional power promote integers to float32."""
    return program(
        lambda a, b: (a / b, a**1.5), torch.tensor([1, 7, 9, 4]), torch.tensor([2, -2, 4, 3])
    )


@case
def uint8_add_sub_widening():
    """uint8 values above 127 are zero-extended by add and sub."""
    return program(
        lambda a, b: (a + b, b - a, a.float()),
        u8(0, 127, 128, 250),
        torch.tensor([1, -2, 3, -4], dtype=torch.int32),
    )


@case
def uint8_mul_div_sum_widening():
    """uint8 values above 127 are zero-extended by mul, div and sum."""
    return program(
        lambda a, b: (a * b, a / 255, a.sum()), u8(0, 127, 128, 250), torch.tensor([1.0, 2, 3, 4])
    )


@case
def uint8_result():
    """A uint8 result keeps its type and wraps around."""
    return program(lambda a, b: a + b, u8(10, 100, 200, 255), u8(5, 100, 100, 1))


@case
def float64_arithmetic():
    """float64 arithmetic keeps digits that float32 would lose."""
    x = 1 + 1e-10 * torch.arange(1, 5, dtype=torch.float64)
    return program(lambda x: (x * x - 1) * 1e10, x)


# Zero-size tensors


@case
def assign_to_empty_slice():
    """Assigning to a slice that starts past the end changes nothing."""

    def fn(x, y):
        x = x.clone()
        x[7:3] = y
        return x + 1

    return program(fn, torch.randn(4, 3), torch.randn(0, 3))


@case
def reduce_over_empty_axis():
    """Sum, product and matmul over a zero-length axis give the identity."""
    return program(lambda x, w: (x.sum(1), x.prod(1), x @ w), torch.randn(3, 0), torch.randn(0, 2))


@case
def pad_empty_tensor():
    """Padding a tensor with no elements gives only the fill value."""
    return program(lambda x: F.pad(x, (1, 0, 2, 1), value=3.0), torch.randn(0, 2))


# Attention


def qkv(heads=2, kv_heads=2, length=4, kv_length=4) -> tuple[torch.Tensor, ...]:
    kv_shape = (2, kv_heads, kv_length, 8)
    return torch.randn(2, heads, length, 8), torch.randn(kv_shape), torch.randn(kv_shape)


@case
def sdpa_scale_and_broadcast_mask():
    """An explicit scale and a boolean mask shared by all batches and heads."""
    mask = torch.ones(1, 1, 4, 4, dtype=torch.bool).tril()
    return program(
        lambda q, k, v, m: F.scaled_dot_product_attention(q, k, v, m, scale=0.2), *qkv(), mask
    )


@case
def sdpa_causal_grouped_query():
    """Causal attention with fewer key heads than query heads and more keys than queries."""
    return program(
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
        *qkv(heads=4, length=3, kv_length=6),
    )


@case
def multihead_attention_dynamic():
    """nn.MultiheadAttention with dynamic batch and sequence length."""

    class SelfAttention(nn.Module):
        def __init__(self):
            super().__init__()
            self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

        def forward(self, x):
            return self.attention(x, x, x)[0]

    return program(
        SelfAttention(), torch.randn(3, 5, 8), dynamic=[{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}]
    )


@pytest.mark.parametrize("name", CASES)
def test_case_gives_eagers_values_shapes_and_dtypes(name):
    module, args, dynamic_shapes = CASES[name]()
    check_module(module, *args, dynamic_shapes=dynamic_shapes)
