"""Softmax and the normalizations."""

from torchlin_conversion.builders import normalization as build
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, DType
from torchlin_ir.size import product


@lowers("onnx.Softmax", since=13)
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return build.softmax(x, axis)


@lowers("onnx.Softmax")
def flat_softmax(x: Tensor, *, axis: int = 1) -> Tensor:
    axis = x.axis(axis)
    rows = reshape(x, [*x.shape[:axis], product(x.shape[axis:])])
    return reshape(build.softmax(rows, -1), x.shape)


@lowers("onnx.LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: DType = F32,
) -> tuple[Tensor, Tensor, Tensor]:
    unit, centre, inverse = build.standardize(x, range(x.axis(axis), x.rank), epsilon)
    return (
        build.scale_and_shift(unit, scale, bias, x.dtype),
        centre.to(stash_type),
        inverse.to(stash_type),
    )


@lowers("onnx.BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    centre: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
) -> Tensor:
    return build.batch_norm(x, centre, variance, scale, bias, epsilon)
