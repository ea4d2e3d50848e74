"""Ops that choose or move each element by its own index."""

from collections.abc import Callable
from typing import Any

import numpy as np

from torchlin_conversion.builders import diagonals
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.extents import require_room
from torchlin_conversion.builders.gather import checked_indices, look_up
from torchlin_conversion.builders.reduce import MAX, reduce
from torchlin_conversion.builders.reshape import checked_size, flatten, reshape
from torchlin_conversion.builders.scatter import REPLACE, scatter
from torchlin_conversion.builders.slicing import concat, narrow
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.limits import MAX_FOLDED_BYTES
from torchlin_conversion.operands import Int64, Ints, Site, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar, equal
from torchlin_ir.size import Size, maximum, product


@lowers("aten.tril", upper=False)
@lowers("aten.triu", upper=True)
def triangle(x: Tensor, offset: Int64, *, upper: bool) -> Tensor:
    return diagonals.triangle(x, offset, upper)


@lowers("aten.tril_indices", find=np.tril_indices)
@lowers("aten.triu_indices", find=np.triu_indices)
def triangle_indices(
    rows: int, columns: int, offset: int, *_placement: Any, site: Site, find: Callable[..., Any]
) -> Tensor:
    if max(rows, 1) * max(columns, 1) > MAX_FOLDED_BYTES:
        raise Refusal(f"a matrix of {rows} x {columns} is too large for a constant of its indices")
    return Tensor.constant(np.stack(find(rows, offset, columns)), site.dtype)


@lowers("aten.diagonal", "aten.diagonal_copy")
def diagonal(x: Tensor, offset: int, a: int, b: int) -> Tensor:
    return diagonals.diagonal(x, offset, a, b)


@lowers("aten.diagonal_scatter")
def diagonal_scatter(x: Tensor, new: Tensor, offset: int, a: int, b: int) -> Tensor:
    return diagonals.with_diagonal(x, new.to(x.dtype), offset, a, b)


@lowers("aten.diag_embed")
def diag_embed(x: Tensor, offset: int, a: int, b: int) -> Tensor:
    shape = list(x.shape[:-1])
    for axis in sorted(n % (x.rank + 1) for n in (a, b)):
        shape.insert(axis, x.shape[-1] + abs(offset))
    return diagonals.with_diagonal(full(shape, 0, x.dtype), x, offset, a, b)


@lowers("aten.roll")
def roll(x: Tensor, shifts: list[Int64], dims: Ints) -> Tensor:
    if not dims or not x.rank:
        return reshape(roll(flatten(x), shifts, dims or [0]), x.shape)
    if len(shifts) != len(dims):
        raise Refusal("shifts and dims differ in length")
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.shape[x.axis(dim)]
        moved = shift % maximum(size, 1)
        x = concat([narrow(x, dim, size - moved, moved), narrow(x, dim, 0, size - moved)], dim)
    return x


@lowers("aten.unfold", "aten.unfold_copy")
def unfold(x: Tensor, dim: int, length: Size, step: Int64) -> Tensor:
    if not x.rank:
        return reshape(unfold(flatten(x), dim, length, 2), [length])
    axis, length = x.axis(dim), checked_size(length, "the size of a window")
    require(Scalar.of(step) > 0, "the step must be positive")
    count = checked_size(x.shape[axis] - length, "the room beside a window") // step + 1

    def element(*at: Size) -> Scalar:
        return x[[*at[:axis], at[axis] * step + at[-1], *at[axis + 1 : -1]]]

    return generate([*x.shape[:axis], count, *x.shape[axis + 1 :], length], x.dtype, element)


def _layout(x: Tensor, shape: Sizes, strides: Sizes, offset: Size | None) -> Callable[..., Size]:
    """Maps an index of a view of the contiguous ``x`` to a position, all of which must be in it."""
    if len(shape) != len(strides):
        raise Refusal("size and stride differ in length")
    start = 0 if offset is None else checked_size(offset, "the offset")
    steps = [checked_size(stride, "a stride") for stride in strides]

    def position(*at: Size) -> Size:
        return start + sum(i * step for i, step in zip(at, steps, strict=True))

    for size, step in zip(shape, steps, strict=True):
        require_room([maximum(size - 1, 0), step])
    require_room(shape)
    last = position(*(checked_size(size) - 1 for size in shape))
    fits = (Scalar.of(last) < x.numel) | equal(product(shape), 0)
    require(fits, "the view reaches outside its operand")
    return position


@lowers("aten.as_strided")
def as_strided(x: Tensor, shape: Sizes, strides: Sizes, offset: Size | None) -> Tensor:
    position, flat = _layout(x, shape, strides, offset), flatten(x)
    return generate(shape, x.dtype, lambda *at: flat[position(*at)])


@lowers("aten.as_strided_scatter")
def as_strided_scatter(
    x: Tensor, new: Tensor, shape: Sizes, strides: Sizes, offset: Size | None
) -> Tensor:
    places = flatten(generate(shape, I64, _layout(x, shape, strides, offset)))
    updates = reshape(new.to(x.dtype), places.shape)
    return reshape(scatter(flatten(x), 0, places, updates, REPLACE), x.shape)


@lowers("aten.one_hot")
def one_hot(x: Tensor, classes: Size) -> Tensor:
    if classes == -1:
        require(~equal(x.numel, 0), "an empty tensor does not tell the number of classes")
        classes = reduce(x, None, MAX).item().size + 1
    classes = checked_size(classes, "the number of classes")
    inputs = [(checked_indices(x, classes, negative=False), range(x.rank))]
    return look_up([*x.shape, classes], I64, inputs, lambda at, index: index == at[-1])
