"""Where A is rounded to 16 bits, and what ``precision="medium"`` adds to "high"."""

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st

from support.emulated import RECENT_CPUS
from support.host import HOST
from support.scheduled import MACHINES, ROUNDING_COSTS, dynamic, plan_of, scheduled
from support.with_onnx import model, node
from torchlin_schedule import tuning
from torchlin_schedule.kernels.pairs.formats import bf16_format, int16_format
from torchlin_schedule.machine import Machine

WITH_INT16 = [each for each in (HOST, *MACHINES[1:]) if int16_format(each)]
needs_int16 = pytest.mark.skipif(not WITH_INT16, reason="only x86 multiplies pairs of int16")
needs_bf16 = pytest.mark.skipif(not bf16_format(HOST), reason="this CPU gains nothing from bf16")
kinds = st.sampled_from(WITH_INT16 or [None])
AVX2 = Machine.with_features(["avx2"])


@pytest.fixture(autouse=True)
def _whatever_it_costs(monkeypatch):
    for cost in (*ROUNDING_COSTS, "PIXEL_COST"):
        monkeypatch.setattr(tuning, cost, 1e-6 if cost == "ROUNDING_COST" else 0)


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def error(got, exact):
    assert got.shape == exact.shape and got.dtype == np.float32
    return np.sqrt(np.mean((got - exact) ** 2)) / exact.std()


def as_bf16(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float64)


def layer(rows, is_dynamic):
    """Gives a gated MLP after a norm that is also its residual, an input, and the result."""
    x = randn(rows, 200)
    weights = {"u": randn(200, 256) / 14, "v": randn(256, 200).T / 14, "w": randn(256, 200) / 16}
    nodes = [node("LayerNormalization", "x ones", "n"), node("MatMul", "n u", "p")]
    nodes += [node("MatMul", "n v", "q"), node("Mul", "p q", "h"), node("MatMul", "h w", "o")]
    nodes += [node("Add", "o n")]
    constants = weights | {"ones": np.ones(200, np.float32)}
    n = F.layer_norm(torch.tensor(x).double(), [200]).numpy()
    exact = (n @ weights["u"]) * (n @ weights["v"]) @ weights["w"] + n
    return model(nodes, {"x": x}, constants, shapes=dynamic("x", x, [0], is_dynamic)), x, exact


@needs_int16
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_norm_rounds_its_rows_once_for_all_products(is_dynamic):
    proto, x, exact = layer(77, is_dynamic)
    compiled, steps = scheduled(proto, WITH_INT16[0], precision="high")
    assert steps[:3] == ["reduce", "matmul", "matmul"]
    assert "rounds its rows" in str(plan_of(proto, WITH_INT16[0], precision="high"))
    assert error(compiled(x), exact) < 5e-4
    for rows in (0, 1, 3, 17) if is_dynamic else ():
        np.testing.assert_array_equal(compiled(x[:rows]), compiled(x)[:rows])


def check_activations_in_bf16(kind, is_dynamic):
    proto, x, exact = layer(77, is_dynamic)
    steps = plan_of(proto, kind, precision="medium").steps
    assert [step.kind for step in steps] == ["reduce", "matmul", "matmul", "matmul"]
    assert [step.writes[0].element for step in steps] == ["bf16", "f32", "bf16", "f32"]
    compiled = scheduled(proto, kind, precision="medium")[0]
    assert error(compiled(x), exact) < 6e-3
    for rows in (0, 1, 3) if is_dynamic else ():
        np.testing.assert_array_equal(compiled(x[:rows]), compiled(x)[:rows])


@needs_bf16
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_medium_keeps_activations_in_bf16(is_dynamic):
    check_activations_in_bf16(HOST, is_dynamic)


@pytest.mark.full
def test_medium_keeps_activations_in_bf16_on_arm():
    check_activations_in_bf16(RECENT_CPUS["neoverse-v1"], True)


