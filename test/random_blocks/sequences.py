"""The blocks of transformers and their kin, over tokens of ``c`` features."""

from math import inf

import torch
import torch.nn.functional as F
from torch import nn

from random_blocks.parts import activation, identity, residual, tap
from torchlin_ir.size import ceil_div

CACHE_LENGTH = 700
#: Whether query q sees key k. Most are nearly causal.
MASKS = [
    lambda q, k, n: k <= q + n % 3 - 1,
    lambda q, k, n: (k <= q) & (q - k < n),
    lambda q, k, n: (k <= q) | (k < n),
    lambda q, k, n: (k <= q) | ((q == 3) & (k == n + 60)),
    lambda q, k, n: (k <= q) | (k % 64 == n % 64),
    lambda q, k, n: q // n == k // n,
    lambda q, k, n: k >= q,
    lambda q, k, n: (k <= q).flip(-1),
    lambda q, k, n: k <= q,
]


def linear(d, n, m):
    """A linear layer. Its weights may be codes of 2, 4 or 8 bits, sometimes bent on the way."""
    if n % 32 or d.route == "onnx" or d.maybe(0.6):
        return d.layer(nn.Linear(n, m, d.maybe(0.5)))
    bits = d.one(2, 4, 4, 8)
    group = d.one(*[g for g in (8, 16, 32, 128, n) if n % g == 0])
    curve = d.attribute(*[identity] * 3, lambda w: w.clamp(min=-3), lambda w: -w)
    own = d.layer(
        nn.Module(),
        codes=torch.randint(2**bits, (m, n // group, group), dtype=torch.uint8),
        scale=(torch.rand(m, n // group, 1) + 0.5) / n**0.5 / 2 ** (bits - 1),
        zero=2 ** (bits - 1) + torch.randint(-1, 2, (m, n // group, 1)) * d.one(0, 1, 0.25),
    )
    return lambda x: F.linear(x, (curve(own.codes.to(x.dtype) - own.zero) * own.scale).flatten(1))


def mlp(d, c):
    m = d.size(2 * c, 4 * c, 2048)
    act = activation(d)
    use = tap(d)
    norm = d.layer(d.one(nn.LayerNorm, nn.RMSNorm)(c, d.attribute(1e-5, 0.1)))
    up = linear(d, c, m)
    down = linear(d, m, c)
    gate = linear(d, c, m) if d.maybe(0.3) else None

    def run(x, flow):
        x = norm(x)
        return down(use(act(up(x)) * gate(x) if gate else act(up(x)), flow))

    return residual(d, run)


def _cache(d, heads, size):
    """A step from new keys or values to all that attention sees."""
    if d.route == "fixed":
        own = d.layer(nn.Module(), all=torch.zeros(1, heads, CACHE_LENGTH, size))
        return lambda x, flow: own.all.index_copy_(2, flow.places, x)
    if d.route != "growing":
        return lambda x, flow: x
    d.pasts.append((1, heads, 0, size))

    def grow(x, flow):
        flow.present.append(torch.cat([flow.past[len(flow.present)], x], 2))
        return flow.present[-1]

    return grow


def attention(d, c):
    heads = d.one(1, 2, 4, 4)
    group = d.one(1, 1, 2, 3)
    size = d.size(16, 32, 64, 64, 128)
    if d.trains and d.maybe(0.7):
        heads = 4
        size = ceil_div(size, 16) * 16
    makers = [linear(d, c, n * size) for n in (heads * group, heads, heads)]
    norm = d.layer(nn.LayerNorm(c))
    out = linear(d, heads * group * size, c)
    use = tap(d)
    keys = _cache(d, heads, size)
    values = _cache(d, heads, size)
    rule = d.attribute(*MASKS)
    reach = d.attribute(5, 40, 63, 64, 65)
    sees_itself = d.maybe(0.8)
    way = d.one("fill", "add", *["sdpa"] * (8 if d.trains else 2))
    fill = d.attribute(-inf, -1e4, -inf, -6e4, -8.0)
    scale = d.attribute(1, 1, 12) / size**0.5
    slope = d.attribute(0, 0, 0, 2.0, -0.05)
    is_padded = not d.has_state and d.maybe(0.25)
    is_capped = d.maybe(0.15)
    counts_rows = d.maybe(0.6) and not d.has_state
    d.hides_nan |= way == "sdpa"  # As documented, a hidden NaN score has no effect there.

    def run(x, flow):
        q, k, v = (make(norm(x)).unflatten(-1, (-1, size)).transpose(1, 2) for make in makers)
        k, v = (t.repeat_interleave(group, 1) for t in (keys(k, flow), values(v, flow)))
        column = torch.arange(k.shape[2])
        row = (column if counts_rows else flow.places)[:, None]
        seen = rule(row, column, reach)
        seen = seen & (flow.given[:, None, None, :, 0] > -1) if is_padded else seen
        seen = seen | (row == column) if sees_itself else seen
        if way == "sdpa":
            y = F.scaled_dot_product_attention(q, k, v, seen, scale=scale)
        else:
            s = (q @ k.mT * (scale / 30)).tanh() * 30 if is_capped else q @ k.mT * scale
            s = s - ((row - column).abs() * slope).to(x.dtype) if slope else s
            s = s.where(seen, fill) if way == "fill" else s + torch.where(seen, 0, fill).to(x.dtype)
            y = use(s.softmax(-1), flow) @ v
        return out(y.transpose(1, 2).flatten(2))

    return residual(d, run)


def mixer(d, c):
    """Mixes the rows, or makes them depend on their place, so that no slice may move up past it."""
    window = d.layer(nn.Conv1d(c, c, 3, groups=d.one(1, c)))
    out = linear(d, c, c)
    mix = d.one(
        lambda x: x.cumsum(1) / 8,
        lambda x: x.roll(1, 1),
        lambda x: x.flip(1),
        lambda x: x.softmax(1),
        lambda x: x - x.mean(1, keepdim=True),
        lambda x: x.tril(2),
        lambda x: x * torch.arange(x.shape[1])[:, None].remainder(3),
        lambda x: x + x[:, :1],
        lambda x: window(F.pad(x.mT, (2, 0))).mT,
        lambda x: x @ (x.mT @ x).tanh() / c,
    )
    return residual(d, lambda x, flow: out(mix(x)))


def loop(d, c):
    """Adds to the two tensors that it carries in turn. Their first value is needed afterwards."""
    up = d.layer(nn.Linear(c, 2 * c))
    down = d.layer(nn.Linear(2 * c, c))

    def step(trips, a, b):
        return trips - 1, b + down(up(a).relu()), a.clone()

    def run(x, flow):
        first = (flow.given[0, 0, :3] > 0).sum(), x.contiguous(), x.contiguous() * 2
        if x.dtype == torch.float64:  # The reference that rounds cannot look into a loop op.
            while first[0] > 0:
                first = step(*first)
            return first[1]
        return torch.while_loop(lambda trips, *_: trips > 0, step, first)[1]

    return residual(d, run)
