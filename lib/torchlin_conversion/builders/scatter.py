"""Writes at indices that are data.

A scatter is a composite. In its portable body, Linalg writes each element once, at a place that is
known beforehand. So every element of the result looks for the updates that are meant for it:
through all of them if they are few, and otherwise by a binary search in the sorted indices.
Updates apply in their order, so results are reproducible.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import Broadcast, broadcast_to, elementwise, generate
from torchlin_conversion.builders.gather import (
    checked_indices,
    lane,
    look_up,
    require_within,
)
from torchlin_conversion.builders.reshape import flatten, reshape
from torchlin_conversion.builders.selection import read
from torchlin_conversion.builders.slicing import by_axis, extract, insert, narrow
from torchlin_conversion.builders.sort import count_leading, sorting_order
from torchlin_conversion.builders.state import is_state, written
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_ir import scalar
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar, clamp, where
from torchlin_ir.size import Size, bounds, minimum, product

#: Up to this many updates along the axis, trying each is cheaper than sorting them.
_FEW = 16
#: A dynamic number of indices is taken to be at most this.
_MANY = 4096
_FEW_SLICES = 64
_COMBINE: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "replace": lambda _, new: new,
    "sum": operator.add,
    "product": operator.mul,
    "max": scalar.maximum,
    "min": scalar.minimum,
}


@dataclass(frozen=True)
class Update:
    """How the updates of one element combine. Without ``include_old``, the first replaces it."""

    kind: str = "replace"
    include_old: bool = True

    def __post_init__(self) -> None:
        if self.kind not in (*_COMBINE, "mean"):
            raise Refusal(f"the reduction '{self.kind}' is not supported")


REPLACE = Update()


def _segments(keys: Tensor, axis: int, size: Size) -> tuple[Tensor, Tensor]:
    """The order that sorts ``keys``, and where in it each value up to ``size`` itself starts."""
    order = sorting_order(keys, axis)

    def element(*at: Size) -> Scalar:
        key, index = lane(keys, at, axis), lane(order, at, axis)
        return count_leading(0, keys.shape[axis], lambda i: key(index(i)) < at[axis])

    return order, generate(by_axis([axis], [size + 1], keys.shape), I64, element)


def _searched(x: Tensor, keys: Tensor, updates: Tensor, axis: int, how: Update) -> list[Tensor]:
    """The portable body of a scatter."""
    number = keys.shape[axis]
    few = bounds(number)[1] <= _FEW
    if not few:
        order, starts = _segments(keys, axis, x.shape[axis])

    def element(at: list[Size], old: Scalar) -> Scalar:
        def applied(n: Size | Scalar, total: Scalar, is_first: Scalar) -> Scalar:
            new = lane(updates, at, axis)(n)
            return where(~is_first | how.include_old, _COMBINE[how.kind](total, new), new)

        def if_meant(n: Size, total: Scalar, count: Scalar) -> list[Scalar]:
            meant = lane(keys, at, axis)(n) == at[axis]
            return [where(meant, applied(n, total, count == 0), total), count + meant.to(I64)]

        if few:
            return for_loop(number, [old, 0], if_meant)[0]
        first, end = (lane(starts, at, axis)(at[axis] + n) for n in (0, 1))
        first = scalar.maximum(first, end - 1) if how.kind == "replace" else first

        def in_turn(n: Size, total: Scalar) -> list[Scalar]:
            return [applied(lane(order, at, axis)(first + n), total, scalar.equal(n, 0))]

        return for_loop((end - first).size, [old], in_turn)[0]

    origin = [0] * x.rank
    sizes = [a if b == 1 else minimum(a, b) for a, b in zip(x.shape, keys.shape, strict=True)]
    part = extract(x, origin, by_axis([axis], [x.shape[axis]], sizes))
    changed = look_up(part.shape, x.dtype, [(part, range(x.rank))], element)
    return [changed if part is x else insert(x, changed, origin)]


def _averaged(x: Tensor, axis: int, indices: Tensor, updates: Tensor, include_old: bool) -> Tensor:
    def mean(total: Scalar, count: Scalar) -> Scalar:
        divisor = scalar.maximum(count, 1)
        if total.dtype.is_float or total.dtype.is_complex:
            return total / divisor.to(total.dtype)
        return total.to(I64) // divisor

    totals = scatter(x, axis, indices, updates, Update("sum", include_old))
    sizes = [1 if b == 1 else a for a, b in zip(x.shape, indices.shape, strict=True)]
    counts = full(by_axis([axis], [x.shape[axis]], sizes), int(include_old), I64)
    counts = scatter(counts, axis, indices, full([1] * x.rank, 1, I64), Update("sum"))
    return elementwise(mean, totals, counts, dtype=x.dtype)


def _combined(x: Tensor, axis: int, indices: Tensor, updates: Tensor, how: Update) -> Tensor:
    wide = x.dtype.accumulator
    if how.kind != "replace" and wide is not x.dtype:
        return _combined(x.to(wide), axis, indices, updates.to(wide), how).to(x.dtype)
    if how.kind == "mean":
        return _averaged(x, axis, indices, updates, how.include_old)
    if updates.shape[axis] == 1:
        updates = broadcast_to(updates, by_axis([axis], [indices.shape[axis]], updates.shape))
    return composite(
        "scatter",
        partial(_searched, axis=axis, how=how),
        *(x, indices, updates),
        axis=axis,
        combiner=how.kind,
        include_old=how.include_old,
        shared=[n for n, size in enumerate(indices.shape) if size == 1 and n != axis],
        unsigned=x.dtype.kind == "uint",
    )[0]


def _is_sparse(x: Tensor, axis: int, indices: Tensor) -> bool:
    """Whether each index is for a whole slice of ``x``, and most slices are likely to get none."""
    count = indices.shape[axis]
    is_long = bounds(x.shape[axis])[1] > max(2 * min(bounds(count)[1], _MANY), _FEW_SLICES)
    return indices.numel == count and is_long and x.rank > 1


def _in_slots(x: Tensor, axis: int, indices: Tensor, updates: Tensor, how: Update) -> Tensor:
    """Combines each slice's updates in the slot of its last index, and touches no other slice."""
    keys, size = flatten(indices), x.shape[axis]
    numbers = generate(keys.shape, I64, lambda n: n)
    owners = scatter(full([size], 0, I64), 0, keys, numbers, REPLACE)
    inside = elementwise(lambda key: clamp(key, 0, size - 1), keys)
    slots = read(owners, 0, inside)
    targets = elementwise(lambda a, b, slot: where(a == b, slot, -1), keys, inside, slots)
    totals = _combined(read(x, axis, inside), axis, reshape(targets, indices.shape), updates, how)
    return scatter(x, axis, indices, read(totals, axis, slots), REPLACE)


