"""Stacks the blocks of a seed."""

import torch
import torch.nn.functional as F
from torch import nn

from random_blocks.draws import Flow
from random_blocks.images import bottleneck, branches, conv, inverted
from random_blocks.sequences import attention, linear, loop, mixer, mlp


def head(d, c):
    """A last layer, of whose result only a part is used."""
    cuts = [-1, 0, slice(1), slice(None)]
    if not d.has_state:  # For these, export assumes a least length.
        cuts += [slice(-3, None), slice(None, None, 4), slice(2, 7)]
    axis = d.one(1, 2, 3, 0) if d.is_image else d.one(1, 1, 1, 1, 1, 0, 2)
    index = (*[slice(None)] * axis, d.one(*cuts) if axis else slice(1))
    out = conv(d, c, d.size(10, 64)) if d.is_image else linear(d, c, d.size(64, 96))
    return lambda x, flow: (out(x, flow) if d.is_image else out(x))[index]


def _kinds(d):
    if d.is_image:
        kinds = [inverted] * (6 if d.width < 50 else 1) + [bottleneck, bottleneck, branches]
    else:
        kinds = [attention] * 4 + [mlp, mlp, mixer] + [loop] * (d.route in ("static", "dynamic"))
    return [*[attention] * d.has_state, *d.random.choices(kinds, k=d.one(1, 2, 2, 3)), head]


class Net(nn.Module):
    """The blocks of a draw, or ``only`` those with these numbers, computing in ``dtype``."""

    def __init__(self, d, only=None, dtype=None):
        super().__init__()
        kinds = _kinds(d)
        self.title = " ".join(kind.__name__ for kind in kinds)
        self.layers = d.layers
        self.blocks = []
        for n, kind in enumerate(kinds):
            # A seed for each block, so that it stays the same when others are left out.
            torch.manual_seed(d.seed * 10 + n)
            d.random.seed(d.seed * 10 + n)
            if only is None or n in only:
                self.blocks.append(kind(d, d.width))
        self.past = [torch.zeros(shape, dtype=dtype or d.dtype) for shape in d.pasts]
        self.train(d.trains).requires_grad_(d.trains).to(d.dtype).to(dtype or d.dtype)
        d.random.seed(f"calls of {d.seed}")

    def forward(self, x, places, *past):
        flow = Flow(x, places, past, [], [])
        for block in self.blocks:
            x = block(x, flow)
        return x, *flow.kept, *flow.present

    def exported(self, dynamic_axes, x, places):
        auto = torch.export.Dim.AUTO
        past = [F.pad(empty, (0, 0, 0, 5)) for empty in self.past]
        shapes = [dict.fromkeys(dynamic_axes, auto), {0: auto} if 1 in dynamic_axes else None]
        if past:
            shapes.append(({2: auto},) * len(past))
        return torch.export.export(self, (x, places, *past), dynamic_shapes=tuple(shapes))
