"""A matrix inside a kernel.

In the *tiled* layout a vector holds neighbours in a row, and algorithms go by square blocks as wide
as a vector. In the *interleaved* one it holds one element of several matrices, and a block is that
element. So a blocked algorithm becomes the plain one, on a vector of small matrices at a time.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torchlin_ir.dtypes import BOOL
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Size, ceil_div
from torchlin_schedule.graph.layout import View
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.number import Number
from torchlin_schedule.tiles.tensor import Tensor
from torchlin_schedule.tiles.vector import Vector, iota, splat, zeros


def any_lane(*masks: Vector) -> Scalar:
    """Tells whether some lane of some mask holds."""
    return Scalar(functools.reduce(Vector.__or__, masks).any().scalar(), BOOL)


@dataclass(frozen=True)
class Layout:
    #: The lanes of a vector.
    width: int
    is_interleaved: bool

    @property
    def side(self) -> int:
        """Counts the columns in a vector, which are also the rows of a block."""
        return 1 if self.is_interleaved else self.width

    @property
    def matrices(self) -> int:
        """Counts the matrices in a vector."""
        return self.width // self.side

    def padded(self, size: Size) -> Size:
        return ceil_div(size, self.side) * self.side

    def __str__(self) -> str:
        if self.is_interleaved:
            return f"{self.width} matrices in a vector"
        return f"blocks of {self.side}"


@dataclass(frozen=True)
class Matrix:
    """A view of f64 memory, which goes on to the end of the last block in both directions.

    ``m[i, j]`` is an element in all the lanes of its matrix. ``m.load(i, j)`` is a vector of a row.
    """

    k: KernelBuilder
    layout: Layout
    #: The real parts, and the imaginary ones if there are any.
    planes: tuple[Memory, ...]
    rows: Size
    columns: Size
    strides: tuple[Size, Size]
    offset: Size = 0
    is_conjugated: bool = False

    @property
    def side(self) -> int:
        return self.layout.side

    # Views

    def _address(self, i: Size, j: Size) -> Size:
        return self.offset + i * self.strides[0] + j * self.strides[1]

    def part(
        self, i: Size, j: Size, rows: Size | None = None, columns: Size | None = None
    ) -> Matrix:
        """Views what starts at ``i, j``. By default it goes on to the end."""
        return replace(
            self,
            rows=self.rows - i if rows is None else rows,
            columns=self.columns - j if columns is None else columns,
            offset=self.k.pin(self._address(i, j)),
        )

    def row(self, i: Size) -> Matrix:
        return self.part(i, 0, 1)

    def adjoint(self) -> Matrix:
        """Views the conjugate transpose, of which only single elements can be read."""
        return replace(
            self,
            rows=self.columns,
            columns=self.rows,
            strides=self.strides[::-1],
            is_conjugated=not self.is_conjugated,
        )

    def upside_down(self) -> Matrix:
        """Reverses the rows, those that pad it too."""
        rows = self.layout.padded(self.rows)
        return replace(self.part(rows - 1, 0, rows), strides=(-self.strides[0], self.strides[1]))

    def reversed(self) -> Matrix:
        """Reverses the rows and the columns, which makes an upper triangle a lower one."""
        return self.upside_down().adjoint().upside_down().adjoint()

    def as_tensor(self) -> Tensor:
        """Views a real matrix of the tiled layout."""
        (plane,) = self.planes
        return Tensor(plane, View.strided([self.rows, self.columns], self.strides, self.offset))

    def scratch(self, rows: int, columns: int) -> Matrix:
        """Takes private memory for a small matrix of this one's kind."""
        step = self.layout.matrices
        planes = tuple(self.k.scratch("f64", rows * columns * step).memory for _ in self.planes)
        return Matrix(self.k, self.layout, planes, rows, columns, (columns * step, step))

    # Elements and vectors

    def load(self, i: Size, j: Size) -> Number:
        x = Number.of(plane.load(self._address(i, j), self.layout.width) for plane in self.planes)
        return x.conjugate() if self.is_conjugated else x

    def store(self, i: Size, j: Size, x: Number) -> None:
        for plane, part in zip(self.planes, x.padded(len(self.planes)), strict=True):
            plane.store(self._address(i, j), part)

    def __getitem__(self, at: tuple[Size, Size]) -> Number:
        if self.layout.is_interleaved:
            return self.load(*at)
        x = Number.of(plane.broadcast(self._address(*at), self.side) for plane in self.planes)
        return x.conjugate() if self.is_conjugated else x

    def __setitem__(self, at: tuple[Size, Size], x: Number) -> None:
        self.store(*at, x.each(lambda part: part.shuffle(range(self.layout.matrices))))

    def load_square(self, i: Size, j: Size) -> list[Number]:
        return [self.load(i + n, j) for n in range(self.side)]

    def store_square(self, i: Size, j: Size, rows: Sequence[Number]) -> None:
        for n, x in enumerate(rows):
            self.store(i + n, j, x)

    def zero(self) -> Number:
        return Number.of(zeros(self.layout.width, "f64") for _ in self.planes)

    def number(self, index: Size) -> Vector:
        """Puts an index in every lane, as an f64."""
        return splat(self.k.index(index), 1).cast("sitofp", "f64").broadcast(self.layout.width)

    def column_numbers(self, j: Size) -> Vector:
        """Gives the column of each lane of the vector at ``j``."""
        if self.layout.is_interleaved:
            return self.number(j)
        return self.number(j) + iota(self.side, "i32").cast("sitofp", "f64")

    def across(self, x: Vector, combiner: str = "arith.addf") -> Vector:
        """Combines the columns in a vector, and gives the result as an element."""
        return x if self.layout.is_interleaved else x.reduce(combiner).broadcast(x.width)

    # Loops

    def steps(self, start: Size, stop: Size, step: int | None = None) -> Iterator[Size]:
        """Loops over the starts of the blocks that hold the indices from ``start`` to ``stop``."""
        step = step or self.side
        for block in self.k.range(start // step, ceil_div(stop, step)):
            yield block * step

    def vectors(self, start: Size = 0) -> Iterator[Size]:
        """Loops over the vectors of a row, from the one that holds the column ``start``."""
        return self.steps(start, self.columns)
