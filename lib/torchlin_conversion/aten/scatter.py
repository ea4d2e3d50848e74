"""Writes at indices, and counts."""

from torchlin_conversion.builders import indexing
from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.elementwise import (
    broadcast_shapes,
    broadcast_to,
    elementwise,
)
from torchlin_conversion.builders.gather import checked_indices, require_all
from torchlin_conversion.builders.ranges import spaced
from torchlin_conversion.builders.reduce import MAX, MIN, SUM, reduce
from torchlin_conversion.builders.reshape import checked_size, flatten, reshape, unsqueeze
from torchlin_conversion.builders.scatter import REPLACE, Update, histogram, put_along, put_points
from torchlin_conversion.builders.scatter import scatter as scatter_along
from torchlin_conversion.builders.search import search_sorted
from torchlin_conversion.builders.selection import expanded
from torchlin_conversion.builders.slicing import by_axis, narrow
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Floats, Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Number, Scalar, equal, maximum, minimum, where
from torchlin_ir.size import MAX_SIZE, Size

_KINDS = {"add": "sum", "multiply": "product", "prod": "product", "amax": "max", "amin": "min"}


def _update(name: str, include_self: bool = True) -> Update:
    return Update(_KINDS.get(name, name), include_self)


def _vector(x: Tensor) -> Tensor:
    """PyTorch indexes a tensor of rank 0 as a vector."""
    return x if x.rank else flatten(x)


@lowers(
    "aten.scatter.src", "aten.scatter.value", "aten.scatter.reduce", "aten.scatter.value_reduce"
)
@lowers("aten.scatter_reduce.two")
def scatter(
    x: Tensor,
    dim: int,
    indices: Tensor,
    source: Tensor | Number,
    reduce: str = "replace",
    include_self: bool = True,
) -> Tensor:
    if 0 in indices.shape:
        return x
    new = source if isinstance(source, Tensor) else full(indices.shape, source, x.dtype)
    how = _update(reduce, include_self)
    return reshape(put_along(_vector(x), _vector(indices), _vector(new), dim, how, False), x.shape)


@lowers("aten.scatter_add")
def scatter_add(x: Tensor, dim: int, indices: Tensor, source: Tensor) -> Tensor:
    return scatter(x, dim, indices, source, "sum")


@lowers("aten.index_put", "aten.index_put.hacked_twin", "aten._index_put_impl")
@lowers("aten._unsafe_index_put", "aten._unsafe_index_put.hacked_twin")
def index_put(
    x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool, _unsafe: bool = False
) -> Tensor:
    return indexing.index_put(x, indices, values.to(x.dtype), accumulate)


def _put_slices(
    x: Tensor, dim: int, indices: Tensor, source: Tensor, how: Update, negative: bool = False
) -> Tensor:
    rows, axis = _vector(x), x.axis(dim)
    column = checked_indices(flatten(indices), rows.shape[axis], negative)
    updates = broadcast_to(source, by_axis([axis], column.shape, rows.shape))
    return reshape(put_points(rows, axis, [column], column.shape, updates, how), x.shape)


@lowers("aten.index_add")
def index_add(x: Tensor, dim: int, indices: Tensor, source: Tensor, alpha: Number) -> Tensor:
    scaled = elementwise(lambda element: element * Scalar.of(alpha, element.dtype), source)
    return _put_slices(x, dim, indices, scaled, Update("sum"))


@lowers("aten.index_reduce", "aten.index_copy")
def index_reduce(
    x: Tensor,
    dim: int,
    indices: Tensor,
    source: Tensor,
    name: str = "replace",
    include: bool = True,
) -> Tensor:
    return _put_slices(x, dim, indices, source, _update(name, include))


@lowers("aten.index_fill.int_Scalar", "aten.index_fill.int_Tensor")
def index_fill(x: Tensor, dim: int, indices: Tensor, value: Number) -> Tensor:
    return _put_slices(x, dim, indices, full([], value, x.dtype), REPLACE, negative=True)


