"""Sliding windows over the trailing axes of a tensor: the geometry of convolution and pooling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.derived import fusible
from torchlin_conversion.builders.reduce import Reducer
from torchlin_conversion.builders.slicing import extract, pad
from torchlin_conversion.builders.structured import blank, generic, loop, named
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Number, Scalar
from torchlin_ir.size import Size, ceil_div, maximum, minimum


def per_axis(values: Sequence[Any], rank: int, what: str) -> list[Any]:
    """One value for each of ``rank`` axes. A single value serves them all."""
    if len(values) not in (1, rank):
        raise Misfit(f"{what} has {len(values)} entries, for {rank} spatial axes")
    return list(values) * (rank // len(values))


def is_inside(at: Sequence[Size], shape: Shape) -> Scalar:
    """Whether ``at`` is an index of a tensor of ``shape``."""
    inside = Scalar.of(True)
    for i, size in zip(at, shape, strict=True):
        inside &= (Scalar.of(i) >= 0) & (Scalar.of(i) < size)
    return inside


@dataclass(frozen=True)
class Window:
    kernel: Sequence[Size]
    strides: Sequence[int]
    dilations: Sequence[int]
    before: Sequence[Size]
    after: Sequence[Size]
    ceil_mode: bool = False

    def __post_init__(self) -> None:
        if {len(x) for x in (self.strides, self.dilations, self.before, self.after)} != {self.rank}:
            raise Refusal("kernel, strides, dilations and pads cover different numbers of axes")
        if any(
            isinstance(n, int) and n < 1 for n in (*self.kernel, *self.strides, *self.dilations)
        ):
            raise Refusal("kernel sizes, strides and dilations must be positive")

    @staticmethod
    def symmetric(
        rank: int,
        kernel: Sequence[Size],
        strides: Sequence[int],
        padding: Sequence[Size],
        dilations: Sequence[int] = (1,),
        ceil_mode: bool = False,
    ) -> Window:
        """A window with equal padding on both sides. A single value serves all axes."""
        pads = per_axis(padding, rank, "padding")
        return Window(
            per_axis(kernel, rank, "kernel_size"),
            per_axis(strides, rank, "stride"),
            per_axis(dilations, rank, "dilation"),
            pads,
            pads,
            ceil_mode,
        )

    @property
    def rank(self) -> int:
        return len(self.kernel)

    def span(self, axis: int) -> Size:
        """The distance that the window covers along a spatial axis."""
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def output_sizes(self, shape: Shape) -> list[Size]:
        """How many windows fit along each spatial axis of ``shape``."""
        if len(shape) < self.rank:
            raise Misfit(f"the input does not have {self.rank} spatial axes")
        sizes = []
        for axis, size in enumerate(shape[len(shape) - self.rank :]):
            stride, before = self.strides[axis], self.before[axis]
            room = size + before + self.after[axis] - self.span(axis)
            count = room // stride + 1
            if self.ceil_mode:  # The last window must start inside the input or the leading pad.
                count = ceil_div(room, stride) + 1
                count -= minimum(maximum((count - 1) * stride - size - before + 1, 0), 1)
            require(Scalar.of(count) >= 1, "the window is larger than the padded input")
            sizes.append(count)
        return sizes

    def padded(self, x: Tensor, element: Number) -> tuple[Tensor, list[Size]]:
        """Exactly the cells that the windows read, and the output's spatial sizes.

        Cells that no window reads are cut off, since IREE rejects some convolutions that have them.
        """
        counts, lead = self.output_sizes(x.shape), x.rank - self.rank
        read = [(n - 1) * self.strides[axis] + self.span(axis) for axis, n in enumerate(counts)]
        zeros: list[Size] = [0] * lead
        spatial = zip(read, x.shape[lead:], self.before, strict=True)
        after = [maximum(needed - size - before, 0) for needed, size, before in spatial]
        x = pad(x, [*zeros, *self.before], [*zeros, *after], element)
        return extract(x, [0] * x.rank, [*x.shape[:lead], *read]), counts

    def source(self, positions: Sequence[Size], taps: Sequence[Size]) -> list[Size]:
        """The cell that a tap of a window reads. It lies outside the input where it is padding."""
        steps = zip(positions, self.strides, taps, self.dilations, self.before, strict=True)
        return [at * stride + tap * dilation - low for at, stride, tap, dilation, low in steps]

    def access(self, positions: Sequence[int], taps: Sequence[int]) -> list[Any]:
        """The input's spatial indices, given the loops over output positions and over taps."""
        steps = zip(positions, self.strides, taps, self.dilations, strict=True)
        return [loop(at) * stride + loop(tap) * dilation for at, stride, tap, dilation in steps]


@fusible
def window_reduce(x: Tensor, window: Window, reducer: Reducer) -> Tensor:
    """Combines the cells of each window. Padding holds the reducer's identity."""
    padded, counts = window.padded(x, reducer.identity(x.dtype))
    lead = x.rank - window.rank
    start = reducer.start([*x.shape[:lead], *counts], x.dtype)
    taps = blank(window.kernel, x.dtype)

    def body(cell: Scalar, _: Scalar, total: Scalar) -> Scalar:
        return reducer.combine(total, cell)

    layout = {1: "ncw", 2: "nchw"}.get(window.rank)
    if layout and lead == 2 and reducer.name in ("sum", "max") and x.dtype.kind in ("float", "int"):
        steps = {"strides": window.strides, "dilations": window.dilations}
        return named(f"pooling_{layout}_{reducer.name}", [padded, taps], start, body, **steps)
    tap_loops = range(x.rank, x.rank + window.rank)
    cells = [*range(lead), *window.access(range(lead, x.rank), tap_loops)]
    inputs = [(padded, cells), (taps, list(tap_loops))]
    return generic(x.rank + window.rank, inputs, [(start, range(x.rank))], body)[0]


def fold_taps(
    lengths: Shape, dtype: DType, reducer: Reducer, term: Callable[[Sequence[Size]], Scalar]
) -> Scalar:
    """Inside a body: combines ``term(taps)`` over every index ``taps`` of the shape ``lengths``.

    For windows whose place or size varies in a way that no affine map describes.
    """

    def nest(taps: list[Size], total: Scalar) -> Scalar:
        if len(taps) == len(lengths):
            return reducer.combine(total, term(taps))
        return for_loop(lengths[len(taps)], [total], lambda t, sofar: [nest([*taps, t], sofar)])[0]

    return nest([], Scalar.of(reducer.identity(dtype), dtype))
