"""Changes of shape and axis order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise

from torch_mlir import ir

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.structured import transposed
from torchlin_conversion.builders.tensor import Shape, Tensor, full, tensor_type
from torchlin_ir import emit
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import equal
from torchlin_ir.size import Dim, Size, dynamic_part, product, static_part, to_index


def permute(x: Tensor, order: Iterable[int]) -> Tensor:
    """Axis ``i`` of the result is axis ``order[i]`` of ``x``."""
    axes = [x.axis(axis) for axis in order]
    if sorted(axes) != list(range(x.rank)):
        raise Refusal(f"{axes} is not a permutation of the axes of {x}")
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


def reshape(x: Tensor, shape: Shape) -> Tensor:
    """The same elements in ``shape``, in which one size may be -1."""
    shape = list(shape)
    if shape.count(-1) > 1 or any(isinstance(n, int) and n < -1 for n in shape):
        raise Refusal(f"{shape} is not a valid shape")
    if -1 in shape:
        rest = product(size for size in shape if size != -1)
        require(~equal(rest, 0), "the size -1 is ambiguous beside a size of 0")
        shape[shape.index(-1)] = x.numel // rest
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
        return _reshape_by_shape(x, shape)
    if len(groups) < x.rank:
        merged = [product(x.shape[i] for i in group) for group, _ in groups]
        collapsed = emit.value(
            "tensor.collapse_shape",
            tensor_type(merged, x.dtype),
            x.value,
            reassociation=_reassociation(group for group, _ in groups),
        )
        x = Tensor(collapsed, merged, x.dtype)
    x = x.sized([product(shape[j] for j in group) for _, group in groups])
    if len(groups) == len(shape):
        return x
    expanded = emit.value(
        "tensor.expand_shape",
        tensor_type(shape, x.dtype),
        x.value,
        *dynamic_part(shape),
        reassociation=_reassociation(group for _, group in groups),
        static_output_shape=emit.i64s(static_part(shape)),
    )
    return Tensor(expanded, shape, x.dtype)


def _reshape_by_shape(x: Tensor, shape: Shape) -> Tensor:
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
        raise Refusal(f"the axes {list(axes)} are repeated or out of range for rank {rank}")
    sizes = iter(x.shape)
    return reshape(x, [1 if axis in added else next(sizes) for axis in range(rank)])


def squeeze(x: Tensor, *axes: int) -> Tensor:
    """Removes axes, each of which must have size 1."""
    removed = {x.axis(axis) for axis in axes} if x.rank else set()
    for axis in removed:
        require(equal(x.shape[axis], 1), f"axis {axis} of {x} does not have size 1")
    x = x.sized([1 if axis in removed else size for axis, size in enumerate(x.shape)])
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in removed])


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """A vector shaped so that it broadcasts along ``axis`` of a tensor of rank ``rank``."""
    ones: list[Size] = [1] * (rank - 1 - axis % rank)
    return reshape(x, [x.numel, *ones])
