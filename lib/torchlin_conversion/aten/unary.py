"""Mathematical functions of one tensor."""

import operator

from torchlin_conversion.aten.promotion import Element, pointwise, predicate
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir import functions as f


@lowers("aten.neg", element=operator.neg)
@lowers("aten.abs", element=abs)
@lowers("aten.reciprocal", element=lambda x: 1 / x)
@lowers("aten.sqrt", element=f.sqrt)
@lowers("aten.rsqrt", element=f.rsqrt)
@lowers("aten.exp", element=f.exp)
@lowers("aten.log", element=f.log)
@lowers("aten.sin", element=f.sin)
@lowers("aten.cos", element=f.cos)
@lowers("aten.tanh", element=f.tanh)
@lowers("aten.erf", element=f.erf)
def function(x: Tensor, site: Site, *, element: Element) -> Tensor:
    return pointwise(element, site.dtype, x)


@lowers("aten.isnan", test=f.is_nan)
def classify(x: Tensor, *, test: Element) -> Tensor:
    return predicate(test, x)
