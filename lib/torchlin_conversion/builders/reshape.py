"""Changes of shape and axis order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise

from torch_mlir import ir

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.derived import fusible
from torchlin_conversion.builders.elementwise import broadcast_to
from torchlin_conversion.builders.extents import require_room
from torchlin_conversion.builders.structured import transposed
from torchlin_conversion.builders.tensor import Shape, Tensor, full, tensor_type
from torchlin_ir import emit
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Scalar, equal, where
from torchlin_ir.size import (
    MAX_SIZE,
    Dim,
    Size,
    bounds,
    dynamic_part,
    is_data,
    maximum,
    minimum,
    product,
    static_part,
    to_index,
)


@fusible
def permute(x: Tensor, order: Iterable[int]) -> Tensor:
    """Axis ``i`` of the result is axis ``order[i]`` of ``x``."""
    axes = [x.axis(axis) for axis in order]
    if sorted(axes) != list(range(x.rank)):
        raise Misfit(f"{axes} is not a permutation of the axes of {x}")
    if x.known is not None:
        return Tensor.constant(x.known.transpose(axes), x.dtype)
    if axes == sorted(axes):
        return x
    if 0 in x.shape:
        return full([x.shape[axis] for axis in axes], 0, x.dtype)
    return transposed(x, axes)


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = [axis for axis in range(x.rank) if axis != x.axis(source)]
    order.insert(x.axis(destination), x.axis(source))
    return permute(x, order[: x.rank])


def swap_axes(x: Tensor, a: int, b: int) -> Tensor:
    swaps = {x.axis(a): x.axis(b), x.axis(b): x.axis(a)}
    return permute(x, [swaps.get(axis, axis) for axis in range(x.rank)])


def _groups(source: Shape, target: Shape) -> list[tuple[list[int], list[int]]]:
    """Cuts both shapes into runs of axes whose products are provably equal."""
    ends = {product(target[:j]): j for j in range(1, len(target))}
    cuts = [(0, 0)]
    for i in range(1, len(source)):
        j = ends.get(product(source[:i]), 0)
        if j > cuts[-1][1]:
            cuts.append((i, j))
    cuts.append((len(source), len(target)))
    return [
        (list(range(i, next_i)), list(range(j, next_j)))
        for (i, j), (next_i, next_j) in pairwise(cuts)
    ]


def _reassociation(groups: Iterable[Sequence[int]]) -> ir.Attribute:
    return ir.ArrayAttr.get([ir.ArrayAttr.get(list(map(emit.integer, g))) for g in groups])


def checked_size(size: Size, what: str = "a size") -> Size:
    """``size``, which must be a possible length of an axis."""
    require(Scalar.of(size) >= 0, f"{what} is negative")
    if not is_data(size):
        return size
    require(Scalar.of(size) <= MAX_SIZE, f"{what} is too large")
    return Dim.of(to_index(minimum(maximum(size, 0), MAX_SIZE)))


def resolved(shape: list[Size], count: Size) -> list[Size]:
    """``shape`` with the size -1 replaced, so that it holds ``count`` elements."""
    if shape.count(-1) > 1 or any(isinstance(n, int) and n < -1 for n in shape):
        raise Misfit(f"{shape} is not a valid shape")
    open_ = [equal(n, -1) if is_data(n) else Scalar.of(n == -1) for n in shape]
    if all(flag.is_constant and not flag.known for flag in open_):
        return shape
    flags = sum(flag.to(I64) for flag in open_)
    require(Scalar.of(flags) <= 1, "more than one size is -1")
    given = [checked_size(where(flag, 1, n).size) for flag, n in zip(open_, shape, strict=True)]
    if any(map(is_data, shape)):
        require_room(given)
    rest = product(given)
    require(equal(flags, 0) | ~equal(rest, 0), "the size -1 is ambiguous beside a size of 0")
    return [
        checked_size(where(flag, count // rest, n).size)
        for flag, n in zip(open_, given, strict=True)
    ]


def _only_regroups(source: Shape, target: Shape) -> bool:
    """Whether ``target`` has the same factors, and so is within the limits as ``source`` is."""
    return product(source) == product(target) != 0 and all(
        isinstance(size, int) or size in source or bounds(size)[0] >= 0 for size in target
    )


@fusible
def reshape(x: Tensor, shape: Shape) -> Tensor:
    """The same elements in ``shape``, in which one size may be -1."""
    shape = resolved(list(shape), x.numel)
    if not _only_regroups(x.shape, shape):
        require_room(shape)
    same_size(x.numel, product(shape), "the element counts before and after the reshape")
    if tuple(shape) == x.shape:
        return x
    if x.known is not None and not any(isinstance(size, Dim) for size in shape):
        return Tensor.constant(x.known.reshape([int(size) for size in shape]), x.dtype)
    if 0 in shape or 0 in x.shape:
        return full(shape, 0, x.dtype)
    if not shape:
        x = x.sized([1] * x.rank)
    groups = _groups(x.shape, shape) if x.rank and shape else []
    if any(sum(isinstance(shape[j], Dim) for j in js) > 1 for _, js in groups) or (
        not x.rank and any(size != 1 for size in shape)
    ):
        return reshape_by_shape(x, shape)
    if len(groups) < x.rank:
        x = _collapsed(x, [group for group, _ in groups])
    sizes = [product(shape[j] for j in group) for _, group in groups]
    if len(groups) > 1:  # Equal counts say nothing about the last group if another is empty.
        same_size(x.shape[-1], sizes[-1], "the sizes beside an empty axis in a reshape")
    x = x.sized(sizes)
    return x if len(groups) == len(shape) else _expanded(x, shape, [group for _, group in groups])


def _collapsed(x: Tensor, groups: Sequence[Sequence[int]]) -> Tensor:
    shape = [product(x.shape[i] for i in group) for group in groups]
    kind = tensor_type(shape, x.dtype)
    value = emit.value("tensor.collapse_shape", kind, x.value, reassociation=_reassociation(groups))
    return Tensor(value, shape, x.dtype)


def _expanded(x: Tensor, shape: Shape, groups: Sequence[Sequence[int]]) -> Tensor:
    value = emit.value(
        "tensor.expand_shape",
        tensor_type(shape, x.dtype),
        x.value,
        *dynamic_part(shape),
        reassociation=_reassociation(groups),
        static_output_shape=emit.i64s(static_part(shape)),
    )
    return Tensor(value, shape, x.dtype)


def with_batch(x: Tensor, batch: Shape) -> Tensor:
    """A stack of matrices with its batch axes joined into one, or its one axis split to ``batch``.

    Unlike ``reshape``, it leaves the last two axes alone even where their size is 1.
    """
    shape = [*batch, *x.shape[-2:]]
    if x.known is not None or 0 in shape or len(shape) == x.rank:
        return reshape(x, shape)
    n = max(len(shape), x.rank) - 2
    groups = [range(n), [n], [n + 1]]
    return _collapsed(x, groups) if len(shape) < x.rank else _expanded(x, shape, groups)


def reshape_by_shape(x: Tensor, shape: Shape) -> Tensor:
    """For splitting an axis into several dynamic ones, which MLIR's reshape folds can get wrong."""
    kind = ir.RankedTensorType.get([len(shape)], ir.IndexType.get())
    sizes = emit.value("tensor.from_elements", kind, *map(to_index, shape))
    value = emit.value("tensor.reshape", tensor_type(shape, x.dtype), x.value, sizes)
    return Tensor(value, shape, x.dtype)


