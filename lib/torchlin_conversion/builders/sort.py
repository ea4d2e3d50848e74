"""Sorting, top-k and binary search.

The portable sort is a stable merge sort in which each pass is one parallel kernel: every element
of a merged run finds its own source by a binary search. That takes O(n log² n) steps for any input.
Top-k first drops all but k groups of elements, in O(n).
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.control import for_loop, while_loop
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.gather import lane, look_up, read_along
from torchlin_conversion.builders.reduce import MIN, reduce
from torchlin_conversion.builders.reshape import checked_size
from torchlin_conversion.builders.scan import doublings
from torchlin_conversion.builders.slicing import narrow
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir import size
from torchlin_ir.dtypes import BF16, BOOL, F16, F32, F64, I8, I16, I32, I64, stored_as
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Number, Scalar, maximum, minimum, where
from torchlin_ir.size import Size, bounds, ceil_div

Less = Callable[[Scalar, Scalar], Scalar]
#: The types whose order their MLIR type tells. Any other is sorted by its keys.
_SORTED_AS_THEY_ARE = (I8, I16, I32, I64, F16, BF16, F32, F64)
#: The elements in a group of top-k if its sizes are dynamic, and the fewest that are worth it.
_DYNAMIC_GROUP = 32
_LEAST_GROUP = 4


def count_leading(low: Number, high: Number, holds: Callable[[Scalar], Scalar]) -> Scalar:
    """Inside a body: the first index in [low, high) at which ``holds`` is false, or else ``high``.

    ``holds`` is true up to some index, and false from there on.
    """

    def halve(first: Scalar, end: Scalar) -> list[Scalar]:
        middle = (first + end) >> 1
        beyond = holds(middle)
        return [where(beyond, middle + 1, first), where(beyond, end, middle)]

    return while_loop(operator.lt, [low, high], halve)[0]


def sort_key(element: Scalar) -> Scalar:
    """A signed integer that is ordered as ``element`` is. NaN is the largest, and -0 equals 0."""
    dtype = element.dtype
    if dtype.is_complex:
        raise Refusal("complex numbers have no order")
    if not dtype.is_float:
        if dtype is BOOL or dtype.is_narrow:
            return element.to(I32)
        signed = stored_as(dtype.storage)
        return element if dtype is signed else element.bitcast(signed) ^ signed.lowest
    wide = element.to(element.dtype.accumulator)
    bits = wide.bitcast(I32 if wide.dtype is F32 else I64)
    magnitude = bits & bits.dtype.highest
    return where(wide != wide, bits.dtype.highest, where(bits < 0, -magnitude, magnitude))


def _merged_source(
    here: Scalar, width: Scalar, count: Size, keep: Size | None, less: Less
) -> Scalar:
    """The place whose element comes ``here`` when sorted runs of ``width`` are merged in pairs."""
    rank = here & (2 * width - 1)
    left = here - rank
    rank = rank if keep is None else where(rank < keep, rank, 0)
    right, end = minimum(left + width, count), minimum(left + 2 * width, count)
    # If the left run is used up to place ``a``, the right one is used up to ``total - a``.
    total = left + right + rank
    low, high = maximum(left, total - end), minimum(left + rank, right)
    if keep is None:  # Runs that are in order already, as indices often are, need no search.
        low = where(less(minimum(right, end - 1), right - 1), low, high)
    a = count_leading(low, high, lambda a: ~less(total - a - 1, a))
    b = total - a
    overtakes = (b < end) & less(minimum(b, end - 1), minimum(a, right - 1))
    return where((a == right) | overtakes, b, a)


def merge_order(
    keys: Tensor, axis: int, keep: Size | None = None, breaks_tie: Less | None = None
) -> Tensor:
    """The indices that sort the integer ``keys`` along ``axis``, or the first ``keep`` of them.

    ``breaks_tie`` tells from the indices of two equal keys whether the first comes strictly before.
    """

    def merge(step: Size, order: Tensor) -> Tensor:
        def element(*at: Size) -> Scalar:
            index = lane(order, at, axis)

            def less(a: Scalar, b: Scalar) -> Scalar:
                i, j = index(a), index(b)
                p, q = map(lane(keys, at, axis), (i, j))
                return p < q if breaks_tie is None else where(p == q, breaks_tie(i, j), p < q)

            width = Scalar.of(1) << step
            return index(_merged_source(Scalar.of(at[axis]), width, count, keep, less))

        return generate(keys.shape, I64, element)

    count = keys.shape[axis]
    order = generate(keys.shape, I64, lambda *at: at[axis])
    (order,) = for_loop(doublings(count), [order], lambda step, last: [merge(step, last)])
    return order if keep is None else narrow(order, axis, 0, keep)


def _with_size(x: Tensor, axis: int, *sizes: Size) -> list[Size]:
    return [*x.shape[:axis], *sizes, *x.shape[axis + 1 :]]


def _least_first(keys: Tensor, axis: int, keep: Size) -> Tensor:
    """``merge_order``, but only of the ``keep`` groups of neighbours with the least minima."""
    count = keys.shape[axis]
    length = _DYNAMIC_GROUP
    if isinstance(count, int) and isinstance(keep, int):
        length = math.isqrt(count // keep)
    if length < _LEAST_GROUP or bounds(count)[1] <= _DYNAMIC_GROUP:
        return merge_order(keys, axis, keep)
    groups = ceil_div(count, length)

    def key(at: Sequence[Size], index: Size | Scalar) -> Scalar:
        """The last group is filled up with keys that come last."""
        found = lane(keys, at, axis)(minimum(index, count - 1))
        return where(Scalar.of(index) < count, found, keys.dtype.highest)

    def member(*at: Size) -> Scalar:
        return key([*at[:axis], *at[axis + 1 :]], at[axis] * length + at[axis + 1])

    members = generate(_with_size(keys, axis, groups, length), keys.dtype, member)
    best = merge_order(reduce(members, [axis + 1], MIN), axis, size.minimum(keep, groups))
    chosen = read_along(best, merge_order(best, axis), axis)

    def index(*at: Size) -> Scalar:
        return lane(chosen, at, axis)(at[axis] // length) * length + at[axis] % length

    shape = _with_size(keys, axis, chosen.shape[axis] * length)
    indices = generate(shape, I64, index)
    candidates = look_up(shape, keys.dtype, [(indices, range(keys.rank))], key)
    return read_along(indices, merge_order(candidates, axis, keep), axis)


def sort(x: Tensor, axis: int, descending: bool = False, keep: Size | None = None) -> list[Tensor]:
    """The sorted elements and their indices, or the first ``keep``. Ties keep their order."""
    axis = x.axis(axis)
    if keep is not None:
        keep = checked_size(keep, "k")
        require(Scalar.of(keep) <= (x.shape[axis] if x.rank else 1), "k is larger than the axis")
    if not x.rank:
        return [x, full([], 0, I64)]
    if x.dtype not in _SORTED_AS_THEY_ARE:
        order = sort(elementwise(sort_key, x, widen=False), axis, descending, keep)[1]
        return [read_along(x, order, axis), order]
    shape = x.shape if keep is None else _with_size(x, axis, keep)
    if 0 in shape or x.shape[axis] == 1:
        return [narrow(x, axis, 0, shape[axis]), full(shape, 0, I64)]

    def body(x: Tensor, keep: Size | None = None) -> list[Tensor]:
        keys = elementwise(lambda e: ~sort_key(e) if descending else sort_key(e), x, widen=False)
        order = merge_order(keys, axis) if keep is None else _least_first(keys, axis, keep)
        return [read_along(x, order, axis), order]

    if keep is None:
        return composite("sort", body, x, axis=axis, descending=descending)
    return composite("top_k", body, x, keep, axis=axis, largest=descending)


def sorting_order(keys: Tensor, axis: int) -> Tensor:
    """The indices that sort the integer ``keys`` along ``axis``."""
    if keys.is_constant:
        return Tensor.constant(keys.array.argsort(axis, "stable"), I64)
    return sort(keys, axis)[1]
