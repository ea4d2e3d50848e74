"""Reductions over runs of rows: embedding bags and segments."""

import math
import operator

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.gather import checked_indices
from torchlin_conversion.builders.reduce import MAX, MIN, PRODUCT, SUM
from torchlin_conversion.builders.reshape import reshape, unsqueeze
from torchlin_conversion.builders.scan import cumulative
from torchlin_conversion.builders.segments import reduce_runs, run_lengths
from torchlin_conversion.builders.selection import read
from torchlin_conversion.builders.slicing import pad
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Number, Scalar, maximum, where

#: The modes of a bag, beside 0 for a sum.
_MEAN = 1
_MAX = 2
_REDUCERS = {"sum": SUM, "mean": SUM, "prod": PRODUCT, "max": MAX, "min": MIN}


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
    reducer, wide = MAX if mode == _MAX else SUM, table.dtype.accumulator
    counts = run_lengths(ends, number)
    terms = read(table, 0, rows).to(wide)
    if weights is not None:
        same_size(weights.numel, number, "the numbers of weights and of indices")
        terms = elementwise(operator.mul, terms, reshape(weights.to(wide), [number, 1]))
    if padding is not None and padding >= 0:
        counts = reduce_runs(elementwise(lambda row: row != padding, rows, dtype=I64), ends, SUM)
        nothing = reducer.identity(wide)
        terms = elementwise(
            lambda term, row: where(row == padding, nothing, term), terms, unsqueeze(rows, 1)
        )

    def finished(total: Scalar, count: Scalar) -> Scalar:
        if mode == _MEAN:
            return total / maximum(count, 1).to(wide)
        return where(count > 0, total, 0)

    totals = reduce_runs(terms, ends, reducer)
    if mode in (_MEAN, _MAX):
        totals = elementwise(finished, totals, unsqueeze(counts, 1))
    return totals.to(table.dtype)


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
    counts = run_lengths(ends, x.shape[axis])

    def finished(total: Scalar, count: Scalar) -> Scalar:
        if initial is not None:
            total = reducer.combine(Scalar.of(initial, wide), total)
        if name != "mean":
            return total
        return where(count > 0, total / count.to(wide), math.nan if initial is None else total)

    counts = reshape(counts, [*counts.shape, *[1] * (x.rank - counts.rank)])
    return elementwise(finished, reduce_runs(x, ends, reducer), counts, dtype=x.dtype)
