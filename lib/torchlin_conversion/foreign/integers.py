"""Linalg's quantized products, as plain products of bytes with terms for the zero points."""

from __future__ import annotations

import operator

from torch_mlir import ir

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.quantization.products import integer_correlation, integer_matmul
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.foreign.layouts import Layouts, window_of
from torchlin_conversion.foreign.rewriting import Result, Rule, fill_of, tensor_of
from torchlin_ir.dtypes import I32
from torchlin_ir.scalar import Scalar

_TYPES = ["i8", "i8", "i32"]
_CONVOLUTIONS = (
    "conv_2d_nchw_fchw", "conv_2d_nhwc_hwcf", "conv_2d_nhwc_fhwc", "conv_2d_ngchw_gfchw",
    "conv_2d_nhwgc_gfhwc", "conv_3d_ndhwc_dhwcf", "depthwise_conv_2d_nhwc_hwc",
    "depthwise_conv_2d_nhwc_hwcm",
)  # fmt: skip


def _quantized_product(op: ir.Operation) -> list[Result] | None:
    *factors, a_zero, b_zero, start = op.operands
    if [str(x.type.element_type) for x in (*factors, start)] != _TYPES:
        return None
    a, b = map(tensor_of, factors)
    zeros = [Tensor.of([Scalar.wrap(x)], I32, ()) for x in (a_zero, b_zero)]
    if (layouts := Layouts.of(op)) is None:
        sums = elementwise(operator.sub, *integer_matmul(a, zeros[0], b, zeros[1]))
    else:
        x, weight = layouts.image_of(a), layouts.weight_of(b)
        window = window_of(op, weight.shape[2:])
        parts = integer_correlation(x, zeros[0], weight, zeros[1], window, layouts.groups(b))
        sums = layouts.result_of(elementwise(operator.sub, *parts), start)
    if fill_of(start) == 0:
        return [sums]
    return [elementwise(operator.add, sums, Tensor.wrap(start).sized(sums.shape))]


RULES: dict[str, Rule] = dict.fromkeys(
    [
        "linalg.quantized_matmul",
        "linalg.quantized_batch_matmul",
        *(f"linalg.{name}_q" for name in _CONVOLUTIONS),
    ],
    _quantized_product,
)
