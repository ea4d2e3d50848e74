"""Matrix products, Einstein summation and attention."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator
from torch.export import Dim

import torchlin
from support import with_onnx
from support.with_onnx import node
from support.with_torch import check

FULL = pytest.mark.full


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "dtype",
    [torch.float32]
    + [
        pytest.param(t, marks=FULL) for t in (torch.uint8, torch.long, torch.bfloat16, torch.cfloat)
    ],
)
def test_products(dtype):
    def fn(a, m, v):
        broadcast = a[:, None] @ a.mT, v @ m, m.T @ v, v @ v, a[..., :0] @ m[:0]
        added = torch.addmm(m[0], a[0], m, beta=2, alpha=3), torch.addbmm(v[:3], a, a.mT)
        return broadcast, added, F.linear(a, m.T, m[0]), F.linear(v, m.T)

    check(fn, *(torch.randint(0, 9, shape).to(dtype) for shape in ((2, 3, 4), (4, 5), (4,))))


def test_beta_of_zero_hides_nan():
    nans, a = torch.full((3, 3), torch.nan), torch.randn(2, 3, 3)
    check(lambda c, a: (torch.baddbmm(c, a, a, beta=0), F.bilinear(a[0], a[1], a)), nans, a)


@given(st.data())
def test_einsum(data):
    sizes = {"a": 2, "B": 3, "c": 1, "d": 4}
    terms = data.draw(st.lists(st.text("aBcd", max_size=3), min_size=1, max_size=3))
    batches = [data.draw(st.sampled_from([None, (), (1, 2), (3, 1)])) for _ in terms]
    equation = ",".join(t if b is None else f"...{t}" for t, b in zip(terms, batches, strict=True))
    if data.draw(st.booleans()):
        letters = data.draw(st.permutations(sorted(set("".join(terms)))))
        equation += "->" + "".join(letters[: data.draw(st.integers(0, 3))]) + "..."
    inputs = {
        f"x{n}": torch.randn((*(batch or ()), *(sizes[c] for c in term))).numpy()
        for n, (term, batch) in enumerate(zip(terms, batches, strict=True))
    }
    proto = with_onnx.model([node("Einsum", " ".join(inputs), equation=equation)], inputs)
    got = torchlin.compile(proto, threads=1)(*inputs.values())
    with_onnx.assert_same(got, [np.asarray(np.einsum(equation, *inputs.values()))])


@FULL
def test_einsum_broadcasts_with_dynamic_sizes():
    def fn(a, b):
        pairs = ("bij,bjk->kib", "bij,bjk", "...ij,...jk->i")
        return [torch.einsum(e, a, b) for e in pairs], torch.einsum("bij,bjk->bi", a, b[:1, :1])

    sizes = {0: Dim.AUTO, 1: Dim.AUTO, 2: Dim.AUTO}
    check(fn, torch.randn(2, 3, 4), torch.randn(2, 4, 5), dynamic=[sizes, sizes])


@pytest.mark.parametrize("equation", ["ij,jk", "ijk", "ij->ii", "ij->k", "i.j"])
def test_einsum_refuses_a_bad_equation(equation):
    proto = with_onnx.model([node("Einsum", "x", equation=equation)], {"x": np.ones((2, 2))})
    with pytest.raises(torchlin.TorchlinError):
        torchlin.lower(proto)


@pytest.mark.parametrize(
    "dynamic", [None, pytest.param([{2: Dim.AUTO}] * 2 + [{0: Dim.AUTO, 1: Dim.AUTO}], marks=FULL)]
)
def test_attention(dynamic):
    def fn(q, k, mask):
        attend, flash = (
            F.scaled_dot_product_attention,
            torch.ops.aten._scaled_dot_product_flash_attention_for_cpu,
        )
        return (
            attend(q, k, k, is_causal=True, enable_gqa=True),
            attend(q[:, :2], k, k[..., :3], mask > 0, scale=0.3),
            flash(q, k, k, attn_mask=mask),
        )

    mask = torch.randn(5, 7)
    mask[2] = -torch.inf
    check(fn, torch.randn(2, 4, 5, 8), torch.randn(2, 2, 7, 8), mask, dynamic=dynamic)


@pytest.mark.parametrize("cache", ["past past", pytest.param("_ _ lengths", marks=FULL)])
def test_onnx_attention_with_a_growing_cache(cache):
    def inputs(new, old):
        keys = new if cache == "past past" else new + old
        return {
            "q": torch.randn(2, new, 16).numpy(),
            "k": torch.randn(2, keys, 8).numpy(),
            "past": torch.randn(2, 2, old, 4).numpy(),
            "mask": (torch.rand(new, new + old) > 0.2).numpy(),
            "lengths": np.array([keys, new]),
        }

    options = {"is_causal": 1, "softcap": 2.0, "left_window_size": 3, "qk_matmul_output_mode": 3}
    outputs = "y keys values weights" if cache == "past past" else "y"
    nodes = [
        node("Attention", f"q k k mask {cache}", outputs, q_num_heads=4, kv_num_heads=2, **options)
    ]
    shapes = {"q": [2, "q", 16], "k": [2, "k", 8], "past": [2, 2, "p", 4], "mask": ["q", "t"]}
    proto = with_onnx.model(nodes, inputs(3, 2), outputs=outputs, shapes=shapes, opset=25)
    compiled = torchlin.compile(proto, threads=1)
    for feeds in inputs(3, 0), inputs(1, 6):
        with_onnx.assert_same(compiled(**feeds), ReferenceEvaluator(proto).run(None, feeds))
