"""Reductions."""

from torchlin_conversion.builders.reduce import SUM, mean, reduce
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints, Site
from torchlin_conversion.registry import lowers


@lowers("aten.sum")
def sum_all(x: Tensor, _dtype: int | None, site: Site) -> Tensor:
    return reduce(x.to(site.dtype), None, SUM)


@lowers("aten.sum.dim_IntList")
def sum_along(x: Tensor, dim: Ints | None, keepdim: bool, _dtype: int | None, site: Site) -> Tensor:
    return reduce(x.to(site.dtype), dim or None, SUM, keepdim)


@lowers("aten.mean")
def mean_all(x: Tensor, _dtype: int | None, site: Site) -> Tensor:
    return mean(x.to(site.dtype), None)


@lowers("aten.mean.dim")
def mean_along(
    x: Tensor, dim: Ints | None, keepdim: bool, _dtype: int | None, site: Site
) -> Tensor:
    return mean(x.to(site.dtype), dim or None, keepdim)
