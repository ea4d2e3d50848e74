"""Reads at indices that are data."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.derived import fusible
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise
from torchlin_conversion.builders.linalg import Access
from torchlin_conversion.builders.reduce import MAX, reduce
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.slicing import narrow, out_of_range, select
from torchlin_conversion.builders.structured import blank, generic, loop_index
from torchlin_conversion.builders.tensor import FOLD_LIMIT, Shape, Tensor, full
from torchlin_ir.dtypes import I32, I64, DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Scalar, clamp, equal, where
from torchlin_ir.size import Dim, Size, bounds

#: Fewer indices are quick to check apart, and their gather is better fused with what follows.
_MANY_INDICES = 4096


def require_all(holds: Callable[..., Scalar], *tensors: Tensor, message: str) -> None:
    """Refuses the op, or stops the running model, unless ``holds`` is true of every element."""
    failed = elementwise(lambda *elements: ~holds(*elements), *tensors, dtype=I32)
    if failed.is_constant:
        require(not failed.array.any(), message)
    elif 0 not in failed.shape:
        require(reduce(failed, None, MAX).item() <= 0, message)


def _is_in_range(given: Scalar, size: Size, negative: bool) -> Scalar:
    return (given.to(I64) >= (-size if negative else 0)) & (given.to(I64) < size)


def _from_start(given: Scalar, size: Size, negative: bool, clamped: bool) -> Scalar:
    i = given.to(I64)
    i = where(i < 0, i + size, i) if negative else i
    return clamp(i, 0, size - 1) if clamped else i


def checked_indices(
    indices: Tensor, size: Size, negative: bool = True, clamped: bool = True
) -> Tensor:
    """``indices`` as i64 in [0, size). One that is out of range stops the model with an error.

    ``negative`` lets indices count from the end. The result is also ``clamped``, so that no access
    is out of bounds even in a build that strips assertions.
    """
    if not indices.dtype.is_integer:
        raise Refusal(f"indices must be integers, not {indices.dtype}")
    if 0 in indices.shape:
        return full(indices.shape, 0, I64)
    negative = negative and indices.dtype.kind == "int"
    low, message = -size if negative else 0, out_of_range(size)
    if indices.is_constant:
        array = indices.array.astype(np.int64)
        least, most = Scalar.of(array.min()), Scalar.of(array.max())
        require((least >= low) & (most < size), message)
        if not isinstance(size, Dim) or least >= 0:
            return Tensor.constant(array if least >= 0 else array % int(size))
    else:
        require_all(lambda i: _is_in_range(i, size, negative), indices, message=message)
    return elementwise(_from_start, indices, size, negative, clamped)


def look_up(
    shape: Shape,
    dtype: DType,
    inputs: Sequence[tuple[Tensor, Access]],
    element: Callable[..., Scalar],
) -> Tensor:
    """Like ``generate``: ``element`` takes the list of indices, then one element of each input."""

    def body(*elements: Scalar) -> Scalar:
        return element([loop_index(*pair) for pair in enumerate(shape)], *elements[:-1])

    return generic(len(shape), inputs, [(blank(shape, dtype), range(len(shape)))], body)[0]


def lane(x: Tensor, at: Sequence[Size], axis: int) -> Callable[[Size | Scalar], Scalar]:
    """Reads ``x`` along ``axis``, through the element ``at``. Other axes of size 1 broadcast."""
    fixed = [0 if size == 1 else i for i, size in zip(at, x.shape, strict=True)]
    return lambda index: x[[*fixed[:axis], index, *fixed[axis + 1 :]]]


@fusible
def take(x: Tensor, indices: Tensor, axis: int, negative: bool = True) -> Tensor:
    """NumPy's ``take``: the axes of ``indices`` stand in place of ``axis``."""
    if not x.rank:
        raise Misfit("a tensor of rank 0 has no axis to index")
    axis = x.axis(axis)
    shape = [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]]
    if indices.dtype.kind == "int" and (only := indices.splat) is not None:
        require((only >= 0) | negative, out_of_range(x.shape[axis]))
        thin = [*x.shape[:axis], *[1] * indices.rank, *x.shape[axis + 1 :]]
        return broadcast_to(reshape(select(x, axis, only.size), thin), shape)
    indices = checked_indices(indices, x.shape[axis], negative)
    if 0 in shape:
        return full(shape, 0, x.dtype)
    if indices.is_constant:
        flat = indices.array.reshape(-1)
        steps = np.unique(np.diff(flat))
        if steps.size == 1 and steps[0] > 0:
            return reshape(narrow(x, axis, int(flat[0]), flat.size, int(steps[0])), shape)
        if x.known is not None and flat.size <= max(int(x.shape[axis]), FOLD_LIMIT):
            return reshape(Tensor.constant(x.known.take(flat, axis), x.dtype), shape)
    end = axis + indices.rank
    inputs = [(indices, range(axis, end))]
    return look_up(shape, x.dtype, inputs, lambda at, i: x[[*at[:axis], i, *at[end:]]])


