"""Losses over class labels."""

from torchlin_conversion.builders.loss import negative_log_likelihood
from torchlin_conversion.builders.normalization import log_softmax
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers


@lowers("onnx.NegativeLogLikelihoodLoss")
def negative_log_likelihood_loss(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    ignore_index: int | None = None,
) -> Tensor:
    return negative_log_likelihood(x, target, weight, reduction, ignore_index)[0]


@lowers("onnx.SoftmaxCrossEntropyLoss")
def softmax_cross_entropy_loss(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    ignore_index: int | None = None,
) -> tuple[Tensor, Tensor]:
    logs = log_softmax(x.to(x.dtype.accumulator), 1)
    loss, _ = negative_log_likelihood(logs, target, weight, reduction, ignore_index)
    return loss.to(x.dtype), logs.to(x.dtype)
