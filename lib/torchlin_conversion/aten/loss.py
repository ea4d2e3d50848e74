"""Losses over class labels. PyTorch's decompositions bring the others to elementwise ops."""

from torchlin_conversion.builders import loss
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.registry import lowers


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
    scores, labels = _batched(x, target)
    result = loss.negative_log_likelihood_gradient(slope, scores, labels, weight, ignore_index)
    return reshape(result, x.shape)
