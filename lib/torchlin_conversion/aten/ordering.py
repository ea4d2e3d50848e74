"""Running totals, sorting, and what follows from a sorted order."""

import math
from typing import Any

from torchlin_conversion.aten.promotion import result_type
from torchlin_conversion.builders import sort as build
from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.gather import lane, look_up, read_along, take_along
from torchlin_conversion.builders.reduce import MAX, PRODUCT, SUM, Reducer, reduce
from torchlin_conversion.builders.reshape import flatten, squeeze
from torchlin_conversion.builders.scan import cumulative, running_extreme, running_log_sum_exp
from torchlin_conversion.builders.search import search_sorted
from torchlin_conversion.builders.slicing import narrow
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Number, Scalar, equal, where
from torchlin_ir.size import Size


@lowers("aten.cumsum", reducer=SUM)
@lowers("aten.cumprod", reducer=PRODUCT)
def running_total(
    x: Tensor, dim: int, _dtype: Any = None, *, site: Site, reducer: Reducer
) -> Tensor:
    return cumulative(x, dim, reducer, site.dtype)


@lowers("aten.logcumsumexp", "aten._logcumsumexp")
def logcumsumexp(x: Tensor, dim: int, *, site: Site) -> Tensor:
    return running_log_sum_exp(x.to(site.dtype), dim)


@lowers("aten.cummax", largest=True)
@lowers("aten.cummin", largest=False)
def cumulative_extreme(x: Tensor, dim: int, *, largest: bool) -> tuple[Tensor, ...]:
    return tuple(running_extreme(x, dim, largest))


@lowers("aten.sort")
def sort(x: Tensor, dim: int, descending: bool) -> tuple[Tensor, ...]:
    return tuple(build.sort(x, dim, descending))


@lowers("aten.sort.stable")
def stable_sort(x: Tensor, _stable: bool | None, dim: int, descending: bool) -> tuple[Tensor, ...]:
    return sort(x, dim, descending)


@lowers("aten.argsort")
def argsort(x: Tensor, dim: int, descending: bool) -> Tensor:
    return build.sort(x, dim, descending)[1]


@lowers("aten.topk")
def topk(x: Tensor, k: Size, dim: int, largest: bool, _sorted: bool) -> tuple[Tensor, ...]:
    return tuple(build.sort(x, dim, largest, k))


@lowers("aten.kthvalue")
def kthvalue(x: Tensor, k: Size, dim: int, keep: bool) -> tuple[Tensor, ...]:
    require(Scalar.of(k) >= 1, "k must be at least 1")
    parts = [narrow(t, dim, k - 1, 1) if x.rank else t for t in build.sort(x, dim, keep=k)]
    return tuple(t if keep else squeeze(t, dim) for t in parts)


def _sorted_for_choice(x: Tensor, dim: int) -> list[Tensor]:
    require(~equal(x.shape[x.axis(dim)], 0), "there is no element to choose from")
    return build.sort(x, dim)


def _chosen(ordered: list[Tensor], places: Tensor, axis: int, keep: bool) -> tuple[Tensor, ...]:
    parts = [read_along(t, places, axis) for t in ordered]
    return tuple(t if keep else squeeze(t, axis) for t in parts)


@lowers("aten.median.dim", skip_nan=False)
@lowers("aten.nanmedian.dim", skip_nan=True)
def median_along(x: Tensor, dim: int, keep: bool, *, skip_nan: bool) -> tuple[Tensor, ...]:
    if not x.rank:
        return sort(x, dim, False)
    ordered, axis = _sorted_for_choice(x, dim), x.axis(dim)

    def place(numbers: Scalar) -> Scalar:
        """NaN is sorted to the end."""
        if skip_nan:
            return (where(numbers > 0, numbers, x.shape[axis]) - 1) >> 1
        return where(numbers < x.shape[axis], numbers, (numbers - 1) >> 1)

    numbers = reduce(elementwise(lambda e: e == e, x), [axis], SUM, True, I64)
    return _chosen(ordered, elementwise(place, numbers), axis, keep)


@lowers("aten.median", skip_nan=False)
@lowers("aten.nanmedian", skip_nan=True)
def median(x: Tensor, *, skip_nan: bool) -> Tensor:
    if 0 in x.shape and x.dtype.is_float:
        return full([], math.nan, x.dtype)
    return median_along(flatten(x), 0, False, skip_nan=skip_nan)[0]


@lowers("aten.mode")
def mode(x: Tensor, dim: int, keep: bool) -> tuple[Tensor, ...]:
    """The least of the commonest values, and the index of its last occurrence."""
    if not x.rank:
        return sort(x, dim, False)
    ordered, axis = _sorted_for_choice(x, dim), x.axis(dim)
    size = x.shape[axis]

    def merit(at: list[Size], value: Scalar) -> Scalar:
        read = lane(ordered[0], at, axis)
        repeats = at[axis] - build.count_leading(0, at[axis], lambda i: read(i) != value)
        return repeats * size + (size - 1 - at[axis])

    merits = look_up(x.shape, I64, [(ordered[0], range(x.rank))], merit)
    places = elementwise(lambda best: size - 1 - best % size, reduce(merits, [axis], MAX, True))
    return _chosen(ordered, places, axis, keep)


@lowers("aten.searchsorted.Tensor", "aten.searchsorted.Scalar")
def searchsorted(
    ordered: Tensor,
    values: Tensor | Number,
    _out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Tensor | None = None,
    *,
    site: Site,
) -> Tensor:
    require(side in (None, "left", "right"), f"the side {side!r} is not known")
    require(side != "left" or not right, "the side 'left' contradicts right=True")
    dtype = result_type(ordered, values)
    wanted = values.to(dtype) if isinstance(values, Tensor) else full([], values, dtype)
    if not ordered.rank or ordered.rank not in (1, wanted.rank):
        raise Refusal(f"{wanted} cannot be searched for in {ordered}")
    for a, b in zip(ordered.shape[:-1], wanted.shape, strict=False):
        same_size(a, b, "the leading sizes")
    ordered = ordered if sorter is None else take_along(ordered, sorter, -1, negative=False)
    return search_sorted(ordered.to(dtype), wanted, right or side == "right").to(site.dtype)


@lowers("aten.bucketize.Tensor", "aten.bucketize.Scalar")
def bucketize(
    values: Tensor | Number, edges: Tensor, out_int32: bool, right: bool, site: Site
) -> Tensor:
    return searchsorted(edges, values, out_int32, right, site=site)
