"""Reductions."""

from torchlin_conversion.builders.reduce import SUM, mean, reduce
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints
from torchlin_conversion.registry import lowers


@lowers("onnx.ReduceSum")
def reduce_sum(
    x: Tensor,
    axes: Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    return reduce(x, axes or ([] if noop_with_empty_axes else None), SUM, keepdims)


@lowers("onnx.ReduceMean")
def reduce_mean(
    x: Tensor,
    axes: Ints | None = None,
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    return mean(x, axes or ([] if noop_with_empty_axes else None), keepdims)
