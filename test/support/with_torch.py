"""Compares torchlin with eager PyTorch."""

import torch
from torch.utils._pytree import tree_leaves

import torchlin


class Function(torch.nn.Module):
    """A module that calls a plain function."""

    def __init__(self, fn):
        super().__init__()
        self.fn = fn

    def forward(self, *args):
        return self.fn(*args)


def assert_same(got, expected, **tolerance):
    """Values, shapes and dtypes agree. NaN equals NaN."""
    got, expected = tree_leaves(got), tree_leaves(expected)
    torch.testing.assert_close(got, expected, equal_nan=True, check_stride=False, **tolerance)


def check_module(module, *args, dynamic_shapes=None, schedule=True, **tolerance):
    compiled = torchlin.compile(
        module, args, dynamic_shapes=dynamic_shapes, threads=1, schedule=schedule
    )
    with torch.no_grad():
        assert_same(compiled(*args), module(*args), **tolerance)
    return compiled


def check(fn, *args, dynamic=None, **options):
    """Compiles ``fn``, compares it with eager, and returns the compiled model.

    ``dynamic`` holds one ``{axis: Dim}`` or None for each argument. Let ``fn`` return many results:
    they share one run of the compiler.
    """
    shapes = None if dynamic is None else (tuple(dynamic),)
    return check_module(Function(fn).eval(), *args, dynamic_shapes=shapes, **options)
