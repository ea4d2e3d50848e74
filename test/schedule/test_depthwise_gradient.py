"""Depthwise convolution with run-time filters, and its gradients, against PyTorch in float64."""

import torch
from hypothesis import example, given
from hypothesis import strategies as st

import torchlin
from support.scheduled import MACHINES, compiled_for, machines, windows
from support.with_torch import Function
from torchlin.compiler.scheduling import planned

aten = torch.ops.aten
LONG = {"kernel_shape": [15], "strides": [1], "dilations": [1], "pads": [7, 7]}
SQUARE = {"kernel_shape": [3, 3], "strides": [1, 2], "dilations": [2, 1], "pads": [1, 2, 0, 0]}


@given(machines, windows(), st.sampled_from([19, 8, 32]), st.booleans())
@example(MACHINES[0], (LONG, [5]), 19, False)
@example(MACHINES[-1], (SQUARE, [40, 37]), 19, True)
def test_all_three_directions(machine, window, channels, is_dynamic):
    attributes, sizes = window
    kernel = attributes["kernel_shape"]
    steps = attributes["strides"], attributes["pads"][: len(sizes)], attributes["dilations"]
    settings = *steps, False, [0] * len(sizes), channels

    def directions(x, slope, w):
        wanted = [True, True, False]
        for_x, for_w, _ = aten.convolution_backward(slope, x, w, None, *settings, wanted)
        return aten.convolution(x, w, None, *settings), for_x, for_w

    torch.manual_seed(0)
    x, w = torch.randn(3, channels, *sizes), torch.randn(channels, 1, *kernel)
    inputs = x, torch.randn_like(aten.convolution(x, w, None, *settings)), w
    free = dict.fromkeys([0, x.ndim - 1], torch.export.Dim.AUTO)
    shapes = ((free, free, None),) if is_dynamic else None
    lowered = torchlin.lower(Function(directions), inputs, dynamic_shapes=shapes, guards=False)
    schedule = planned(lowered.operation, machine)
    kinds = {step.kind for step in schedule.steps}
    assert "depthwise_gradient" in kinds and ("depthwise" in kinds or max(kernel) == 1)
    got = compiled_for(machine, lowered, schedule)(*(x.numpy() for x in inputs))
    expected = [x.float() for x in directions(*(x.double() for x in inputs))]
    torch.testing.assert_close([*map(torch.tensor, got)], expected, rtol=1e-4, atol=1e-4)
