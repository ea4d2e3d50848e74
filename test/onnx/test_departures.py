"""The cases of docs/onnx-runtime.md in which only torchlin follows ONNX's text."""

import numpy as np

import torchlin
from support.with_onnx import assert_same, model, node


def test_slice_and_resize():
    nodes = [
        node("Slice", "x start end axis step", "empty"),
        node("Resize", "i _ twice", "rounded", mode="linear"),
        node("Resize", "x _ barely", "moved", mode="linear"),
    ]
    inputs = {"x": np.float32([[0, 1, 2, 3, 4]]), "i": np.int32([[0, 3, 8]])}
    constants = {"start": [3], "end": [2**63 - 1], "axis": [1], "step": [-1]}
    constants |= {"twice": np.float32([1, 2]), "barely": np.float32([1, 1.1])}
    proto = model(nodes, inputs, constants, outputs="empty rounded moved")
    moved = np.maximum((inputs["x"] + 0.5) / np.float32(1.1) - 0.5, 0)
    expected = [np.zeros((1, 0), np.float32), np.int32([[0, 1, 2, 4, 7, 8]]), moved]
    assert_same(torchlin.compile(proto)(**inputs), expected)
