"""Reductions, vector norms and distances from both front ends."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.export import Dim

import torchlin
from support import with_onnx
from support.with_onnx import node
from support.with_torch import check

NAN, INF = float("nan"), float("inf")
FULL = pytest.mark.full
ALL_DYNAMIC = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
REDUCTIONS = ["Sum", "Prod", "Max", "Min", "Mean", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "dtype",
    [torch.bool, torch.bfloat16]
    + [pytest.param(t, marks=FULL) for t in (torch.uint8, torch.int64, torch.half, torch.double)],
)
def test_every_element_type(dtype):
    def fn(x):
        small = x[:, :2]
        totals = x.sum(), x.sum(0, keepdim=True), small.prod(1), x.sum(1, dtype=torch.int32)
        extremes = x.amax(1), x.min(), *x.max(1), *x.min(0, keepdim=True)
        return totals, extremes, x.any(1), x.all(0), x.all(), x.any(())

    check(fn, (torch.randint(0, 3, (3, 70)) * 100).to(dtype))


@pytest.mark.parametrize("dynamic", [None, pytest.param([ALL_DYNAMIC], marks=FULL)])
def test_nan_infinity_and_ties(dynamic):
    x = torch.tensor([[1, NAN, 5, NAN], [-INF] * 4, [4, 9, 9, -INF], [INF, 0, 0, INF]])

    def fn(x):
        indices = x.argmax(1), x.argmin(1), x.argmax(), x[2:].argmin(keepdim=True)
        return indices, *x.max(1), x.amin(0), x.logsumexp(1), x.softmax(1), x.log_softmax(1)

    check(fn, x, dynamic=dynamic)


def test_rank_0_and_empty_tensors():
    def fn(one, none):
        of_one = one.sum(0), *one.max(-1), one.argmax(), one.mean(0), one.softmax(0), one.norm()
        of_none = none.sum(1), none.prod(1), none.mean(1), none.amax(0), none.all(1), none.any()
        return of_one, of_none, none.logsumexp(1), none.argmax(0), none.norm(dim=1), none.softmax(1)

    check(fn, torch.tensor(-2.5), torch.zeros(2, 0))


@pytest.mark.parametrize("dtype", [torch.float32, pytest.param(torch.complex64, marks=FULL)])
def test_spread_and_norms(dtype):
    def fn(x):
        spreads = x.var(), x.std(1), *torch.var_mean(x, (0, 2), correction=2.5, keepdim=True)
        orders = (0, 1, 2, 3.5, -1, INF, -INF)
        return spreads, [torch.linalg.vector_norm(x, p, (0, 2)) for p in orders], x.sum(1)

    check(fn, torch.randn(3, 4, 5, dtype=dtype) + 100)


@FULL
def test_distances():
    def fn(a, b):
        return [(torch.cdist(a, b[None], p), torch.pdist(b, p)) for p in (0, 1.5, 2, INF)]

    check(fn, torch.randn(2, 4, 3), torch.randn(9, 3), dynamic=[None, {0: Dim.DYNAMIC}])


def test_long_sums_keep_their_digits():
    x = torch.full((2**22,), 0.1)
    compiled = check(lambda x: (x.sum(), x.mean(), x.var()), x, rtol=1e-6, atol=1e-9)
    assert compiled(x)[0].item() == np.float32(0.1) * 2**22


@pytest.mark.parametrize("schedule", [True, pytest.param(False, marks=FULL)])
@pytest.mark.parametrize("dynamic", [[ALL_DYNAMIC] * 2, pytest.param(None, marks=FULL)])
def test_sums_of_equal_terms(dynamic, schedule):
    def fn(x, n):
        ones = torch.ones_like(x)
        pooled = torch.nn.functional.avg_pool2d(ones[None], 2)
        return ones.sum(1), (ones * 2).prod(), (n == n).sum(), (n * 0 + 1).sum(0), pooled

    check(fn, torch.randn(3, 5), torch.arange(15).view(3, 5), dynamic=dynamic, schedule=schedule)


@given(st.data())
def test_onnx_reductions(data):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 17]), min_size=1, max_size=3))
    axes = data.draw(st.lists(st.integers(-len(shape), -1), unique=True))
    flags = {key: data.draw(st.integers(0, 1)) for key in ("keepdims", "noop_with_empty_axes")}
    names = data.draw(st.lists(st.sampled_from(REDUCTIONS), min_size=2, max_size=2, unique=True))
    nodes = [node(f"Reduce{name}", "x axes", name, **flags) for name in names]
    nodes.append(node("ArgMax", "x", "i", axis=-1, select_last_index=flags["keepdims"]))
    x = np.random.default_rng(0).choice(np.float32([0.9, 1, 1.1]), shape)
    shapes = {"x": [f"n{n}" for n in range(len(shape))]} if data.draw(st.booleans()) else None
    constants = {"axes": np.array(axes, np.int64)}
    with_onnx.check(nodes, {"x": x}, constants, outputs=" ".join([*names, "i"]), shapes=shapes)


def test_onnx_integer_reductions():
    names = ["Sum", "Max", "Mean", "L1", "L2", "SumSquare"]
    nodes = [node(f"Reduce{name}", "x", name, axes=[1]) for name in names]
    x = np.array([[-7, 2, -3], [100, 5, 6]], np.int32)
    with_onnx.check(nodes, {"x": x}, outputs=" ".join(names), opset=11)


def test_axes_at_run_time_need_no_recompiling():
    x, two = np.random.default_rng(0).random((2, 3, 4), np.float32), np.array([0, 1])
    nodes = [node("ReduceMean", "x some"), node("ReduceMax", "x two", "z", keepdims=0)]
    shapes = {"x": ["n", 3, 4], "some": ["count"]}
    proto = with_onnx.model(nodes, {"x": x, "some": two, "two": two}, outputs="y z", shapes=shapes)
    compiled = torchlin.compile(proto, threads=1)
    for some, pair in ([], [0, 1]), ([-1], [2, 0]), ([2, 0], [-1, -2]):
        expected = x.mean(tuple(some) or None, keepdims=True), x.max(tuple(pair))
        with_onnx.assert_same(compiled(x, np.array(some, np.int64), np.array(pair)), expected)
    with pytest.raises(torchlin.TorchlinError, match="out of range"):
        compiled(x, np.array([3]), two)
    with pytest.raises(torchlin.TorchlinError, match="repeated"):
        compiled(x, two, np.array([1, -2]))


@FULL
def test_an_axis_that_is_empty_at_run_time():
    nodes = [node(f"Reduce{name}", "x", name, axes=[1]) for name in ("Sum", "Max", "Prod")]
    x = np.zeros((2, 0), np.float32)
    with_onnx.check(nodes, {"x": x}, outputs="Sum Max Prod", shapes={"x": [2, "n"]}, opset=11)
    proto = with_onnx.model([node("ArgMax", "x", axis=1)], {"x": x}, shapes={"x": [2, "n"]})
    with pytest.raises(torchlin.TorchlinError, match="empty axis"):
        torchlin.compile(proto, threads=1)(x)
