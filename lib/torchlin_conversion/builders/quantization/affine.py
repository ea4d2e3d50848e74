"""PyTorch's quantized tensors, ``!torch.qint8`` and its kin: integers that carry parameters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from torchlin_conversion.builders.quantization.convert import dequantize, parameter, quantize
from torchlin_conversion.builders.quantization.form import combine
from torchlin_conversion.builders.tensor import Origin, Shape, Tensor
from torchlin_ir.dtypes import F32, DType
from torchlin_ir.errors import Refusal


@dataclass(frozen=True)
class Quantized(Origin):
    """A tensor is ``ints`` with a scale and a zero point, which broadcast over it."""

    ints: Tensor
    scale: Tensor
    zero: Tensor

    @staticmethod
    def expect(x: Tensor) -> Quantized:
        if (origin := x.origin_as(Quantized)) is None:
            hint = "pass its integers, and use aten._make_per_tensor_quantized_tensor"
            raise Refusal("the scale and zero point of a quantized operand are not known", hint)
        return origin

    def real(self) -> Tensor:
        return dequantize(self.ints, self.scale, self.zero)

    def sized(self, shape: Shape) -> Tensor:
        return quantized(self.ints.sized(shape), self.scale, self.zero)


def quantized(ints: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return ints.with_origin(Quantized(ints, scale, zero))


def quantized_from_real(x: Tensor, scale: Tensor, zero: Tensor, dtype: DType) -> Tensor:
    return quantized(quantize(x, scale, zero, dtype, inverse=inverse_of(scale)), scale, zero)


def integers_of(x: Tensor) -> Tensor:
    """``x`` without its scale and zero point, if it has them."""
    origin = x.origin_as(Quantized)
    return x if origin is None else origin.ints


def inverse_of(scale: Tensor, dtype: DType = F32) -> Tensor:
    """``1 / scale``, computed in ``dtype``."""
    one = Tensor.constant(np.ones(()), dtype)
    return combine(lambda a, b: a / b, one, parameter(scale, dtype))
