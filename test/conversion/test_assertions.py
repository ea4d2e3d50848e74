"""Assertions that earlier ones imply are dropped, and the same inputs are still refused."""

import numpy as np
import pytest

import torchlin
from support import with_onnx
from support.with_onnx import node


def network():
    """It needs 15 rows and 11 columns."""
    nodes = [
        node("Conv", "x w", "a", strides=[2, 2]),
        node("Conv", "a w", "b", pads=[1, 1, 1, 1]),
        node("Conv", "b w", "c", strides=[2, 1]),
        node("MaxPool", "c", "d", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1),
        node("Conv", "c w", "y"),
    ]
    x, w = np.zeros((1, 1, 15, 11), np.float32), np.ones((1, 1, 3, 3), np.float32)
    return with_onnx.model(nodes, {"x": x}, {"w": w}, outputs="d y", shapes={"x": [1, 1, "h", "w"]})


def test_each_axis_is_checked_once():
    text = str(torchlin.lower(network(), guards=False))
    assert text.count("a tensor is too large") == 1
    assert text.count("cf.assert") == 3


def test_the_least_sizes_are_exact():
    proto = network()
    compiled = torchlin.compile(proto, threads=1)
    x = np.random.default_rng(0).standard_normal((1, 1, 15, 11), np.float32)
    with_onnx.assert_same(compiled(x), with_onnx.reference(proto, [x]))
    for part in x[:, :, :14], x[..., :10], x[:, :, :2]:
        with pytest.raises(torchlin.TorchlinError, match="window is larger"):
            compiled(part)
