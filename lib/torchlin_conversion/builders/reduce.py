"""Reductions along axes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reshape import unsqueeze
from torchlin_conversion.builders.structured import generic
from torchlin_conversion.builders.tensor import Tensor, filled, full
from torchlin_ir.dtypes import DType
from torchlin_ir.scalar import Number, Scalar, maximum, minimum
from torchlin_ir.size import Size, product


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
    kept = [axis for axis in range(x.rank) if axis not in gone]
    wide = dtype.accumulator
    if x.known is not None and x.rank == 1 and x.known.size <= 8 and dtype.is_integer:
        total = Scalar.of(reducer.identity(dtype), dtype)  # Such as the product of a shape.
        for item in x.items():
            total = reducer.combine(total, item.to(dtype))
        return Tensor.of([total], dtype, [1] if keep else [])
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
    """The average along ``axes``, for floats."""
    gone = reduced_axes(x, axes)
    total = reduce(x, gone, SUM, keep, x.dtype.accumulator)
    count = product(x.shape[axis] for axis in gone)
    return elementwise(lambda element: element / count, total, dtype=x.dtype)
