"""Sorting and binary search.

The sort is a stable merge sort in which each pass is one parallel kernel: every element of a merged
run finds its own source by a binary search. That takes O(n log² n) steps for any input.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.control import for_loop, while_loop
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.gather import generate_all, lane, read_along
from torchlin_conversion.builders.reshape import checked_size, flatten, reshape
from torchlin_conversion.builders.scan import doublings
from torchlin_conversion.builders.slicing import narrow
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir import size
from torchlin_ir.dtypes import BOOL, F32, I32, I64, U8
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Number, Scalar, equal, maximum, minimum, where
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


def merge_sort(
    keys: Tensor, axis: int, keep: Size | None = None, breaks_tie: Less | None = None
) -> list[Tensor]:
    """The integer ``keys`` sorted along ``axis``, and their indices; or the first ``keep`` of them.

    ``breaks_tie`` tells from the indices of two equal keys whether the first comes strictly before.
    """
    shape, length = keys.shape, keys.shape[axis]

    def merge(step: Size, runs: Tensor, order: Tensor) -> list[Tensor]:
        def elements(at: list[Size]) -> list[Scalar]:
            key, width, here = lane(runs, at, axis), Scalar.of(1) << step, Scalar.of(at[axis])

            def origin(i: Scalar) -> Scalar:
                return where(equal(step, 0), i, lane(order, at, axis)(i))

            def less(i: Scalar, j: Scalar) -> Scalar:
                p, q = key(i), key(j)
                return (
                    p < q
                    if breaks_tie is None
                    else where(p == q, breaks_tie(origin(i), origin(j)), p < q)
                )

            rank = here & (2 * width - 1)
            left = here - rank
            rank = rank if keep is None else where(rank < keep, rank, 0)
            right, end = minimum(left + width, length), minimum(left + 2 * width, length)
            # If the left run is used up to index ``a``, the right one is used up to ``total - a``.
            total = left + right + rank
            low, high = maximum(left, total - end), minimum(left + rank, right)
            a = count_leading(low, high, lambda a: ~less(total - a - 1, a))
            b = total - a
            overtakes = (b < end) & less(minimum(b, end - 1), minimum(a, right - 1))
            source = where((a == right) | overtakes, b, a)
            return [key(source), origin(source)]

        return generate_all(shape, [keys.dtype, I64], elements)

    # The first pass numbers the elements, and ignores the order that it is given. IREE fails to
    # schedule a kernel without inputs, such as a count, whose result starts more than one loop.
    done = [keys, keys.to(I64)]
    if 0 not in shape:
        done = for_loop(size.maximum(doublings(length), 1), done, merge)
    return [x if keep is None else narrow(x, axis, 0, keep) for x in done]


def sort(x: Tensor, axis: int, descending: bool = False, keep: Size | None = None) -> list[Tensor]:
    """The sorted elements and their indices, or the first ``keep`` of them. Ties keep their order."""
    axis = x.axis(axis)
    if keep is not None:
        keep = checked_size(keep, "k")
        require(Scalar.of(keep) <= (x.shape[axis] if x.rank else 1), "k is larger than the axis")
    if not x.rank:
        return [x, full([], 0, I64)]
    keys = elementwise(lambda e: ~sort_key(e) if descending else sort_key(e), x, widen=False)
    _, order = merge_sort(keys, axis, keep)
    return [read_along(x, order, axis), order]


def search_sorted(ordered: Tensor, values: Tensor, right: bool = False) -> Tensor:
    """Where each of ``values`` would go in the last axis of ``ordered``: before its equals or after.

    ``ordered`` is a vector, or has the leading axes of ``values``. Both have one dtype.
    """
    wanted = flatten(values) if ordered.rank == 1 else values

    def element(at: list[Size]) -> list[Scalar]:
        value, read = wanted[at], lane(ordered, at, ordered.rank - 1)
        follows = operator.gt if right else operator.ge
        return [count_leading(0, ordered.shape[-1], lambda i: ~follows(read(i), value))]

    return reshape(generate_all(wanted.shape, [I64], element)[0], values.shape)
