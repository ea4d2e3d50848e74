"""Compares ``torch.compile`` with eager PyTorch."""

import torch
from torch.utils._pytree import tree_leaves

from support.with_torch import assert_same


def compile_(model, **settings):
    return torch.compile(model, backend="torchlin", options={"threads": 1}, **settings)


def check_gradients(fn, *args, tolerance=1e-4, **settings):
    """The results of ``fn`` and the gradients of its float arguments are eager's."""

    def run(function):
        given = [x.clone().requires_grad_(x.is_floating_point()) for x in args]
        results = tree_leaves(function(*given))
        weights = [torch.linspace(-1, 2, y.numel(), dtype=y.dtype).view(y.shape) for y in results]
        torch.autograd.backward(results, weights)
        return results, [x.grad for x in given]

    compiled = compile_(fn, fullgraph=True, **settings)
    assert_same(run(compiled), run(fn), rtol=tolerance, atol=tolerance)