@needs_bf16
@given(st.tuples(st.integers(1, 70), st.integers(16, 1700), st.integers(16, 140)), st.booleans())
@example((53, 1538, 150), True)
@example((53, 333, 70), True)
@example((40, 333, 70), False)
def test_medium_rounds_each_operand_to_bf16_and_no_more(shape, is_constant):
    m, k, n = shape
    a, b = randn(m + 16 * (not is_constant), k), randn(k, n)
    a[-1, -1] = np.nan
    inputs, constants = ({"a": a}, {"b": b}) if is_constant else ({"a": a, "b": b}, {})
    proto = model([node("MatMul", "a b")], inputs, constants)
    assert " vdpbf16ps " in str(plan_of(proto, precision="medium"))
    got = scheduled(proto, precision="medium")[0](*inputs.values())
    # A tie may go either way.
    np.testing.assert_allclose(got, as_bf16(a) @ as_bf16(b), atol=1e-3 if is_constant else 0.1)


@needs_bf16
def test_a_result_stays_in_f32_beside_its_rounded_copy():
    x, w = randn(40, 64), randn(64, 64)
    nodes = [node("Exp", "x", "e"), node("MatMul", "e w", "p")]
    e, p = scheduled(model(nodes, {"x": x}, {"w": w}, outputs="e p"), precision="medium")[0](x)
    np.testing.assert_allclose(e, np.exp(x), rtol=1e-6)
    np.testing.assert_allclose(p, as_bf16(e) @ as_bf16(w), atol=1e-3)


@needs_int16
def test_a_part_that_is_written_later_is_rounded_anew():
    """Both products read the concatenation's memory, the first before it is complete."""
    x, u, w = randn(1, 64, 9, 9), randn(64, 64, 1, 1) / 8, randn(64, 64, 3, 3) / 24
    last = randn(64, 128, 3, 3) / 34
    nodes = [node("Conv", "x u", "a"), node("Conv", "a w", "b", pads=[1] * 4)]
    nodes += [node("Concat", "a b", "c", axis=1), node("Conv", "c last")]
    proto = model(nodes, {"x": x}, {"u": u, "w": w, "last": last})
    exact = scheduled(proto, winograd=False)[0](x)
    assert error(scheduled(proto, winograd=False, precision="high")[0](x), exact) < 1e-3


def convolved(x, w, **options):
    return F.conv2d(torch.tensor(x).double(), torch.tensor(w).double(), **options).numpy()


@needs_int16
@given(kinds, st.sampled_from([17, 64, 900]), st.integers(1, 2), st.integers(1, 2), st.booleans())
@example(HOST, 17, 1, 2, True)
@example(HOST, 900, 2, 1, False)
def test_a_convolution_rounds_each_pixel_once(kind, channels, stride, groups, is_dynamic):
    x, w = randn(2, channels * groups, 13, 14), randn(64 * groups, channels, 3, 3)
    x *= np.exp(randn(2, 1, 13, 14))
    nodes = [node("Conv", "x w", group=groups, strides=[stride] * 2, pads=[1] * 4)]
    proto = model(nodes, {"x": x}, {"w": w}, shapes=dynamic("x", x, [0, 3], is_dynamic))
    options = {"winograd": False, "precision": "high"}
    (rounding,) = (x for x in plan_of(proto, kind, **options).steps if x.kind == "round")
    assert is_dynamic or rounding.writes[0].view.shape[0] <= 2 * 15 * 16 * groups
    exact = convolved(x, w, stride=stride, padding=1, groups=groups)
    assert error(scheduled(proto, kind, **options)[0](x), exact) < 3e-4


