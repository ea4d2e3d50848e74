"""A softmax over a dynamic axis keeps its digits in IREE's own kernels."""

import numpy as np
import onnx.parser
import pytest
import torch
from torch.export import Dim

import torchlin
from support.host import HOST
from support.plain import check_plain, with_and_without
from support.with_torch import Function, assert_same
from torchlin.compiler.scheduling import planned


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> {text}')


@with_and_without
def test_small_terms_after_a_large_one_count(guarded):
    """Each is under half a unit in the last place of 1, and together they take over 2%."""
    model = parsed("""g (float[2,n] x) => (bool[2] y) <float c = {0.98}, int64[1] a = {1}> {
      p = Softmax(x)  top = ReduceMax<keepdims=0>(p, a)  y = Less(top, c)
    }""")
    x = np.full((2, 2**19), -17, np.float32)
    x[:, 0] = 0
    assert 1 / np.exp(x[0], dtype=np.float64).sum() < 0.98
    check_plain(torchlin.lower(model, guards=False), [x], [np.ones(2, bool)], "long-sums", guarded)


def test_softmax_and_its_kin():
    def fn(x):
        return x.softmax(1), x[0].softmax(0), x.t().softmax(0), x.log_softmax(1), x.logsumexp(1)

    compiled = torchlin.compile(
        Function(fn), torch.ones(2, 5), dynamic_shapes=[({1: Dim.DYNAMIC},)], schedule=False
    )
    x = torch.rand(2, 2**20) / 64
    x[:, 0] = 1
    assert_same(compiled(x), [y.float() for y in fn(x.double())], rtol=2e-6, atol=0)


ATTENTION = "g (float[1,2,n,16] q, float[1,2,m,16] k) => (y) { y = Attention(q, k, k) }"


def test_the_schedule_lifts_the_guard():
    guarded, plain = (torchlin.lower(parsed(ATTENTION), guards=x) for x in (True, False))
    assert "xf64>" in str(guarded)
    steps = [[x.kind for x in planned(m.operation, HOST).steps] for m in (guarded, plain)]
    assert steps[0] == steps[1]
    assert "attention" in steps[0]


@pytest.mark.full
@pytest.mark.parametrize("target", ["cuda", "vulkan", "metal"])
def test_attention_compiles_for_a_gpu(target, tmp_path):
    torchlin.compile(parsed(ATTENTION), target=target).save(path := tmp_path / "model.vmfb")
    assert path.stat().st_size
