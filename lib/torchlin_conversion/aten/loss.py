"""Losses over class labels. PyTorch's decompositions bring the others to elementwise ops."""

from torchlin_conversion.builders import loss
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.slicing import select
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.registry import lowers
from torchlin_ir.scalar import equal


def _reduction(code: int) -> str:
    require(code in range(len(loss.REDUCTIONS)), f"the reduction {code} is not known")
    return loss.REDUCTIONS[code]


def _batched(x: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    return (reshape(x, [1, *x.shape]), reshape(target, [1])) if x.rank == 1 else (x, target)


@lowers("aten.nll_loss_forward", "aten.nll_loss2d_forward")
def nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int
) -> tuple[Tensor, Tensor]:
    how = _reduction(reduction)
    result, total = loss.negative_log_likelihood(*_batched(x, target), weight, how, ignore_index)
    if x.rank == 1:
        return reshape(result, []), total
    return result, full([], 0, x.dtype) if how == "none" else total


@lowers("aten.nll_loss_backward", "aten.nll_loss2d_backward")
def nll_loss_backward(
    slope: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: int,
    total: Tensor,
) -> Tensor:
    if _reduction(reduction) == "mean":
        slope = elementwise(lambda a, b: a / b, slope, total)
    if x.rank == target.rank == 1:  # PyTorch takes a label for each class, and uses the first.
        count = target.shape[0]
        require(equal(count, 1) | equal(count, x.shape[0]), "the labels do not fit the scores")
        target = select(target, 0, 0)
    scores, labels = _batched(x, target)
    result = loss.negative_log_likelihood_gradient(slope, scores, labels, weight, ignore_index)
    return reshape(result, x.shape)