@needs_int16
@given(kinds, st.sampled_from([64, 99, 400]), st.integers(14, 30), st.booleans())
@example(HOST, 99, 29, True)
def test_medium_has_winograd_in_int16(kind, channels, side, is_dynamic):
    x, w = randn(1, channels, side, 28), randn(70, channels, 3, 3)
    nodes = [node("Conv", "x w", pads=[1] * 4)]
    proto = model(nodes, {"x": x}, {"w": w}, shapes=dynamic("x", x, [2], is_dynamic))
    assert f", 3)  {int16_format(kind)} " in str(plan_of(proto, kind, precision="medium"))
    assert f", 3)  {int16_format(kind)} " not in str(plan_of(proto, kind, precision="high"))
    compiled = scheduled(proto, kind, precision="medium")[0]
    for size in 1, 1e-12, 1e12:
        assert (
            error(compiled(x * np.float32(size)) / np.float32(size), convolved(x, w, padding=1))
            < 2.4e-3
        )
    x[0, 3, 6, 6], x[0, 0, 11, 20] = np.nan, 1e9
    np.testing.assert_allclose(compiled(x), convolved(x, w, padding=1), 1e-4, channels**0.5 / 6)


@needs_bf16
@pytest.mark.parametrize(("keys", "features"), [(200, 64), (131, 17)])
def test_attention_in_bf16_keeps_hidden_keys_out(keys, features):
    q, k, v = randn(2, 200, features) / features**0.5, randn(2, keys, features), randn(2, keys, 48)
    k[:, 100], v[:, 100] = 1e12, 1e12
    mask = np.tri(200, keys, dtype=bool)
    nodes = [node("Transpose", "k", "t", perm=[0, 2, 1]), node("MatMul", "q t", "s")]
    nodes += [node("Where", "mask s never", "m"), node("Softmax", "m", "p"), node("MatMul", "p v")]
    inputs = {"q": q, "k": k, "v": v, "mask": mask}
    proto = model(nodes, inputs, {"never": np.float32(-np.inf)})
    assert "prefill  vdpbf16ps" in str(plan_of(proto, precision="medium"))
    got = scheduled(proto, precision="medium")[0](*inputs.values())
    wide = (torch.tensor(x).double() for x in (q, k, v))
    exact = F.scaled_dot_product_attention(*wide, torch.tensor(mask), scale=1).numpy()
    assert error(got[:, :100], exact[:, :100]) < 6e-3


@pytest.mark.parametrize(("features", "kernel"), [([], "skips zeros"), (["avxvnni"], "vpdpwssd")])
def test_only_vnni_beats_skipping_zeros(features, kernel):
    nodes = [node("Relu", "x", "r"), node("Conv", "r w")]
    proto = model(nodes, {"x": randn(1, 256, 14, 14)}, {"w": randn(256, 256, 1, 1)})
    plan = plan_of(proto, Machine.with_features(["avx2", *features]), precision="high")
    assert any(kernel in choice for step in plan.steps for choice in step.choices)


@pytest.mark.parametrize("is_predicted", [True, False])
def test_products_before_a_predicted_size_stay_exact(is_predicted):
    """The first product gives a length or a threshold, and the second reads that many rows."""
    x, w = randn(64, 256), randn(256, 256)
    nodes = [node("MatMul", "x w", "h"), node("ReduceMax", "h", "most", keepdims=0)]
    if is_predicted:
        nodes += [node("Cast", "most", "length", to=7), node("Range", "zero length one", "rows")]
        nodes += [node("Gather", "x rows", "some")]
    else:
        nodes += [node("Gather", "h zero", "scores", axis=1), node("Less", "scores most", "keep")]
        nodes += [node("Compress", "x keep", "some", axis=0)]
    constants = {"w": w, "zero": np.int64(0), "one": np.int64(1)}
    proto = model([*nodes, node("MatMul", "some w")], {"x": x}, constants)
    plan = plan_of(proto, AVX2, precision="high")
    first, second = (step.choices[0] for step in plan.steps if step.kind == "matmul")
    assert first.startswith("fma" if is_predicted else "pmaddwd") and second.startswith("pmaddwd")
    assert ("before a size that the model predicts" in str(plan)) == is_predicted
