"""Reads at indices."""

from torchlin_conversion.builders.gather import take, take_along, take_points
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers


@lowers("onnx.Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return take(x, indices, axis)


@lowers("onnx.GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return take_along(x, indices, axis)


@lowers("onnx.GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return take_points(x, indices, batch_dims)
