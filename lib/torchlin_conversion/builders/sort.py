"""Sorting and binary search.

The sort is a stable merge sort in which each pass is one parallel kernel: every element of a merged
run finds its own source by a binary search. That takes O(n log² n) steps for any input.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.control import for_loop, while_loop
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.gather import lane, read_along
from torchlin_conversion.builders.reshape import checked_size, flatten, reshape
from torchlin_conversion.builders.scan import doublings
from torchlin_conversion.builders.slicing import narrow
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir.dtypes import BOOL, F32, I32, I64, U8
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Number, Scalar, maximum, minimum, where
from torchlin_ir.size import Size

Less = Callable[[Scalar, Scalar], Scalar]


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
    """An integer that is ordered as ``element`` is. NaN is the largest, and -0 equals 0."""
    if element.dtype.is_complex:
        raise Refusal("complex numbers have no order")
    if not element.dtype.is_float:
        small = element.dtype is BOOL or element.dtype.is_narrow
        return element.to(U8 if element.dtype is BOOL else I32) if small else element
    wide = element.to(element.dtype.accumulator)
    bits = wide.bitcast(I32 if wide.dtype is F32 else I64)
    magnitude = bits & bits.dtype.highest
    return where(wide != wide, bits.dtype.highest, where(bits < 0, -magnitude, magnitude))


def _merged_source(
    here: Scalar, width: Scalar, size: Size, keep: Size | None, less: Less
) -> Scalar:
    """The place whose element comes ``here`` when sorted runs of ``width`` are merged in pairs."""
    rank = here & (2 * width - 1)
    left = here - rank
    rank = rank if keep is None else where(rank < keep, rank, 0)
    right, end = minimum(left + width, size), minimum(left + 2 * width, size)
    # If the left run is used up to place ``a``, the right one is used up to ``total - a``.
    total = left + right + rank
    low, high = maximum(left, total - end), minimum(left + rank, right)
    if keep is None:  # Runs that are in order already, as indices often are, need no search.
        low = where(less(minimum(right, end - 1), right - 1), low, high)
    a = count_leading(low, high, lambda a: ~less(total - a - 1, a))
    b = total - a
    overtakes = (b < end) & less(minimum(b, end - 1), minimum(a, right - 1))
    return where((a == right) | overtakes, b, a)


def sorting_order(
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

            return index(
                _merged_source(Scalar.of(at[axis]), Scalar.of(1) << step, size, keep, less)
            )

        return generate(keys.shape, I64, element)

    size = keys.shape[axis]
    if size == 1 or 0 in keys.shape:
        order = full(keys.shape, 0, I64)
    elif keys.is_constant and breaks_tie is None:
        order = Tensor.constant(keys.array.argsort(axis, "stable"), I64)
    else:
        given = generate(keys.shape, I64, lambda *at: at[axis])
        (order,) = for_loop(doublings(size), [given], lambda step, last: [merge(step, last)])
    return order if keep is None else narrow(order, axis, 0, keep)


def sort(x: Tensor, axis: int, descending: bool = False, keep: Size | None = None) -> list[Tensor]:
    """The sorted elements and their indices, or the first ``keep``. Ties keep their order."""
    axis = x.axis(axis)
    if keep is not None:
        keep = checked_size(keep, "k")
        require(Scalar.of(keep) <= (x.shape[axis] if x.rank else 1), "k is larger than the axis")
    if not x.rank:
        return [x, full([], 0, I64)]
    keys = elementwise(lambda e: ~sort_key(e) if descending else sort_key(e), x, widen=False)
    order = sorting_order(keys, axis, keep)
    return [read_along(x, order, axis), order]


def search_sorted(ordered: Tensor, values: Tensor, right: bool = False) -> Tensor:
    """Where each of ``values`` would go in the last axis of ``ordered``, left or right of ties.

    ``ordered`` is a vector, or has the leading axes of ``values``. Both have one dtype.
    """
    wanted = flatten(values) if ordered.rank == 1 else values

    def element(*at: Size) -> Scalar:
        value, read = wanted[at], lane(ordered, at, ordered.rank - 1)
        follows = operator.gt if right else operator.ge
        return count_leading(0, ordered.shape[-1], lambda i: ~follows(read(i), value))

    return reshape(generate(wanted.shape, I64, element), values.shape)
