"""Reductions along axes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.conversions import complex_parts
from torchlin_conversion.builders.derived import fusible
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reshape import reshape, unsqueeze
from torchlin_conversion.builders.structured import generic, loop_index
from torchlin_conversion.builders.tensor import Tensor, filled, full
from torchlin_ir.dtypes import BOOL, C64, C128, I32, I64, DType
from torchlin_ir.scalar import Number, Scalar, make_complex, maximum, minimum, where
from torchlin_ir.size import Dim, Size, bounds, product, to_index

#: Past this many terms, a sum in single precision loses digits if it is added up in order.
LONG_SUM = 8192


@dataclass(frozen=True)
class Reducer:
    name: str
    identity: Callable[[DType], Number]
    combine: Callable[[Scalar, Scalar], Scalar]

    def start(self, shape: Iterable[Size], dtype: DType) -> Tensor:
        """An accumulator that holds the identity."""
        sizes = list(shape)
        if 0 in sizes:
            return full(sizes, 0, dtype)
        return Tensor(filled(sizes, Scalar.of(self.identity(dtype), dtype)), sizes, dtype)


SUM = Reducer("sum", lambda _: 0, operator.add)
PRODUCT = Reducer("product", lambda _: 1, operator.mul)
MAX = Reducer("max", lambda dtype: dtype.lowest, maximum)
MIN = Reducer("min", lambda dtype: dtype.highest, minimum)


def reduced_axes(x: Tensor, axes: Iterable[int] | None) -> list[int]:
    """``axes`` sorted and counted from the front. None stands for all of them."""
    chosen = range(x.rank) if axes is None else {x.axis(axis) for axis in axes}
    return sorted(chosen) if x.rank else []


def _accumulator(dtype: DType, reducer: Reducer, count: Size) -> DType:
    if dtype is C64 and reducer is SUM and bounds(count)[1] > LONG_SUM:
        return C128
    return dtype.accumulator


@fusible
def reduce(
    x: Tensor,
    axes: Iterable[int] | None,
    reducer: Reducer,
    keep: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    """Combines the elements along ``axes``, in the accumulator type of ``dtype``."""
    gone, dtype = reduced_axes(x, axes), dtype or x.dtype
    if not gone:
        return x.to(dtype)
    if reducer is SUM and dtype.is_complex:
        parts = (reduce(part, gone, SUM, keep) for part in complex_parts(x.to(dtype)))
        return elementwise(make_complex, *parts)
    kept = [axis for axis in range(x.rank) if axis not in gone]
    if x.known is not None and x.rank == 1 and x.known.size <= 8 and not dtype.is_float:
        total = Scalar.of(reducer.identity(dtype), dtype)  # Such as the product of a shape.
        for item in x.items():
            total = reducer.combine(total, item.to(dtype))
        return Tensor.of([total], dtype, [1] if keep else [])
    wide = _accumulator(dtype, reducer, product(x.shape[axis] for axis in gone))
    start = reducer.start((x.shape[axis] for axis in kept), wide)
    (result,) = generic(
        x.rank,
        [(x, range(x.rank))],
        [(start, kept)],
        lambda element, total: reducer.combine(total, element.to(wide)),
    )
    result = result.to(dtype)
    return unsqueeze(result, *gone) if keep else result


def mean(x: Tensor, axes: Iterable[int] | None, keep: bool = False) -> Tensor:
    """The average along ``axes``. That of integers rounds toward zero."""
    gone = reduced_axes(x, axes)
    count = product(x.shape[axis] for axis in gone)
    if x.dtype.is_integer:
        total = reduce(x, gone, SUM, keep, x.dtype if x.dtype.bits == 64 else I64)
        return elementwise(lambda element: element.trunc_div(count), total, dtype=x.dtype)
    total = reduce(x, gone, SUM, keep, x.dtype.accumulator)
    return elementwise(lambda element: element / count, total, dtype=x.dtype)


def extreme_with_index(
    x: Tensor, axis: int, reducer: Reducer, keep: bool = False, last: bool = False
) -> tuple[Tensor, Tensor]:
    """The ``MAX`` or ``MIN`` along ``axis``, and its first or ``last`` index. NaN wins."""
    if not x.rank:
        return x, full([], 0, I64)
    axis = x.axis(axis)
    length, kept = x.shape[axis], [n for n in range(x.rank) if n != axis]
    require(Scalar.of(length) > 0, "an empty axis has no largest or smallest element")
    best = reduce(x, [axis], reducer)
    chooser = MAX if last else MIN
    kind = I32 if bounds(length)[1] < 2**31 else I64

    def body(element: Scalar, target: Scalar, index: Scalar) -> Scalar:
        a, b = element.to(x.dtype.accumulator), target.to(x.dtype.accumulator)
        here = Scalar.of(loop_index(axis, length), kind)
        hit = (a == b) | (a != a) if x.dtype.is_float else a == b
        return chooser.combine(index, where(hit, here, chooser.identity(kind)))

    start = chooser.start(best.shape, kind)
    (index,) = generic(x.rank, [(x, range(x.rank)), (best, kept)], [(start, kept)], body)
    index = index.to(I64)
    return (unsqueeze(best, axis), unsqueeze(index, axis)) if keep else (best, index)


def any_true(x: Tensor) -> Scalar:
    """Whether an element of ``x`` is not zero, as a condition for ``require`` or a loop."""
    return reduce(x.to(BOOL).to(I32), None, MAX).item() > 0


def reduce_flagged(
    x: Tensor,
    flags: Sequence[Scalar],
    rank: int,
    reduction: Callable[[Tensor, list[int], bool], Tensor],
) -> Tensor:
    """``reduction(x, axes, keep)`` over the axes whose flag, a run-time bool, is set.

    The result has ``rank`` axes: all of those of ``x``, or those that are not flagged. Each axis is
    split in two, of which one has size 1, and the second is always reduced.
    """

    def chosen(flag: Scalar, a: Size | Scalar, b: Size | Scalar) -> Size:
        size = where(flag, Scalar.of(a), b).size
        return size if isinstance(size, int) else Dim.of(to_index(size))

    pairs = [(chosen(f, 1, n), chosen(f, n, 1)) for f, n in zip(flags, x.shape, strict=True)]
    split = reshape(x, [size for pair in pairs for size in pair])
    result = reduction(split, list(range(1, split.rank, 2)), False)
    if rank == x.rank:
        return result
    shape: list[Size] = [1] * rank
    position = Scalar.of(0)
    for flag, size in zip(flags, x.shape, strict=True):
        shape = [chosen(~flag & (position == n), size, old) for n, old in enumerate(shape)]
        position += (~flag).to(I64)
    require(position == rank, "the axes to reduce are repeated")
    return reshape(result, shape)
