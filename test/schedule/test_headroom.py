"""No bytes can overflow a chain of the weights that are kept, and no weight is lost."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from torchlin_schedule.kernels.gemm.microkernels import headroom

WEIGHTS = arrays(np.int8, st.tuples(st.just(2), st.integers(1, 9), st.integers(1, 3), st.just(4)))


def fits(groups):
    """Whether the worst bytes keep each lane's sum over [group, column, 4] within 16 bits."""
    products = 255 * groups.astype(int).reshape(len(groups), -1, 2)
    most, least = products.clip(min=0).sum((0, 2)), products.clip(max=0).sum((0, 2))
    return most.max() < 2**15 and least.min() >= -(2**15)


@settings(max_examples=200)
@given(WEIGHTS, st.integers(1, 4))
def test_chains_and_outliers_fit_and_add_up(weights, length):
    before = weights.copy()
    kept, outliers = headroom.split(weights, length)
    assert all(fits(run[n : n + length]) for run in kept for n in range(0, len(run), length))
    steps = headroom.outlier_steps(outliers)
    assert all(fits(step) for step in steps.reshape(-1, 1, *steps.shape[-2:]))
    total = kept + steps.sum(-3, int)
    np.testing.assert_array_equal(total, before)
    np.testing.assert_array_equal(weights, before)


def test_weights_that_fit_are_all_kept():
    weights = np.full((8, 3, 4), 16, np.int8) * np.int8([1, 1, -1, -1])
    assert not headroom.split(weights, 4)[1].any()
