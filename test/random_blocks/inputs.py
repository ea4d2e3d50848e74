"""The shapes, values and layouts of a net's inputs."""

import ctypes
import mmap
from functools import partial
from math import inf, nan

import torch

from torchlin_ir.size import ceil_div

PAGE = mmap.PAGESIZE


def shapes_of(d):
    """The dynamic axes, and the shapes to call with. The first is the example's."""
    side = int((d.one(3e4, 7e4, 12e4) / d.width) ** 0.5)
    image = d.size(side), d.size(side, side, 7)
    tokens = d.size(1, 3, 64, 128, 128, 200, 320)
    shape = d.one(1, 1, 2, 3), *((d.width, *image) if d.is_image else (tokens, d.width))
    axes = d.one((0,), (2, 3), (0, 3)) if d.is_image else d.one((1,), (0, 1))
    if d.route != "dynamic" and (d.route == "static" or not d.maybe(0.3)):
        return (), [shape]

    def resized():
        return [d.size(max(s // 4, 2), s + 2, 2) if n in axes else s for n, s in enumerate(shape)]

    return axes, [shape, resized(), resized()]


def data(d, shape, start=0, poisons=False):
    """An input, perhaps sparse or with one odd element, and the places of its tokens."""
    x = torch.randn(shape) * (torch.rand(shape) > d.one(0, 0, 0.5, 0.95))  # Half the 0s are -0.0.
    odd = d.one(1e4, *[] if d.hides_nan or d.trains else [nan, inf, -inf]) if poisons else 0
    x.view(-1)[d.one(0, -1, d.random.randrange(x.numel()))] += odd
    return x.to(d.dtype), start + torch.arange(shape[1])


def _fenced(x, at_end):
    """A copy that touches a page which cannot be read."""
    size = ceil_div(x.nbytes, PAGE) * PAGE
    whole = torch.frombuffer(mmap.mmap(-1, size + 2 * PAGE), dtype=torch.uint8)
    for page in 0, PAGE + size:
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.data_ptr() + page), PAGE, 0)
    part = whole[PAGE + (size - x.nbytes) * at_end :][: x.nbytes]
    return part.view(x.dtype).view(x.shape).copy_(x)


#: Ways to copy an input.
DENSE_LAYOUTS = [torch.clone, partial(_fenced, at_end=True), partial(_fenced, at_end=False)]
STRIDED_LAYOUTS = [lambda x: x.mT.contiguous().mT, lambda x: torch.stack([x, x], -1)[..., 1]]
