"""Backward ops, optimizers and fused layers under ``torch.compile``."""

import itertools

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from support.with_dynamo import check_gradients, compile_
from support.with_torch import assert_same


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.full)])
def test_attention(dynamic):
    def fn(q, k, v, allowed):
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        return (
            F.scaled_dot_product_attention(q, k, v, is_causal=True),
            F.scaled_dot_product_attention(
                q, k[:, :2], v[:, 2:], allowed, scale=0.3, enable_gqa=True
            ),
        )

    allowed = torch.rand(9, 9) < 0.7
    allowed[2] = False
    check_gradients(fn, *torch.randn(3, 2, 9, 4, 16), allowed, dynamic=dynamic)


_EVERY_SAMPLING = itertools.product(
    ["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"], [False, True]
)


@pytest.mark.parametrize(
    "settings",
    [
        [("bilinear", "zeros", False), ("bicubic", "reflection", True)],
        pytest.param(list(_EVERY_SAMPLING), marks=pytest.mark.full),
    ],
)
def test_grid_sample(settings):
    def fn(x, grid):
        return [F.grid_sample(x, grid, *each) for each in settings]

    check_gradients(fn, torch.randn(2, 2, 5, 6), torch.rand(2, 2, 3, 2) * 5 - 2.5)


def test_embedding_bag():
    def fn(table, weights, indices, starts):
        return (
            F.embedding_bag(indices, table, starts, mode="mean", padding_idx=9),
            F.embedding_bag(indices, table, starts, mode="max", include_last_offset=True),
            F.embedding_bag(indices, table, starts, mode="sum", per_sample_weights=weights),
        )

    indices, starts = torch.tensor([1, 4, 4, 9, 0, 2]), torch.tensor([0, 3, 3, 6])
    check_gradients(fn, torch.randn(10, 6), torch.randn(6), indices, starts)


def test_resizing_and_padding():
    def fn(x):
        return (
            F.interpolate(x, (3, 4), mode="bilinear", antialias=True),
            F.interpolate(x, (9, 3), mode="bicubic", antialias=True),
            F.interpolate(x, (4, 9), mode="nearest-exact"),
            F.interpolate(x, scale_factor=1.5, mode="bilinear"),
            F.pad(x, (2, -1, 1, 3), "replicate"),
        )

    check_gradients(fn, torch.randn(1, 2, 7, 6))


def test_norms_distances_and_masks():
    def fn(x, y, g, mask):
        distances = [torch.cdist(x, y, p) for p in (0.5, 1, 2, torch.inf)], torch.pdist(x, 3)
        shrunk = F.softshrink(x) + F.hardshrink(x)
        return distances, shrunk, torch._weight_norm(x, g, 0), x.masked_scatter(mask, y)

    mask = torch.tensor([True, False, True])
    check_gradients(fn, torch.randn(4, 3), torch.randn(5, 3), torch.randn(4, 1), mask)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (torch.optim.Adam, {}),
        pytest.param(torch.optim.AdamW, {"amsgrad": True}, marks=pytest.mark.full),
        pytest.param(torch.optim.SGD, {"momentum": 0.9, "nesterov": True}, marks=pytest.mark.full),
    ],
)
def test_an_optimizers_step(graphs, kind, settings):
    def train(wrap):
        weights = [torch.linspace(-1, 1, n).requires_grad_() for n in (6, 20)]
        optimizer = kind(weights, lr=0.1, foreach=True, **settings)
        step = wrap(lambda: optimizer.step())
        for n in range(3):
            for weight in weights:
                weight.grad = (weight.detach() * 3 + n).sin()
            step()
        return weights

    assert_same(train(compile_), train(lambda step: step), rtol=1e-4, atol=1e-4)
    assert graphs


def test_foreach_ops_take_lists_numbers_and_tensors():
    def fn(a, b, factor):
        return (
            torch._foreach_add(a, factor, alpha=2),
            torch._foreach_addcdiv(a, a, b, [2.0, 3.0]),
            torch._foreach_lerp(a, b, 0.25),
            torch._foreach_maximum(a, b),
            torch._foreach_norm(a, 1),
            torch._foreach_pow(2.0, a),
        )

    args = [torch.randn(2), torch.randn(3, 2)], [torch.rand(2) + 1, torch.rand(3, 2) + 1]
    assert_same(
        compile_(fn, fullgraph=True)(*args, torch.tensor(3.0)), fn(*args, torch.tensor(3.0))
    )


@torch.no_grad()
def test_fused_layers_of_inference():
    settings = [{}, {"norm_first": True, "activation": "gelu"}]
    layers = [nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **x).eval() for x in settings]

    def fn(x, padding, future):
        attended = layers[0].self_attn(x, x, x, attn_mask=future)
        return layers[0](x), layers[1](x, src_key_padding_mask=padding), attended

    padding, future = torch.arange(3) > torch.tensor([[2], [1]]), torch.ones(3, 3).triu(1).bool()
    args = torch.randn(2, 3, 8), padding, future
    assert_same(compile_(fn, fullgraph=True)(*args), fn(*args), rtol=1e-4, atol=1e-4)


def test_gradients_that_use_the_factors_of_a_matrix_in_either_layout():
    def fn(x):
        return [(a.det(), a.slogdet()[1], torch.linalg.solve(a, x[0])) for a in (x, x.mT)]

    check_gradients(fn, torch.rand(3, 3) + 2 * torch.eye(3))


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_stack_of_convolutions_with_saved_channels_last(graphs, dynamic):
    def fn(x, wide, depthwise, strided, shortcut):
        x = F.conv2d(x, wide, padding=1).relu()
        x = F.conv2d(F.max_pool2d(x, 3, 2, 1), depthwise, padding=1, groups=17)
        x = x.tanh()
        return F.conv2d(x, strided, None, 2, 1) + F.conv2d(x, shortcut, None, 2)

    shapes = (2, 3, 13, 18), (17, 3, 3, 3), (17, 1, 3, 3), (19, 17, 3, 3), (19, 17, 1, 1)
    check_gradients(fn, *(torch.randn(shape) / 3 for shape in shapes), dynamic=dynamic)
    saved = [port.shape for port in graphs[1].signature.inputs]
    assert dynamic or ([2, 7, 9, 17] in saved and [2, 17, 7, 9] not in saved)


def test_a_large_table_with_few_repeated_indices():
    def fn(table, ids):
        return [
            F.embedding(ids, table, padding_idx=3, scale_grad_by_freq=by_frequency)
            for by_frequency in (False, True)
        ]

    check_gradients(
        fn, torch.randn(100, 9), torch.tensor([[99, 3, 7, 7, 0] * 2, [5, 7, 3, 1, 2] * 2])
    )


@pytest.mark.full
@pytest.mark.parametrize("dynamic", [False, True])
def test_windows_that_overlap_leave_gaps_or_overhang(dynamic):
    def fn(x, w):
        pools = [(3, 2, 1, 1, True), (2, 3, 0, 1, True), (2, 1, 1, 2, False), (5, 1, 2, 1, False)]
        filters = [(1, 0, 2), (2, 0, 1), (3, 2, 1), (1, 3, 1), (2, 1, 2), ((1, 4), (0, 1), 1)]
        return (
            [F.max_pool2d(x, *window) for window in pools],
            [F.conv2d(x, w, None, *window, groups=2) for window in filters],
        )

    check_gradients(fn, torch.randn(2, 18, 11, 14), torch.randn(20, 9, 3, 2) / 8, dynamic=dynamic)
