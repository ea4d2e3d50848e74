"""ONNX Runtime's MoE and QMoE, against its CPU kernels or, where it has none, NumPy."""

import numpy as np
import pytest

import torchlin
from support.onnx_cases import Cases, Dynamic, Weight
from support.with_onnx import assert_same, check_model
from torchlin.errors import LoweringError

EXPERTS, HIDDEN, INNER = 5, 32, 64
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 2.0}


def tokens(c, *shape, dtype=np.float32):
    count = int(np.prod(shape))
    return c.floats(*shape, HIDDEN, dtype=dtype), c.floats(count, EXPERTS, dtype=dtype)


def float_layers(c, fused=1):
    shapes = (fused * INNER, HIDDEN), (HIDDEN, INNER)
    return [x for n, k in shapes for x in (c.weight(EXPERTS, n, k), c.weight(EXPERTS, n))]


def quantized_layers(c, bits=4, block=0, zero_points=False, fused=2, dtype=np.float32):
    """The operands of QMoE from its first weights on."""
    layers, zeros = [], []
    for n, k in (fused * INNER, HIDDEN), (HIDDEN, INNER):
        shape = [EXPERTS, n, k // block] if block else [EXPERTS, n]
        scales = c.rng.uniform(0.2, 0.5, shape) / 2**bits
        codes = c.rng.integers(0, 256, (EXPERTS, n, k * bits // 8), np.uint8)
        layers += [Weight(codes), Weight(scales.astype(dtype)), c.weight(EXPERTS, n, dtype=dtype)]
        in_bytes = [*shape[:-1], -(-shape[-1] * bits // 8)]
        zeros.append(Weight(c.rng.integers(0, 256, in_bytes, np.uint8)) if zero_points else None)
    return [*layers, None, None, None, *zeros]


def test_moe_with_each_activation_that_the_cpu_has():
    c = Cases()
    for n, kind in enumerate(["relu", "gelu", "silu", "identity"]):
        options = {"k": 1 + n, "normalize_routing_weights": n % 2, "activation_type": kind}
        c.add("MoE", *tokens(c, 2, 7), *float_layers(c), **options)
    c.add("MoE", *tokens(c, 1), *float_layers(c, 2), k=2, **CLAMPED)
    x, scores = tokens(c, 9)
    c.add("MoE", x, scores.round(), *float_layers(c, 2), k=2, **SWIGLU)  # Scores tie.
    c.check(atol=1e-3)


def test_qmoe_with_each_width_block_and_routing():
    c = Cases()
    c.add("QMoE", *tokens(c, 5), *quantized_layers(c), k=2, **SWIGLU)
    c.add("QMoE", *tokens(c, 2, 9), *quantized_layers(c, 8, fused=1), expert_weight_bits=8)
    layers = quantized_layers(c, 4, 16, zero_points=True)
    c.add("QMoE", *tokens(c, 13), *layers, k=3, block_size=16, **CLAMPED)
    for normalize in 0, 1:
        layers = quantized_layers(c, zero_points=True)
        mixing = np.abs(c.floats(5, EXPERTS))
        options = {"k": 2, "normalize_routing_weights": normalize, **SWIGLU}
        c.add("QMoE", *tokens(c, 5), *layers, None, mixing, **options)
    c.check(atol=1e-4)


def test_qmoe_in_halves_and_with_rounded_activations():
    """Blocks of eight bits always get them. With two bits, ONNX Runtime is less exact."""
    c = Cases()
    half = {"dtype": np.float16}
    c.add("QMoE", *tokens(c, 5, **half), *quantized_layers(c, **half), k=2, **SWIGLU)
    layers = quantized_layers(c, 4, 32)
    c.add("QMoE", *tokens(c, 20), *layers, k=2, block_size=32, accuracy_level=4, **SWIGLU)
    layers = quantized_layers(c, 2, 32, zero_points=True)
    c.add("QMoE", *tokens(c, 13), *layers, k=2, block_size=32, expert_weight_bits=2, **SWIGLU)
    layers = quantized_layers(c, 8, 32)
    c.add("QMoE", *tokens(c, 13), *layers, k=2, block_size=32, expert_weight_bits=8, **SWIGLU)
    c.check(rtol=1e-2, atol=2e-2)


@pytest.mark.parametrize("schedule", [True, pytest.param(False, marks=pytest.mark.full)])
def test_any_number_of_tokens(schedule):
    c = Cases()
    x, scores = tokens(c, 40)
    c.add("QMoE", Dynamic(x, "n"), Dynamic(scores, "n"), *quantized_layers(c), k=2, **SWIGLU)
    compiled = check_model(c.model(), [x, scores], schedule, atol=1e-4)
    for count in 0, 1, 3:
        assert_same(compiled(x[:count], scores[:count]), [compiled(x, scores)[:count]])


def _swish(gate):
    return gate / (1 + np.exp(-gate))


def _gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


GPU_FORMS = [
    ({"activation_type": "silu"}, lambda a, b: _swish(a) * b),
    ({"activation_type": "relu2"}, lambda a, b: np.maximum(a, 0) ** 2 * b),
    ({"activation_type": "swiglu"}, lambda a, b: _swish(a) * b),
    ({"activation_type": "swiglu", "swiglu_fusion": 2}, lambda a, b: _swish(a) * b),
    ({"activation_type": "geglu", "swiglu_fusion": 2}, lambda a, b: _gelu(a) * b),
    (
        {"activation_type": "swiglu", "swiglu_limit": 1.5, "swiglu_limit_after_activation": 1},
        lambda a, b: np.minimum(_swish(a), 1.5) * b.clip(-1.5, 1.5),
    ),
]


@pytest.mark.full
def test_the_gates_that_onnx_runtime_has_only_on_gpus():
    c, expected = Cases(), []
    x, scores = tokens(c, 4)
    gate, linear = c.floats(2, EXPERTS, INNER, HIDDEN) / 4
    down = c.weight(EXPERTS, HIDDEN, INNER)
    best = scores.argmax(1)
    for options, activation in GPU_FORMS:
        layers = [Weight(gate), None, down, None, Weight(linear)]
        if "swiglu_fusion" in options:
            layers = [Weight(np.concatenate([gate, linear], 1)), None, down]
        c.add("MoE", x, scores, *layers, normalize_routing_weights=1, **options)
        hidden = activation(*(np.einsum("tnk,tk->tn", w[best], x) for w in (gate, linear)))
        expected.append(np.einsum("tnk,tk->tn", down.array[best], hidden).astype(np.float32))
    c.check(expected, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"use_sparse_mixer": 1}, "use_sparse_mixer"),
        ({"quant_type": "fp4"}, "quant_type 'int'"),
        ({"weights_prepacked": 1}, "prepacked"),
        ({"expert_weight_bits": 3}, "bits must be 2, 4 or 8"),
        ({"fc2_expert_weight_bits": 8}, "FC2's weights"),
        ({"k": 6}, "k must be from 1"),
        ({"swiglu_fusion": 0}, "or FC3"),
        ({"activation_type": "tanh"}, "'tanh' is not supported"),
        ({"block_size": 32}, "do not fit"),
    ],
)
def test_what_is_not_honoured_is_refused(change, message):
    c = Cases()
    c.add("QMoE", *tokens(c, 3), *quantized_layers(c, block=16), **SWIGLU | change)
    with pytest.raises(LoweringError, match=message):
        torchlin.lower(c.model())
