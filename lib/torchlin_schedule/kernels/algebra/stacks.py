"""How a stack of matrices lies in memory, and the base of the kernels that work on one.

for each matrix of this task, or each vector of matrices:
    copy the operands into padded stacks, through the elementwise ops that make them
    work there in place
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from torchlin_ir.size import Size, ceil_div, minimum, product
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Buffer, Expr, Load, load, permuted
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import View
from torchlin_schedule.kernels.algebra.matrix import Layout, Matrix
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.number import Number, pick, transposed
from torchlin_schedule.tiles.tensor import Lanes

Triangle = Literal["lower", "upper"]


def _pitch(length: Size) -> Size:
    """Rounds up to an odd number of cache lines, so that rows spread over the sets of a cache."""
    line = per_line("f64")
    return (ceil_div(length, line) // 2 * 2 + 1) * line


@dataclass(frozen=True)
class Stack:
    """[count, rows, columns] in padded buffers: one of real parts, and one of imaginary ones."""

    planes: tuple[Buffer, ...]
    shape: tuple[Size, Size, Size]
    strides: tuple[Size, Size, Size]

    @staticmethod
    def new(layout: Layout, parts: int, count: Size, rows: Size, columns: Size) -> Stack:
        strides: tuple[Size, Size, Size]
        if layout.is_interleaved:
            strides = (1, columns * _pitch(count), _pitch(count))
            size = rows * strides[1]
        else:
            strides = (layout.padded(rows) * _pitch(columns), _pitch(columns), 1)
            size = count * strides[0]
        size *= minimum(count * rows * columns, 1)
        planes = tuple(Buffer("f64", size) for _ in range(parts))
        return Stack(planes, (count, rows, columns), strides)

    @property
    def loads(self) -> list[Load]:
        return [load(plane, View.strided(self.shape, self.strides)) for plane in self.planes]


@dataclass(frozen=True)
class Source:
    """The parts of [count, rows, columns], as expressions."""

    parts: tuple[Expr, ...]
    shape: tuple[Size, Size, Size]
    #: Whether its lines, which hold neighbours in memory, are columns and not rows.
    is_transposed: bool

    @property
    def order(self) -> list[int]:
        """Lists the axes: that of the matrices, that of the lines, and that along a line."""
        return [0, 2, 1] if self.is_transposed else [0, 1, 2]


@dataclass(frozen=True)
class Operand:
    """A source, and the stack that it is copied to."""

    source: Source
    stack: Stack


@dataclass(frozen=True)
class Workpiece:
    """What a kernel works on at a time: matrix ``number``, or a vector of them from there on."""

    k: KernelBuilder
    layout: Layout
    number: Size

    def matrix(self, stack: Stack) -> Matrix:
        planes = tuple(map(self.k.memory, stack.planes))
        offset = self.k.pin(self.number * stack.strides[0])
        rows, columns = stack.shape[1:]
        strides = self.k.pin(stack.strides[1]), self.k.pin(stack.strides[2])
        return Matrix(self.k, self.layout, planes, rows, columns, strides, offset)

    def read(self, operand: Operand, triangle: Triangle | None = None) -> Matrix:
        """Copies an operand, or at least a ``triangle`` of it. What pads it is 0."""
        matrix = self.matrix(operand.stack)
        if not self.layout.is_interleaved:
            self._read_squares(operand.source, matrix, triangle)
            return matrix
        lanes = Lanes(self.number, self.layout.width, operand.stack.shape[0] - self.number)
        parts = [permuted(part, [1, 2, 0]) for part in operand.source.parts]
        for i, j in self.k.grid([matrix.rows, matrix.columns]):
            matrix.store(i, j, Number.of(self.k.evaluate_all(parts, [i, j], lanes, {})))
        return matrix

    def line(self, source: Source, number: Size, lanes: Lanes) -> Number:
        """Reads a vector of a line, in the tiled layout. What lies outside the matrix is 0."""
        k = self.k
        count = source.shape[source.order[1]]
        parts = [permuted(part, source.order) for part in source.parts]
        is_even = count % self.layout.side == 0
        at = [self.number, number if is_even else minimum(number, count - 1)]
        x = Number.of(k.evaluate_all(parts, at, lanes, {}))
        if lanes.active is not None:
            x = pick(k.mask(lanes.width, lanes.active), x, 0)
        is_inside = is_even or k.less(number, count)
        return x.each(lambda part: k.select(is_inside, part, part.like(0)))

    def _read_squares(self, source: Source, matrix: Matrix, triangle: Triangle | None) -> None:
        k = self.k
        _, lines, length = (source.shape[axis] for axis in source.order)
        for first in matrix.steps(0, lines):
            for lanes in k.masked_vectors(length, matrix.side):
                i, j = (lanes.start, first) if source.is_transposed else (first, lanes.start)
                is_wanted = not triangle or k.less(j - i if triangle == "lower" else i - j, 1)
                with k.when(is_wanted):
                    for n in k.range(matrix.side):
                        matrix.store(i + n, j, self.line(source, first + n, lanes))
                    if source.is_transposed:
                        matrix.store_square(i, j, transposed(matrix.load_square(i, j)))


@dataclass(frozen=True)
class MatrixKernel(Kernel):
    layout: Layout
    a: Operand

    @abstractmethod
    def work(self, item: Workpiece) -> None:
        """Emits the work on one item."""

    @property
    def items(self) -> Size:
        return ceil_div(self.a.stack.shape[0], self.layout.matrices)

    def stacks(self) -> Iterable[Stack]:
        """Yields all that it writes."""
        for field in vars(self).values():
            if isinstance(field, (Stack, Operand)):
                yield field if isinstance(field, Stack) else field.stack

    @property
    def cost(self) -> Size:
        """Estimates its multiplications."""
        return sum(product(x.shape) for x in self.stacks()) * minimum(*self.a.stack.shape[1:])

    def task(self, k: KernelBuilder) -> None:
        for number in k.share(self.items):
            self.work(Workpiece(k, self.layout, number * self.layout.matrices))
