"""A module that was planned with some weights gives the right results with any others."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support.host import HOST
from support.scheduled import archive_constants, machines, packing_at_load, plan_of
from support.with_onnx import assert_same, model, node, reference
from torchlin.compiler.scheduling import planned
from torchlin.errors import RunError
from torchlin_schedule.machine import Machine

AVX2 = Machine.with_features(["avx2"])
needs_avx2 = pytest.mark.skipif(not HOST.has("avx2"), reason="runs AVX2 code")


def randn(*shape, scale=1.0):
    return (np.random.default_rng(shape).standard_normal(shape) * scale).astype(np.float32)


def codes(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high + 1, shape).astype(np.int8)


def compiled(proto, sample_of, machine=HOST, **options):
    """Plans with ``sample_of`` each weight. Gives what opens it, the weights, and the kernels."""
    weights = archive_constants(module := torchlin.lower(proto, guards=False))
    samples = {name: sample_of(x) for name, x in weights.items()}
    opened, steps = packing_at_load(module, samples, machine, **options)
    return opened, weights, {word for step in steps for word in (step.kind, *step.choices)}


def untrained(x):
    """Gives the values for which a compile would take every shortcut."""
    return np.ones_like(x)


def convolutions(depth, filters):
    nodes = [
        node("Conv", "x w b", "c", pads=[1] * 4),
        node("BatchNormalization", "c gain shift mean variance", "n"),
        node("Relu", "n", "r"),
        node("Conv", "r d", "e", pads=[1] * 4, group=filters),
        node("Conv", "e v", strides=[2, 2]),
    ]
    weights = {"w": randn(filters, depth, 3, 3, scale=0.1), "d": randn(filters, 1, 3, 3)}
    weights["v"] = randn(37, filters, 1, 1, scale=0.1)
    weights |= zip(["b", "gain", "shift", "mean"], randn(4, filters), strict=True)
    weights["variance"] = 1 + randn(filters) ** 2
    weights["gain"][0] = 0
    x = randn(1, depth, 14, 14)
    return model(nodes, {"x": x}, weights), x


@given(machines, st.sampled_from([64, 72]), st.sampled_from([81, 64]))
def test_convolutions_and_their_norms(machine, depth, filters):
    proto, x = convolutions(depth, filters)
    opened, weights, kernels = compiled(proto, untrained, machine)
    assert {"winograd", "depthwise", "convolution"} <= kernels
    assert_same(opened(weights)(x), reference(proto, [x]), 1e-3, 1e-3)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({}, 1e-5),
        ({"precision": "high"}, 1e-4),
        ({"precision": "medium"}, 1e-5),
        ({"quantize": "int8"}, 1e-5),
        ({"quantize": "int4"}, 1e-5),
    ],
    ids=str,
)
def test_a_product_is_rounded_as_at_compile_time(options, tolerance):
    x, nodes = randn(40, 301), [node("MatMul", "x w", "p"), node("Add", "p b")]
    proto = model(nodes, {"x": x}, {"w": randn(301, 277, scale=0.1), "b": randn(277)})
    opened, weights, kernels = compiled(proto, untrained, **options)
    assert {step.kind for step in plan_of(proto, **options).steps} <= kernels
    usual = torchlin.compile(proto, **options)(x)
    assert_same(opened(weights)(x), [usual], 10 * tolerance, 10 * tolerance)


@needs_avx2
@given(st.sampled_from([5, 40, 127]), st.integers(4, 23), st.sampled_from([19, 8, 40]))
def test_no_bytes_overflow_the_chains_that_were_chosen_for_others(most, depth, filters):
    x = codes(-128, 127, 1, depth, 6, 6).view(np.uint8)
    w = codes(-128, 127, filters, depth, 2, 2)
    x[..., :2, :2], w[0], w[1] = 255, 127, -128
    proto = model([node("ConvInteger", "x w")], {"x": x}, {"w": w})
    opened, weights, _ = compiled(proto, lambda w: codes(-most, most, *w.shape), AVX2)
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.int32), (2, 2), (2, 3))
    assert_same(opened(weights)(x), [np.einsum("ncyxij,fcij->nfyx", windows, w)], 0, 0)


def with_infinity(weights):
    name = max(weights, key=lambda name: weights[name].size)
    changed = weights[name].copy()
    changed.flat[5] = np.inf
    return weights | {name: changed}


def test_a_kernel_that_needs_finite_weights_refuses_others():
    opened, weights, _ = compiled(convolutions(64, 64)[0], untrained)
    with pytest.raises(RunError, match=r"does not suit .*must be finite.*Conv"):
        opened(with_infinity(weights))


def test_a_model_whose_own_weights_are_not_finite_gets_other_kernels():
    x, w = randn(1, 64, 14, 14), randn(64, 64, 3, 3)
    w[3, 0, 1, 1] = np.inf
    proto = model([node("Conv", "x w")], {"x": x}, {"w": w})
    opened, weights, kernels = compiled(proto, np.copy)
    assert "winograd" not in kernels
    assert_same(opened(weights)(x), reference(proto, [x]), 1e-3, 1e-3)


def test_codes_that_outgrow_their_bits_are_refused():
    nodes = [node("DequantizeLinear", "q s", "w", axis=1), node("MatMul", "x w")]
    x, constants = randn(1, 256), {"q": codes(-8, 7, 256, 64), "s": randn(64)}
    proto = model(nodes, {"x": x}, constants)
    opened, weights, kernels = compiled(proto, np.copy)
    assert "matmul_w4" in kernels
    assert_same(opened(weights)(x), [x @ (constants["q"] * constants["s"])], 1e-3, 1e-3)
    larger = {name: 2 * w if w.dtype == np.int8 else w for name, w in weights.items()}
    with pytest.raises(RunError, match="integers from -8 to 7"):
        opened(larger)


def test_weights_that_several_steps_read_are_packed_once():
    nodes = [node("Gather", "w x", "t"), node("Gemm", "t w", "p", transB=1)]
    nodes += [node("Tanh", "t", "u"), node("Gemm", "u w", "q", transB=1), node("Add", "p q")]
    x, w = np.int64([1002, 0, 990, 5]), randn(1003, 128, scale=0.1)
    proto = model(nodes, {"x": x}, {"w": w})
    module = torchlin.lower(proto, guards=False)
    archive_constants(module)
    assert planned(module.operation, HOST).functions[-1].size < 1.1 * w.nbytes
    opened, weights, _ = compiled(proto, untrained)
    assert_same(opened(weights)(x), reference(proto, [x]), 1e-3, 1e-3)
