"""What blocks of images and of sequences are made of. A step is a function of ``(x, flow)``."""

import torch
import torch.nn.functional as F


def identity(x):
    return x


def tap(d):
    """A step that sometimes gives its input more users, which become results. Most are views."""
    views = [identity, lambda x: x.mT, lambda x: x[:, -1:], lambda x: x[..., ::2]]
    count = d.one(*[0] * 14, 1, 2)
    users = [d.one(*views, torch.sin, lambda x: x.mean(-1)) for _ in range(count)]

    def run(x, flow):
        flow.kept.extend([use(x) for use in users])
        return x

    return run


def activation(d):
    """Draws an activation. A gradient gets none with a kink, since rounding decides the side."""
    kinked = [F.relu, F.relu6, F.relu, F.leaky_relu, F.relu, F.gelu, F.relu]
    return d.attribute(F.silu, *[F.gelu, torch.tanh] if d.trains else kinked)


def residual(d, *steps, adds=True):
    """Adds the input to the result of ``steps``, perhaps in a way that forbids overwriting it."""
    moved = [lambda x: x.flip(-1), lambda x: x.roll(1, 1), lambda x: x[:, :1], lambda x: x * 0.5]
    skip = d.one(*[identity] * 10, *moved)
    use = tap(d)
    reads_again = d.maybe(0.1) and adds
    after = activation(d) if d.is_image and d.maybe(0.5) else identity

    def run(x, flow):
        y = x
        for step in steps:
            y = step(y, flow)
        y = use(after(y + skip(x) if adds else y), flow)
        return y - x if reads_again else y

    return run
