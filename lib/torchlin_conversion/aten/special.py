"""The gamma and Bessel families of ``torch.special``. They are computed in f64."""

from functools import partial

from torchlin_conversion.aten.promotion import Element, Operand, pointwise
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F64
from torchlin_ir.maths import bessel, gamma
from torchlin_ir.scalar import Scalar


@lowers("aten.digamma", element=gamma.digamma)
@lowers("aten.special_zeta", "aten.special_zeta.self_scalar", element=gamma.zeta)
@lowers("aten.special_zeta.other_scalar", element=gamma.zeta)
@lowers("aten.igamma", element=partial(gamma.incomplete_gamma, upper=False))
@lowers("aten.igammac", element=partial(gamma.incomplete_gamma, upper=True))
@lowers("aten.special_bessel_j0", element=partial(bessel.first_kind, 0))
@lowers("aten.special_bessel_j1", element=partial(bessel.first_kind, 1))
@lowers("aten.special_bessel_y0", element=partial(bessel.second_kind, 0))
@lowers("aten.special_bessel_y1", element=partial(bessel.second_kind, 1))
@lowers(
    "aten.i0", "aten.special_modified_bessel_i0", element=partial(bessel.modified_first_kind, 0)
)
@lowers("aten.special_i1", element=partial(bessel.modified_first_kind, 1))
@lowers("aten.special_modified_bessel_i1", element=partial(bessel.modified_first_kind, 1))
@lowers("aten.special_i0e", element=partial(bessel.modified_first_kind, 0, scaled=True))
@lowers("aten.special_i1e", element=partial(bessel.modified_first_kind, 1, scaled=True))
@lowers("aten.special_modified_bessel_k0", element=partial(bessel.modified_second_kind, 0))
@lowers("aten.special_modified_bessel_k1", element=partial(bessel.modified_second_kind, 1))
@lowers(
    "aten.special_scaled_modified_bessel_k0",
    element=partial(bessel.modified_second_kind, 0, scaled=True),
)
@lowers(
    "aten.special_scaled_modified_bessel_k1",
    element=partial(bessel.modified_second_kind, 1, scaled=True),
)
@lowers("aten.special_spherical_bessel_j0", element=bessel.spherical_j0)
@lowers("aten.special_airy_ai", element=bessel.airy)
def special(site: Site, *operands: Operand, element: Element) -> Tensor:
    require(site.dtype.is_float, f"this function is not defined for {site.dtype}")

    def in_double(*elements: Scalar) -> Scalar:
        return element(*(x.to(F64) for x in elements))

    return pointwise(in_double, site.dtype, *operands)


@lowers("aten.lgamma")
def lgamma(x: Tensor, site: Site) -> Tensor:
    return special(site, x, element=partial(gamma.lgamma, is_single=site.dtype is not F64))


@lowers("aten.polygamma")
def polygamma(order: int, x: Tensor, site: Site) -> Tensor:
    require(order >= 0, "the order is negative")
    return special(site, x, element=partial(gamma.polygamma, order))
