"""A depthwise convolution that runs line by line with the products around it."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from support.scheduled import machines, plan_of, scheduled
from support.with_onnx import assert_same, model, node, reference


def randn(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@given(
    machines,
    st.sampled_from([(2, 72), (1, 132), (9, 60)]),
    st.integers(9, 14),
    st.sampled_from([17, 16, 24]),
    st.sampled_from([(3, 1, 1), (3, 2, 1), (5, 2, 1), (2, 3, 1), (3, 1, 2)]),
    st.lists(st.integers(0, 2), min_size=4, max_size=4),
    st.sampled_from(["", "r", "d"]),
)
def test_lines_pass_through_rings(machine, images, width, channels, window, pads, shared):
    """Unless something else reads them too. The cache is small, so that these tensors exceed it."""
    machine, (taps, stride, dilation) = replace(machine, cache=20_000), window
    x = randn(images[0], 3, images[1], width)
    constants = {"u": randn(channels, 3, 3, 3), "b": randn(channels)}
    constants |= {"w": randn(channels, 1, taps, 3), "v": randn(10, channels, 1, 1)}
    steps = {"strides": [stride, 1], "dilations": [dilation, 1], "pads": pads}
    nodes = [node("Conv", "x u b", "c", pads=[1] * 4), node("Sigmoid", "c", "r")]
    nodes += [node("Conv", "r w", "e", group=channels, **steps), node("Tanh", "e", "d")]
    nodes += [node("Conv", "d v", "p"), node("Relu", "p")]
    proto = model(nodes, {"x": x}, constants, outputs=f"y {shared}")
    assert_same(scheduled(proto, machine)[0](x), reference(proto, [x]), 1e-4, 1e-4)
    choices = [choice for step in plan_of(proto, machine).steps for choice in step.choices]
    if window == (3, 1, 1):
        assert ("gemm before" in choices) == (shared != "r")
        assert ("gemm after" in choices) == (shared != "d")
