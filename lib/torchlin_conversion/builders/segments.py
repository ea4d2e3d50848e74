"""Reductions over runs of rows whose ends are data."""

from __future__ import annotations

from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.gather import require_all
from torchlin_conversion.builders.reduce import Reducer
from torchlin_conversion.builders.reshape import checked_size, reshape
from torchlin_conversion.builders.slicing import by_axis, narrow
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir.scalar import Scalar, clamp
from torchlin_ir.size import Size, product


def run_lengths(offsets: Tensor, total: Size) -> Tensor:
    """Checks the i64 offsets along the last axis, which end with the end of the last run."""
    count = checked_size(offsets.shape[-1] - 1, "the number of runs")
    starts, ends = narrow(offsets, -1, 0, count), narrow(offsets, -1, 1, count)
    message = "the offsets fall, or are out of range"
    require_all(lambda a, b: (a >= 0) & (a <= b) & (b <= total), starts, ends, message=message)
    return elementwise(lambda a, b: b - a, starts, ends)


def reduce_runs(x: Tensor, offsets: Tensor, reducer: Reducer) -> Tensor:
    """Combines the rows of ``x`` from each offset up to the next, in the accumulator type.

    ``offsets`` has the axes of ``x`` before the rows, and then at least one offset.
    """
    axis, wide = offsets.rank - 1, x.dtype.accumulator
    shape = by_axis([axis], [checked_size(offsets.shape[-1] - 1)], x.shape)
    if 0 in (*shape, *x.shape):
        return full(shape, reducer.identity(wide), wide)

    def body(terms: Tensor, ends: Tensor) -> list[Tensor]:
        def element(outer: Size, run: Size, column: Size) -> Scalar:
            first, end = (clamp(ends[outer, run + n], 0, terms.shape[1]) for n in (0, 1))

            def step(n: Size, total: Scalar) -> list[Scalar]:
                return [reducer.combine(total, terms[outer, first + n, column])]

            return for_loop((end - first).size, [Scalar.of(reducer.identity(wide), wide)], step)[0]

        return [generate([terms.shape[0], shape[axis], terms.shape[2]], wide, element)]

    outer = product(x.shape[:axis])
    (totals,) = composite(
        "segment_reduce",
        body,
        reshape(x.to(wide), [outer, x.shape[axis], product(x.shape[axis + 1 :])]),
        reshape(offsets, [outer, offsets.shape[-1]]),
        combiner=reducer.name,
        unsigned=wide.kind == "uint",
    )
    return reshape(totals, shape)
