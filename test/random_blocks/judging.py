"""Compares a net's results with those of eager PyTorch."""

import torch


class Wrong(Exception):
    """A result that torchlin got wrong."""


def require(condition, fault):
    if not condition:
        raise Wrong(fault)


def results(net, call, x, *rest):
    """The results of ``call``, with the gradients if ``net`` trains."""
    x = x.detach().requires_grad_(net.training)
    found = call(x, *rest)
    found = [*found] if isinstance(found, (tuple, list)) else [found]
    if net.training:
        loss = sum((y * torch.arange(y.numel()).sin().view(y.shape)).sum() for y in found)
        found += torch.autograd.grad(loss, [x, *net.parameters()], materialize_grads=True)
    return [y.detach() for y in found]


def compare(found, eager, exact, noisy=None):
    """Raises ``Wrong`` past a tolerance that grows with eager's own distance from float64.

    At a lower precision it also grows with that of ``noisy``, whose products err as ours may.
    """
    require(len(found) == len(eager), f"{len(found)} results, not {len(eager)}")
    largest = max((y[y.isfinite()].abs().max() for y in exact if y.isfinite().any()), default=0)
    gaps = ((y - want).nan_to_num(0, 0, 0) for y, want in zip(noisy or exact, exact, strict=True))
    noise = max((gap.abs().max() for gap in gaps if gap.numel()), default=0)
    for n, (got, low, want, rough) in enumerate(
        zip(found, eager, exact, noisy or exact, strict=True)
    ):
        has_its_type = (got.shape, got.dtype) == (low.shape, low.dtype)
        require(has_its_type, f"result {n} is {got.dtype}{list(got.shape)}")
        is_lost = ~low.isfinite() & ~want.isfinite()
        require(not got[is_lost].isfinite().any(), f"result {n} is finite where eager's is not")
        is_finite = low.isfinite() & want.isfinite() & rough.isfinite()
        got, low, want, rough = (y[is_finite] for y in (got, low, want, rough))
        if want.numel():
            part = max(1e-4, 4 * torch.finfo(got.dtype).eps) * (want.abs() + want.abs().mean())
            if 0 < want.abs().max() < 1e-12 * largest:  # Terms cancel: only rounding is left.
                part = 16 * torch.finfo(got.dtype).eps * largest + noise
            distance = 16 * (low - want).abs().max() + 8 * (rough - want).abs().max()
            excess = (got - want).abs() / (distance + part + 1e-30)
            require((excess <= 1).all(), f"result {n} is off by {excess.max():.3g} tolerances")


def same(a, b):
    return all(((x == y) | (x.isnan() & y.isnan())).all() for x, y in zip(a, b, strict=True))
