"""IREE's own compiler takes the portable bodies of scans, bags, searches and regions."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from support import with_onnx, with_torch
from support.with_onnx import node

pytestmark = [pytest.mark.full, pytest.mark.parametrize("is_dynamic", [False, True])]


def test_scans_and_indices(is_dynamic):
    def program(x, i, table, offsets):
        return (
            x.cumsum(0),
            x.cumsum(1),
            x[x > 0],
            x.gather(1, i),
            x.bfloat16().index_add(1, i[0, :5], x[:, :5].bfloat16()),
            functional.embedding_bag(i[0], table, offsets),
            functional.embedding_bag(i[0], table, offsets, mode="max", padding_idx=1),
            torch.searchsorted(table[:, 0].sort().values, x),
            torch.repeat_interleave(i[0]),
            torch.bincount(i[0]),
        )

    x = torch.randint(-3, 4, [70, 2100]).float()
    args = x, torch.randint(9, [70, 100]), torch.randn(9, 5), torch.tensor([0, 3, 3, 50])
    free = [dict.fromkeys(range(each.dim()), torch.export.Dim.AUTO) for each in args]
    with_torch.check(program, *args, schedule=False, dynamic=free if is_dynamic else None)


def test_regions(is_dynamic):
    numbers = np.random.default_rng(0)
    x = numbers.normal(size=(2, 3, 20, 24)).astype(np.float32)
    boxes = np.sort(numbers.uniform(-5, 30, (6, 2, 2)), 1).reshape(6, 4).astype(np.float32)
    inputs = {"x": x, "b": boxes, "i": numbers.integers(0, 2, 6), "p": np.insert(boxes, 0, 1, 1)}
    nodes = [
        node("RoiAlign", "x b i", "y", output_height=3, output_width=2),
        node("RoiAlign", "x b i", "z", sampling_ratio=2, mode="max"),
        node("MaxRoiPool", "x p", "u", pooled_shape=[2, 3]),
    ]
    free = {"x": list("nchw"), "b": ["r", 4], "i": ["s"], "p": ["q", 5]} if is_dynamic else None
    proto = with_onnx.model(nodes, inputs, outputs="y z u", shapes=free)
    with_onnx.check_model(proto, list(inputs.values()), schedule=False)
