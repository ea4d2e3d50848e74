"""Elementwise arithmetic on two or more operands."""

import operator

from torchlin_conversion.aten.promotion import Element, Operand, pointwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir import functions as f
from torchlin_ir.scalar import Number, maximum, minimum


@lowers("aten.add.Tensor", "aten.add.Scalar")
def add(a: Operand, b: Operand, alpha: Number, site: Site) -> Tensor:
    return pointwise(lambda x, y, k: x + y * k, site.dtype, a, b, alpha)


@lowers("aten.sub.Tensor", "aten.sub.Scalar")
def sub(a: Operand, b: Operand, alpha: Number, site: Site) -> Tensor:
    return pointwise(lambda x, y, k: x - y * k, site.dtype, a, b, alpha)


@lowers("aten.rsub.Tensor", "aten.rsub.Scalar")
def rsub(a: Operand, b: Operand, alpha: Number, site: Site) -> Tensor:
    return sub(b, a, alpha, site)


@lowers("aten.mul.Tensor", "aten.mul.Scalar", element=operator.mul)
@lowers("aten.div.Tensor", "aten.div.Scalar", element=operator.truediv)
@lowers("aten.pow.Tensor_Scalar", "aten.pow.Tensor_Tensor", "aten.pow.Scalar", element=f.power)
@lowers("aten.maximum", "aten.max.other", element=maximum)
@lowers("aten.minimum", "aten.min.other", element=minimum)
def binary(a: Operand, b: Operand, site: Site, *, element: Element) -> Tensor:
    return pointwise(element, site.dtype, a, b)
