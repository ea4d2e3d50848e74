"""Tensors with no elements cost no time, and any byte but 0 is a true bool."""

import subprocess
import sys

import numpy as np
import pytest

from support.scheduled import scheduled
from support.with_onnx import assert_same, model, node

EMPTY = """
import numpy as np, onnx.parser, torchlin
model = torchlin.compile(onnx.parser.parse_model('''<ir_version: 10, opset_import: ["" : 21]>
  g (float[a,b] x, float[a,c,b] z)
  => (float[a,b] y, float[a,b] n, float[a,b] p, float s, float[b] t)
  <int64[1] first = {0}, int64[1] one = {1}, int64[1] two = {2}> {
    y = Softmax(x)
    n = LpNormalization(x)
    xt = Transpose(x)  square = MatMul(xt, x)  p = MatMul(x, square)
    half = Slice(z, first, two, one, two)  s = ReduceSum<keepdims = 0>(half)
    t = ReduceMax<keepdims = 0>(x, first)
  }'''), threads=1)
x = np.zeros((2**40, 0), np.float32)
y, n, p, s, t = model(x, np.zeros((2**40, 3, 0), np.float32))
assert y.shape == n.shape == p.shape == x.shape and s == 0 and t.shape == (0,)
"""


def test_many_empty_rows():
    """In a process of its own, since nothing could stop a task that walks over them."""
    subprocess.run([sys.executable, "-c", EMPTY], check=True, timeout=100)


@pytest.mark.parametrize("size", [4, 100])
def test_any_byte_but_zero_is_true(size):
    raw = np.resize(np.uint8([0, 1, 2, 255]), size)
    x, order = np.arange(size, dtype=np.float32), np.arange(size)[::-1].copy()
    nodes = [node("Where", "m x zero", "chosen"), node("Not", "m", "other")]
    nodes += [node("Gather", "m order", "gathered"), node("Compress", "x m", "kept")]
    inputs = {"m": raw.view(np.bool_), "x": x, "order": order}
    proto = model(nodes, inputs, {"zero": np.float32(0)}, outputs="chosen other gathered kept")
    mask = raw != 0
    assert_same(scheduled(proto)[0](*inputs.values()), [x * mask, ~mask, mask[::-1], x[mask]])
