"""Products in int16 keep the error bound of docs/numerics.md, and those in bf16 lose nothing."""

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
from support.with_onnx import assert_same, model, node
from torchlin_schedule import tuning
from torchlin_schedule.kernels.pairs.formats import bf16_format, int16_format
from torchlin_schedule.machine import Machine

WITH_INT16 = [each for each in (HOST, *MACHINES[1:]) if int16_format(each)]
needs_int16 = pytest.mark.skipif(not WITH_INT16, reason="only x86 multiplies pairs of int16")
#: Not named ``machine``: Arm has no int16 product to rerun these tests on.
kinds = st.sampled_from(WITH_INT16 or [None])
forms = st.sampled_from(["constant", "nn", "nt", "tn"])
shapes = st.tuples(st.integers(1, 150), st.integers(16, 1700), st.integers(2, 140))
forced = st.fixed_dictionaries(
    {},
    optional={"mr": st.integers(1, 7), "mc": st.integers(1, 60), "nc": st.integers(1, 130)},
)


@pytest.fixture(autouse=True)
def _whatever_it_costs(monkeypatch):
    for cost in ROUNDING_COSTS:
        monkeypatch.setattr(tuning, cost, 0)


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def product(kind, form, a, b, is_dynamic=False, instruction=None, **options):
    """Gives a function of A, and checks that its plan multiplies pairs."""
    laid_out = {"tn": lambda x: x.T.copy()}.get(form, np.asarray)
    given = {"b": b.T.copy() if form == "nt" else b}
    constants, given = (given, {}) if form == "constant" else ({}, given)
    nodes = [node("Gemm", "a b", transA=int(form == "tn"), transB=int(form == "nt"))]
    axes = [int(form == "tn")] if form == "constant" else [0, 1]
    sizes = dynamic("a", laid_out(a), axes, is_dynamic)
    proto = model(nodes, {"a": laid_out(a)} | given, constants, shapes=sizes)
    assert f" {instruction or int16_format(kind)} " in str(plan_of(proto, kind, **options))
    compiled = scheduled(proto, kind, **options)[0]
    return lambda x: compiled(laid_out(x), *given.values())


