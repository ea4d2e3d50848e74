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


def compare(found, eager, exact):
    """Raises ``Wrong`` past a tolerance that grows with eager's own distance from float64."""
    require(len(found) == len(eager), f"{len(found)} results, not {len(eager)}")
    largest = max((y[y.isfinite()].abs().max() for y in exact if y.isfinite().any()), default=0)
    for n, (got, low, want) in enumerate(zip(found, eager, exact, strict=True)):
        has_its_type = (got.shape, got.dtype) == (low.shape, low.dtype)
        require(has_its_type, f"result {n} is {got.dtype}{list(got.shape)}")
        is_lost = ~low.isfinite() & ~want.isfinite()
        require(not got[is_lost].isfinite().any(), f"result {n} is finite where eager's is not")
        is_finite = low.isfinite() & want.isfinite()
        got, low, want = got[is_finite], low[is_finite], want[is_finite]
        if want.numel():
            part = max(1e-4, 4 * torch.finfo(got.dtype).eps) * (want.abs() + want.abs().mean())
            if 0 < want.abs().max() < 1e-12 * largest:  # Terms cancel: only rounding is left.
                part = 16 * torch.finfo(got.dtype).eps * largest
            excess = (got - want).abs() / (16 * (low - want).abs().max() + part + 1e-30)
            require((excess <= 1).all(), f"result {n} is off by {excess.max():.3g} tolerances")


def same(a, b):
    return all(((x == y) | (x.isnan() & y.isnan())).all() for x, y in zip(a, b, strict=True))
