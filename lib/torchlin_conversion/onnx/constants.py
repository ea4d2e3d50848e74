"""Constants."""

from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Floats, Ints
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, I64
from torchlin_ir.errors import Refusal


@lowers("onnx.Constant")
def constant(
    *,
    value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: Floats | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
    sparse_value: Tensor | None = None,
) -> Tensor:
    if (dense := value or sparse_value) is not None:
        return dense
    for given, dtype in (
        (value_float, F32),
        (value_floats, F32),
        (value_int, I64),
        (value_ints, I64),
    ):
        if given is not None:
            return Tensor.constant(given, dtype)
    raise Refusal("it has no value")
