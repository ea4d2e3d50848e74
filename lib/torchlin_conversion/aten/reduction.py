"""Reductions and vector norms. An empty list of axes mostly stands for all of them."""

from torchlin_conversion.builders import distance
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.normalization import log_sum_exp, moments
from torchlin_conversion.builders.reduce import (
    MAX,
    MIN,
    PRODUCT,
    SUM,
    Reducer,
    extreme_with_index,
    mean,
    reduce,
    reduced_axes,
)
from torchlin_conversion.builders.reshape import flatten, reshape, squeeze
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints, Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import BOOL, DType
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Number


@lowers("aten.sum.dim_IntList", reducer=SUM)
@lowers("aten.prod.dim_int", reducer=PRODUCT)
@lowers("aten.amax", reducer=MAX)
@lowers("aten.amin", reducer=MIN)
def along(
    x: Tensor,
    dim: Ints | None,
    keepdim: bool,
    site: Site,
    _dtype: DType | None = None,
    *,
    reducer: Reducer,
) -> Tensor:
    return reduce(x.to(site.dtype), dim or None, reducer, keepdim)


@lowers("aten.sum", reducer=SUM)
@lowers("aten.prod", reducer=PRODUCT)
@lowers("aten.max", reducer=MAX)
@lowers("aten.min", reducer=MIN)
def whole(x: Tensor, site: Site, _dtype: DType | None = None, *, reducer: Reducer) -> Tensor:
    return reduce(x.to(site.dtype), None, reducer)


@lowers("prims.prod")
def primitive_product(x: Tensor, dims: Ints | None, _dtype: DType | None, site: Site) -> Tensor:
    return reduce(x.to(site.dtype), dims, PRODUCT)


@lowers("aten.mean")
def mean_of_all(x: Tensor, _dtype: DType | None, site: Site) -> Tensor:
    return mean(x.to(site.dtype), None)


@lowers("aten.mean.dim")
def mean_along(
    x: Tensor, dim: Ints | None, keepdim: bool, _dtype: DType | None, site: Site
) -> Tensor:
    return mean(x.to(site.dtype), dim or None, keepdim)


@lowers("aten.any", "aten.any.dim", "aten.any.dims", "aten._is_any_true", reducer=MAX)
@lowers("aten.all", "aten.all.dim", "aten.all.dims", "aten._is_all_true", reducer=MIN)
def logical(
    x: Tensor, site: Site, dim: Ints | None = None, keepdim: bool = False, *, reducer: Reducer
) -> Tensor:
    return reduce(x.to(BOOL), dim, reducer, keepdim).to(site.dtype)


@lowers("aten.max.dim", reducer=MAX)
@lowers("aten.min.dim", reducer=MIN)
def extreme(x: Tensor, dim: int, keepdim: bool, *, reducer: Reducer) -> tuple[Tensor, Tensor]:
    return extreme_with_index(x, dim, reducer, keepdim)


@lowers("aten.argmax", reducer=MAX)
@lowers("aten.argmin", reducer=MIN)
def index_of_extreme(x: Tensor, dim: int | None, keepdim: bool, *, reducer: Reducer) -> Tensor:
    if dim is not None:
        return extreme_with_index(x, dim, reducer, keepdim)[1]
    return reshape(extreme_with_index(flatten(x), 0, reducer)[1], [1] * x.rank if keepdim else [])


@lowers("aten.logsumexp")
def logsumexp(x: Tensor, dim: Ints, keepdim: bool, site: Site) -> Tensor:
    return log_sum_exp(x.to(site.dtype), dim or None, keepdim)


@lowers("aten.var.correction", "aten.var_mean.correction", root=False)
@lowers("aten.std.correction", "aten.std_mean.correction", root=True)
@lowers("aten.var.dim", "aten.var_mean.dim", root=False)
@lowers("aten.std.dim", "aten.std_mean.dim", root=True)
def spread(
    x: Tensor, dim: Ints | None, correction: Number | None, keepdim: bool, site: Site, *, root: bool
) -> tuple[Tensor, Tensor]:
    """The flag ``unbiased`` is a correction of 0 or 1."""
    axes = reduced_axes(x, dim or None)
    centre, result = moments(x, axes, 1 if correction is None else correction)
    if root:
        result = elementwise(functions.sqrt, result)
    if not keepdim:
        centre, result = squeeze(centre, *axes), squeeze(result, *axes)
    return result.to(site.dtype), centre.to(x.dtype)


@lowers("aten.linalg_vector_norm", "aten.norm.ScalarOpt_dim", "aten.norm.ScalarOpt_dim_dtype")
@lowers("aten.norm.Scalar")
def norm(
    x: Tensor,
    order: float | None,
    site: Site,
    dim: Ints | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    order = 2 if order is None else order
    return distance.vector_norm(x.to(dtype or x.dtype), order, dim or None, keepdim).to(site.dtype)


@lowers("aten.frobenius_norm.dim")
def frobenius_norm(x: Tensor, dim: Ints, keepdim: bool, site: Site) -> Tensor:
    return norm(x, 2, site, dim, keepdim)


@lowers("aten.linalg__powsum")
def power_sum(
    x: Tensor, order: float, dim: Ints | None, keepdim: bool, dtype: DType | None, site: Site
) -> Tensor:
    return distance.power_sum(x.to(dtype or x.dtype), order, dim or None, keepdim).to(site.dtype)


@lowers("aten.cdist", "aten._cdist_forward")
def cdist(a: Tensor, b: Tensor, p: float, _compute_mode: int | None) -> Tensor:
    """Always from differences. The mode only lets PyTorch trade accuracy for speed."""
    return distance.distances(a, b, p)


@lowers("aten.pdist", "aten._pdist_forward")
def pdist(x: Tensor, p: float) -> Tensor:
    return distance.pair_distances(x, p)
