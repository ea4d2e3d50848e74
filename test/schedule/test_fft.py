"""The kernel for Fourier transforms, against eager PyTorch and against its portable body."""

import functools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import fft

from support.scheduled import by_portable_bodies, machines, scheduled_function
from support.with_torch import assert_same

FULL = pytest.mark.full
#: Unrolled radices, looped ones, primes beyond those, and lengths that are split.
LENGTHS = [60, 1, 2, 7, 33, 77, 256, 254, 323, 400, 521, 1042, 4200, 20000]
TRANSFORMS = {
    "rfft": lambda z, axis: fft.rfft(z.real, dim=axis),
    "irfft": lambda z, axis: fft.irfft(z, z.shape[axis], axis),
    "fft": lambda z, axis: fft.fft(z, dim=axis),
    "ifft": lambda z, axis: fft.ifft(z.imag, dim=axis, norm="ortho"),
}


def signals(shape, dtype=torch.complex64):
    torch.manual_seed(0)
    return torch.randn(shape, dtype=dtype)


def assert_transforms(compiled, fn, z):
    expected = fn(z.to(torch.complex128))
    got = compiled(z)
    assert got.real.dtype == z.real.dtype
    atol = 8 * torch.finfo(z.dtype).eps * expected.abs().max().item()
    assert_same(got.to(expected.dtype), expected, rtol=0, atol=atol)


@given(
    machines,
    st.sampled_from(list(TRANSFORMS)),
    st.sampled_from(LENGTHS),
    st.sampled_from([(19, 1), (2, 21), (1, 1), (17, 2)]),
    st.sampled_from([torch.complex64, torch.complex128]),
    st.booleans(),
)
def test_static_lengths(machine, name, length, around, dtype, is_dynamic):
    fn = functools.partial(TRANSFORMS[name], axis=1)
    z = signals([around[0], length, around[1]], dtype)
    free = [n for n in (0, 2) if is_dynamic and z.shape[n] > 1]
    compiled, kinds = scheduled_function(fn, (z,), machine, [free])
    assert "fft" in kinds and "general" not in kinds
    assert_transforms(compiled, fn, z)
    assert_transforms(by_portable_bodies(fn, machine, (z,), [free]), fn, z)


@FULL
@pytest.mark.parametrize("route", ["kernel", "portable"])
@pytest.mark.parametrize(
    ("name", "axis"), [("irfft", 1), ("rfft", 1), ("rfft", 0), ("fft", 1), ("ifft", 0)]
)
def test_dynamic_lengths(name, axis, route):
    fn = functools.partial(TRANSFORMS[name], axis=axis)
    example = (signals([8, 12]),)
    if route == "kernel":
        compiled, _ = scheduled_function(fn, example, dynamic=[[0, 1]])
    else:
        compiled = by_portable_bodies(fn, None, example, [[0, 1]])
    for length in [*LENGTHS[3:], 16000, 6561]:
        for count in 2, 19:
            assert_transforms(
                compiled, fn, signals([length, count] if axis == 0 else [count, length])
            )


def test_signals_in_one_vector_stay_apart():
    x = signals([6, 40]).real.clone()
    expected = fft.rfft(x)
    x[0, 3], x[1] = torch.nan, 1e30
    got = scheduled_function(fft.rfft, (x,))[0](x)
    assert got[0].isnan().all()
    assert_same(got[2:], expected[2:])
