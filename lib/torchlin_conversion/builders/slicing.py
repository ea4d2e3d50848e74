"""Slices, padding and concatenation."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from torch_mlir import ir

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.derived import fusible
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.extents import require_room
from torchlin_conversion.builders.reshape import checked_size, squeeze
from torchlin_conversion.builders.tensor import FOLD_LIMIT, Shape, Tensor, full, tensor_type
from torchlin_ir import emit
from torchlin_ir.borders import BORDERS
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Number, Scalar, equal, where
from torchlin_ir.size import (
    MAX_SIZE,
    Dim,
    Size,
    bounds,
    ceil_div,
    dynamic_part,
    is_data,
    maximum,
    minimum,
    static_part,
)


def _placement(starts: Shape, sizes: Shape, steps: Shape, lead: int) -> tuple[list[Any], Any]:
    """The operands and attributes that ``extract_slice`` and ``insert_slice`` have in common."""
    parts = [dynamic_part(part) for part in (starts, sizes, steps)]
    attributes = {
        "static_offsets": emit.i64s(static_part(starts)),
        "static_sizes": emit.i64s(static_part(sizes)),
        "static_strides": emit.i64s(static_part(steps)),
        **emit.segments(*[1] * lead, *map(len, parts)),
    }
    return [value for part in parts for value in part], attributes


@fusible
def extract(x: Tensor, starts: Shape, sizes: Shape, steps: Shape | None = None) -> Tensor:
    """``sizes`` elements along each axis, ``steps`` apart. They must all lie inside ``x``."""
    steps = [1 if n == 1 else s for n, s in zip(sizes, steps or [1] * x.rank, strict=True)]
    if 0 in sizes or 0 in x.shape:
        return full(sizes, 0, x.dtype)
    if tuple(sizes) == x.shape and all(step == 1 for step in steps):
        return x
    axes = list(zip(starts, sizes, steps, strict=True))
    if x.known is not None and not any(isinstance(n, Dim) for axis in axes for n in axis):
        cuts = tuple(slice(int(start), None, int(step)) for start, _, step in axes)
        return Tensor.constant(x.known[cuts][tuple(slice(int(n)) for n in sizes)], x.dtype)
    if any(isinstance(step, Dim) or step < 0 for step in steps):
        return generate(
            sizes, x.dtype, lambda *at: x[[a[0] + i * a[2] for i, a in zip(at, axes, strict=True)]]
        )
    operands, attributes = _placement(starts, sizes, steps, 1)
    kind = tensor_type(sizes, x.dtype)
    return Tensor(
        emit.value("tensor.extract_slice", kind, x.value, *operands, **attributes), sizes, x.dtype
    )


def narrow(x: Tensor, axis: int, start: Size, length: Size, step: Size = 1) -> Tensor:
    """``extract`` along one axis."""
    starts: list[Size] = [0] * x.rank
    steps: list[Size] = [1] * x.rank
    sizes, axis = list(x.shape), x.axis(axis)
    starts[axis], sizes[axis], steps[axis] = start, length, step
    return extract(x, starts, sizes, steps)


def from_front(index: Size, size: Size) -> Size:
    """``index``, with a negative one counted back from ``size``."""
    return index - size * maximum(minimum(index, 0), -1)


def _tamed(number: Size) -> Size:
    """``number`` without the extremes of int64, so that sums cannot overflow."""
    far = 2 * MAX_SIZE
    return minimum(maximum(number, -far), far) if is_data(number) else number


def slice_range(size: Size, start: Size, end: Size, step: Size) -> tuple[Size, Size, Size]:
    """The first index, length and step of ``start:end:step``, clamped to an axis of ``size``."""
    require(~equal(step, 0), "the step of a slice is 0")
    step = _tamed(step)
    to_the_end = isinstance(end, int) and end >= 2**62
    start = 0 if isinstance(start, int) and start <= -(2**62) else from_front(_tamed(start), size)
    end = -1 if isinstance(end, int) and end <= -(2**62) else from_front(_tamed(end), size)

    def forward() -> tuple[Size, Size]:
        stop = size if to_the_end else minimum(end, size)
        span = maximum(minimum(stop - start, stop), 0)
        return minimum(maximum(start, 0), size), ceil_div(span, maximum(step, 1))

    def backward() -> tuple[Size, Size]:
        first = minimum(maximum(start, 0), size - 1)
        return first, ceil_div(maximum(first - maximum(end, -1), 0), maximum(-step, 1))

    if isinstance(step, int):
        step = max(min(step, MAX_SIZE), -MAX_SIZE)
    rising = Scalar.of(step) > 0
    if rising.is_constant:
        first, length = forward() if rising else backward()
    else:
        first, length = (
            where(rising, *pair).size for pair in zip(forward(), backward(), strict=True)
        )
    return first, checked_size(length), step


def cut(x: Tensor, axis: int, start: Size, length: Size) -> Tensor:
    """``narrow``, with a check that the part lies inside ``x``. ``start`` may be negative."""
    if not x.rank:
        raise Misfit("a tensor of rank 0 has no axis to index")
    size = x.shape[x.axis(axis)]
    start, length = from_front(_tamed(start), size), checked_size(length, "a length")
    inside = (Scalar.of(start) >= 0) & (Scalar.of(size - start - length) >= 0)
    require(inside, out_of_range(size))
    return narrow(x, axis, start, length)


def out_of_range(size: Size) -> str:
    return "an index is out of range" + (f" for size {size}" if isinstance(size, int) else "")


def select(x: Tensor, axis: int, index: Size) -> Tensor:
    """The part of ``x`` at ``index``, without ``axis``. The index is checked."""
    return squeeze(cut(x, axis, index, 1), axis)


def split(x: Tensor, axis: int, lengths: Shape) -> list[Tensor]:
    """Consecutive parts, whose ``lengths`` must add up to the whole axis."""
    if not x.rank:
        raise Misfit("a tensor of rank 0 cannot be split")
    lengths = [checked_size(length, "the length of a part") for length in lengths]
    same_size(sum(lengths), x.shape[x.axis(axis)], "the sizes of the parts and of the whole")
    return [
        narrow(x, axis, *pair) for pair in zip(accumulate([0, *lengths]), lengths, strict=False)
    ]


def flip(x: Tensor, axes: Sequence[int]) -> Tensor:
    flipped = [axis in {x.axis(a) for a in axes} for axis in range(x.rank)]
    starts = [size - 1 if flip else 0 for size, flip in zip(x.shape, flipped, strict=True)]
    return extract(x, starts, x.shape, [-1 if flip else 1 for flip in flipped])


def insert(x: Tensor, part: Tensor, starts: Shape, steps: Shape | None = None) -> Tensor:
    """``x`` with ``part`` written into it. Steps are positive, and ``part`` must fit."""
    if 0 in part.shape or part.shape == x.shape:
        return x if 0 in part.shape else part
    steps = steps or [1] * x.rank
    operands, attributes = _placement(starts, part.shape, steps, 2)
    value = emit.value("tensor.insert_slice", x.type, part.value, x.value, *operands, **attributes)
    return Tensor(value, x.shape, x.dtype)


def _padded_shape(x: Tensor, before: Shape, after: Shape) -> list[Size]:
    amounts = zip(x.shape, before, after, strict=True)
    return [checked_size(n + b + a, "a size after padding") for n, b, a in amounts]


def pad_from_border(x: Tensor, before: Shape, after: Shape, mode: str) -> Tensor:
    """Continues ``x`` with its own elements. ``mode`` is "edge", "wrap" or "reflect"."""
    if mode not in BORDERS:
        raise Refusal(f"the padding mode '{mode}' is not supported")
    shape = _padded_shape(x, before, after)
    for old, new in zip(x.shape, shape, strict=True):
        if old != new:
            require(~equal(old, 0) | equal(new, 0), f"an empty axis cannot be padded by '{mode}'")
    if 0 in x.shape:
        return full(shape, 0, x.dtype)

    def body(x: Tensor) -> list[Tensor]:
        def element(*at: Size) -> Scalar:
            axes = zip(at, before, after, x.shape, strict=True)
            return x[[i if b == a == 0 else BORDERS[mode](i - b, n) for i, b, a, n in axes]]

        return [generate(_padded_shape(x, before, after), x.dtype, element)]

    low, high = ([n for n in side if isinstance(n, int) and n >= 0] for side in (before, after))
    if len(low) == len(high) == x.rank and any(low + high):
        return composite("pad_from_border", body, x, before=low, after=high, mode=mode)[0]
    return body(x)[0]


def pad_cropped(x: Tensor, before: Shape, after: Shape, mode: str) -> Tensor:
    """``pad_from_border``, where the border is the one that negative amounts leave."""
    low, high = ([minimum(n, 0) for n in side] for side in (before, after))
    cropped = extract(x, [-n for n in low], _padded_shape(x, low, high))
    low, high = ([maximum(n, 0) for n in side] for side in (before, after))
    return pad_from_border(cropped, low, high, mode)


def pad(x: Tensor, before: Shape, after: Shape, element: Number = 0) -> Tensor:
    """Adds ``element`` around ``x``. A negative amount removes elements."""
    shape = _padded_shape(x, before, after)
    if 0 in x.shape:
        return full(shape, element, x.dtype)
    amounts = zip([*before, *after], shape * 2, strict=True)
    if any(is_data(n) or bounds(n - size)[0] > 0 for n, size in amounts):
        return _shifted(x, before, shape, element)
    low, high = [maximum(n, 0) for n in before], [maximum(n, 0) for n in after]
    skipped = [b - n for b, n in zip(low, before, strict=True)]
    return extract(_grown(x, low, high, element), skipped, shape)


def _shifted(x: Tensor, offsets: Shape, shape: Shape, element: Number) -> Tensor:
    """``x`` at ``offsets`` in a tensor of ``shape``. It is cropped first, however far it moves."""
    starts, kept, low, high = [], [], [], []
    for old, offset, new in zip(x.shape, offsets, shape, strict=True):
        starts.append(minimum(maximum(-offset, 0), old))
        low.append(minimum(maximum(offset, 0), new))
        kept.append(minimum(old - starts[-1], new - low[-1]))
        high.append(new - low[-1] - kept[-1])
    return _grown(extract(x, starts, kept), low, high, element)


def _grown(x: Tensor, low: Shape, high: Shape, element: Number) -> Tensor:
    """``pad`` by amounts that are not negative."""
    shape = [n + b + a for n, b, a in zip(x.shape, low, high, strict=True)]
    if 0 in x.shape:
        return full(shape, element, x.dtype)
    if all(n == 0 for n in [*low, *high]):
        return x
    require_room(shape)
    fill = Scalar.of(element, x.dtype).value
    lows, highs = dynamic_part(low), dynamic_part(high)
    op = emit.op(
        "tensor.pad",
        [x.value, *lows, *highs],
        [tensor_type(shape, x.dtype)],
        1,
        static_low=emit.i64s(static_part(low)),
        static_high=emit.i64s(static_part(high)),
        **emit.segments(1, len(lows), len(highs)),
    )
    with emit.body(op, [ir.IndexType.get()] * x.rank):
        emit.op("tensor.yield", [fill])
    return Tensor(op.result, shape, x.dtype)


@fusible
def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Joins tensors of one dtype and rank."""
    if not parts or any((x.rank, x.dtype) != (parts[0].rank, parts[0].dtype) for x in parts):
        raise Misfit(f"cannot join {list(parts)}: they need one rank and one element type")
    axis, dtype, shape = parts[0].axis(axis), parts[0].dtype, list(parts[0].shape)
    for x in parts[1:]:
        shape = [
            a + b if n == axis else same_size(a, b, f"the sizes along axis {n}")
            for n, (a, b) in enumerate(zip(shape, x.shape, strict=True))
        ]
    if 0 in shape:
        return full(shape, 0, dtype)
    require_room(shape)
    parts = [x for x in parts if x.shape[axis] != 0]
    known = [x.known for x in parts if x.known is not None]
    if len(known) == len(parts):
        if all(x.is_constant for x in parts):
            return Tensor.constant(np.concatenate(known, axis), dtype)
        if sum(array.size for array in known) <= FOLD_LIMIT:
            boxed = [np.array([*x.items(), None], object)[:-1] for x in parts]
            arrays = [box.reshape(array.shape) for box, array in zip(boxed, known, strict=True)]
            return Tensor.constant(np.concatenate(arrays, axis), dtype)
    parts = [x.sized([*shape[:axis], x.shape[axis], *shape[axis + 1 :]]) for x in parts]
    if len(parts) == 1:
        return parts[0]
    values = (x.value for x in parts)
    joined = emit.value("tensor.concat", tensor_type(shape, dtype), *values, dim=emit.integer(axis))
    return Tensor(joined, shape, dtype)


