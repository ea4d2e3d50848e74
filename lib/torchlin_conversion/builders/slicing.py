"""Slices, padding and concatenation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch_mlir import ir

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.tensor import FOLD_LIMIT, Shape, Tensor, full, tensor_type
from torchlin_ir import emit
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Number, Scalar, equal, where
from torchlin_ir.size import Dim, Size, dynamic_part, maximum, minimum, static_part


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


def flip(x: Tensor, axes: Sequence[int]) -> Tensor:
    flipped = [axis in {x.axis(a) for a in axes} for axis in range(x.rank)]
    starts = [size - 1 if flip else 0 for size, flip in zip(x.shape, flipped, strict=True)]
    return extract(x, starts, x.shape, [-1 if flip else 1 for flip in flipped])


def insert(x: Tensor, part: Tensor, starts: Shape, steps: Shape | None = None) -> Tensor:
    """``x`` with ``part`` written into it. Steps are positive, and ``part`` must fit."""
    if 0 in part.shape:
        return x
    if steps and any(step != 1 for step in steps):
        return _insert_strided(x, part, starts, steps)
    operands, attributes = _placement(starts, part.shape, [1] * x.rank, 2)
    value = emit.value("tensor.insert_slice", x.type, part.value, x.value, *operands, **attributes)
    return Tensor(value, x.shape, x.dtype)


def _insert_strided(x: Tensor, part: Tensor, starts: Shape, steps: Shape) -> Tensor:
    """Not an ``insert_slice``: IREE gives wrong values for a strided one that is then padded."""

    def element(*at: Size) -> Scalar:
        inside, source = Scalar.of(True), []
        for i, start, step, size in zip(at, starts, steps, part.shape, strict=True):
            offset = i - start
            source.append(minimum(maximum(offset, 0) // step, size - 1))
            inside &= equal(source[-1] * step, offset)
        return where(inside, part[source], x[at])

    return generate(x.shape, x.dtype, element)


def pad(x: Tensor, before: Shape, after: Shape, element: Number = 0) -> Tensor:
    """Adds ``element`` around ``x``. A negative amount removes elements."""
    shape = [n + b + a for n, b, a in zip(x.shape, before, after, strict=True)]
    for size in shape:
        require(Scalar.of(size) >= 0, "padding removes more elements than there are")
    low, high = [maximum(n, 0) for n in before], [maximum(n, 0) for n in after]
    grown = [n + b + a for n, b, a in zip(x.shape, low, high, strict=True)]
    if 0 in x.shape:
        return full(shape, element, x.dtype)
    if any(n != 0 for n in [*low, *high]):
        fill = Scalar.of(element, x.dtype).value
        lows, highs = dynamic_part(low), dynamic_part(high)
        op = emit.op(
            "tensor.pad",
            [x.value, *lows, *highs],
            [tensor_type(grown, x.dtype)],
            1,
            static_low=emit.i64s(static_part(low)),
            static_high=emit.i64s(static_part(high)),
            **emit.segments(1, len(lows), len(highs)),
        )
        with emit.body(op, [ir.IndexType.get()] * x.rank):
            emit.op("tensor.yield", [fill])
        x = Tensor(op.result, grown, x.dtype)
    return extract(x, [b - n for b, n in zip(low, before, strict=True)], shape)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Joins tensors of one dtype and rank."""
    if not parts or any((x.rank, x.dtype) != (parts[0].rank, parts[0].dtype) for x in parts):
        raise Refusal(f"cannot join {list(parts)}: they need one rank and one element type")
    axis, dtype, shape = parts[0].axis(axis), parts[0].dtype, list(parts[0].shape)
    for x in parts[1:]:
        shape = [
            a + b if n == axis else same_size(a, b, f"the sizes along axis {n}")
            for n, (a, b) in enumerate(zip(shape, x.shape, strict=True))
        ]
    if 0 in shape:
        return full(shape, 0, dtype)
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
