"""The kernels that scan and compact, and their portable bodies, against NumPy and PyTorch."""

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import torchlin
from support import with_torch
from support.host import HOST
from support.scheduled import by_portable_bodies, check_composite, machines, scheduled
from support.with_onnx import assert_same, model, node

shapes = st.sampled_from([(3, 70), (2100, 5), (7, 2, 19), (5, 1100), (33, 1), (8,), (2, 9, 1, 3)])


@given(
    machines,
    st.sampled_from(["CumSum", "CumProd"]),
    st.sampled_from([np.float32, np.int64, np.float64, np.uint32, np.float16]),
    shapes,
    st.integers(0, 3),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
@example(HOST, "CumSum", np.float32, (3, 70), 1, True, True, True)
@example(HOST, "CumProd", np.int64, (5, 1100), 0, True, True, False)
def test_running_totals(machine, op, dtype, shape, axis, exclusive, reverse, is_dynamic):
    axis %= len(shape)
    x = np.random.default_rng(shape).choice([-1, 1] if op == "CumProd" else 3, shape).astype(dtype)
    terms = np.flip(x, axis) if reverse else x
    if exclusive:
        terms = np.insert(np.delete(terms, -1, axis), 0, op == "CumProd", axis)
    wide = np.float32 if dtype is np.float16 else dtype
    totals = (np.cumsum if op == "CumSum" else np.cumprod)(terms, axis, wide).astype(dtype)
    expected = (np.flip(totals, axis) if reverse else totals) * x
    nodes = [node(op, "x axis", "s", exclusive=exclusive, reverse=reverse), node("Mul", "s x")]
    free = {"x": list("abcd"[: len(shape)])} if is_dynamic else None
    proto = model(nodes, {"x": x}, {"axis": np.int64(axis)}, shapes=free, opset=26)
    compiled, kinds = scheduled(proto, machine)
    assert_same(compiled(x), [expected], 0, 0)
    assert_same(by_portable_bodies(proto, machine)(x), [expected], 0, 0)
    assert kinds[-1] == "scan" or (shape[axis] == 1 and not exclusive)


@pytest.mark.full
@given(
    machines,
    st.sampled_from([torch.float32, torch.uint8, torch.bool, torch.int16, torch.bfloat16]),
    shapes,
    st.booleans(),
)
def test_running_extremes(machine, dtype, shape, is_dynamic):
    x = (torch.randn(shape) * 60).long().to(dtype)
    if dtype.is_floating_point:
        x[torch.rand(shape) < 0.002] = torch.nan

    def extremes(x):
        return *x.cummax(-1), *x.transpose(0, -1).cummin(-1)

    check_composite("scan", extremes, [x], machine, is_dynamic)


@pytest.mark.full
@given(machines, st.sampled_from([torch.complex64, torch.complex128]), shapes)
def test_complex_totals(machine, dtype, shape):
    x = torch.tensor([1, 1j, -1, -1j], dtype=dtype)[torch.randint(4, shape)]
    check_composite("scan", lambda x: (x.cumsum(-1), x.cumprod(0), x.cumprod(-1)), [x], machine)


@pytest.mark.parametrize("length", [9, 90])
def test_log_sum_exp_of_extreme_values(length):
    x = torch.randn(6, length) * 30
    x[0, :3], x[1, 2:4], x[2, 5], x[3] = -torch.inf, torch.inf, torch.nan, -20.0
    x[3, 0] = 0.0  # The others change the total by less than 1 has digits for.
    check_composite("scan", lambda x: x.logcumsumexp(1), [x], rtol=2e-6, atol=0)


def test_long_totals_do_not_drift():
    def totals(x):
        return x.cumsum(0), x.view(-1, 2).cumsum(0), x.logcumsumexp(0)

    x = torch.linspace(0, 1, 1_000_000)
    got = torchlin.compile(with_torch.Function(totals), (x,))(x)
    with_torch.assert_same(got, [y.float() for y in totals(x.double())], rtol=3e-7, atol=0)


def test_a_zero_keeps_later_factors_from_overflowing():
    for x in torch.full((20,), 1e30), torch.full((20,), 1e200, dtype=torch.float64):
        x[0] = 0
        with_torch.check(lambda x: x.cumprod(0), x)


@given(
    machines,
    st.sampled_from([(300, 129), (63,), (5, 7, 64), (64,), (1, 70_000)]),
    st.sampled_from([torch.float32, torch.bool, torch.float16, torch.complex128]),
    st.booleans(),
)
@example(HOST, (300, 129), torch.float32, True)
def test_masks_of_any_density(machine, shape, dtype, is_dynamic):
    def selected(x, mask, source):
        return mask.nonzero(), x.masked_select(mask), x.masked_scatter(mask, source)

    x, source = (torch.randint(0, 3, shape).to(dtype) for _ in range(2))
    args = [x, torch.rand(shape) < 0.5, source]
    compiled = check_composite("true_positions", selected, args, machine, is_dynamic)
    for share in 0, 0.001, 0.99, 1:
        args[1] = torch.rand(shape) < share
        with_torch.assert_same(compiled(*args), selected(*args))


@given(machines, st.sampled_from([3000, 2, 40]), st.sampled_from([20, 2, 300]), st.booleans())
def test_repeats(machine, length, most, is_dynamic):
    def repeated(counts):
        flags = counts > 0
        return torch.repeat_interleave(counts), *(flags.nonzero_static(size=n) for n in (3, 9000))

    counts = torch.randint(most, [length])
    compiled = check_composite("repeat", repeated, [counts], machine, is_dynamic)
    for other in counts * 0, counts * (torch.rand(length) < 0.1) * 30:
        with_torch.assert_same(compiled(other), repeated(other))