def flatten(x: Tensor) -> Tensor:
    return reshape(x, [x.numel])


def unsqueeze(x: Tensor, *axes: int) -> Tensor:
    """Adds axes of size 1, at positions that are counted in the result."""
    rank = x.rank + len(axes)
    added = {axis % rank for axis in axes if -rank <= axis < rank}
    if len(added) != len(axes):
        raise Misfit(f"the axes {list(axes)} are repeated or out of range for rank {rank}")
    sizes = iter(x.shape)
    return reshape(x, [1 if axis in added else next(sizes) for axis in range(rank)])


def squeeze(x: Tensor, *axes: int) -> Tensor:
    """Removes axes, each of which must have size 1."""
    removed = {x.axis(axis) for axis in axes} if x.rank else set()
    for axis in removed:
        require(equal(x.shape[axis], 1), f"axis {axis} of {x} does not have size 1")
    x = x.sized([1 if axis in removed else size for axis, size in enumerate(x.shape)])
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in removed])


def unit_axes(x: Tensor, axes: Iterable[int]) -> list[int]:
    """Those of ``axes`` that have size 1. The rank cannot vary, so no dynamic size may be 1."""
    chosen = [x.axis(axis) for axis in axes] if x.rank else []
    for axis in chosen:
        if isinstance(x.shape[axis], Dim):
            message = f"squeezing axis {axis} would change the rank: make its size of 1 static"
            require(~equal(x.shape[axis], 1), message)
    return [axis for axis in chosen if x.shape[axis] == 1]


