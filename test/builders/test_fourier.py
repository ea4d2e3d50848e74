"""Fourier transforms and windows."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support import with_onnx
from support.with_onnx import node
from support.with_torch import check


@pytest.mark.parametrize(
    "dtype", [torch.float32, pytest.param(torch.float64, marks=pytest.mark.full)]
)
def test_transforms(dtype):
    def fn(x):
        spectrum = torch.fft.rfft2(x, norm="ortho")
        back = torch.fft.irfft2(spectrum * 1j, (5, 7)), torch.fft.hfft(spectrum, 12, 0)
        return spectrum, back, torch.fft.ifftn(spectrum, dim=(0, 2)), torch.fft.fft(x, 4, 1)

    torch.manual_seed(0)
    check(fn, torch.randn(2, 5, 6, dtype=dtype))


def transform(x, shapes=None, **attributes):
    proto = with_onnx.model([node("DFT", "x", **attributes)], {"x": x}, shapes=shapes)
    return torchlin.compile(proto, threads=1)


def assert_spectrum(got, expected):
    parts = np.stack([expected.real, expected.imag], -1).astype(np.float32)
    with_onnx.assert_same(got, [parts], atol=2e-6 * abs(parts).max())


@pytest.mark.full
@given(st.sampled_from([400, 1, 65, 521, 2 * 523, 16000, 2**16]), st.booleans())
def test_static_lengths(length, onesided):
    x = np.random.default_rng(0).standard_normal((2, length, 1), np.float32)
    expected = (np.fft.rfft if onesided else np.fft.fft)(x[..., 0].astype(np.float64))
    assert_spectrum(transform(x, onesided=int(onesided))(x), expected)


@pytest.mark.full
def test_dynamic_length():
    compiled = transform(np.zeros((2, 3, 2), np.float32), {"x": ["b", "n", 2]}, inverse=1)
    for length in 1, 2, 7, 64, 10007:
        x = np.random.default_rng(0).standard_normal((3, length, 2), np.float32)
        assert_spectrum(compiled(x), np.fft.ifft(x.astype(np.float64) @ [1, 1j]))


def test_short_time_transform_of_a_dynamic_signal():
    nodes = [node("HannWindow", "length", "window"), node("STFT", "x step window length")]
    x = np.random.default_rng(0).standard_normal((2, 300, 1), np.float32)
    constants = {"step": np.int64(7), "length": np.int64(96)}
    with_onnx.check(nodes, {"x": x}, constants, shapes={"x": [2, "n", 1]}, atol=2e-4)


@pytest.mark.full
def test_windows_and_frequencies():
    def fn(x):
        makers = torch.hann_window, torch.blackman_window, torch.bartlett_window
        windows = [make(n, n % 2 == 0) for make in makers for n in (1, 6, 7)]
        frequencies = torch.fft.fftfreq(6, 0.5), torch.fft.fftfreq(5), torch.fft.rfftfreq(5)
        return x + torch.cat([*windows, torch.hamming_window(5, False, 0.6), *frequencies])

    check(fn, torch.zeros(()))
