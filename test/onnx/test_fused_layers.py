"""The fused activations, products and convolutions of ONNX Runtime, against it."""

import numpy as np
import pytest

import torchlin
from support.onnx_cases import Cases, Weight
from torchlin_conversion.report import LoweringError


def test_activations_and_products():
    c = Cases()
    x = c.floats(3, 8) * 2
    c.add("Gelu", x)
    c.add("FastGelu", x, c.weight(8))
    c.add("QuickGelu", x, alpha=1.0)
    c.add("FusedMatMul", c.floats(2, 4, 3), c.floats(2, 5, 4), transA=1, transB=1, alpha=0.5)
    c.add(
        "FusedMatMul", c.floats(3, 2, 4), c.floats(5, 2, 4), transBatchA=1, transBatchB=1, transB=1
    )
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.2}
    c.add("FusedGemm", x, c.weight(5, 8), c.weight(5), transB=1, beta=2.0, **leaky)
    clip = {"activation": "Clip", "activation_params": [-0.5, 1.0]}
    given = c.floats(1, 2, 5, 5), c.weight(4, 2, 3, 3), c.weight(4), c.floats(1, 4, 3, 3)
    c.add("FusedConv", *given, pads=[1] * 4, strides=[2, 2], **clip)
    c.check()


@pytest.mark.full
def test_every_fused_activation():
    c = Cases()
    x, w = c.floats(3, 4) * 2, c.weight(4, 5)
    for name in "Relu", "Tanh", "Sigmoid", "Softplus", "Softsign":
        c.add("FusedGemm", x, w, activation=name)
    for name in "Elu", "ThresholdedRelu":
        c.add("FusedGemm", x, w, activation=name, activation_alpha=0.4)
    for name in "HardSigmoid", "ScaledTanh", "ParametricSoftplus":
        c.add("FusedGemm", x, w, activation=name, activation_alpha=0.4, activation_beta=0.7)
    c.add("FusedGemm", x, w, activation="Selu", activation_alpha=0.4, activation_gamma=0.7)
    c.check()


def test_an_unknown_activation_is_refused():
    c = Cases()
    c.add("FusedGemm", c.floats(3, 4), c.weight(4, 5), activation="Mystery")
    with pytest.raises(LoweringError, match="'Mystery' is not supported"):
        torchlin.lower(c.model())


@pytest.mark.parametrize("ways", [1, pytest.param(2, marks=pytest.mark.full)])
def test_dynamically_quantized_lstm(ways):
    """Weights stay below 64, so that ONNX Runtime's sums of pairs cannot saturate."""
    c = Cases()
    w, r = (Weight(c.rng.integers(-63, 64, (ways, n, 16), np.int8)) for n in (6, 4))
    shape = (ways,) if ways == 1 else (ways, 16)
    parameters = Weight(np.abs(c.floats(*shape)) / 80), Weight(np.zeros(shape, np.int8))
    given = c.floats(3, 2, 6), w, r, c.weight(ways, 32), None, c.floats(ways, 2, 4), None, None
    options = {"hidden_size": 4, "direction": "forward" if ways == 1 else "bidirectional"}
    c.add("DynamicQuantizeLSTM", *given, *parameters, *parameters, outputs=3, **options)
    c.check()
