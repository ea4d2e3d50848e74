"""Running totals.

Linalg cannot carry a value from one element to the next. So a scan takes a few passes, all
parallel: after pass ``k``, an element holds the total of the ``8**k`` elements that end at it.
"""

from __future__ import annotations

from collections.abc import Callable

from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.gather import lane, look_up, read_along
from torchlin_conversion.builders.reduce import MAX, MIN, Reducer
from torchlin_conversion.builders.reshape import flatten, reshape
from torchlin_conversion.builders.slicing import by_axis, flip, pad
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.dtypes import I64, DType
from torchlin_ir.scalar import Scalar, minimum, where
from torchlin_ir.size import Dim, Size, bounds, ceil_div, maximum, to_index

_BITS_PER_PASS = 3
#: An axis of up to 2**_SHORT_BITS elements takes one pass.
_SHORT_BITS = 6


def doublings(size: Size) -> Size:
    """The least ``k`` for which ``2**k >= size``."""
    last = maximum(size - 1, 0)
    if isinstance(last, Dim):
        return Dim.of(to_index(64 - Scalar.of(last).apply("math.ctlz").size), 0, 64)
    return last.bit_length()


def scan(x: Tensor, axis: int, combine: Callable[[Scalar, Scalar], Scalar]) -> Tensor:
    """The inclusive scan along ``axis``. ``combine(earlier, later)`` must be associative."""
    if x.shape[axis] == 1 or 0 in x.shape:
        return x
    short = bounds(x.shape[axis])[1] <= 1 << _SHORT_BITS
    bits = _SHORT_BITS if short else _BITS_PER_PASS

    def one_pass(step: Size, totals: Tensor) -> Tensor:
        def element(*at: Size) -> Scalar:
            here, shift = Scalar.of(at[axis]), Scalar.of(step * bits)
            count = minimum(here >> shift, (1 << bits) - 1)

            def read(n: Size) -> Scalar:
                return lane(totals, at, axis)(here - ((count - n) << shift))

            def take_in(n: Size, so_far: Scalar) -> list[Scalar]:
                return [combine(so_far, read(n + 1))]

            return for_loop(count.size, [read(0)], take_in)[0]

        return generate(x.shape, x.dtype, element)

    if short:
        return one_pass(0, x)
    passes = ceil_div(doublings(x.shape[axis]), bits)
    return for_loop(passes, [x], lambda step, totals: [one_pass(step, totals)])[0]


def cumulative(
    x: Tensor,
    axis: int,
    reducer: Reducer,
    dtype: DType | None = None,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    """Each element combined with those before it, or after it, in the accumulator type."""
    dtype, axis = dtype or x.dtype, x.axis(axis)
    total = (x if x.rank else flatten(x)).to(dtype).to(dtype.accumulator)
    total = flip(total, [axis]) if reverse else total
    if exclusive:
        before, after = (by_axis([axis], [n], [0] * total.rank) for n in (1, -1))
        total = pad(total, before, after, reducer.identity(total.dtype))
    total = scan(total, axis, reducer.combine)
    return reshape(flip(total, [axis]) if reverse else total, x.shape).to(dtype)


def running_extreme(x: Tensor, axis: int, largest: bool) -> list[Tensor]:
    """The extreme so far, and the index of its last occurrence. NaN is the most extreme."""
    row, axis = x if x.rank else flatten(x), x.axis(axis)
    inputs = [(t, range(row.rank)) for t in (row, cumulative(row, axis, MAX if largest else MIN))]
    records = look_up(
        row.shape, I64, inputs, lambda at, e, best: where((e == best) | (e != e), at[axis], 0)
    )
    indices = cumulative(records, axis, MAX)
    return [reshape(read_along(row, indices, axis), x.shape), reshape(indices, x.shape)]
