"""What released versions saved still opens, and gives the reference's values.

The files in ``data/format_N`` are the models below, compiled for ``x86-64-v3`` and saved by
releases that wrote that format. Never write them again: a new format gets a new folder. Those of
format 2 also hold version 1 of the ABI to its numbers.
"""

import pickle
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import torch

import torchlin
from support.with_onnx import assert_same, model, node, reference
from torchlin.system import host, targets

FOLDERS = sorted((Path(__file__).parent / "data").glob("format_*"))

pytestmark = pytest.mark.skipif(
    targets.host_architecture() != "x86_64" or bool(host.missing_features(["avx2", "fma"])),
    reason="the files hold AVX2 code",
)


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def data(request):
    return request.param


def ramp(*shape, period=23):
    """Values in [-1, 1] that depend on no random generator's stream."""
    steps = np.arange(np.prod(shape)) * 7 % period
    return (steps / (period // 2) - 1).astype(np.float32).reshape(shape)


def convolution():
    """Winograd's kernel, a direct one and a pooling, with a dynamic batch."""
    nodes = [
        node("Conv", "x w b", "c", pads=[1] * 4),
        node("Relu", "c", "r"),
        node("Conv", "r v", "d", strides=[2, 2]),
        node("MaxPool", "d", kernel_shape=[2, 2]),
    ]
    inputs = {"x": ramp(2, 32, 16, 16, period=31)}
    weights = {"w": ramp(16, 32, 3, 3) / 9, "b": ramp(16), "v": ramp(8, 16, 2, 2, period=19)}
    return model(nodes, inputs, weights, shapes={"x": ["n", 32, 16, 16]}), [*inputs.values()]


def int8():
    inputs = {"x": (ramp(5, 64) * 127 + 128).astype(np.uint8)}
    weights = {"w": (ramp(64, 24, period=29) * 60).astype(np.int8), "zero": np.uint8(120)}
    return model([node("MatMulInteger", "x w zero")], inputs, weights), [*inputs.values()]


def loop():
    text = """<ir_version: 10, opset_import: ["" : 21]>
    g (int64 n, float[b,16] x, float[16,16] w) => (float[?,16] y, float[?,?,16] rows) <bool on = {1}> {
      y, rows = Loop(n, on, x) <body = step (int64 i, bool go, float[?,16] h)
          => (bool again, float[?,16] next, float[?,16] row) {
        again = Identity(go)  m = MatMul(h, w)  next = Tanh(m)  row = Identity(next)
      }>
    }"""  # noqa: E501
    return onnx.parser.parse_model(text), [np.array(4), ramp(3, 16), ramp(16, 16) / 4]


class Accumulator(torch.nn.Module):
    """Changes a buffer at each call."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.from_numpy(ramp(3, 8)))
        self.register_buffer("weight", torch.from_numpy(ramp(8, 16)))

    def forward(self, x):
        self.total += x
        return {"y": self.total @ self.weight}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("make", [convolution, int8, loop])
def test_a_stored_onnx_model_gives_its_values(data, make, threads):
    proto, inputs = make()
    loaded = torchlin.load(data / f"{make.__name__}.vmfb", threads)
    assert_same(loaded(*inputs), reference(proto, inputs), atol=1e-4)


@pytest.mark.parametrize(("name", "earlier_calls"), [("buffer.vmfb", 0), ("buffer.pickle", 2)])
def test_a_stored_module_goes_on_from_its_buffers(data, name, earlier_calls):
    """The file holds the first state, and the pickle the state after two calls."""
    path, eager, x = data / name, Accumulator(), torch.from_numpy(ramp(3, 8, period=11))
    stored = pickle.loads(path.read_bytes()) if earlier_calls else torchlin.load(path)
    assert isinstance(stored, torchlin.CompiledModel)
    for _ in range(earlier_calls):
        eager(x)
    for _ in range(2):
        torch.testing.assert_close(stored(x), eager(x))


def layer():
    inputs = {"x": ramp(3, 8)}
    nodes = [node("MatMul", "x w", "m"), node("Tanh", "m")]
    return model(nodes, inputs, {"w": ramp(8, 16, period=19)}, shapes={"x": ["n", 8]}), inputs


def wide_layer():
    """Its weight is large enough to go into an archive."""
    inputs = {"x": ramp(3, 32)}
    return model([node("MatMul", "x w")], inputs, {"w": ramp(32, 32, period=19)}), inputs


def running_sum():
    """Compiled with ``state={"seen": "all", "h": "g"}``: one state grows, and one is replaced."""
    text = """<ir_version: 10, opset_import: ["" : 21]>
    g (float[b,n] x, float[b,past] seen, float[b] h)
        => (float[b] y, float[b,total] all, float[b] g) <int64[1] one = {1}> {
      all = Concat<axis = 1>(seen, x)  s = ReduceSum<keepdims = 0>(all, one)
      g = Add(h, s)  y = Add(s, g)
    }"""
    return onnx.parser.parse_model(text)


def chunks():
    """The second outgrows the room that a state has at first."""
    return [ramp(2, length, period=11) for length in (3, 300, 1, 2)]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_stored_model_is_called_again_and_again(data, threads):
    proto, _ = layer()
    loaded = torchlin.load(data / "layer.vmfb", threads)
    for call in range(120):
        x = ramp(3 + call // 40, 8) + np.float32(call / 100)
        assert_same(loaded(x), reference(proto, [x]), atol=1e-5)


@pytest.mark.parametrize(("name", "earlier_calls"), [("state.vmfb", 0), ("session.pickle", 2)])
def test_a_stored_session_goes_on(data, name, earlier_calls):
    path = data / name
    session = pickle.loads(path.read_bytes()) if earlier_calls else torchlin.load(path).session()
    state = [np.zeros((2, 0), np.float32), np.zeros(2, np.float32)]
    for call, x in enumerate(chunks()):
        expected, *state = reference(running_sum(), [x, *state])
        if call >= earlier_calls:
            assert_same(session(x), [expected], atol=1e-4)


def test_a_stored_model_takes_its_stored_weights(data):
    proto, inputs = wide_layer()
    loaded = torchlin.load(data / "weights.vmfb", weights=data / "weights.irpa")
    assert_same(loaded(inputs["x"]), reference(proto, [inputs["x"]]), atol=1e-5)
