"""Where the elements of a tensor lie in a flat buffer.

Transposes, reshapes, slices and broadcasts only change a ``View``, so they cost nothing. A
convolution writes channels last, and its result is a channels-first view of that buffer.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from torchlin_ir.size import Dim, Size, ceil_div, exact_quotient, product, terms

Shape: TypeAlias = Sequence[Size]
#: An index in terms of loops: ("loop", n), ("number", n), or an operator and two such indices.
Affine: TypeAlias = tuple[Any, ...]


class Run(NamedTuple):
    """``size`` elements, ``stride`` apart."""

    size: Size
    stride: Size


#: An axis is a nest of runs, the outermost first. One of size 1 has none.
Axis: TypeAlias = tuple[Run, ...]


def merged(runs: Iterable[Run]) -> Axis:
    """Gives the same nest in as few runs as possible."""
    result: list[Run] = []
    for run in runs:
        if result and result[-1].stride == run.size * run.stride:
            result[-1] = Run(result[-1].size * run.size, run.stride)
        elif run.size != 1:
            result.append(run)
    return tuple(result)


def estimate(size: Size) -> int:
    """Gives a typical value of ``size``, for choices that affect only speed."""
    if not isinstance(size, Dim):
        return size
    typical = sum(factor * 64 ** len(monomial) for monomial, factor in terms(size).items())
    return abs(typical) or 64  # Terms may cancel, but such a size is not always 0.


def round_up(number: int, unit: int) -> int:
    """Gives the least multiple of ``unit`` that is at least ``number``."""
    return ceil_div(number, unit) * unit


def unravel(index: Size, sizes: Shape) -> list[Size]:
    """Gives the coordinates of the ``index``-th element of a row-major array."""
    coordinates: list[Size] = []
    outermost = next((n for n, size in enumerate(sizes) if size != 1), 0)
    for n in reversed(range(len(sizes))):
        if sizes[n] == 1:
            coordinates.append(0)
        elif n == outermost:
            coordinates.append(index)
        else:
            coordinates.append(index % sizes[n])
            index = index // sizes[n]
    return coordinates[::-1]


def offset_along(axis: Axis, index: Size) -> Size:
    coordinates = unravel(index, [run.size for run in axis])
    return sum((i * run.stride for i, run in zip(coordinates, axis, strict=True)), start=0)


def _cut(runs: Sequence[Run], sizes: Shape) -> list[Axis] | None:
    """Divides a nest into axes of ``sizes``, if its runs allow that."""
    left = list(runs)
    axes = []
    for size in reversed(sizes):
        axis: list[Run] = []
        while size != 1:
            if not left:
                return None
            run = left.pop()
            if (rest := exact_quotient(size, run.size)) is not None:
                axis.append(run)
                size = rest
            elif (rest := exact_quotient(run.size, size)) is not None:
                axis.append(Run(size, run.stride))
                left.append(Run(rest, run.stride * size))
                size = 1
            else:
                return None
        axes.append(tuple(reversed(axis)))
    return None if left else axes[::-1]


@dataclass(frozen=True)
class View:
    """Maps the indices of a tensor to addresses in a flat buffer."""

    axes: tuple[Axis, ...]
    offset: Size = 0

    @staticmethod
    def strided(shape: Shape, strides: Shape, offset: Size = 0) -> View:
        return View(
            tuple(merged([Run(*pair)]) for pair in zip(shape, strides, strict=True)), offset
        )

    @staticmethod
    def dense(shape: Shape, order: Sequence[int] | None = None) -> View:
        """Makes a contiguous view, with the axes nested in ``order``; by default row-major."""
        strides: list[Size] = [0] * len(shape)
        step: Size = 1
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis] = step
            step = step * shape[axis]
        return View.strided(shape, strides)

    @property
    def shape(self) -> tuple[Size, ...]:
        return tuple(product(run.size for run in axis) for axis in self.axes)

    @property
    def is_strided(self) -> bool:
        """Tells whether each axis has just one stride."""
        return all(len(axis) <= 1 for axis in self.axes)

    def stride(self, axis: int) -> Size:
        """Gives the distance between neighbours in the innermost run of ``axis``."""
        return self.axes[axis][-1].stride if self.axes[axis] else 0

    def is_unit(self, axis: int) -> bool:
        """Tells whether ``axis`` is contiguous."""
        return [run.stride for run in self.axes[axis]] in ([], [1])

    def varies(self, axis: int) -> bool:
        return any(run.stride != 0 for run in self.axes[axis])

    def order(self) -> list[int]:
        """Lists the axes, from the outermost in memory to the innermost."""
        return sorted(range(len(self.axes)), key=lambda axis: nesting(self.stride(axis)))

    def address(self, index: Shape) -> Size:
        steps = (offset_along(axis, i) for axis, i in zip(self.axes, index, strict=True))
        return sum(steps, start=self.offset)

    def grouped(self, groups: Iterable[Iterable[int]]) -> View:
        """Joins each group of axes into one axis. An axis in no group stays at index 0."""
        axes = (merged(run for axis in group for run in self.axes[axis]) for group in groups)
        return View(tuple(axes), self.offset)

    def permuted(self, order: Iterable[int]) -> View:
        return self.grouped([axis] for axis in order)

    def reshaped(self, shape: Shape) -> View | None:
        axes = _cut(merged(run for axis in self.axes for run in axis), shape)
        return None if axes is None else View(tuple(axes), self.offset)

    def sliced(self, starts: Shape, sizes: Shape, steps: Shape) -> View | None:
        axes = []
        offset = self.offset
        for n, (start, size, step) in enumerate(zip(starts, sizes, steps, strict=True)):
            if (start, size, step) == (0, self.shape[n], 1):
                axes.append(self.axes[n])
            elif len(self.axes[n]) > 1 and size != 1:
                return None
            else:
                offset += offset_along(self.axes[n], start)
                axes.append(merged([Run(size, self.stride(n) * step)]))
        return View(tuple(axes), offset)

    def indexed(self, access: Sequence[dict[int, int]], loops: Shape) -> View | None:
        """Gives the view from a nest of ``loops``.

        Axis ``n`` is indexed by the sum of ``access[n]``, which maps loops to their coefficients.
        """
        strides: list[Size] = [0] * len(loops)
        nests: dict[int, Axis] = {}
        for n, (axis, sums) in enumerate(zip(self.axes, access, strict=True)):
            if len(axis) <= 1 or not sums:
                for loop, factor in sums.items():
                    strides[loop] += factor * self.stride(n)
                continue
            (loop, factor), *more = sums.items()
            once = sum(loop in other for other in access) == 1
            if more or factor != 1 or not once or loops[loop] != self.shape[n]:
                return None
            nests[loop] = axis
        plain = View.strided(loops, strides)
        return View(tuple(nests.get(n, axis) for n, axis in enumerate(plain.axes)), self.offset)


def nesting(stride: Size) -> float:
    """Gives a sort key that puts outer runs first, and broadcast ones before them all."""
    return -float("inf") if stride == 0 else -estimate(stride)


def common_runs(shape: Shape, views: Iterable[View]) -> list[list[Size]] | None:
    """Finds each axis's coarsest division into runs along which every view has one stride."""
    cuts: list[set[Size]] = [{size} for size in shape]
    for view in views:
        for found, axis in zip(cuts, view.axes, strict=True):
            found.update(product(run.size for run in axis[n:]) for n in range(1, len(axis)))
    result = []
    for found in cuts:
        sizes: list[Size] = []
        inner: Size = 1
        for cut in sorted(found, key=estimate):
            if (size := exact_quotient(cut, inner)) is None:
                return None
            sizes.append(size)
            inner = cut
        result.append(sizes[::-1])
    return result


def refined(view: View, runs: Sequence[Shape]) -> View:
    """Splits ``view`` into an axis for each run that ``common_runs`` found."""
    axes: list[Axis] = []
    for axis, sizes in zip(view.axes, runs, strict=True):
        parts = _cut(axis, sizes)
        assert parts is not None
        axes += parts
    return View(tuple(axes), view.offset)


def coarsened(view: View, runs: Sequence[Shape]) -> View:
    """Joins the axes that ``refined`` split."""
    numbers = iter(range(len(view.axes)))
    return view.grouped([[next(numbers) for _ in sizes] for sizes in runs])
