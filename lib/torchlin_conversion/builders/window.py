"""Sliding windows over the trailing axes of a tensor: the geometry of convolution and pooling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.derived import fusible
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.reduce import Reducer, reduce
from torchlin_conversion.builders.reshape import move_axis
from torchlin_conversion.builders.slicing import pad
from torchlin_conversion.builders.structured import blank, generic, loop, named
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Number, Scalar
from torchlin_ir.size import Dim, Size, bounds, ceil_div, is_data, maximum, minimum

#: From a cell, the index of the output, and the spatial index of the cell: what to combine.
CellTerm: TypeAlias = Callable[[Scalar, Sequence[Size], Sequence[Size]], Scalar]
#: This many cells of padding for each channel are not worth avoiding.
_CHEAP_PADDING = 1024
_TOO_LARGE = "the window is larger than the padded input"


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
    #: Whether a lone window may reach past the padded input, by less than a stride.
    overhangs: bool = False

    def __post_init__(self) -> None:
        if {len(x) for x in (self.strides, self.dilations, self.before, self.after)} != {self.rank}:
            raise Refusal("kernel, strides, dilations and pads cover different numbers of axes")
        for n in (*self.kernel, *self.strides, *self.dilations):
            if isinstance(n, int) or is_data(n):
                require(n >= 1, "kernel sizes, strides and dilations must be positive")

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

    def may_overhang(self, axis: int) -> bool:
        """Whether ``overhangs`` makes a difference for some input that is not empty."""
        needed = self.span(axis) - self.before[axis] - self.after[axis]
        return self.overhangs and self.strides[axis] > 1 and isinstance(needed, int) and needed > 1

    def output_sizes(self, shape: Shape) -> list[Size]:
        """How many windows fit along each spatial axis of ``shape``."""
        if len(shape) < self.rank:
            raise Misfit(f"the input does not have {self.rank} spatial axes")
        sizes = []
        for axis, size in enumerate(shape[len(shape) - self.rank :]):
            stride, before = self.strides[axis], self.before[axis]
            room = size + before + self.after[axis] - self.span(axis)
            lenient = self.ceil_mode or self.may_overhang(axis)
            require(Scalar.of(room) > (-stride if lenient else -1), _TOO_LARGE)
            count = room // stride + 1
            if self.ceil_mode:  # The last window must start inside the input or the leading pad.
                require(Scalar.of(size + before) > 0, _TOO_LARGE)
                count = ceil_div(room, stride) + 1
                count -= minimum(maximum((count - 1) * stride - size - before + 1, 0), 1)
            sizes.append(maximum(count, 1) if lenient and not self.ceil_mode else count)
        return sizes

    def taps_between(self, axis: int, position: Size, low: Size, high: Size) -> tuple[Size, Size]:
        """The first tap of a window that reads a cell in [low, high), and how many do."""
        start, dilation = position * self.strides[axis] - self.before[axis], self.dilations[axis]
        first = ceil_div(maximum(low - start, 0), dilation)
        end = minimum(ceil_div(high - start, dilation), self.kernel[axis])
        return first, maximum(end - first, 0)

    def clipped(self, sizes: Shape, counts: Shape) -> Window:
        """Without the outer taps that lie on padding in every window, as far as sizes are static.

        It does not know its ``output_sizes``: those remain ``counts``.
        """
        kernel, before = list(self.kernel), list(self.before)
        for axis, (size, count) in enumerate(zip(sizes, counts, strict=True)):
            first = self.taps_between(axis, count - 1, 0, size)[0]
            end = sum(self.taps_between(axis, 0, 0, size))
            if (
                isinstance(first, int)
                and isinstance(end, int)
                and first < min(end, bounds(kernel[axis])[0])
            ):
                kernel[axis] = minimum(end, kernel[axis]) - first
                before[axis] -= first * self.dilations[axis]
        return replace(self, kernel=kernel, before=before)

    def covers(self, sizes: Shape, counts: Shape) -> bool:
        """Whether there is surely one window, with all of the input in it."""
        axes = enumerate(zip(sizes, counts, strict=True))
        return all(n == 1 and self.taps_between(a, 0, 0, size)[1] == size for a, (size, n) in axes)

    def is_mostly_padding(self, sizes: Shape, counts: Shape) -> bool:
        """Whether ``padded`` may be out of all proportion to both the input and the result."""
        stored = data = results = 1.0
        for axis, (size, count) in enumerate(zip(sizes, counts, strict=True)):
            least, span = max(bounds(size)[0], 1), self.span(axis)
            if isinstance(read := (count - 1) * self.strides[axis] + span, int):
                stored, data, results = stored * read, data * least, results * bounds(count)[0]
            elif isinstance(span, int):  # The proportion is worst for the smallest input.
                pads = min(bounds(self.before[axis] + self.after[axis])[1], 2 * span)
                if self.ceil_mode or self.may_overhang(axis):
                    pads += min(self.strides[axis], span) - 1
                least = max(least, span - pads)
                stored, data = stored * (least + pads), data * least
        return stored > 3**self.rank * max(data, results) + _CHEAP_PADDING

    def padding(self, sizes: Shape, counts: Shape) -> tuple[Shape, Shape]:
        """What ``counts`` windows read before each spatial axis, and after it."""
        after: list[Size] = []
        for axis, (size, count) in enumerate(zip(sizes, counts, strict=True)):
            needed = (count - 1) * self.strides[axis] + self.span(axis) - size - self.before[axis]
            is_enough = not self.ceil_mode and not self.may_overhang(axis)
            after.append(
                maximum(self.after[axis] if is_enough and isinstance(needed, Dim) else needed, 0)
            )
        return self.before, after

    def padded(self, x: Tensor, element: Number, counts: Shape) -> Tensor:
        """``x`` with that padding."""
        lead = x.rank - self.rank
        before, after = self.padding(x.shape[lead:], counts)
        return pad(x, [*[0] * lead, *before], [*[0] * lead, *after], element)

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
    counts, lead = window.output_sizes(x.shape), x.rank - window.rank
    if window.covers(x.shape[lead:], counts):
        return reduce(x, range(lead, x.rank), reducer, keep=True)
    window = window.clipped(x.shape[lead:], counts)
    if window.is_mostly_padding(x.shape[lead:], counts):
        return fold_windows(x, window, counts, reducer, x.dtype.accumulator).to(x.dtype)
    taps, neutral = blank(window.kernel, x.dtype), reducer.identity(x.dtype)

    def body(cell: Scalar, _: Scalar, total: Scalar) -> Scalar:
        return reducer.combine(total, cell)

    is_named = lead == 2 and reducer.name in ("sum", "max") and x.dtype.kind in ("float", "int")
    steps = {"strides": window.strides, "dilations": window.dilations}
    if is_named and window.rank == 3:  # Linalg names this one only with channels last.
        before, after = window.padding(x.shape[2:], counts)
        padded = pad(move_axis(x, 1, -1), [0, *before, 0], [0, *after, 0], neutral)
        start = reducer.start([x.shape[0], *counts, x.shape[1]], x.dtype)
        totals = named(f"pooling_ndhwc_{reducer.name}", [padded, taps], start, body, **steps)
        return move_axis(totals, -1, 1)
    padded = window.padded(x, neutral, counts)
    start = reducer.start([*x.shape[:lead], *counts], x.dtype)
    if is_named and (layout := {1: "ncw", 2: "nchw"}.get(window.rank)):
        return named(f"pooling_{layout}_{reducer.name}", [padded, taps], start, body, **steps)
    tap_loops = range(x.rank, x.rank + window.rank)
    cells = [*range(lead), *window.access(range(lead, x.rank), tap_loops)]
    inputs = [(padded, cells), (taps, list(tap_loops))]
    return generic(x.rank + window.rank, inputs, [(start, range(x.rank))], body)[0]


def fold_windows(
    x: Tensor,
    window: Window,
    counts: Shape,
    reducer: Reducer,
    dtype: DType,
    element: CellTerm = lambda cell, *_: cell,
) -> Tensor:
    """Combines ``element`` over each window, in loops that skip padding."""
    lead = x.rank - window.rank

    def combine(*at: Size) -> Scalar:
        axes = enumerate(zip(at[lead:], x.shape[lead:], strict=True))
        spans = [window.taps_between(axis, position, 0, size) for axis, (position, size) in axes]

        def term(taps: Sequence[Size]) -> Scalar:
            own = [first + tap for (first, _), tap in zip(spans, taps, strict=True)]
            cell = window.source(at[lead:], own)
            return element(x[[*at[:lead], *cell]], at, cell).to(dtype)

        return fold_taps([length for _, length in spans], dtype, reducer, term)

    return generate([*x.shape[:lead], *counts], dtype, combine)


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
