"""The negative log likelihood of class labels."""

from __future__ import annotations

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise, generate
from torchlin_conversion.builders.gather import checked_indices
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import unsqueeze
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir.dtypes import BOOL, I64
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import where

#: In the order of PyTorch's codes.
REDUCTIONS = ("none", "mean", "sum")


def _labels(
    x: Tensor, target: Tensor, weight: Tensor | None, ignored: int | None
) -> tuple[Tensor, Tensor, Tensor]:
    """For each sample: its class, which is in range, whether it counts, and its weight.

    The last two have rank 0 if they are the same for all.
    """
    if x.rank < 2 or target.rank != x.rank - 1:
        raise Misfit(f"the labels {target} do not fit the scores {x}")
    samples, wide = [x.shape[0], *x.shape[2:]], x.dtype.accumulator
    for a, b in zip(samples, target.shape, strict=True):
        same_size(a, b, "the sizes of the scores and of the labels")
    if weight is not None:
        same_size(weight.numel, x.shape[1], "the numbers of weights and of classes")
    target = target.sized(samples).to(I64)
    counts = full([], True, BOOL)
    if ignored is not None:
        counts = elementwise(lambda label: label != ignored, target)
    classes = elementwise(lambda ok, label: where(ok, label, 0), counts, target)
    classes = checked_indices(classes, x.shape[1], negative=False)
    if weight is None:
        return classes, counts, counts.to(wide)
    weights = elementwise(lambda ok, label: where(ok, weight[label].to(wide), 0), counts, classes)
    return classes, counts, weights


def negative_log_likelihood(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: str, ignored: int | None
) -> tuple[Tensor, Tensor]:
    """The loss for log probabilities ``x``, with classes along axis 1; then the total weight."""
    if reduction not in REDUCTIONS:
        raise Refusal(f"the reduction {reduction!r} is not one of {', '.join(REDUCTIONS)}")
    classes, counts, weights = _labels(x, target, weight, ignored)
    picked = generate(classes.shape, x.dtype, lambda *at: x[[at[0], classes[at], *at[1:]]])
    loss = elementwise(
        lambda ok, a, w: where(ok, -a * w, 0), counts, picked, weights, dtype=weights.dtype
    )
    everyone = Tensor.of([classes.numel], weights.dtype, ())
    total = reduce(weights, None, SUM) if weights.rank else everyone
    if reduction != "none":
        loss = reduce(loss, None, SUM)
    if reduction == "mean":
        loss = elementwise(lambda a, b: a / b, loss, total)
    return loss.to(x.dtype), total.to(x.dtype)


def negative_log_likelihood_gradient(
    slope: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, ignored: int | None
) -> Tensor:
    """The gradient for ``x``, from ``slope``, that for the loss of each sample."""
    classes, counts, weights = _labels(x, target, weight, ignored)
    slopes = elementwise(lambda ok, g, w: where(ok, -g * w, 0), counts, slope, weights)
    slopes = broadcast_to(slopes, classes.shape)
    labels = generate([x.shape[1], *[1] * (x.rank - 2)], I64, lambda label, *_: label)
    operands = labels, unsqueeze(classes, 1), unsqueeze(slopes, 1)
    return elementwise(lambda label, own, g: where(own == label, g, 0), *operands, dtype=x.dtype)
