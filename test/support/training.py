"""A forward and a backward pass under ``torch.compile``, with their plans."""

from unittest import mock

import torch

from torchlin.dynamo import functions


def trained(function, *inputs, dynamic=False, tolerance=1e-4):
    """Compares the result and the gradients with eager's in float64, and gives the two plans."""
    plans = []
    planned = functions.planned

    def noting(*args):
        plans.append(planned(*args))
        return plans[-1]

    def results(each, given):
        y = each(*given)
        slope = torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).to(inputs[0].dtype)
        return y, *torch.autograd.grad(y, [x for x in given if x.requires_grad], slope.to(y.dtype))

    torch.compiler.reset()
    compiled = torch.compile(function, backend="torchlin", dynamic=dynamic, fullgraph=True)
    with mock.patch.object(functions, "planned", noting):
        got = results(compiled, inputs)
    wide = [x.detach().double().requires_grad_() if x.requires_grad else x for x in inputs]
    for x, right in zip(got, results(function, wide), strict=True):
        scale = max(right.abs().max().item(), 1) if right.numel() else 1
        assert x.dtype is inputs[0].dtype
        torch.testing.assert_close(x.double(), right, rtol=tolerance, atol=tolerance * scale)
    assert len(plans) == 2
    return plans
