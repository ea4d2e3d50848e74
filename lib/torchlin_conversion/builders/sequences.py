"""Operations on sequences: on a list where possible, and otherwise on a ``Packed``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.containers import Item, Packed
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.reshape import flatten, reshape, unsqueeze
from torchlin_conversion.builders.slicing import concat, insert, narrow, pad
from torchlin_conversion.builders.subgraphs import repeat
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar, equal, where
from torchlin_ir.size import Size, maximum, product

TensorSequence: TypeAlias = list[Tensor] | Packed

#: A longer sequence is made by a loop at run time, even if its length is known.
LONGEST_LIST = 1024


def length(sequence: TensorSequence) -> Size:
    return len(sequence) if isinstance(sequence, list) else sequence.table.shape[0]


def _packed(sequence: TensorSequence, *more: Tensor) -> Packed:
    """``sequence`` as a ``Packed`` that could also hold ``more``."""
    if isinstance(sequence, list):
        return Packed.of(sequence, Item.common([Item.of(x) for x in (*sequence, *more)]))
    item = Item.common([sequence.item, *map(Item.of, more)])
    return Packed(sequence.data, sequence.table, item)


def _position(sequence: TensorSequence, position: Size, past_end: bool = False) -> Size:
    count, given = length(sequence), Scalar.of(position)
    message = "a position is outside the sequence"
    require(Scalar.of(count + past_end) > 0, message)
    require((given >= -count) & (given < count + past_end), message)
    return maximum(where(given < 0, given + count, given).size, 0)


def item_at(sequence: TensorSequence, position: Size) -> Tensor:
    """Here and below, a negative ``position`` counts from the end."""
    at = _position(sequence, position)
    if isinstance(sequence, list) and isinstance(at, int):
        return sequence[at]
    packed = _packed(sequence)

    def entry(column: int) -> Size:
        return maximum(packed.table[at, column].size, 0)

    shape = [entry(n) if size is None else size for n, size in enumerate(packed.item.shape, 1)]
    start, count = entry(0), product(shape)
    fits = (Scalar.of(count) >= 0) & (Scalar.of(start) <= packed.data.shape[0] - count)
    require(fits, "the table of a sequence does not fit its data")
    return reshape(narrow(packed.data, 0, start, count), shape)


def inserted(sequence: TensorSequence, x: Tensor, position: Size | None = None) -> TensorSequence:
    at = length(sequence) if position is None else _position(sequence, position, past_end=True)
    if isinstance(sequence, list) and isinstance(at, int):
        return [*sequence[:at], x, *sequence[at:]]
    packed = _packed(sequence, x)
    row, count = Tensor.of([packed.data.shape[0], *x.shape], I64), length(packed)
    spare = pad(packed.table, [0, 0], [1, 0])  # So that there is a row to read, even at first.

    def entry(i: Size, j: Size) -> Scalar:
        return where(equal(i, at), row[j], spare[i - (Scalar.of(i) > at).to(I64), j])

    table = generate([count + 1, 1 + x.rank], I64, entry)
    return Packed(concat([packed.data, flatten(x)], 0), table, packed.item)


def erased(sequence: TensorSequence, position: Size) -> TensorSequence:
    at = _position(sequence, position)
    if isinstance(sequence, list) and isinstance(at, int):
        return [*sequence[:at], *sequence[at + 1 :]]
    packed = _packed(sequence)
    count, width = packed.table.shape
    table = generate(
        [count - 1, width], I64, lambda i, j: packed.table[(Scalar.of(i) >= at).to(I64) + i, j]
    )
    return Packed(packed.data, table, packed.item)


def tabulate(count: Size, width: int, items: Callable[[Size], list[Tensor]]) -> list[Any]:
    """``width`` sequences of ``count`` tensors each. ``items(i)`` gives tensor ``i`` of each."""

    def step(number: Size, sequences: list[Any]) -> tuple[bool, list[Any], list[Tensor]]:
        made = items(number)
        if len(made) != width or not all(isinstance(x, Tensor) for x in made):
            raise Refusal(f"its body must give {width} tensors")
        return True, [inserted(*pair) for pair in zip(sequences, made, strict=True)], []

    sequences: list[Any] = [[] for _ in range(width)]
    if not isinstance(count, int) or count > LONGEST_LIST:
        return repeat(count, True, sequences, step)[0]
    for number in range(count):
        sequences = step(number, sequences)[1]
    return sequences


def joined(sequence: TensorSequence, axis: int, new_axis: bool) -> Tensor:
    """The tensors concatenated along ``axis``, or stacked along a new axis there."""

    def part(position: Size) -> Tensor:
        x = item_at(sequence, position)
        return unsqueeze(x, axis) if new_axis else x

    count = length(sequence)
    require(Scalar.of(count) > 0, "the sequence is empty")
    if isinstance(sequence, list):
        return concat([part(position) for position in range(len(sequence))], axis)
    first = part(0)
    along, shape = first.axis(axis), list(first.shape)
    if isinstance(shape[along], int):
        shape[along] *= count
    else:
        (total,) = for_loop(count, [0], lambda n, total: [total + part(n).shape[along]])
        shape[along] = maximum(total.size, 0)

    def place(position: Size, out: Tensor, offset: Scalar) -> list[Any]:
        x = part(position)
        for n in set(range(x.rank)) - {along}:
            same_size(x.shape[n], shape[n], f"the sizes along axis {n}")
        starts = [offset.size if n == along else 0 for n in range(x.rank)]
        return [insert(out, x, starts), offset + x.shape[along]]

    return for_loop(count, [full(shape, 0, first.dtype), 0], place)[0]