def tile(x: Tensor, counts: Shape) -> Tensor:
    """``x`` laid end to end ``counts[i]`` times along each axis ``i``."""
    if len(counts) != x.rank:
        raise Misfit(f"{x} needs {x.rank} repeat counts, not {len(counts)}")
    counts = [checked_size(count, "a repeat count") for count in counts]
    pairs = list(zip(counts, x.shape, strict=True))
    thin: list[Size] = []
    wide: list[Size] = []
    for count, size in pairs:
        thin += [size] if 1 in (count, size) else [1, size]
        wide += [count * size] if 1 in (count, size) else [count, size]
    return reshape(broadcast_to(reshape(x, thin), wide), [count * size for count, size in pairs])


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """A vector shaped so that it broadcasts along ``axis`` of a tensor of rank ``rank``."""
    ones: list[Size] = [1] * (rank - 1 - axis % rank)
    return reshape(x, [x.numel, *ones])


def _blocks(size: Size, block: int) -> Size:
    if block <= 0:
        raise Refusal("the block size must be positive")
    require(equal(size % block, 0), f"a size is not a multiple of {block}")
    return size // block


def _images(x: Tensor) -> tuple[Shape, Size, Size, Size]:
    if x.rank < 3:
        raise Misfit(f"{x} lacks the axes for channels, height and width")
    return x.shape[:-3], x.shape[-3], x.shape[-2], x.shape[-1]


def depth_to_space(x: Tensor, block: int, by_channel: bool) -> Tensor:
    """Spreads channels over squares. ``by_channel`` takes each square from adjacent channels."""
    lead, depth, height, width = _images(x)
    channels = _blocks(_blocks(depth, block), block)
    parts = [channels, block, block] if by_channel else [block, block, channels]
    order = [0, 1, 4, 2, 5, 3] if by_channel else [0, 3, 4, 1, 5, 2]
    moved = permute(reshape(x, [product(lead), *parts, height, width]), order)
    return reshape(moved, [*lead, channels, height * block, width * block])


def space_to_depth(x: Tensor, block: int, by_channel: bool) -> Tensor:
    """The inverse of ``depth_to_space``."""
    lead, channels, height, width = _images(x)
    rows, columns = _blocks(height, block), _blocks(width, block)
    order = [0, 1, 3, 5, 2, 4] if by_channel else [0, 3, 5, 1, 2, 4]
    moved = permute(reshape(x, [product(lead), channels, rows, block, columns, block]), order)
    return reshape(moved, [*lead, channels * block * block, rows, columns])


def shaped(x: Tensor, shape: Shape, name: str) -> Tensor:
    """``x``, which must have ``shape``, in those very sizes. An error calls it ``name``."""
    if x.rank != len(shape):
        raise Misfit(f"{name} must have rank {len(shape)}, not be {x}")
    for pair in zip(x.shape, shape, strict=True):
        same_size(*pair, f"the sizes of {name} and what the other operands imply")
    return x.sized(shape)
