"""PyTorch's quantized tensors, ``!torch.qint8`` and its kin: integers that carry parameters."""

from __future__ import annotations

import numpy as np

from torchlin_conversion.builders.quantization.convert import dequantize, parameter, quantize
from torchlin_conversion.builders.quantization.form import combine
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_ir.dtypes import F32, DType
from torchlin_ir.errors import Refusal


class Quantized(Tensor):
    """``ints`` with a scale and a zero point, which broadcast over it."""

    def __init__(self, ints: Tensor, scale: Tensor, zero: Tensor) -> None:
        vars(self).update(vars(ints))
        self.ints, self.scale, self.zero = ints, scale, zero

    @staticmethod
    def from_real(x: Tensor, scale: Tensor, zero: Tensor, dtype: DType) -> Quantized:
        return Quantized(quantize(x, scale, zero, dtype, inverse=inverse_of(scale)), scale, zero)

    @staticmethod
    def expect(x: Tensor) -> Quantized:
        if not isinstance(x, Quantized):
            hint = "pass its integers, and use aten._make_per_tensor_quantized_tensor"
            raise Refusal("the scale and zero point of a quantized operand are not known", hint)
        return x

    def real(self) -> Tensor:
        return dequantize(self.ints, self.scale, self.zero)

    def sized(self, shape: Shape) -> Tensor:
        return Quantized(self.ints.sized(shape), self.scale, self.zero)


def inverse_of(scale: Tensor, dtype: DType = F32) -> Tensor:
    """``1 / scale``, computed in ``dtype``."""
    one = Tensor.constant(np.ones(()), dtype)
    return combine(lambda a, b: a / b, one, parameter(scale, dtype))
