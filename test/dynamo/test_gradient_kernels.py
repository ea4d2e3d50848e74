"""Gradients that have a form of their own: their values, and the steps that they take."""

import functools

import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st

from support.training import trained


def leaf(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))).requires_grad_()


def kinds(plan):
    return [step.kind for step in plan.steps]


@given(
    st.sampled_from(["reflect", "replicate"]),
    st.lists(st.tuples(st.integers(-1, 4), st.integers(-1, 4)), min_size=1, max_size=3),
    st.booleans(),
)
@example("reflect", [(0, 1)], True)
def test_padding(mode, pairs, dynamic):
    pads = [n for pair in pairs for n in pair]
    x = leaf(2, 3, *[7, 8, 9][: len(pairs)])
    _, backward = trained(lambda x: F.pad(x, pads, mode), x, dynamic=dynamic)
    assert "scatter" not in kinds(backward)


@pytest.mark.parametrize(
    "sizes, options, dynamic",
    [
        ((7, 9), {"mode": "bilinear", "scale_factor": 2.0}, True),
        ((7, 9), {"mode": "bicubic", "scale_factor": (1.1, 1.7)}, False),
        ((9,), {"mode": "linear", "size": 5, "align_corners": True}, True),
        (
            (3, 4, 5),
            {"mode": "trilinear", "scale_factor": 1.5, "recompute_scale_factor": True},
            False,
        ),
    ],
)
def test_resizing_is_one_op_in_each_direction(sizes, options, dynamic):
    resize = functools.partial(F.interpolate, **options)
    _, backward = trained(lambda x: resize(x), leaf(2, 3, *sizes), dynamic=dynamic)
    assert kinds(backward).count("scatter") == len(sizes)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_norm_stores_its_statistics_in_the_same_step(dynamic):
    def norms(x, scale, shift):
        return F.layer_norm(F.group_norm(x, 2, scale, shift), [40])

    forward, _ = trained(norms, leaf(3, 6, 40), leaf(6), leaf(6), dynamic=dynamic)
    assert kinds(forward).count("reduce") == 2 and "elementwise" not in kinds(forward)


def test_equal_dynamic_sizes_let_a_gradient_fuse():
    _, backward = trained(lambda x: x.softmax(-1), leaf(3, 5, 40), dynamic=True)
    assert kinds(backward) == ["reduce"]


@pytest.mark.parametrize("size", [(3, 4), (5, 7), (1, 1), (13, 2)])
def test_adaptive_average_pooling(size):
    trained(lambda x: F.adaptive_avg_pool2d(x, size), leaf(2, 9, 12, 8))
