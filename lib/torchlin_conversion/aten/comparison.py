"""Comparisons, logic and selection."""

import functools
import operator

from torchlin_conversion.aten.promotion import Element, Operand, pointwise, predicate
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reduce import any_true
from torchlin_conversion.builders.slicing import extract
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir import size
from torchlin_ir.dtypes import BOOL, F32
from torchlin_ir.floats import is_finite, is_nan
from torchlin_ir.scalar import Number, Scalar, equal, where


@lowers("aten.eq.Tensor", "aten.eq.Scalar", test=operator.eq)
@lowers("aten.ne.Tensor", "aten.ne.Scalar", test=operator.ne)
@lowers("aten.lt.Tensor", "aten.lt.Scalar", test=operator.lt)
@lowers("aten.le.Tensor", "aten.le.Scalar", test=operator.le)
@lowers("aten.gt.Tensor", "aten.gt.Scalar", test=operator.gt)
@lowers("aten.ge.Tensor", "aten.ge.Scalar", test=operator.ge)
def compare(a: Operand, b: Operand, *, test: Element) -> Tensor:
    return predicate(test, a, b)


@lowers("aten.logical_and", element=operator.and_)
@lowers("aten.logical_or", element=operator.or_)
@lowers("aten.logical_xor", element=operator.xor)
@lowers("aten.logical_not", element=operator.invert)
def logical(*operands: Operand, element: Element) -> Tensor:
    return pointwise(element, BOOL, *operands)


def _overloads(name: str) -> list[str]:
    return [f"aten.bitwise_{name}.{x}" for x in ("Tensor", "Scalar", "Scalar_Tensor")] + [
        f"aten.__{name}__.{x}" for x in ("Tensor", "Scalar")
    ]


@lowers(*_overloads("and"), element=operator.and_)
@lowers(*_overloads("or"), element=operator.or_)
@lowers(*_overloads("xor"), element=operator.xor)
@lowers("aten.bitwise_not", element=operator.invert)
def bitwise(site: Site, *operands: Operand, element: Element) -> Tensor:
    return pointwise(element, site.dtype, *operands)


@lowers("aten.where.self", "aten.where.Scalar", "aten.where.ScalarSelf", "aten.where.ScalarOther")
def select(condition: Tensor, a: Operand, b: Operand, site: Site) -> Tensor:
    def element(holds: Scalar, x: Number, y: Number) -> Scalar:
        return where(holds, Scalar.of(x, site.dtype), Scalar.of(y, site.dtype))

    return elementwise(element, condition, a, b, dtype=site.dtype, widen=False)


@lowers("aten.masked_fill.Scalar", "aten.masked_fill.Tensor")
def masked_fill(x: Tensor, mask: Tensor, value: Operand, site: Site) -> Tensor:
    return select(mask, value, x, site)


@lowers("aten.isclose")
def is_close(a: Tensor, b: Tensor, rtol: Scalar, atol: Scalar, equal_nan: bool) -> Tensor:
    def test(x: Scalar, y: Scalar) -> Scalar:
        same = (x == y) | (is_nan(x) & is_nan(y) & equal_nan)
        if not (x.dtype.is_float or x.dtype.is_complex):
            x, y = x.to(F32), y.to(F32)
        error = abs(x - y)
        allowed = atol.to(error.dtype) + rtol.to(error.dtype) * abs(y)
        return same | (is_finite(error) & (error <= allowed))

    return predicate(test, a, b)


@lowers("aten.allclose")
def all_close(a: Tensor, b: Tensor, rtol: Scalar, atol: Scalar, equal_nan: bool) -> Scalar:
    return ~any_true(elementwise(operator.invert, is_close(a, b, rtol, atol, equal_nan)))


@lowers("aten.equal")
def all_equal(a: Tensor, b: Tensor) -> Scalar | bool:
    if a.rank != b.rank:
        return False
    same = functools.reduce(operator.and_, map(equal, a.shape, b.shape), Scalar.of(True))
    common = list(map(size.minimum, a.shape, b.shape))
    return same & ~any_true(
        predicate(operator.ne, *(extract(x, [0] * x.rank, common) for x in (a, b)))
    )
