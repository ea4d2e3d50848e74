"""The kernels that move, pad, pool, filter and fold images, against NumPy and eager PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st
from torch.export import Dim

from support.host import HOST
from support.scheduled import by_portable_bodies, machines, plan_of, scheduled
from support.with_onnx import assert_same, model, node, reference
from support.with_torch import Function

dtypes = st.sampled_from([np.float32, np.uint8, np.float16, np.int64])


def numbered(shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(0, 250, shape).astype(dtype)


def exported(fn, x, is_dynamic, axes=(-2, -1)):
    free = (({axis % x.ndim: Dim.DYNAMIC for axis in axes},),) if is_dynamic else None
    return torch.export.export(Function(fn), (x,), dynamic_shapes=free)


def free_shape(x, is_dynamic):
    return {"x": [f"n{n}" for n in range(x.ndim)]} if is_dynamic else None


@given(
    machines,
    dtypes,
    st.sampled_from([(2, 37, 19), (5, 70, 3), (3, 2, 41), (1, 4, 33), (33, 1, 64)]),
    st.permutations([0, 1, 2]),
    st.sampled_from([1, -1, 2, 3, 4, 5]),
    st.booleans(),
)
@example(HOST, np.uint8, (2, 3, 41), [0, 2, 1], 1, False)
def test_transposes_and_strides(machine, dtype, shape, order, step, is_dynamic):
    x = numbered(shape, dtype)
    bounds = [0, 99] if step > 0 else [-1, -99]
    constants = dict(zip("abcd", np.array([*bounds, 2, step])[:, None], strict=True))
    nodes = [node("Slice", "x a b c d", "s"), node("Transpose", "s", perm=order)]
    shapes = {"x": ["n", shape[1], "m"]} if is_dynamic else None
    compiled, kinds = scheduled(model(nodes, {"x": x}, constants, shapes=shapes), machine)
    assert_same(compiled(x), [x[:, :, ::step].transpose(order)], 0, 0)
    assert "general" not in kinds


@given(
    machines,
    dtypes,
    st.sampled_from(["reflect", "edge", "wrap"]),
    st.sampled_from([(2, 5, 37), (1, 1, 2), (3, 4, 16)]),
    st.lists(st.sampled_from([3, 0, 1, 7]), min_size=6, max_size=6),
    st.booleans(),
)
def test_padding_from_the_border(machine, dtype, mode, shape, pads, is_dynamic):
    x = numbered(shape, dtype)
    pad = node("Pad", "x pads", mode=mode)
    proto = model([pad], {"x": x}, {"pads": np.array(pads)}, shapes=free_shape(x, is_dynamic))
    compiled, kinds = scheduled(proto, machine)
    expected = np.pad(x, list(zip(pads[:3], pads[3:], strict=True)), mode)
    assert_same(compiled(x), [expected], 0, 0)
    assert kinds == ["pad"] or not pads[2] + pads[5]


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_padding_from_the_border_of_a_product(mode):
    x, w = numbered((2, 9, 24)), numbered((24, 40))
    nodes = [node("MatMul", "x w", "p"), node("Pad", "p pads", mode=mode)]
    compiled, kinds = scheduled(model(nodes, {"x": x}, {"w": w, "pads": np.array([0, 1, 3] * 2)}))
    assert_same(compiled(x), [np.pad(x @ w, [(0, 0), (1, 1), (3, 3)], mode)], 0, 0)
    assert kinds == ["matmul", "pad"]


@given(
    machines,
    st.sampled_from(["MaxPool", "AveragePool"]),
    st.sampled_from([(1, 3, 11, 75), (2, 2, 800), (1, 2, 3, 9, 64)]),
    st.sampled_from([(3, 2, 1, 1), (2, 2, 1, 0), (5, 1, 1, 2), (2, 3, 2, 1)]),
    st.booleans(),
)
def test_pooling_with_channels_first(machine, op, shape, window, is_dynamic):
    x = numbered(shape) - 300
    x.flat[77] = np.nan if op == "AveragePool" else np.inf
    taps, stride, dilation, pad = ([n] * (x.ndim - 2) for n in window)
    pool = node(op, "x", kernel_shape=taps, strides=stride, dilations=dilation, pads=pad * 2)
    proto = model([pool], {"x": x}, shapes=free_shape(x, is_dynamic))
    compiled, kinds = scheduled(proto, machine)
    assert_same(compiled(x), reference(proto, [x]))
    assert "pooling" in kinds and "copy" not in kinds


@given(
    machines,
    st.sampled_from([(3, 1, 1, 1), (2, 2, 1, 0), (3, 2, 2, 3)]),
    st.sampled_from([(9, 37), (5, 5)]),
    st.sampled_from([torch.float32, torch.float64]),
    st.booleans(),
)
def test_fold(machine, window, size, dtype, is_dynamic):
    taps, stride, dilation, pad = window

    def fold(x):
        return F.fold(x, size, taps, dilation, pad, stride)

    x = torch.randn_like(
        F.unfold(torch.zeros(2, 3, *size, dtype=dtype), taps, dilation, pad, stride)
    )
    program = exported(fold, x, is_dynamic, [0])
    compiled, kinds = scheduled(program, machine)
    assert kinds == ["fold"]
    for run in compiled, by_portable_bodies(program, machine):
        torch.testing.assert_close(run(x), fold(x))


@given(
    machines,
    st.sampled_from(["bicubic", "bilinear"]),
    st.sampled_from([(1, 3, 70, 101), (2, 20, 64, 50)]),
    st.sampled_from([torch.float32, torch.float64]),
    st.booleans(),
)
def test_wide_filters(machine, mode, shape, dtype, is_dynamic):
    def shrink(x):
        return F.interpolate(x, (9, 7), mode=mode, antialias=True).relu()

    x = torch.randn(shape, dtype=dtype)
    program = exported(shrink, x, is_dynamic)
    compiled, kinds = scheduled(program, machine)
    assert kinds.count("resample") == 2
    for run in compiled, by_portable_bodies(program, machine):
        torch.testing.assert_close(run(x), shrink(x))


@given(machines, st.sampled_from([(37, 5), (3, 200), (40, 64)]), st.integers(0, 1), st.booleans())
def test_reductions_of_truths_products_and_extremes(machine, shape, axis, is_dynamic):
    def reductions(x):
        large, near_one = x > 2, x.nan_to_num() / 99 + 1
        totals = large.any(axis), (~large).all(axis), near_one.prod(axis), x.amin(axis)
        return *totals, x.softmax(axis), x.log_softmax(axis), (x - x.amax(axis, True))

    x = torch.randn(shape)
    x[1, 2], x[2, 3] = torch.nan, -torch.inf
    compiled, kinds = scheduled(exported(reductions, x, is_dynamic), machine)
    torch.testing.assert_close(tuple(compiled(x)), reductions(x), equal_nan=True)
    assert "general" not in kinds


def test_a_long_softmax_keeps_its_digits_in_one_kernel():
    x = torch.randn(1, 2**20)
    for name in "softmax", "log_softmax":
        fn = getattr(torch, name)
        compiled, kinds = scheduled(exported(lambda x, fn=fn: fn(x, 1), x, False))
        assert kinds == ["reduce"]
        torch.testing.assert_close(compiled(x).double(), fn(x.double(), 1), rtol=2e-6, atol=0)


def test_one_channel_is_pooled_along_its_rows_whatever_its_layout():
    def peaks(x):
        return F.max_pool2d(F.pixel_shuffle(x, 8), 9, 1, 4)

    x = torch.randn(1, 64, 5, 7)
    program = exported(peaks, x, False)
    assert "channels first" in plan_of(program).steps[-1].choices
    torch.testing.assert_close(scheduled(program)[0](x), peaks(x))


def test_sizes_of_one_name_do_not_split_a_softmax():
    proto = model([node("Softmax", "x")], {"x": numbered((4, 4))}, shapes={"x": ["n", "n"]})
    assert [step.kind for step in plan_of(proto).steps] == ["reduce"]
