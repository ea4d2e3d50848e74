"""Backward ops that PyTorch decomposes slowly or not at all, in terms of ops that have rules."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

aten = torch.ops.aten

_SUM, _MEAN, _MAX = range(3)
_MEAN_REDUCTION = 1


def _shrink(grad: Any, x: Any, limit: Any) -> Any:
    return torch.where((x >= -limit) & (x <= limit), 0, grad)


def _masked_scatter(grad: Any, mask: Any, sizes: Sequence[Any]) -> Any:
    """What the mask leaves out goes to one more element, which is cut off."""
    count, mask = math.prod(sizes), mask.expand(grad.shape).flatten()
    places = torch.where(mask, mask.cumsum(0) - 1, count)
    return grad.new_zeros(count + 1).index_put([places], grad.flatten())[:count].clone().view(sizes)


def _folded_border(grad: Any, x: Any, padding: Sequence[Any], reflects: bool) -> Any:
    """For reflected or replicated padding: the inside, plus each border where it came from."""
    padding = [int(n) if n < 2 else n for n in padding]  # PyTorch has no symbolic size under 2.
    for axis, before, after in zip(range(-1, -4, -1), padding[::2], padding[1::2], strict=False):
        size = x.shape[axis]
        if before < 0 or after < 0:  # What was cut off has a gradient of 0.
            cut = [-min(before, 0), -min(after, 0)]
            grad = aten.constant_pad_nd(grad, [0, 0] * (-1 - axis) + cut)
            before, after = max(before, 0), max(after, 0)
        total = grad.narrow(axis, before, size)
        ends = (0, before, 1, 0), (before + size, after, size - 1 - after, size - 1)
        for start, count, mirror, edge in ends:
            if count > 0:
                border = grad.narrow(axis, start, count)
                part = border.flip(axis) if reflects else border.sum(axis, keepdim=True)
                first, length = (mirror if reflects else edge), part.shape[axis]
                sums = total.narrow(axis, first, length) + part
                total = total.slice_scatter(sums, axis, first, first + length)
        grad = total
    return grad.clone(memory_format=torch.contiguous_format)


_reflection_pad = functools.partial(_folded_border, reflects=True)
_replication_pad = functools.partial(_folded_border, reflects=False)


def _weight_norm(grad: Any, v: Any, g: Any, norms: Any, axis: int) -> tuple[Any, Any]:
    kept = [size if n == axis else 1 for n, size in enumerate(v.shape)]
    norms, scale = norms.reshape(kept), g.reshape(kept)
    along = (grad.to(norms.dtype) * v).sum_to_size(kept) / norms
    for_v = scale / norms * (grad - v * (along / norms))
    return for_v.to(v.dtype), along.reshape(g.shape).to(g.dtype)


def _cdist(grad: Any, a: Any, b: Any, order: float, distances: Any) -> Any:
    gaps, distances = a.unsqueeze(-2) - b.unsqueeze(-3), distances.unsqueeze(-1)
    if order == 0:
        slopes = torch.zeros_like(gaps)
    elif order == 1:
        slopes = gaps.sign()
    elif math.isinf(order):
        slopes = gaps.sign() * (gaps.abs() == distances)
    else:
        slopes = torch.where(gaps == 0, 0, gaps.sign() * (gaps.abs() / distances) ** (order - 1))
    return (slopes * grad.unsqueeze(-1)).sum(-2)


def _pdist(grad: Any, x: Any, order: float, distances: Any) -> Any:
    rows = x.shape[0]
    if rows < 2:
        return torch.zeros_like(x)
    i, j = torch.arange(rows)[:, None], torch.arange(rows)
    low, high = torch.minimum(i, j), torch.maximum(i, j)
    # On the diagonal any pair will do, since a row has no gap to itself.
    pairs = torch.where(i == j, 0, low * (2 * rows - 1 - low) // 2 + high - low - 1)
    return _cdist(grad[pairs], x, x, order, distances[pairs])


def _margin_gradient(grad: Any, slopes: Any, reduction: int, shape: Sequence[Any]) -> Any:
    rows, classes = slopes.shape
    scale = grad.reshape(-1, 1) / (rows * classes if reduction == _MEAN_REDUCTION else classes)
    return (slopes * scale).reshape(shape)


def _multi_margin(
    grad: Any,
    x: Any,
    target: Any,
    power: Any,
    margin: Any,
    weight: Any = None,
    reduction: int = _MEAN_REDUCTION,
) -> Any:
    scores, target = torch.atleast_2d(x), target.reshape(-1, 1)
    is_target = torch.arange(scores.shape[1]) == target
    excess = margin - scores.gather(1, target) + scores
    slopes = torch.where((excess > 0) & ~is_target, 1 if power == 1 else 2 * excess, 0).to(x.dtype)
    slopes = torch.where(is_target, -slopes.sum(1, keepdim=True), slopes)
    slopes = slopes if weight is None else slopes * weight[target]
    return _margin_gradient(grad, slopes, reduction, x.shape)


def _multilabel_margin(grad: Any, x: Any, target: Any, reduction: int, is_target: Any) -> Any:
    scores, target, is_target = torch.atleast_2d(x, target, is_target)
    listed = (target < 0).cumsum(1) == 0  # The first negative label ends the list.
    labels = torch.where(listed, target, 0)
    active = 1 - scores.gather(1, labels)[:, :, None] + scores[:, None] > 0
    active = (active & listed[:, :, None] & (is_target == 0)[:, None]).to(x.dtype)
    slopes = active.sum(1).scatter_add(1, labels, -active.sum(2))
    return _margin_gradient(grad, slopes, reduction, x.shape)


def _bags_of(indices: Any, offsets: Any, count: Any, padding: int) -> Any:
    """The bag of each index, or ``count`` if it is in none."""
    bags = torch.searchsorted(offsets.long(), torch.arange(indices.shape[0]), right=True) - 1
    return torch.where(indices == padding, count, bags)


def _with_empty_bag(rows: Any) -> Any:
    return aten.constant_pad_nd(rows, [0, 0, 0, 1])


def _embedding_bag(table: Any, indices: Any, offsets: Any, *options: Any) -> Any:
    """With the three further results, which serve the gradient."""
    given: Sequence[Any] = (*options, *(False, _SUM, False, None, False, -1)[len(options) :])
    by_frequency, mode, sparse, _, _, padding = given
    if sparse or by_frequency:
        return NotImplemented  # Both directions are left to PyTorch.
    result = aten._embedding_bag_forward_only(table, indices, offsets, *given)[0]
    count, number = result.shape[0], indices.shape[0]
    bags = _bags_of(indices, offsets, count, padding)
    sizes = bags.new_zeros(count + 1).index_add(0, bags, torch.ones_like(bags))[:count]
    winners = sizes
    if mode == _MAX:
        is_top = table[indices] == _with_empty_bag(result)[bags]
        places = torch.where(is_top, torch.arange(number)[:, None], number)
        first = places.new_full([count + 1, table.shape[1]], number)
        first = first.scatter_reduce(0, bags[:, None].expand_as(places), places, "amin")
        winners = aten.constant_pad_nd(indices, [0, 1])[first[:count]]
    return result, *(x.to(indices.dtype, copy=True) for x in (bags, sizes, winners))


def _bag_table(
    grad: Any,
    indices: Any,
    _offsets: Any,
    bags: Any,
    sizes: Any,
    winners: Any,
    rows: Any,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Any,
    _padding: int = -1,
) -> Any:
    if sparse or by_frequency:
        return NotImplemented
    zeros = grad.new_zeros([rows, grad.shape[1]])
    if mode == _MAX:
        return zeros.scatter_add(0, winners.long(), torch.where(sizes[:, None] > 0, grad, 0))
    shares = _with_empty_bag(grad / sizes[:, None].clamp_min(1) if mode == _MEAN else grad)[bags]
    return zeros.index_add(0, indices, shares if weights is None else shares * weights[:, None])


def _bag_weights(
    grad: Any, table: Any, indices: Any, offsets: Any, _bags: Any, _mode: int, padding: int = -1
) -> Any:
    bags = _bags_of(indices, offsets, grad.shape[0], padding)
    return (_with_empty_bag(grad)[bags] * table[indices]).sum(1)


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten._cdist_backward.default: _cdist,
    aten._efficientzerotensor.default: torch.zeros,
    aten._pdist_backward.default: _pdist,
    aten._weight_norm_interface_backward.default: _weight_norm,
    aten.hardshrink_backward.default: _shrink,
    aten.masked_scatter_backward.default: _masked_scatter,
    aten.multi_margin_loss_backward.default: _multi_margin,
    aten.multilabel_margin_loss_backward.default: _multilabel_margin,
    aten.reflection_pad1d_backward.default: _reflection_pad,
    aten.reflection_pad2d_backward.default: _reflection_pad,
    aten.reflection_pad3d_backward.default: _reflection_pad,
    aten.replication_pad1d_backward.default: _replication_pad,
    aten.replication_pad2d_backward.default: _replication_pad,
    aten.replication_pad3d_backward.default: _replication_pad,
    aten.softshrink_backward.default: _shrink,
}
#: Only for graphs that autograd derives, since these ops count on one another.
FOR_TRAINING: dict[Any, Callable[..., Any]] = {
    aten._embedding_bag.default: _embedding_bag,
    aten._embedding_bag_backward.default: _bag_table,
    aten._embedding_bag_per_sample_weights_backward.default: _bag_weights,
}
