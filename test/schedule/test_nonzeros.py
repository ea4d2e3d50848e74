"""Products that pass over the zeros of a ReLU."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from support.host import HOST
from support.scheduled import dynamic, plan_of, scheduled, windows
from support.with_onnx import assert_same, model, node, reference
from torchlin_schedule import tuning
from torchlin_schedule.machine import Machine

pytestmark = pytest.mark.skipif(not HOST.has("avx2"), reason="this CPU has no AVX2")
wide = st.sampled_from([HOST, Machine.with_features(["avx2"])])


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def skips(proto, machine=None):
    return any("skips zeros" in x for step in plan_of(proto, machine).steps for x in step.choices)


@given(
    wide,
    st.sampled_from([33, 150, 1300]),
    st.sampled_from([70, 32, 64, 37, 333]),
    st.integers(192, 300),
    st.sampled_from([0, -1.5, 9, -9]),
)
@example(Machine.with_features(["avx2"]), 40, 2048, 256, 0)
@example(HOST, 150, 64, 200, 0)
def test_a_product_gives_the_bits_of_a_dense_one(machine, rows, depth, columns, shift):
    depth += tuning.SPARSE_LEAST_WIDE_K * (machine.lanes > 8)
    x = randn(rows, depth) + np.float32(shift)
    x[0, -1], x[5, 3], x[7, 0] = np.nan, np.inf, 1e-40
    constants = {"w": randn(depth, columns), "b": randn(columns)}
    nodes = [node("MatMul", "r w", "m"), node("Add", "m b")]
    proto = model([node("Relu", "x", "r"), *nodes], {"x": x}, constants)
    assert skips(proto, machine) != machine.is_arm
    got, r = scheduled(proto, machine)[0](x), np.maximum(x, 0)
    assert_same(got, [r @ constants["w"] + constants["b"]], 1e-4, 1e-3)
    np.testing.assert_array_equal(got, scheduled(model(nodes, {"r": r}, constants), machine)[0](r))


@given(wide, windows(3), st.sampled_from([45, 32, 80]), st.booleans())
def test_convolution(monkeypatch, machine, window, depth, is_dynamic):
    monkeypatch.setattr(tuning, "SPARSE_LEAST_WIDE_K", 0)
    attributes, sizes = window
    x = randn(32 if len(sizes) < 3 else 3, depth, *sizes)
    constants = {"w": randn(200, depth, *attributes["kernel_shape"]), "low": np.float32(0)}
    constants |= {"v": randn(depth, depth, *[1] * len(sizes)) / 8, "high": np.float32(6)}
    nodes = [node("Conv", "x v", "c"), node("Clip", "c low high", "r")]
    nodes += [node("Conv", "r w", **attributes)]
    proto = model(nodes, {"x": x}, constants, shapes=dynamic("x", x, [0, 2], is_dynamic))
    compiled, _ = scheduled(proto, machine, winograd=False)
    assert_same(compiled(x), reference(proto, [x]), 1e-4, 1e-3)


def test_zero_times_an_infinite_weight_is_nan():
    x, w = -np.abs(randn(40, 2048)), randn(2048, 256)
    w[3, 5] = np.inf
    proto = model([node("Relu", "x", "r"), node("MatMul", "r w")], {"x": x}, {"w": w})
    assert not skips(proto)
    assert np.isnan(scheduled(proto)[0](x)).any(0).nonzero()[0].tolist() == [5]
