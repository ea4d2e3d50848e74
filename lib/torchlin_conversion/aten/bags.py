"""Reductions over runs of rows: embedding bags and segments."""

import math
from collections.abc import Callable

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.gather import checked_indices, lane, require_all
from torchlin_conversion.builders.reduce import MAX, MIN, PRODUCT, SUM
from torchlin_conversion.builders.reshape import checked_size
from torchlin_conversion.builders.scan import cumulative
from torchlin_conversion.builders.scatter import Update
from torchlin_conversion.builders.slicing import by_axis, narrow, pad
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Number, Scalar, clamp, where
from torchlin_ir.size import Size

_REDUCERS = {"sum": SUM, "mean": SUM, "prod": PRODUCT, "max": MAX, "min": MIN}


def _count_runs(offsets: Tensor, total: Size) -> Size:
    """Checks the offsets along the last axis, which end with the end of the last run."""
    count = checked_size(offsets.shape[-1] - 1, "the number of runs")
    starts, ends = narrow(offsets, -1, 0, count), narrow(offsets, -1, 1, count)
    message = "the offsets fall, or are out of range"
    require_all(lambda a, b: (a >= 0) & (a <= b) & (b <= total), starts, ends, message=message)
    return count


def _over_run(
    offset: Callable[[Size], Scalar],
    run: Size,
    total: Size,
    start: Scalar,
    step: Callable[..., list[Scalar]],
) -> list[Scalar]:
    """Carries a total and a count through ``step(row, total, count)``."""
    first, end = (clamp(offset(run + n), 0, total) for n in (0, 1))
    return for_loop((end - first).size, [start, 0], lambda n, *state: step(first + n, *state))


@lowers("aten._embedding_bag", "aten._embedding_bag_forward_only", "aten.embedding_bag.padding_idx")
def embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _scale_gradient: bool,
    mode: int,
    _sparse_gradient: bool,
    weights: Tensor | None,
    has_last_offset: bool,
    padding: int | None,
) -> Tensor:
    """The further results of the op serve its gradient, and are refused if they are used."""
    require(mode in range(3), f"the mode {mode} is not known")
    rows, number = checked_indices(indices, table.shape[0], negative=False), indices.numel
    ends = offsets.to(I64) if has_last_offset else pad(offsets.to(I64), [0], [1], number)
    how, wide = Update(("sum", "mean", "max")[mode], include_old=False), table.dtype.accumulator
    if weights is not None:
        same_size(weights.numel, number, "the numbers of weights and of indices")

    def element(bag: Size, column: Size) -> Scalar:
        def step(i: Scalar, total: Scalar, count: Scalar) -> list[Scalar]:
            value = table[rows[i], column].to(wide)
            after = how.step(
                total, count, value if weights is None else value * weights[i].to(wide)
            )
            skipped = rows[i] == (-1 if padding is None else padding)
            return [where(skipped, *pair) for pair in zip((total, count), after, strict=True)]

        return how.finish(*_over_run(ends.__getitem__, bag, number, Scalar.of(0, wide), step))

    return generate([_count_runs(ends, number), table.shape[1]], table.dtype, element)


@lowers("aten.segment_reduce")
def segment_reduce(
    x: Tensor,
    name: str,
    lengths: Tensor | None,
    indices: Tensor | None,
    offsets: Tensor | None,
    axis: int,
    _unsafe: bool,
    initial: Number | None,
) -> Tensor:
    axis, wide = x.axis(axis), x.dtype.accumulator
    if offsets is None and lengths is not None:
        offsets = pad(
            cumulative(lengths, -1, SUM, I64), [0] * (lengths.rank - 1) + [1], [0] * lengths.rank
        )
    if indices is not None or offsets is None or offsets.rank != axis + 1 or name not in _REDUCERS:
        raise Refusal("it needs a known reduction, and lengths or offsets that end at the axis")
    for a, b in zip(offsets.shape[:-1], x.shape, strict=False):
        same_size(a, b, "the leading sizes")
    ends, reducer = offsets.to(I64), _REDUCERS[name]
    start = Scalar.of(reducer.identity(wide) if initial is None else initial, wide)

    def element(*at: Size) -> Scalar:
        def step(i: Scalar, total: Scalar, count: Scalar) -> list[Scalar]:
            return [reducer.combine(total, lane(x, at, axis)(i).to(wide)), count + 1]

        total, count = _over_run(
            lane(ends, at[: axis + 1], axis), at[axis], x.shape[axis], start, step
        )
        if name != "mean":
            return total
        return where(count > 0, total / count.to(wide), math.nan if initial is None else total)

    return generate(by_axis([axis], [_count_runs(ends, x.shape[axis])], x.shape), x.dtype, element)
