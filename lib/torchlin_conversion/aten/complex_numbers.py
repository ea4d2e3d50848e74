"""Making complex tensors, and taking them apart. A conjugate is computed, never just marked."""

from torchlin_conversion.aten.promotion import Element
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.conversions import as_pairs, from_pairs
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, F64
from torchlin_ir.maths.complex_functions import conjugate, polar
from torchlin_ir.scalar import make_complex


@lowers("aten.complex", element=make_complex)
@lowers("aten.polar", element=polar)
def from_parts(a: Tensor, b: Tensor, *, element: Element) -> Tensor:
    require(a.dtype in (F32, F64), f"complex numbers with {a.dtype} parts are not supported")
    return elementwise(element, a, b)


@lowers("aten._conj", "aten._conj_copy", "aten.conj", element=conjugate)
@lowers("aten._conj_physical", "aten.conj_physical", element=conjugate)
@lowers("aten.real", element=lambda z: z.real)
def unless_real(x: Tensor, *, element: Element) -> Tensor:
    return elementwise(element, x) if x.dtype.is_complex else x


@lowers("aten.imag")
def imaginary_part(x: Tensor) -> Tensor:
    return elementwise(lambda z: z.imag, x)


@lowers("aten.view_as_real", "aten.view_as_real_copy")
def view_as_real(x: Tensor) -> Tensor:
    require(x.dtype.is_complex, "the input must be complex")
    return as_pairs(x)


@lowers("aten.view_as_complex", "aten.view_as_complex_copy")
def view_as_complex(x: Tensor) -> Tensor:
    return from_pairs(x)
