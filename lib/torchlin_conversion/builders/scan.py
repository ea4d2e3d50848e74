"""Running totals.

A scan is a composite. Linalg cannot carry a value from one element to the next, so its portable
body takes a few parallel passes. It totals blocks of 8 elements, scans those totals, and finishes
each block. Two levels down, a scan of a 64th of the elements takes a pass for each power of 8.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.gather import lane, look_up
from torchlin_conversion.builders.reduce import MAX, MIN, Reducer
from torchlin_conversion.builders.reshape import flatten, reshape
from torchlin_conversion.builders.slicing import by_axis, flip, pad
from torchlin_conversion.builders.structured import blank, generic, loop_index
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_ir.dtypes import F64, I64, DType
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Number, Scalar, minimum, where
from torchlin_ir.size import Dim, Size, bounds, ceil_div, maximum, to_index

_BLOCK_BITS = 3
_BLOCK = 1 << _BLOCK_BITS
_LEVELS = 2
#: An axis of up to this many elements takes one pass.
_SHORT = 32

#: One element of each of a scan's operands.
Parts = Sequence[Scalar]
Combine = Callable[[Parts, Parts], Parts]


def doublings(size: Size) -> Size:
    """The least ``k`` for which ``2**k >= size``."""
    last = maximum(size - 1, 0)
    if isinstance(last, Dim):
        return Dim.of(to_index(64 - Scalar.of(last).apply("math.ctlz").size), 0, 64)
    return last.bit_length()


def _inclusive(
    parts: Sequence[Tensor], axis: int, combine: Combine, levels: int = _LEVELS
) -> list[Tensor]:
    """Scans ``parts`` together. ``combine(earlier, later)`` must be associative."""
    shape = parts[0].shape
    size = shape[axis]

    def generated(sizes: Shape, element: Callable[[list[Size]], Parts]) -> list[Tensor]:
        outputs = [(blank(sizes, x.dtype), range(len(sizes))) for x in parts]
        return generic(
            len(sizes), [], outputs, lambda *_: element([loop_index(*n) for n in enumerate(sizes)])
        )

    def run(of: Sequence[Tensor], at: Shape, first: Number, more: Size, step: Number = 1) -> Parts:
        """Combines the element at ``first`` with ``more`` after it, ``step`` apart."""

        def read(n: Size) -> Parts:
            return [lane(x, at, axis)(Scalar.of(n) * step + first) for x in of]

        return for_loop(more, read(0), lambda n, *so_far: combine(so_far, read(n + 1)))

    def one_pass(number: Size, *totals: Tensor) -> list[Tensor]:
        """Afterwards, each element holds the total of the 8 ** (number + 1) that end at it."""

        def element(at: list[Size]) -> Parts:
            here = Scalar.of(at[axis])
            shift = Scalar.of(number * _BLOCK_BITS)
            more = minimum(here >> shift, _BLOCK - 1)
            return run(totals, at, here - (more << shift), more.size, Scalar.of(1) << shift)

        return generated(shape, element)

    if bounds(size)[1] <= _SHORT:
        return generated(shape, lambda at: run(parts, at, 0, at[axis]))
    if not levels:
        return for_loop(ceil_div(doublings(size), _BLOCK_BITS), parts, one_pass)

    def block_total(at: list[Size]) -> Parts:
        first = at[axis] * _BLOCK
        return run(parts, at, first, minimum(Scalar.of(size - first), _BLOCK).size - 1)

    def finished(at: list[Size]) -> Parts:
        block = at[axis] // _BLOCK
        inside = run(parts, at, block * _BLOCK, at[axis] % _BLOCK)
        whole = combine([lane(x, at, axis)(maximum(block - 1, 0)) for x in ends], inside)
        return [where(Scalar.of(block) > 0, *pair) for pair in zip(whole, inside, strict=True)]

    totals = generated(by_axis([axis], [ceil_div(size, _BLOCK)], shape), block_total)
    ends = _inclusive(totals, axis, combine, levels - 1)
    return generated(shape, finished)


def _combined(reducer: Reducer, earlier: Parts, later: Parts) -> Parts:
    """Of two equal extremes, such as 0 and -0, the later one stays."""
    total = reducer.combine(earlier[0], later[0])
    if reducer in (MAX, MIN) and total.dtype.is_float:
        return [where(earlier[0] == later[0], later[0], total)]
    return [total]


def _scan(
    name: str,
    body: Callable[..., list[Tensor]],
    parts: Sequence[Tensor],
    axis: int,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    if 0 in parts[0].shape:
        return parts[0]
    return composite(
        "scan",
        body,
        *parts,
        axis=axis,
        combiner=name,
        exclusive=exclusive,
        reverse=reverse,
        unsigned=parts[0].dtype.kind == "uint",
    )[0]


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

    def body(terms: Tensor) -> list[Tensor]:
        terms = flip(terms, [axis]) if reverse else terms
        if exclusive:
            before, after = (by_axis([axis], [n], [0] * terms.rank) for n in (1, -1))
            terms = pad(terms, before, after, reducer.identity(terms.dtype))
        (totals,) = _inclusive([terms], axis, partial(_combined, reducer))
        return [flip(totals, [axis]) if reverse else totals]

    totals = (x if x.rank else flatten(x)).to(dtype).to(dtype.accumulator)
    if exclusive or totals.shape[axis] != 1:
        totals = _scan(reducer.name, body, [totals], axis, exclusive, reverse)
    return reshape(totals, x.shape).to(dtype)


def linear_recurrence(a: Tensor, b: Tensor, axis: int) -> Tensor:
    """``y[i] = a[i] * y[i - 1] + b[i]`` along ``axis``, from 0, for f32 or f64 of one shape."""

    def composed(earlier: Parts, later: Parts) -> Parts:
        return [earlier[0] * later[0], earlier[1] * later[0] + later[1]]

    return _scan("affine", lambda *parts: _inclusive(parts, axis, composed)[1:], [a, b], axis)


def running_extreme(x: Tensor, axis: int, largest: bool) -> list[Tensor]:
    """The extreme so far, and the index of its last occurrence. NaN is the most extreme."""
    row, axis = x if x.rank else flatten(x), x.axis(axis)
    extremes = cumulative(row, axis, MAX if largest else MIN)
    inputs = [(t, range(row.rank)) for t in (row, extremes)]
    records = look_up(
        row.shape, I64, inputs, lambda at, e, best: where((e == best) | (e != e), at[axis], 0)
    )
    return [reshape(t, x.shape) for t in (extremes, cumulative(records, axis, MAX))]


def running_log_sum_exp(x: Tensor, axis: int) -> Tensor:
    """``log(cumsum(exp(x)))``, as the peak so far plus ``log1p`` of the other terms' shares of it.

    An element adds its share. If it is a new peak, the old one joins the others, and they shrink.
    """
    axis = x.axis(axis)
    if not x.rank or x.shape[axis] == 1:
        return x
    wide = x.to(x.dtype.accumulator)
    peaks = cumulative(wide, axis, MAX, exclusive=True)
    is_long = bounds(x.shape[axis])[1] > _SHORT  # The factors' rounding errors add up.

    def share(element: Scalar, peak: Scalar) -> Scalar:
        gap = where(element == peak, 0, abs(element - peak))
        return functions.exp(-gap.to(F64) if is_long else -gap)

    def total(element: Scalar, peak: Scalar, others: Scalar) -> Scalar:
        return MAX.combine(element, peak) + functions.log1p(others.to(element.dtype))

    shares = elementwise(share, wide, peaks)
    factors = elementwise(lambda e, peak, s: where(e > peak, s, 1), wide, peaks, shares)
    return elementwise(total, wide, peaks, linear_recurrence(factors, shares, axis), dtype=x.dtype)