def checked_error(got, a, b):
    """Checks the worst case, and gives the RMS error over the norms."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    norms = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=0))
    assert got.dtype == np.float32 and got.shape == norms.shape
    assert (np.abs(got - a @ b) <= norms * np.sqrt(len(b)) / 32000).all()
    return np.sqrt(np.mean(((got - a @ b) / norms) ** 2))


@needs_int16
@given(kinds, forms, shapes, st.booleans(), forced, st.sampled_from([0, 1, 3]))
@example(HOST, "constant", (53, 1601, 150), True, {}, 1)
@example(HOST, "constant", (1, 777, 130), False, {}, 0)
@example(HOST, "nn", (70, 1101, 90), True, {"kc": 100}, 1)
@example(HOST, "nt", (70, 333, 90), False, {"mr": 5, "mc": 11}, 3)
@example(HOST, "tn", (71, 1101, 90), True, {}, 1)
def test_a_product_keeps_its_bound(kind, form, shape, is_dynamic, sizes, spread):
    m, k, n = shape
    m, n = (m, n + 62) if form == "constant" else (m + 16, n + 62)
    a = randn(m, k) * np.exp(spread * randn(m, 1) + spread * randn(1, k))
    b = randn(k, n) * np.exp(spread * randn(1, n))
    multiply = product(kind, form, a, b, is_dynamic, precision="high", gemm=sizes)
    assert checked_error(multiply(a), a, b) < 2e-5


@needs_int16
@pytest.mark.parametrize("form", ["constant", "nt", "tn"])
def test_no_sum_overflows(form):
    """Parallel vectors give the largest sums. Equal elements all round the same way."""
    b = np.ones((768, 64), np.float32)
    b[1:, 1], b[2:, 2], b[:, 3], b[::2, 4] = 0, 0, -1, -1
    b[:, 5:] *= np.arange(768)[:, None] < np.linspace(3, 767, 59)
    checked_error(product(HOST, form, b.T, b, precision="high")(b.T.copy()), b.T, b)


@needs_int16
@pytest.mark.parametrize("terms", [1, 2, 3])
def test_the_shortest_blocks_have_room_for_their_scales(terms):
    a, b = randn(2, terms, 20), randn(2, terms, 200)
    nodes = [node("Transpose", "a", "t", perm=[0, 2, 1]), node("MatMul", "t b")]
    proto = model(nodes, {"a": a, "b": b})
    assert "packs A and B" in str(plan_of(proto, HOST, precision="high"))
    checked_error(scheduled(proto, HOST, precision="high")[0](a, b)[1], a[1].T, b[1])


@needs_int16
@pytest.mark.parametrize("form", ["constant", "nn", "tn"])
def test_a_row_depends_on_no_other(form):
    a, b = randn(40, 900), randn(900, 80)
    multiply = product(HOST, form, a, b, True, precision="high")
    clean, odd = multiply(a), a.copy()
    odd[1, 5], odd[2, 899], odd[3, 0], odd[4] = np.inf, np.nan, 1e30, 0
    odd[5] *= 1e-25
    odd[6] *= 1e25
    got = multiply(odd)
    np.testing.assert_array_equal(got[7:], clean[7:])
    assert np.isnan(got[1:3]).all() and (got[4] == 0).all()
    for row in 3, 5, 6:
        exact = odd[row].astype(np.float64) @ b
        assert np.abs(got[row] - exact).max() < 0.005 * np.abs(exact).max()
    for rows in 0, 1, 2, 3, 9:
        np.testing.assert_array_equal(multiply(a[:rows]), clean[:rows])


@needs_int16
@given(
    kinds,
    st.sampled_from([(1, 1), (3, 3), (2, 5)]),
    st.sampled_from([48, 17, 300]),
    st.tuples(st.integers(1, 2), st.integers(1, 2), st.integers(1, 2)),
    st.booleans(),
    st.booleans(),
)
@example(HOST, (3, 3), 300, (2, 1, 1), True, True)
def test_a_nan_reaches_only_the_windows_that_hold_it(
    kind, taps, channels, options, is_constant, is_dynamic
):
    stride, dilation, groups = options
    x, w = randn(2, channels * groups, 13, 14), randn(64 * groups, channels, *taps)
    x[1, 3, 6, 6], x[0, 0, 2, 2] = np.nan, 1e9
    attributes = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [1] * 4}
    nodes = [node("Conv", "x w", group=groups, **attributes)]
    inputs, constants = ({"x": x}, {"w": w}) if is_constant else ({"x": x, "w": w}, {})
    proto = model(nodes, inputs, constants, shapes=dynamic("x", x, [0, 2, 3], is_dynamic))
    got = scheduled(proto, kind, winograd=False, precision="high")[0](*inputs.values())

    def convolved(x, w):
        x, w = (torch.tensor(each).double() for each in (x, w))
        return F.conv2d(x, w, None, stride, 1, dilation, groups).numpy()

    exact = convolved(x, w)
    norms = np.sqrt(convolved(x * x, np.ones_like(w)) * (w * w).sum((1, 2, 3))[:, None, None])
    np.testing.assert_array_equal(np.isnan(got), np.isnan(exact))
    assert not (np.abs(got - exact) > norms * 1e-4).any()


def attention(kind, q, k, v, mask=None, is_dynamic=False):
    """Gives our result, and the exact one."""
    inputs = {"q": q, "k": k, "v": v} | ({} if mask is None else {"mask": mask})
    nodes = [node("Transpose", "k", "t", perm=[0, 2, 1]), node("MatMul", "q t", "s")]
    nodes += [node("Identity", "s", "m") if mask is None else node("Where", "mask s never", "m")]
    nodes += [node("Softmax", "m", "p"), node("MatMul", "p v")]
    sizes = {"q": [2, "l", q.shape[2]], "k": [2, "s", k.shape[2]], "v": [2, "s", v.shape[2]]}
    sizes = sizes | {"mask": ["l", "s"]} if is_dynamic else None
    proto = model(nodes, inputs, {"never": np.float32(-np.inf)}, shapes=sizes)
    assert f"prefill  {int16_format(kind)} " in str(plan_of(proto, kind, precision="high"))
    q, k, v = (torch.tensor(x).double() for x in (q, k, v))
    mask = None if mask is None else torch.tensor(mask)
    exact = F.scaled_dot_product_attention(q, k, v, mask, scale=1).numpy()
    return scheduled(proto, kind, precision="high")[0](*inputs.values()), exact


@needs_int16
@given(
    kinds,
    st.tuples(st.integers(48, 200), st.integers(2, 200)),
    st.sampled_from([(64, 64), (17, 48), (80, 35), (256, 256)]),
    st.booleans(),
    st.booleans(),
)
@example(HOST, (131, 125), (64, 64), False, True)
@example(HOST, (200, 200), (17, 48), True, False)
def test_attention(kind, lengths, features, is_causal, is_dynamic):
    q, k = (randn(2, length, features[0]) * features[0] ** -0.25 for length in lengths)
    mask = np.tri(*lengths, dtype=bool) if is_causal else None
    got, exact = attention(kind, q, k, randn(2, lengths[1], features[1]), mask, is_dynamic)
    assert got.shape == exact.shape and np.abs(got - exact).max() < 1e-3


@needs_int16
def test_in_attention_an_outlier_reaches_only_the_results_that_read_it():
    q, k, v = randn(2, 90, 32) / 4, randn(2, 91, 32), randn(2, 91, 32)[::-1].copy()
    q[0, 7, 3], v[0, 80, 5], v[1, 80, 6] = np.nan, np.inf, 1e12
    got, exact = attention(HOST, q, k, v)
    exact[0, 7] = exact[0, :, 5] = np.nan
    np.testing.assert_allclose(np.delete(got, 6, 2), np.delete(exact, 6, 2), atol=2e-3)

    q, v = np.nan_to_num(q), np.nan_to_num(v, posinf=1e12)
    k[:, 80] = 1e12
    got, exact = attention(HOST, q, k, v, np.tri(90, 91, dtype=bool))
    np.testing.assert_allclose(got[:, :80], exact[:, :80], atol=2e-3)


def test_the_default_is_exact_and_so_are_odd_weights():
    x, w = randn(64, 256), randn(256, 128)
    machine = Machine.with_features(["avx2"])

    def plan(w, **options):
        return str(plan_of(model([node("MatMul", "x w")], {"x": x}, {"w": w}), machine, **options))

    assert " pmaddwd " in plan(w, precision="high")
    assert " fma " in plan(w)
    w[3, 4] = np.inf
    assert "some weights are huge, or not finite" in plan(w, precision="high")


def check_bf16(kind, form, shape, is_dynamic):
    m, k, n = shape
    a, b = (x.astype(ml_dtypes.bfloat16) for x in (randn(m, k), randn(k, n)))
    a[-1, 0] = np.inf
    got = product(kind, form, a, b, is_dynamic, bf16_format(kind))(a)
    exact = (a.astype(np.float64) @ b.astype(np.float64)).astype(np.float32)
    assert got.dtype == ml_dtypes.bfloat16
    assert_same(got.astype(np.float32), [exact], 2**-8, 1e-3)


@pytest.mark.skipif(not bf16_format(HOST), reason="this CPU multiplies bf16 no faster than f32")
@given(forms, shapes, st.booleans())
@example("constant", (53, 1601, 88), True)
@example("constant", (1, 777, 68), False)
@example("constant", (9, 1, 2), False)
@example("nn", (40, 1, 2), False)
@example("nn", (70, 1101, 28), True)
@example("nt", (70, 1102, 28), False)
@example("tn", (71, 1102, 28), False)
@example("nt", (70, 333, 28), False)
@example("tn", (71, 1101, 28), True)
def test_bf16_is_rounded_once(form, shape, is_dynamic):
    m, k, n = shape
    check_bf16(HOST, form, (m if form == "constant" else m + 16, k, n + 62), is_dynamic)


@pytest.mark.skipif(not bf16_format(HOST), reason="this CPU multiplies bf16 no faster than f32")
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("channels", [6, 9, 34])
def test_a_convolution_in_bf16_is_rounded_once(channels, is_constant):
    x, w = (
        y.astype(ml_dtypes.bfloat16) for y in (randn(2, channels, 9, 8), randn(48, channels, 2, 3))
    )
    inputs, constants = ({"x": x}, {"w": w}) if is_constant else ({"x": x, "w": w}, {})
    proto = model([node("Conv", "x w", pads=[1] * 4, dilations=[1, 2])], inputs, constants)
    assert " vdpbf16ps " in str(plan_of(proto, winograd=False))
    got = scheduled(proto, winograd=False)[0](*inputs.values())
    x, w = (torch.tensor(y.astype(np.float32)) for y in (x, w))
    assert_same(got.astype(np.float32), [F.conv2d(x, w, None, 1, 1, [1, 2]).numpy()], 2**-8, 1e-3)


@pytest.mark.full
@pytest.mark.parametrize("form", ["constant", "nn", "nt", "tn"])
def test_bfdot(form):
    check_bf16(RECENT_CPUS["neoverse-v1"], form, (37, 333, 70), True)
