"""Diagonals and triangles of matrices."""

from __future__ import annotations

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.control import branch
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.gather import look_up
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Scalar, equal, where
from torchlin_ir.size import Size, maximum, minimum


def triangle(x: Tensor, offset: Size, upper: bool) -> Tensor:
    """Zeroes what lies below the diagonal ``offset`` of the last two axes, or else above it."""
    if x.rank < 2:
        raise Misfit(f"{x} is not a matrix")

    def element(at: list[Size], given: Scalar) -> Scalar:
        above = Scalar.of(at[-1] - at[-2])
        return where(above >= offset if upper else above <= offset, given, 0)

    return look_up(x.shape, x.dtype, [(x, range(x.rank))], element)


def _layout(x: Tensor, offset: int, a: int, b: int) -> tuple[dict[int, int], list[int], Size]:
    """Where the diagonal starts on its two axes; the other axes; and its length."""
    starts = {x.axis(a): max(-offset, 0), x.axis(b): max(offset, 0)}
    if len(starts) != 2:
        raise Refusal("a diagonal needs two different axes")
    length = maximum(minimum(*(x.shape[axis] - start for axis, start in starts.items())), 0)
    return starts, [axis for axis in range(x.rank) if axis not in starts], length


def diagonal(x: Tensor, offset: int, a: int, b: int) -> Tensor:
    """The diagonal of the axes ``a`` and ``b``, as the last axis of the result."""
    starts, others, length = _layout(x, offset, a, b)

    def element(*at: Size) -> Scalar:
        return x[
            [at[-1] + starts[n] if n in starts else at[others.index(n)] for n in range(x.rank)]
        ]

    return generate([*(x.shape[axis] for axis in others), length], x.dtype, element)


def with_diagonal(x: Tensor, new: Tensor, offset: int, a: int, b: int) -> Tensor:
    """``x`` with ``new`` in place of ``diagonal(x, offset, a, b)``."""
    starts, others, length = _layout(x, offset, a, b)
    if new.rank != x.rank - 1:
        raise Misfit(f"{new} does not fit a diagonal of {x}")
    for given, wanted in zip(new.shape, [*(x.shape[n] for n in others), length], strict=True):
        same_size(given, wanted, "the sizes of the diagonal and of its new contents")

    def element(at: list[Size], old: Scalar) -> Scalar:
        i, j = (at[axis] - start for axis, start in starts.items())
        return branch(equal(i, j), lambda: [new[[*(at[n] for n in others), i]]], lambda: [old])[0]

    return x if 0 in new.shape else look_up(x.shape, x.dtype, [(x, range(x.rank))], element)
