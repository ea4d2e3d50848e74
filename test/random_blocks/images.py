"""The blocks of convolutional nets, over ``c`` channels."""

import torch
import torch.nn.functional as F
from torch import nn

from random_blocks.parts import activation, identity, residual, tap


def conv(d, n, m, k=1, stride=1, groups=1, act=True):
    """A convolution from ``n`` channels to ``m``, a norm and an activation."""
    dilation = d.one(1, 1, 1, 1, 2)
    fill = d.attribute(0.0, 0.0, 0.0, 0.0, 0.5)
    use = tap(d)
    reach = dilation * (k - 1)
    before = d.one(*[dilation * (k // 2)] * 5, 0, reach)
    pads = None if 2 * before == reach and not fill else [before, reach - before] * 2
    own_pad = 0 if pads else before
    layer = d.layer(nn.Conv2d(n, m, k, stride, own_pad, dilation, groups, bias=d.maybe(0.5)))
    nn.init.kaiming_normal_(layer.weight)
    norm = d.one(*[nn.BatchNorm2d(m, d.attribute(1e-5, 1))] * 6, nn.Identity(), nn.GroupNorm(1, m))
    d.layer(norm, running_mean=torch.randn(m) / 5, running_var=torch.rand(m) + 0.5)
    after = activation(d) if act else identity
    return lambda x, flow: use(after(norm(layer(F.pad(x, pads, value=fill) if pads else x))), flow)


def bottleneck(d, c):
    """The block of a ResNet."""
    m = d.size(32, 64, 128, 128 if c < 64 else 256)
    k = d.one(1, 1, 3)
    groups = d.one(1, 1, 1, 4) if m % 4 == 0 else 1
    return residual(d, conv(d, c, m, k), conv(d, m, m, 3, 1, groups), conv(d, m, c, act=False))


def inverted(d, c):
    """The block of a MobileNet."""
    m = c * d.one(4, 6) if c < 50 else 2 * c
    k = d.one(3, 3, 5, 7, 2)
    stride = d.one(1, 1, 1, 2, 3)
    steps = conv(d, c, m), conv(d, m, m, k, stride, m), conv(d, m, c, act=False)
    return residual(d, *steps, adds=stride == 1)


def branches(d, c):
    """An inception block at half the size, then a write into a slice, or a U-Net's way back up."""
    m = d.size(32, 96, 200)
    rises = d.maybe(0.5)
    mode = d.attribute("nearest", "bilinear")
    left = conv(d, c, m, 3, 2)
    right = conv(d, c, 24, d.one(1, 5), 2)
    out = conv(d, c + m + 24, c)
    pool = F.avg_pool2d if d.trains else F.max_pool2d
    part = d.one(slice(9), slice(1, None, 2))

    def run(x, flow):
        y = out(torch.cat([left(x, flow), pool(x, 3, 2, 1), right(x, flow)], 1), flow)
        if rises:
            return F.interpolate(y, x.shape[2:], mode=mode) + x
        new = y.clone()
        new[:, part, 1:] = y[:, part, :-1] * y[:, part].mean((2, 3), keepdim=True).sigmoid()
        return new

    return run
