"""Copying windows out of an image, and putting what came from windows back into one."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.extents import require_room
from torchlin_conversion.builders.pooling import cell_counts, divide
from torchlin_conversion.builders.reduce import SUM
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.scatter import Update, put_along
from torchlin_conversion.builders.structured import blank, generic
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_conversion.builders.window import Window, fold_taps
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Scalar, equal, where
from torchlin_ir.size import Size, maximum, minimum, product


def to_columns(x: Tensor, window: Window) -> Tensor:
    """[..., channels, spatial axes...] as [..., channels * taps, windows]."""
    counts = window.output_sizes(x.shape)
    padded = window.padded(x, 0, counts)
    lead = x.rank - window.rank
    if lead < 1:
        raise Misfit(f"{x} has no channel axis")
    loops = x.rank + window.rank
    cells = [*range(lead), *window.access(range(x.rank, loops), range(lead, x.rank))]
    out = blank([*x.shape[:lead], *window.kernel, *counts], x.dtype)
    (columns,) = generic(loops, [(padded, cells)], [(out, range(loops))], lambda cell, _: cell)
    rows = x.shape[lead - 1] * product(window.kernel)
    return reshape(columns, [*x.shape[: lead - 1], rows, product(counts)])


def _overlap_add(
    shape: Shape,
    dtype: DType,
    window: Window,
    term: Callable[[Sequence[Size], Sequence[Size], Sequence[Size]], Scalar],
) -> Tensor:
    """For each cell, the sum of ``term(leading index, window, tap)`` over the taps that read it."""
    lead, counts, wide = len(shape) - window.rank, window.output_sizes(shape), dtype.accumulator

    def element(*at: Size) -> Scalar:
        def visit(taps: Sequence[Size]) -> Scalar:
            reads, positions = Scalar.of(True), []
            for axis, offset in enumerate(window.source([0] * window.rank, taps)):
                start, stride = at[lead + axis] - offset, window.strides[axis]
                positions.append(minimum(maximum(start, 0) // stride, counts[axis] - 1))
                reads &= equal(positions[-1] * stride, start)
            return where(reads, term(at[:lead], positions, taps).to(wide), 0)

        return fold_taps(window.kernel, wide, SUM, visit)

    return generate(shape, dtype, element)


def from_columns(columns: Tensor, sizes: Shape, window: Window) -> Tensor:
    """Adds windows, laid out as ``to_columns`` gives them, into an image of ``sizes``."""
    if columns.rank < 2 or len(sizes) != window.rank:
        raise Misfit(f"{columns} does not hold windows of an image of rank {len(sizes)}")
    for size in [*sizes, *window.kernel]:
        require(Scalar.of(size) >= 1, "the sizes of the image and the window must be positive")
    *batch, rows, windows = columns.shape
    counts, taps = window.output_sizes(sizes), product(window.kernel)
    require_room(window.kernel)
    require_room(counts)
    same_size(rows // taps * taps, rows, "whole windows and the rows of the input")
    same_size(windows, product(counts), "the columns of the input and the windows of the image")

    def body(planes: Tensor, *sizes: Size) -> list[Tensor]:
        shape = [planes.shape[0], *sizes]
        return [_overlap_add(shape, planes.dtype, window, lambda n, at, tap: planes[*n, *tap, *at])]

    lead = [*batch, rows // taps]
    planes = reshape(
        columns.to(columns.dtype.accumulator), [product(lead), *window.kernel, *counts]
    )
    settings = {name: getattr(window, name) for name in ("strides", "dilations", "before", "after")}
    if all(isinstance(n, int) for each in settings.values() for n in each):
        (image,) = composite("fold", body, planes, *sizes, **settings)
    else:
        (image,) = body(planes, *sizes)
    return reshape(image, [*lead, *sizes]).to(columns.dtype)


def window_mean_gradient(
    gradient: Tensor, shape: Shape, window: Window, count_padding: bool, divisor: int | None
) -> Tensor:
    """The gradient of ``window_mean`` for an input of ``shape``."""
    pooled = [*shape[: -window.rank], *window.output_sizes(shape)]
    if gradient.rank != len(shape) or divisor == 0:
        raise Refusal("the divisor is 0, or the gradient has the wrong rank")
    for pair in zip(gradient.shape, pooled, strict=True):
        same_size(*pair, "the sizes of the gradient and of the pool's result")
    cells = cell_counts(window, shape, count_padding) if divisor is None else [divisor]
    shares = elementwise(divide, gradient.sized(pooled), *cells, dtype=gradient.dtype.accumulator)
    return _overlap_add(shape, gradient.dtype, window, lambda lead, at, _: shares[[*lead, *at]])


def unpool(values: Tensor, indices: Tensor, shape: Shape, lead: int, how: Update) -> Tensor:
    """Zeros of ``shape`` with ``values`` at ``indices``, which count from axis ``lead`` on."""
    if not indices.rank == values.rank == len(shape) or lead < 0:
        raise Misfit(f"{values} and the indices {indices} do not fit a result of rank {len(shape)}")
    for pair in zip(values.shape, indices.shape, strict=True):
        same_size(*pair, "the sizes of the values and of their indices")
    require_room(shape)
    shape = [maximum(size, 0) for size in shape]
    rows = [*shape[:lead], product(values.shape[lead:])]
    zeros = full([*shape[:lead], product(shape[lead:])], 0, values.dtype)
    filled = put_along(zeros, reshape(indices, rows), reshape(values, rows), lead, how, False)
    return reshape(filled, shape)