@lowers("aten.put")
def put(x: Tensor, indices: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    how = Update("sum" if accumulate else "replace")
    same_size(indices.numel, source.numel, "the numbers of indices and of values")
    return reshape(_put_slices(flatten(x), 0, indices, flatten(source), how, True), x.shape)


@lowers("aten.masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    shape = broadcast_shapes(x.shape, mask.shape)
    old, chosen, new = (
        flatten(t) for t in (broadcast_to(x, shape), broadcast_to(mask, shape), source)
    )
    return reshape(expanded(old, chosen, new), shape)


@lowers("aten.embedding_dense_backward")
def embedding_backward(
    gradient: Tensor, indices: Tensor, rows: Size, padding: Size, by_frequency: bool
) -> Tensor:
    count, width = indices.numel, gradient.shape[-1]
    how = Update("mean", include_old=False) if by_frequency else Update("sum")
    updates = reshape(gradient, [count, width])
    keys = checked_indices(flatten(indices), rows, negative=False)
    keys = elementwise(lambda key: where(key == padding, -1, key), keys)  # A scatter ignores -1.
    zeros = full([rows, width], 0, gradient.dtype)
    return scatter_along(zeros, 0, unsqueeze(keys, 1), updates, how)


@lowers("aten.bincount")
def bincount(x: Tensor, weights: Tensor | None, least: Size, site: Site) -> Tensor:
    bins = x.to(I64)
    largest = reduce(elementwise(lambda n: where(n < 0, MAX_SIZE, n), bins), None, MAX).item()
    require(largest < MAX_SIZE, "a value is out of range")
    size = checked_size(maximum(largest + 1, least).size)
    if weights is None:
        return histogram(bins, size).to(site.dtype)
    return _put_slices(full([size], 0, site.dtype), 0, bins, weights.to(site.dtype), Update("sum"))


def _range_of(values: Tensor, given: Floats | None) -> list[Tensor]:
    """The ``given`` ends of a histogram, or else those of ``values``."""
    ends = [
        reduce(values, None, MAX if n else MIN)
        if given is None
        else full([], given[n], values.dtype)
        for n in (0, 1)
    ]
    is_empty = equal(values.numel, 0)
    require_all(lambda a, b: (a - a == b - b) | is_empty, *ends, message="the range is not finite")
    return ends


@lowers("aten.histc")
def histc(x: Tensor, bins: int, low: float, high: float) -> Tensor:
    require(bins > 0 and low <= high and x.dtype.is_float, "histc needs floats, bins and a range")
    wide = flatten(x.to(x.dtype.accumulator))
    ends = _range_of(wide, None if low == high and 0 not in x.shape else [low, high])

    def bin_of(element: Scalar, a: Scalar, b: Scalar) -> Scalar:
        a, b = where(a == b, a - 1, a), where(a == b, b + 1, b)
        inside = (element >= a) & (element <= b)
        return minimum(where(inside, (element - a) * bins / (b - a), -1).to(I64), bins - 1)

    return histogram(elementwise(bin_of, wide, *ends), bins).to(x.dtype)


@lowers("aten.histogram.bins_tensor")
def histogram_between(
    x: Tensor, edges: Tensor, weights: Tensor | None, density: bool
) -> tuple[Tensor, Tensor]:
    """A bin holds its lower edge, and the last one its upper edge too."""
    is_fit = x.dtype.is_float and edges.dtype is x.dtype and edges.rank == 1
    require(is_fit, "a histogram needs floats, and a vector of edges of their type")
    count = checked_size(edges.shape[0] - 1, "the number of bins")
    require(Scalar.of(count) > 0, "a histogram needs a bin")
    values, wide = flatten(x), x.dtype.accumulator
    bins = elementwise(
        lambda place, value, last: where(value == last, count, place) - 1,
        search_sorted(edges, values, right=True),
        values,
        narrow(edges, 0, count, 1),
    )
    if weights is None:
        totals = histogram(bins, count).to(wide)
    else:
        same_size(weights.numel, x.numel, "the numbers of weights and of values")
        shares = flatten(weights.to(wide))
        totals = scatter_along(full([count], 0, wide), 0, bins, shares, Update("sum"))
    if density:
        lower, upper = (narrow(edges, 0, n, count).to(wide) for n in (0, 1))
        whole = reduce(totals, None, SUM)
        totals = elementwise(lambda n, of, a, b: n / of / (b - a), totals, whole, lower, upper)
    return totals.to(x.dtype), edges


@lowers("aten.histogram.bin_ct")
def even_histogram(
    x: Tensor, bins: int, given: Floats | None, weights: Tensor | None, density: bool
) -> tuple[Tensor, Tensor]:
    is_range = given is None or (len(given) == 2 and given[0] <= given[1])
    require(
        bins > 0 and is_range and x.dtype.is_float, "a histogram needs floats, bins and a range"
    )
    low, high = (end.item() for end in _range_of(flatten(x.to(x.dtype.accumulator)), given))
    if given is None:
        low, high = where(equal(x.numel, 0), 0, low), where(equal(x.numel, 0), 1, high)
    margin = where(low == high, low.like(0.5), 0)
    edges = spaced(bins + 1, low - margin, high + margin).to(x.dtype)
    return histogram_between(x, edges, weights, density)