def scatter(x: Tensor, axis: int, indices: Tensor, updates: Tensor, how: Update) -> Tensor:
    """``x`` with ``updates`` applied at the i64 ``indices`` along ``axis``.

    Along another axis, indices of size 1 serve all of ``x``, and any others its start. ``updates``
    has size 1 there, or is long enough. An index that is out of range is ignored.
    """
    if updates.dtype is not x.dtype:
        raise Refusal(f"{x} cannot be updated with {updates}")
    if 0 in (*indices.shape, *x.shape, *updates.shape):
        return x
    is_widened = how.kind != "replace" and x.dtype.accumulator is not x.dtype
    has_passes = is_widened or how.kind == "mean"  # Over every element that might change.
    way = _in_slots if has_passes and _is_sparse(x, axis, indices) else _combined
    return way(x, axis, indices, updates, how)


def _unrepeated(indices: Tensor, x: Tensor, axis: int) -> Tensor:
    """Undoes a broadcast of ``indices`` over whole axes of ``x``, so that they are sorted once."""
    if (origin := indices.origin_as(Broadcast)) is None or not indices.is_static:
        return indices
    source = origin.source
    shape = [*[1] * (indices.rank - source.rank), *source.shape]
    axes = enumerate(zip(shape, indices.shape, x.shape, strict=True))
    fits = all(
        own == size or (n != axis and own == 1 and size == whole) for n, (own, size, whole) in axes
    )
    return reshape(source, shape) if fits else indices


