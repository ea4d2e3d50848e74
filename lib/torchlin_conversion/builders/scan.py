"""Running totals.

Linalg cannot carry a value from one element to the next, and a loop over elements would start a
kernel for each. So a scan takes a few passes, each of which is parallel: after pass ``k``, an
element holds the total of the ``8**k`` elements that end at it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.gather import generate_all, lane, look_up, read_along
from torchlin_conversion.builders.reduce import MAX, MIN, Reducer
from torchlin_conversion.builders.reshape import flatten, reshape
from torchlin_conversion.builders.slicing import by_axis, flip, pad
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.dtypes import I64, DType
from torchlin_ir.scalar import Scalar, minimum, where
from torchlin_ir.size import Dim, Size, bounds, maximum

Combine = Callable[[Sequence[Scalar], Sequence[Scalar]], Sequence[Scalar]]

_BITS_PER_PASS = 3
#: An axis of up to 2**_SHORT_BITS elements takes one pass.
_SHORT_BITS = 6


def doublings(size: Size) -> Size:
    """The least ``k`` for which ``2**k >= size``."""
    last = maximum(size - 1, 0)
    if isinstance(last, Dim):
        return maximum(64 - Scalar.of(last).apply("math.ctlz").size, 0)
    return last.bit_length()


def scan(parts: Sequence[Tensor], axis: int, combine: Combine) -> list[Tensor]:
    """The inclusive scan of tensors of one shape, whose elements travel together.

    ``combine(earlier, later)`` is associative, and takes and gives one element for each tensor.
    """
    if not parts[0].rank or parts[0].shape[axis] == 1 or 0 in parts[0].shape:
        return list(parts)
    shape, axis = parts[0].shape, parts[0].axis(axis)
    short = bounds(shape[axis])[1] <= 1 << _SHORT_BITS
    bits = _SHORT_BITS if short else _BITS_PER_PASS

    def one_pass(step: Size, *totals: Tensor) -> list[Tensor]:
        def elements(at: list[Size]) -> list[Scalar]:
            here, shift = Scalar.of(at[axis]), Scalar.of(step * bits)
            count = minimum(here >> shift, (1 << bits) - 1)
            lanes = [lane(x, at, axis) for x in totals]

            def read(n: Size) -> list[Scalar]:
                return [each(here - ((count - n) << shift)) for each in lanes]

            return for_loop(count.size, read(0), lambda n, *total: combine(total, read(n + 1)))

        return generate_all(shape, [x.dtype for x in totals], elements)

    if short:
        return one_pass(0, *parts)
    return for_loop((doublings(shape[axis]) + bits - 1) // bits, parts, one_pass)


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
    (total,) = scan([total], axis, lambda a, b: [reducer.combine(a[0], b[0])])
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
