"""Jagged tensors, block masks, and the ops whose result depends on a layout."""

import itertools

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.attention.flex_attention import BlockMask, flex_attention

from support.with_dynamo import check_gradients, compile_
from support.with_torch import assert_same, check

full = pytest.mark.full


def jagged(*lengths):
    return torch.nested.nested_tensor([torch.randn(n, 8) for n in lengths], layout=torch.jagged)


def test_jagged_rows_through_layers():
    layers = nn.Sequential(nn.Linear(8, 20), nn.GELU(), nn.LayerNorm(20))

    def run(function, x):
        y = function(x).values()
        loss = (y * torch.arange(20)).square().mean()
        return y, torch.autograd.grad(loss, [*layers.parameters()])

    compiled = compile_(layers)
    for x in jagged(3, 1, 5), jagged(2, 7, 4):
        assert_same(run(compiled, x), run(layers, x), rtol=1e-3, atol=1e-3)


JAGGED = {
    "heads": lambda x: (x.unflatten(-1, (2, 4)).transpose(1, 2) * 2).values(),
    "sums": lambda x: x.sum(1) + x.mean(1),
    "softmax": lambda x: x.softmax(1).values(),
    "padded": lambda x: x.to_padded_tensor(0.0, (3, 9, 8)),
    "rebuilt": lambda x: torch.nested.nested_tensor_from_jagged(x.values() + 1, x.offsets()) * 2,
}


@full
@pytest.mark.filterwarnings("ignore::torchlin.errors.FallbackWarning")
@pytest.mark.parametrize("kind", JAGGED)
def test_ops_on_jagged_tensors(kind):
    compiled = compile_(JAGGED[kind])
    for x in jagged(3, 1, 5), jagged(2, 7, 4):
        got, expected = compiled(x), JAGGED[kind](x)
        assert_same(got.unbind(), expected.unbind())


@pytest.mark.parametrize("has_full_blocks", [pytest.param(False, marks=full), True])
@torch.no_grad()
def test_the_tables_of_a_block_mask_choose_the_keys(has_full_blocks):
    """Each head has tables of its own. A full block ignores the mask function."""
    counts = torch.tensor([[[1, 1], [2, 0]]]).int()
    partial = torch.tensor([[[[0, 1, 2], [2, 0, 1]], [[2, 0, 1], [0, 1, 2]]]]).int()
    whole = [torch.ones_like(counts), torch.ones_like(partial)] if has_full_blocks else []
    blocks = BlockMask.from_kv_blocks(
        counts,
        partial,
        *whole,
        BLOCK_SIZE=(8, 16),
        mask_mod=lambda b, h, i, j: (i + j) % 2 == 0,
        seq_lengths=(14, 40),
    )
    i, j = torch.arange(14)[:, None], torch.arange(40)
    chosen = torch.tensor([[[1, 0, 0], [0, 0, 1]], [[1, 0, 1], [0, 0, 0]]]).bool()
    seen = (chosen[:, i // 8, j // 16] & ((i + j) % 2 == 0)) | ((j // 16 == 1) & has_full_blocks)
    q, (k, v) = torch.randn(3, 2, 14, 16), torch.randn(2, 3, 2, 40, 16)
    got = compile_(lambda *given: flex_attention(*given, block_mask=blocks))(q, k, v)
    assert_same(got, F.scaled_dot_product_attention(q, k, v, seen), rtol=1e-4, atol=1e-4)


def resize(*images):
    """Some scales leave an axis as long as it was, or double it, without being 1 or 2."""
    scales = {3: [(1.2,)], 4: [(1.2, 2.5), (2.2, 2.5)], 5: [(1.2, 2.2, 2.5)]}
    return [
        F.interpolate(x, scale_factor=scale, mode=mode)
        for x, mode in itertools.product(images, ["nearest", "nearest-exact"])
        for scale in scales[x.ndim]
    ]


def images():
    shapes = (1, 4, 4), (1, 4, 4, 60), (1, 3, 4, 60), (1, 4, 4, 6), (2, 4, 4, 4, 3), (1, 3, 4, 4, 3)
    plain = [torch.randn(shape) for shape in shapes]
    return [*(x.movedim(1, -1).contiguous().movedim(-1, 1) for x in plain), plain[1], plain[4]]


def test_nearest_resizing_follows_the_layout():
    check(resize, *images())
    check(lambda x: resize(x.clone().relu_()), images()[1], dynamic=[{3: torch.export.Dim.AUTO}])


@full
def test_linear_resizing_leaves_an_axis_alone_under_torch_compile():
    def fn(x):
        return F.interpolate(x, scale_factor=(1.2, 2.5), mode="bilinear")

    with torch.no_grad():
        assert_same(compile_(fn)(x := torch.randn(1, 4, 4, 6)), fn(x))
    check_gradients(fn, x)


@full
@pytest.mark.parametrize("dynamic", [False, True])
def test_nearest_resizing_and_its_gradient_under_torch_compile(dynamic):
    check_gradients(resize, *images(), dynamic=dynamic)
    with torch.no_grad():
        assert_same(compile_(resize, dynamic=dynamic)(*(given := images())), resize(*given))
