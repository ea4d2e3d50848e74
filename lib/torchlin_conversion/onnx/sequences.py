"""Sequences and optionals."""

import itertools
from typing import Any

from torchlin_conversion.builders import sequences
from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.containers import Maybe, Packed
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.reshape import squeeze
from torchlin_conversion.builders.sequences import TensorSequence
from torchlin_conversion.builders.slicing import narrow
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import BOOL, I64, DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Size, ceil_div, maximum, minimum


def _sequence(value: Any) -> TensorSequence:
    """Loops may carry a sequence as an optional, and use it without unwrapping it."""
    value = optional_get_element(value)
    if not isinstance(value, (list, Packed)):
        raise Refusal("its input must be a sequence")
    return value


@lowers("onnx.SequenceEmpty")
def sequence_empty(*, dtype: DType | None = None) -> list[Tensor]:
    """The element type is that of the first tensor to be inserted."""
    return []


@lowers("onnx.SequenceConstruct")
def sequence_construct(*items: Tensor) -> list[Tensor]:
    return list(items)


@lowers("onnx.SequenceLength")
def sequence_length(sequence: Any) -> Tensor:
    return Tensor.of([sequences.length(_sequence(sequence))], I64, ())


@lowers("onnx.SequenceAt")
def sequence_at(sequence: Any, position: Size) -> Tensor:
    return sequences.item_at(_sequence(sequence), position)


@lowers("onnx.SequenceInsert")
def sequence_insert(sequence: Any, x: Tensor, position: Size | None = None) -> TensorSequence:
    return sequences.inserted(_sequence(sequence), x, position)


@lowers("onnx.SequenceErase")
def sequence_erase(sequence: Any, position: Size = -1) -> TensorSequence:
    return sequences.erased(_sequence(sequence), position)


@lowers("onnx.ConcatFromSequence")
def concat_from_sequence(sequence: Any, *, axis: int, new_axis: bool = False) -> Tensor:
    return sequences.joined(_sequence(sequence), axis, new_axis)


@lowers("onnx.SplitToSequence")
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: bool = True
) -> TensorSequence:
    if x.rank == 0 or (split is not None and split.rank > 1):
        raise Misfit("the input needs an axis, and split must be a number or a vector")
    total = x.shape[x.axis(axis)]
    if split is not None and split.rank == 1:
        return _split_by_lengths(x, split, axis)
    step = 1 if split is None else split.item().size
    require(Scalar.of(step) > 0, "split must be positive")

    def piece(number: Size) -> list[Tensor]:
        size = 1 if step == 1 else maximum(minimum(total - number * step, step), 0)
        part = narrow(x, axis, number * step, size)
        return [part if keepdims or split is not None else squeeze(part, axis)]

    return sequences.tabulate(ceil_div(total, maximum(step, 1)), 1, piece)[0]


def _split_by_lengths(x: Tensor, lengths: Tensor, axis: int) -> TensorSequence:
    total, count = x.shape[x.axis(axis)], lengths.shape[0]

    def checked(length: Scalar) -> Size:
        size = length.to(I64).size
        require(
            (Scalar.of(size) >= 0) & (Scalar.of(size) <= total), "a length does not fit the axis"
        )
        return maximum(size, 0)

    if isinstance(count, int):
        sizes = [checked(length) for length in lengths.items()]
        starts: list[Size] = [0, *itertools.accumulate(sizes)]
        same_size(starts[-1], total, "the sum of the lengths and the size of the axis")
        return [narrow(x, axis, *pair) for pair in zip(starts, sizes, strict=False)]

    def start(number: Size) -> Size:
        return for_loop(number, [0], lambda n, before: [before + checked(lengths[n])])[0].size

    same_size(start(count), total, "the sum of the lengths and the size of the axis")
    return sequences.tabulate(count, 1, lambda n: [narrow(x, axis, start(n), checked(lengths[n]))])[
        0
    ]


@lowers("onnx.SequenceMap")
def sequence_map(site: Site, sequence: Any, *others: Any) -> tuple[Any, ...]:
    given = [_sequence(sequence), *(x if isinstance(x, Tensor) else _sequence(x) for x in others)]
    count = sequences.length(_sequence(sequence))
    for other in given[1:]:
        if not isinstance(other, Tensor):
            count = same_size(count, sequences.length(other), "the lengths of the sequences")

    def items(n: Size) -> list[Tensor]:
        return site.graph(0)(
            *(x if isinstance(x, Tensor) else sequences.item_at(x, n) for x in given)
        )

    return tuple(sequences.tabulate(count, len(site.results), items))


@lowers("onnx.Optional")
def optional(value: Any = None, *, type: Any = None) -> Any:
    return value


@lowers("onnx.OptionalHasElement")
def optional_has_element(value: Any = None) -> Tensor:
    return Tensor.of([value.present if isinstance(value, Maybe) else value is not None], BOOL, ())


@lowers("onnx.OptionalGetElement")
def optional_get_element(value: Any) -> Any:
    require(
        value.present if isinstance(value, Maybe) else value is not None, "the optional is empty"
    )
    return value.value if isinstance(value, Maybe) else value