def _names(axis: Size, number: int, rank: int) -> Scalar:
    return equal(axis, number) | equal(axis, number - rank)


def axis_flags(axes: Shape, rank: int) -> list[Scalar]:
    """For each of ``rank`` axes, whether it is one of ``axes``, which may be known only later."""
    flags = [Scalar.of(False)] * rank
    for axis in axes:
        flags = [flag | _names(axis, n, rank) for n, flag in enumerate(flags)]
    count = sum(flag.to(I64) for flag in flags)
    require(equal(count, len(axes)), f"an axis is repeated or out of range for rank {rank}")
    return flags


def by_axis(axes: Shape, values: Shape, defaults: Shape) -> list[Size]:
    """``defaults``, with ``values`` at ``axes``."""
    if len(axes) != len(values):
        raise Refusal(f"{len(values)} values were given for {len(axes)} axes")
    rank = len(defaults)
    known = [axis % rank for axis in axes if isinstance(axis, int) and -rank <= axis < rank]
    if len(set(known)) == len(axes):
        chosen = dict(zip(known, values, strict=True))
        return [Scalar.of(chosen.get(n, default)).size for n, default in enumerate(defaults)]
    result = [Scalar.of(default) for default in defaults]
    axis_flags(axes, rank)
    for axis, value in zip(axes, values, strict=True):
        result = [where(_names(axis, n, rank), value, old) for n, old in enumerate(result)]
    return [item.size for item in result]
