"""The distinct parts of a tensor along one axis."""

from __future__ import annotations

import operator
from dataclasses import dataclass

from torchlin_conversion.builders.control import while_loop
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.reduce import SUM
from torchlin_conversion.builders.reshape import flatten, move_axis, reshape
from torchlin_conversion.builders.scan import cumulative
from torchlin_conversion.builders.scatter import Update, scatter
from torchlin_conversion.builders.selection import read, true_positions
from torchlin_conversion.builders.slicing import narrow, pad
from torchlin_conversion.builders.sort import merge_order, sort, sort_key, sorting_order
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir import size
from torchlin_ir.dtypes import BOOL, I64
from torchlin_ir.scalar import Scalar, maximum, minimum, where
from torchlin_ir.size import Size, product


@dataclass(frozen=True)
class Groups:
    """The distinct parts of a tensor along ``axis``."""

    axis: int
    #: For each group: its first member, that one's index, and how many members it has.
    values: Tensor
    first: Tensor
    counts: Tensor
    #: For each part, the number of its group.
    inverse: Tensor

    def in_order_of_appearance(self) -> Groups:
        order = sorting_order(self.first, 0)
        first, counts = (read(x, 0, order) for x in (self.first, self.counts))
        inverse = read(_inverted(order), 0, self.inverse)
        return Groups(self.axis, read(self.values, self.axis, order), first, counts, inverse)


def _inverted(order: Tensor) -> Tensor:
    places = generate(order.shape, I64, lambda i: i)
    return scatter(places, 0, order, places, Update("replace"))


def _first_difference(rows: Tensor, a: Size | Scalar, b: Size | Scalar) -> list[Scalar]:
    """The first elements that differ in rows ``a`` and ``b``, or else their last ones."""
    first = [rows[a, 0], rows[b, 0]]
    if rows.shape[1] == 1:
        return first
    return while_loop(
        lambda column, p, q: (column < rows.shape[1]) & (p == q),
        [1, *first],
        lambda column, *_: [column + 1, rows[a, column], rows[b, column]],
    )[1:]


def _as_rows(x: Tensor, axis: int) -> Tensor:
    """A row for each part, of at least one element."""
    front = move_axis(x, axis, 0)
    width = product(front.shape[1:])
    return pad(reshape(front, [front.shape[0], width]), [0, 0], [0, size.maximum(1 - width, 0)])


def _sorted_parts(x: Tensor, axis: int) -> list[Tensor]:
    """The parts in ascending order, and their indices."""
    if x.rank == 1:
        return sort(x, 0)
    keys = elementwise(sort_key, _as_rows(x, axis), widen=False)

    def precedes(a: Scalar, b: Scalar) -> Scalar:
        return operator.lt(*_first_difference(keys, a, b))

    order = merge_order(flatten(narrow(keys, 1, 0, 1)), 0, breaks_tie=precedes)
    return [read(x, axis, order), order]


def groups(x: Tensor, axis: int, adjacent: bool = False, equal_nan: bool = False) -> Groups:
    """Groups equal parts, in ascending order. With ``adjacent``, only neighbours form groups."""
    axis = x.axis(axis)
    count = x.shape[axis]
    parts, order = (x, generate([count], I64, lambda i: i)) if adjacent else _sorted_parts(x, axis)
    rows = _as_rows(parts, axis)
    rows = elementwise(sort_key, rows, widen=False) if equal_nan else rows

    def opens(i: Size) -> Scalar:
        p, q = _first_difference(rows, maximum(i - 1, 0), i)
        return (Scalar.of(i) == 0) | (p != q)

    flags = generate([count], BOOL, opens)
    starts = true_positions(flags)
    last = starts.shape[0] - 1

    def members(i: Size) -> Scalar:
        return where(Scalar.of(i) == last, count, starts[minimum(i + 1, last)]) - starts[i]

    numbers = elementwise(lambda total: total - 1, cumulative(flags, 0, SUM, I64))
    inverse = numbers if adjacent else read(numbers, 0, _inverted(order))
    counts = generate(starts.shape, I64, members)
    return Groups(axis, read(parts, axis, starts), read(order, 0, starts), counts, inverse)
