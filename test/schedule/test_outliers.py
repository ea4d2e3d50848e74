"""Winograd keeps an outlier to the outputs that see it, whatever the other channels hold."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st

import torchlin
from support.scheduled import MACHINES, machines, plan_of, scheduled
from support.with_onnx import model, node
from support.with_torch import Function


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def convolution(x, w):
    return model([node("Conv", "x w", pads=[1] * 4)], {"x": x}, {"w": w})


def check_first_filters(got, x, w):
    """The outlier is at (10, 10), which the first nine rows do not see."""
    exact = F.conv2d(torch.tensor(x).double(), torch.tensor(w).double(), padding=1)
    np.testing.assert_allclose(got[:, :16, :9], exact[:, :16, :9], 1e-4, 1e-4)


@given(
    machines,
    st.sampled_from([1, 5, 16]),
    st.sampled_from([3e7, -1e8, 1e3]),
    st.sampled_from([1e9, 1e5]),
    st.sampled_from([0, 1e-9]),
)
@example(MACHINES[0], 1, 3e7, 1e9, 0)
def test_large_channels_that_some_filters_ignore(machine, count, level, outlier, weight):
    x, w = randn(1, 32, 24, 24), randn(32, 32, 3, 3) / 17
    x[0, :count], x[0, count, 10, 10] = level, outlier
    w[:16, :count] *= weight
    compiled, kinds = scheduled(convolution(x, w), machine)
    assert "winograd" in kinds
    check_first_filters(compiled(x), x, w)


def test_a_band_of_no_data_markers():
    x, w = torch.tensor(randn(1, 48, 20, 20)), torch.tensor(randn(64, 48, 3, 3) / 21)
    x[0, 47], x[0, 5, 10, 10], w[:32, 47] = -1e8, 1e9, 0
    got = torchlin.compile(Function(lambda x: F.conv2d(x, w, padding=1)), (x,))(x)
    check_first_filters(got.numpy(), x.numpy(), w.numpy())


@pytest.mark.parametrize("rest", [0, 1e-7])
def test_filters_that_share_no_channel_are_direct(rest):
    x, w = randn(1, 32, 24, 24), randn(32, 32, 3, 3) / 17
    x[0, 16:], x[0, 1, 10, 10] = 3e7 * (rest == 0), 1e9
    w[:16, 16:] *= rest
    w[16:, :16] *= rest
    assert "no winograd: the filters share too few channels" in str(plan_of(convolution(x, w)))
    check_first_filters(scheduled(convolution(x, w))[0](x), x, w)
