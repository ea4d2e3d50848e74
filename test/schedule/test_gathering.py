"""The kernels that read where data says, and their portable bodies, against the peers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import torchlin
from support.scheduled import by_portable_bodies, check_composite, machines, scheduled
from support.with_onnx import assert_same, model, node, reference


@given(
    machines,
    st.sampled_from(["mean", "max", "sum"]),
    st.sampled_from([torch.float32, torch.bfloat16, torch.float64]),
    st.sampled_from([150, 1, 16, 7]),
    st.sampled_from([3, None]),
    st.booleans(),
    st.booleans(),
)
def test_bags(machine, mode, dtype, width, padding, has_last, is_dynamic):
    def bags(table, ids, offsets, weights):
        return functional.embedding_bag(
            *(ids, table, offsets),
            mode=mode,
            per_sample_weights=weights if mode == "sum" else None,
            include_last_offset=has_last,
            padding_idx=padding,
        )

    table = torch.randint(-3, 4, [300, width]).to(dtype)
    ids = torch.randint(9, [100]) ** 2 + 3
    offsets = torch.tensor([0, 0, 1, 2, 3, 30, 30, 41, 100])
    args = [table, ids, offsets, torch.randint(3, [100]).to(dtype)]
    check_composite("segments", bags, args, machine, is_dynamic)


@pytest.mark.full
@given(
    machines,
    st.sampled_from(["mean", "prod", "min"]),
    st.sampled_from([(70,), (), (3, 5)]),
    st.sampled_from([None, 2.0]),
)
def test_segments(machine, how, inner, initial):
    def reduced(x, lengths):
        return torch.segment_reduce(x, how, lengths=lengths, axis=1, initial=initial)

    lengths = torch.tensor([[0, 4, 1, 7], [12, 0, 0, 0]])
    check_composite("segments", reduced, [torch.randn(2, 12, *inner), lengths], machine)


@given(
    machines,
    st.sampled_from([torch.float32, torch.uint8, torch.int64, torch.float16]),
    st.sampled_from([64, 1, 1000, 7]),
    st.sampled_from([100, 1, 32]),
    st.booleans(),
    st.booleans(),
)
def test_searches(machine, dtype, length, count, right, is_dynamic):
    def places(ordered, values):
        in_rows = torch.searchsorted(ordered, values, right=right)
        return in_rows, torch.bucketize(values, ordered[1], right=right, out_int32=True)

    ordered = torch.randint(250, [3, length]).to(dtype).sort().values
    values = torch.randint(256, [3, count]).to(dtype)
    if dtype.is_floating_point:
        ordered[0, length // 3 :] = values[:, 0] = torch.nan
    check_composite("search", places, [ordered, values], machine, is_dynamic)


@given(
    machines,
    st.sampled_from(["avg", "pool", "max"]),
    st.sampled_from([0, 2, 1]),
    st.sampled_from([150, 1, 19]),
    st.sampled_from([20, 1]),
    st.sampled_from([(3, 2), (1, 1), (1, 7)]),
    st.booleans(),
)
def test_regions(machine, mode, ratio, channels, count, bins, is_dynamic):
    numbers = np.random.default_rng([channels, count])
    x = numbers.normal(size=(2, channels, 33, 41)).astype(np.float32)
    boxes = np.sort(numbers.uniform(-20, 100, (count, 2, 2)), 1).reshape(-1, 4).astype(np.float32)
    images = numbers.integers(0, 2, count)
    if mode == "pool":
        inputs = {"x": x, "boxes": np.insert(boxes, 0, images, 1)}
        settings = {"pooled_shape": bins}
    else:
        inputs = {"x": x, "boxes": boxes, "images": images}
        settings = {"mode": mode, "sampling_ratio": ratio}
        settings |= {"output_height": bins[0], "output_width": bins[1]}
    op = "MaxRoiPool" if mode == "pool" else "RoiAlign"
    free = {"x": list("nchw"), "boxes": ["r", inputs["boxes"].shape[1]], "images": ["s"]}
    nodes = [node(op, " ".join(inputs), spatial_scale=0.5, **settings)]
    proto = model(nodes, inputs, shapes=free if is_dynamic else None)
    compiled, kinds = scheduled(proto, machine)
    assert "regions" in kinds and "general" not in kinds
    expected = reference(proto, inputs.values())
    for each in compiled, by_portable_bodies(proto, machine):
        assert_same(each(*inputs.values()), expected)


@given(
    machines,
    st.sampled_from([np.float32, np.bool_, np.int64, np.float16]),
    st.sampled_from([(3, 40, 50), (9000,), (2100, 2)]),
    st.integers(0, 2),
    st.sampled_from([np.int64, np.int32]),
    st.booleans(),
)
def test_gathers_check_each_index(machine, dtype, shape, axis, index_type, is_dynamic):
    axis %= len(shape)
    numbers = np.random.default_rng(shape)
    x = numbers.integers(0, 3, [11 if n == axis else size for n, size in enumerate(shape)])
    inputs = {"x": x.astype(dtype), "i": numbers.integers(-11, 11, shape).astype(index_type)}
    free = {name: [f"{name}{n}" for n in range(len(shape))] for name in inputs if is_dynamic}
    proto = model([node("GatherElements", "x i", axis=axis)], inputs, shapes=free)
    compiled, kinds = scheduled(proto, machine)
    assert "gather" in kinds
    x, i = inputs.values()
    for each in compiled, by_portable_bodies(proto, machine):
        assert_same(each(x, i), [np.take_along_axis(x, i, axis)])
        for wrong in 11, -12, np.iinfo(index_type).min:
            outside = i.copy()
            outside.flat[-1] = wrong
            with pytest.raises(torchlin.TorchlinError, match="out of range"):
                each(x, outside)
