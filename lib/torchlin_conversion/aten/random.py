"""Dropout."""

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers


@lowers("aten.dropout")
def dropout(x: Tensor, p: float, train: bool) -> Tensor:
    require(not train or p == 0, "training is not supported")
    return x