def require_within(x: Tensor, indices: Tensor, axis: int | None) -> None:
    """Requires that ``indices`` is no larger than ``x``, except along ``axis``."""
    if x.rank != indices.rank:
        raise Misfit(f"{x} and its indices {indices} need one rank")
    for n, (size, used) in enumerate(zip(x.shape, indices.shape, strict=True)):
        if n != axis:
            fits = (Scalar.of(size - used) >= 0) | equal(indices.numel, 0)
            require(fits, f"the indices are longer than the tensor along axis {n}")


def take_along(x: Tensor, indices: Tensor, axis: int, negative: bool = True) -> Tensor:
    """For each element of ``indices``, the element of ``x`` with that index along ``axis``."""
    axis = x.axis(axis)
    require_within(x, indices, axis)
    size = x.shape[axis]
    is_few = indices.known is not None or bounds(indices.numel)[1] < _MANY_INDICES
    if is_few or indices.dtype.kind != "int" or 0 in x.shape:
        return read_along(x, checked_indices(indices, size, negative), axis)

    def body(source: Tensor, given: Tensor) -> list[Tensor]:
        length = source.shape[axis]
        failed = elementwise(lambda i: ~_is_in_range(i, length, negative), given, dtype=I32)
        inside = elementwise(_from_start, given, length, negative, True)
        return [read_along(source, inside, axis), reduce(failed, None, MAX)]

    require((Scalar.of(size) > 0) | equal(indices.numel, 0), out_of_range(size))
    result, failed = composite("gather", body, x, indices, axis=axis, negative=negative)
    require(failed.item() <= 0, out_of_range(size))
    return result


def read_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """``take_along`` without checks, for indices that are known to be in range."""
    inputs = [(indices, range(indices.rank))]
    return look_up(indices.shape, x.dtype, inputs, lambda at, i: lane(x, at, axis)(i))


def coordinates(indices: Tensor, sizes: Shape) -> list[Tensor]:
    """Splits the last axis of ``indices`` into checked indices for the first of ``sizes``."""
    if not indices.rank or int(indices.shape[-1]) > len(sizes):
        raise Misfit(f"the indices {indices} do not fit {len(sizes)} axes")
    depth = int(indices.shape[-1])
    return [checked_indices(select(indices, -1, n), sizes[n]) for n in range(depth)]


def take_points(x: Tensor, indices: Tensor, batch: int) -> Tensor:
    """The parts of ``x`` at the coordinates in the last axis of ``indices``.

    The first ``batch`` axes of the two tensors correspond.
    """
    if not 0 <= batch < min(x.rank, indices.rank):
        raise Misfit(f"{x} and {indices} cannot share {batch} batch axes")
    for a, b in zip(x.shape[:batch], indices.shape, strict=False):
        same_size(a, b, "the batch sizes")
    columns, end = coordinates(indices, x.shape[batch:]), indices.rank - 1
    shape = [*indices.shape[:end], *x.shape[batch + len(columns) :]]
    inputs = [(column, range(end)) for column in columns]
    return look_up(shape, x.dtype, inputs, lambda at, *i: x[[*at[:batch], *i, *at[end:]]])
