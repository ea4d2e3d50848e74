"""Complex numbers, long functions and loops run in vectors, and agree with eager PyTorch."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import special

from support.scheduled import machines, scheduled_function
from support.with_torch import assert_same


@given(
    machines,
    st.sampled_from([torch.float32, torch.float64]),
    st.sampled_from([37, 1, 64]),
    st.booleans(),
)
def test_complex_arithmetic(machine, dtype, length, is_dynamic):
    def fn(pairs, angles):
        z = torch.view_as_complex(pairs)
        turned = z * torch.polar(angles.abs(), angles)
        return torch.view_as_real(turned), (z / turned).exp(), turned.sum(0), z @ turned.mH

    torch.manual_seed(0)
    args = torch.randn(5, length, 2, dtype=dtype), torch.rand(length, dtype=dtype) + 1
    dynamic = [[0, 1], [0]] if is_dynamic and length > 1 else None
    compiled, kinds = scheduled_function(fn, args, machine, dynamic)
    assert_same(compiled(*args), fn(*args), rtol=1e-5, atol=2e-5)
    assert {"view_as_real", "matmul"} <= set(kinds) and "general" not in kinds


@given(machines, st.sampled_from([37, 3]))
def test_lanes_leave_a_loop_at_their_own_time(machine, length):
    def fn(x, n):
        steps = special.legendre_polynomial_p(x / 30, n % 40), x.abs().igamma(n % 40 + 1.0)
        return torch.gcd(n, n.flip(0)), x.lgamma(), *steps

    torch.manual_seed(0)
    args = torch.randn(length, dtype=torch.float64) * 9, torch.randint(0, 10**6, (length,))
    compiled, kinds = scheduled_function(fn, args, machine, [[0], [0]])
    assert_same(compiled(*args), fn(*args), rtol=1e-8, atol=1e-12)
    assert "general" not in kinds


@pytest.mark.parametrize(("dtype", "least"), [(torch.float32, -37), (torch.float64, -307)])
def test_the_normal_quantile_far_into_its_tail(dtype, least):
    p = torch.logspace(least, -0.31, 500, dtype=dtype)
    compiled, kinds = scheduled_function(special.ndtri, (p,))
    expected = special.ndtri(p.double()).to(dtype)
    assert_same(compiled(p), expected, rtol=6 * torch.finfo(dtype).eps, atol=0)
    assert kinds == ["elementwise"]
