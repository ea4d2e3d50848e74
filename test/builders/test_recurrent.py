"""RNN, GRU and LSTM."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import torchlin
from support import with_onnx
from support.with_onnx import node
from support.with_torch import assert_same, check_module

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(3, 5, 2, proj_size=2, batch_first=True),
        pytest.param(lambda: nn.GRU(3, 4, bidirectional=True), marks=pytest.mark.full),
        pytest.param(lambda: nn.RNN(3, 4, 2, "relu", bias=False), marks=pytest.mark.full),
        pytest.param(lambda: nn.LSTM(3, 4, 2, bidirectional=True), marks=pytest.mark.full),
    ],
)
def test_layers(layer):
    torch.manual_seed(0)
    check_module(layer().eval(), torch.randn(6, 2, 3))


def onnx_layer(kind, steps, **attributes):
    rng, ways = np.random.default_rng(0), 1 + (attributes.get("direction") == "bidirectional")
    gates = 4 * GATES[kind]
    sizes = {"w": (gates, 2), "r": (gates, 4), "b": (2 * gates,), "h": (3, 4), "p": (12,)}
    constants = {k: rng.standard_normal((ways, *v), np.float32) / 2 for k, v in sizes.items()}
    inputs = {"x": rng.standard_normal((steps, 3, 2), np.float32), "n": np.int32([steps, 0, 1])}
    names, outputs = ("x w r b n h h p", "y yh yc") if kind == "LSTM" else ("x w r b n h", "y yh")
    nodes = [node(kind, names, outputs, hidden_size=4, **attributes)]
    proto = with_onnx.model(nodes, inputs, constants, outputs=outputs, shapes={"x": ["t", 3, 2]})
    return proto, list(inputs.values())


@pytest.mark.full
@given(st.data())
def test_onnx_layers(data):
    kind = data.draw(st.sampled_from(["LSTM", "GRU", "RNN"]))
    options = {"direction": data.draw(st.sampled_from(["reverse", "bidirectional", "forward"]))}
    if kind != "RNN":
        options["input_forget" if kind == "LSTM" else "linear_before_reset"] = data.draw(
            st.integers(0, 1)
        )
    if data.draw(st.booleans()):
        options["clip"] = 0.7
    with_onnx.check_model(*onnx_layer(kind, data.draw(st.integers(1, 70)), **options))


@pytest.mark.full
def test_onnx_activations_and_lengths():
    names = ["HardSigmoid", "Softsign", "LeakyRelu"]
    options = {"activations": names, "activation_alpha": [0.3, 0.1], "activation_beta": [0.4]}
    proto, (x, lengths) = onnx_layer("LSTM", 4, **options)
    compiled = with_onnx.check_model(proto, [x, lengths])
    with pytest.raises(torchlin.TorchlinError, match="sequence length"):
        compiled(x[:3], lengths)


@pytest.mark.parametrize("is_dynamic", [pytest.param(False, marks=pytest.mark.full), True])
def test_long_sequences_in_both_directions(is_dynamic):
    proto, (x, _) = onnx_layer("GRU", 100, direction="bidirectional")
    inputs = [x, np.int32([100, 33, 64])]
    compiled = torchlin.compile(proto, () if is_dynamic else inputs, threads=1)
    with_onnx.assert_same(compiled(*inputs), with_onnx.reference(proto, inputs))


def test_dynamic_batch_and_length():
    rng = np.random.default_rng(0)
    weights = {k: rng.standard_normal((1, 16, n), np.float32) for k, n in (("w", 2), ("r", 4))}
    nodes, x = [node("LSTM", "x w r", "y h c", hidden_size=4)], np.zeros((3, 3, 2), np.float32)
    proto = with_onnx.model(nodes, {"x": x}, weights, outputs="y h c", shapes={"x": ["t", "b", 2]})
    compiled = torchlin.compile(proto, threads=1)
    for shape in (5, 3, 2), (1, 1, 2), (32, 1, 2), (97, 2, 2):
        x = rng.standard_normal(shape, np.float32)
        with_onnx.assert_same(compiled(x), with_onnx.reference(proto, [x]))


@pytest.mark.parametrize("steps", [23, pytest.param(10, marks=pytest.mark.full)])
def test_a_turn_of_the_portable_loop_takes_several_steps(steps):
    torch.manual_seed(0)
    layer, x = nn.GRU(3, 4, bidirectional=True).eval(), torch.randn(steps, 2, 3)
    module = torchlin.lower(layer, x, guards=False)
    assert str(module).count("math.tanh") == 2 * (10 + steps % 10)
    with torch.no_grad():
        assert_same(torchlin.compile(module)(x), layer(x))