def put_along(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int, how: Update, negative: bool = True
) -> Tensor:
    """The inverse of ``take_along``. ``updates`` may be larger than ``indices``."""
    axis = x.axis(axis)
    require_within(x, indices, axis)
    require_within(updates, indices, None)
    in_state = how == REPLACE and is_state(x)
    sizes = [minimum(a, 1) if b == 1 else a for a, b in zip(x.shape, indices.shape, strict=True)]
    indices = indices if in_state else _unrepeated(indices, x, axis)
    indices = checked_indices(indices, x.shape[axis], negative, clamped=in_state)
    origin = [0] * x.rank
    if in_state:
        points = indices.shape
        columns = [generate(points, I64, lambda *at, n=n: at[n]) for n in range(x.rank)]
        columns[axis] = indices
        return put_points(x, 0, columns, points, extract(updates, origin, points), how)
    part = extract(x, origin, by_axis([axis], [x.shape[axis]], sizes))
    changed = scatter(part, axis, indices, updates, how)
    return changed if part is x else insert(x, changed, origin)


def flat_indices(columns: Sequence[Tensor], sizes: Shape) -> Tensor:
    """The row-major position of each point whose coordinates the ``columns`` hold."""

    def position(*at: Any) -> Any:
        total = at[0]
        for i, length in zip(at[1:], sizes[1:], strict=False):
            total = total * length + i
        return total

    if len(columns) < 2:
        return columns[0] if columns else full([], 0, I64)
    if all(x.is_constant for x in columns) and all(isinstance(n, int) for n in sizes):
        return Tensor.constant(position(*(x.array for x in columns)), I64)
    return elementwise(position, *columns)


def _put_in_turn(
    x: Tensor, first: int, columns: Sequence[Tensor], points: Shape, updates: Tensor
) -> Tensor:
    if updates.dtype is not x.dtype:
        raise Refusal(f"{x} cannot be updated with {updates}")
    before, after, number = x.shape[:first], x.shape[first + len(columns) :], product(points)
    lists = [flatten(broadcast_to(column, points)) for column in columns]
    new = reshape(updates, [*before, number, *after])

    def piece(n: Size) -> tuple[Tensor, Shape]:
        part = reshape(narrow(new, first, n, 1), [*before, *[1] * len(columns), *after])
        return part, [*[0] * first, *(each[n].size for each in lists), *[0] * len(after)]

    return written(x, number, piece)


def put_points(
    x: Tensor, first: int, columns: Sequence[Tensor], points: Shape, updates: Tensor, how: Update
) -> Tensor:
    """Updates ``x`` where the checked ``columns`` index consecutive axes, from axis ``first`` on.

    They broadcast to ``points``. ``updates`` has the shape of ``x`` with ``points`` for those axes.
    """
    if how == REPLACE and is_state(x) and 0 not in x.shape:
        return _put_in_turn(x, first, columns, points, updates)
    end = first + len(columns)
    outer, inner, number = product(x.shape[:first]), product(x.shape[end:]), product(points)
    indices = flatten(broadcast_to(flat_indices(columns, x.shape[first:end]), points))
    rows = reshape(x, [outer, product(x.shape[first:end]), inner])
    new = reshape(updates, [outer, number, inner])
    return reshape(scatter(rows, 1, reshape(indices, [1, number, 1]), new, how), x.shape)


def histogram(bins: Tensor, size: Size) -> Tensor:
    """How often the i64 vector ``bins`` holds each value below ``size``."""
    return scatter(full([size], 0, I64), 0, bins, full([1], 1, I64), Update("sum"))
