"""New tensors."""

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.ranges import eye, progression, range_length
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, I64, DType
from torchlin_ir.scalar import Scalar


@lowers("onnx.ConstantOfShape")
def constant_of_shape(shape: Sizes, *, value: Tensor | None = None) -> Tensor:
    element = Scalar.of(0, F32) if value is None else value.item()
    return full(shape, element, element.dtype)


@lowers("onnx.Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: DType = F32) -> Tensor:
    dtype = start.dtype
    wide = I64 if dtype.is_integer else stash_type.accumulator if dtype.bits < 32 else dtype
    first, step = start.item(), delta.item()
    return progression(range_length(first, limit.item(), step), first, step, dtype, wide)


@lowers("onnx.EyeLike")
def eye_like(x: Tensor, *, dtype: DType | None = None, k: int = 0) -> Tensor:
    require(x.rank == 2, "the input must be a matrix")
    return eye(x.shape[0], x.shape[1], dtype or x.dtype, k)
