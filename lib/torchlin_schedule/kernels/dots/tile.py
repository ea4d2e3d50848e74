"""The register tile that matrix products, convolutions and attention share.

A tile holds some rows by some vectors of sums. Each step along the depth loads the vectors of one
operand, and broadcasts one element of the other for each row. So the broadcast operand may have
any strides, and is never packed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from torchlin_ir.size import Dim, Size, bounds, ceil_div, maximum, minimum, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Fold, Kernel, Lanes
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.machine import Machine

UNROLL = 4
#: With more sums of 512 bits, LLVM spills one in the inner loop.
_MOST_WIDE_SUMS = 24
#: A float sum that may have more terms than the first is made of partial sums of the second.
_LONG_SUM, PARTIAL_SUM = 8192, 1024


@dataclass(frozen=True)
class Tile:
    rows: int
    vectors: int
    width: int

    @property
    def columns(self) -> int:
        return self.vectors * self.width

    def panels(self, columns: Size) -> Size:
        return ceil_div(columns, self.columns)

    def lanes(self, kernel: Kernel, panel: Size, columns: Size) -> list[Lanes]:
        """The columns of each vector of a panel."""
        each = (
            Lanes.at((panel * self.vectors + n) * self.width, columns, self.width)
            for n in range(self.vectors)
        )
        return [Lanes(kernel.pin(x.start), x.width, x.active) for x in each]

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}"

    def vectors_at(self, memory: Memory, offset: Size) -> list[Vector]:
        return [memory.load(offset + n * self.width, self.width) for n in range(self.vectors)]

    def row(self, memory: Memory, row: Size) -> list[Vector]:
        """One row of a scratch area that is one panel wide."""
        return self.vectors_at(memory, row * self.columns)

    def set_row(self, memory: Memory, row: Size, values: Sequence[Vector]) -> None:
        for n, x in enumerate(values):
            memory.store(row * self.columns + n * self.width, x)

    def column_numbers(self, columns: int) -> list[int]:
        """The column in each lane of each panel: what ``lanes`` gives, for packing."""
        count = int(self.panels(columns)) * self.vectors
        starts = (min(n * self.width, columns - self.width) for n in range(count))
        return [start + lane for start in starts for lane in range(self.width)]


class Needs(NamedTuple):
    """Each loaded vector takes ``held`` registers, and the arithmetic needs ``spare`` more."""

    held: int
    spare: int
    most_rows: int


FLOAT = Needs(1, 1, 12)


def choose_tile(
    machine: Machine, rows: Size, columns: Size, needs: Needs = FLOAT, vectors: int | None = None
) -> Tile:
    """The tile that takes the fewest cycles for a result of ``rows`` by ``columns``.

    ``vectors`` fixes its width, for weights that are packed already.
    """
    width = machine.lanes if isinstance(columns, Dim) else min(machine.lanes, columns)
    needed, height = -(-estimate(columns) // width), max(estimate(rows), 1)

    def tile(vectors: int) -> Tile:
        free = machine.registers - needs.spare - needs.held * vectors
        most = min(free // vectors, needs.most_rows)
        most = min(most, _MOST_WIDE_SUMS // vectors) if machine.lanes > 8 else most
        if isinstance(rows, Dim):
            return Tile(most, vectors, width)
        return Tile(-(-height // -(-height // most)) if most > 0 else 0, vectors, width)

    def cycles(tile: Tile) -> float:
        # Two multiplications and two loads a cycle, and a latency of four. Loads also take slots
        # from the multiplications, which matters on the Intel cores that have 512-bit vectors.
        loads, slot = tile.rows + tile.vectors, 0.25 if machine.lanes > 8 else 0.06
        step = max(tile.rows * tile.vectors / 2, loads / 2, 4) + slot * loads
        return step * height / tile.rows * -(-needed // tile.vectors)

    options = [tile(n) for n in range(1, min(needed, 4 if height > 2 else 8) + 1)]
    options = options if vectors is None else [tile(vectors)]
    return min((option for option in options if option.rows > 0), key=cycles)


class Rows:
    """Divides ``count`` rows among tiles of at most ``height`` rows."""

    def __init__(self, count: Size, height: int, overlap: bool = True) -> None:
        self.count, self.tiles = count, ceil_div(count, height)
        self.height = height if isinstance(count, Dim) else -(-count // int(self.tiles))
        missing = 0 if isinstance(count, Dim) else int(self.tiles) * self.height - count
        # If an overlap would waste much, the last tiles are one row lower instead.
        self._low = missing if missing * 100 > estimate(count) or not overlap else 0

    def visit(
        self, kernel: Kernel, first: Size, stop: Size, step: Callable[[Size, list[Size]], object]
    ) -> None:
        """Calls ``step`` with the number and the rows of each tile from ``first`` to ``stop``."""
        count, height, tall = self.count, self.height, self.tiles - self._low

        def full(n: Size) -> None:
            if isinstance(count, Dim):
                step(n, [kernel.pin(minimum(n * height + i, count - 1)) for i in range(height)])
            else:
                start = kernel.pin(minimum(n * height, count - height))
                step(n, [start + i for i in range(height)])

        kernel.loop(first, minimum(stop, tall), full)
        if self._low:
            kernel.loop(
                maximum(first, tall),
                stop,
                lambda n: step(n, [n * (height - 1) + tall + i for i in range(height - 1)]),
            )


class Depth(NamedTuple):
    """A loop of the reduction, with its stride in the broadcast and in the vector operand."""

    size: Size
    left: Size
    right: Size


def pieces_of(depth: Sequence[Depth]) -> int:
    """The equal parts of the outer loop, between which a float tile asks for the lines of a row.

    A core waits if it is asked for many lines at once.
    """
    if not depth or bounds(product(loop.size for loop in depth))[1] > _LONG_SUM:
        return 1
    unit = 2 * UNROLL if len(depth) == 1 else 1
    return next((n for n in (8, 6, 4, 3, 2) if depth[0].size % (n * unit) == 0), 1)


def rows_of_piece(piece: Size, pieces: int, rows: int) -> tuple[Size, Size]:
    """The range of a tile's rows whose lines ``piece`` asks for."""
    each = -(-rows // pieces)
    return minimum(piece * each, rows), minimum((piece + 1) * each, rows)


class Fetcher(Protocol):
    def issue(self, step: Size, steps: int) -> None:
        """Asks for the lines that go with ``steps`` steps along the depth, from ``step``."""


@dataclass(frozen=True)
class Prefetch:
    """Spreads the fetching of the next panel of weights over the steps that use this one."""

    memory: Memory
    start: Size
    #: Elements to fetch for each step along the depth, and elements in a cache line.
    rate: Size
    line: int

    def issue(self, step: Size, steps: int) -> None:
        lines = 2 if isinstance(self.rate, Dim) else -(-self.rate * steps // self.line)
        for n in range(lines):
            self.memory.prefetch(self.start + step * self.rate + n * self.line)


Step = Callable[[Size, Size, list[Vector]], list[Vector]]


def float_step(left: Memory, rows: Sequence[Size], right: Callable[[Size], list[Vector]]) -> Step:
    """One step of f32 sums, which are listed row by row. ``rows`` are offsets into ``left``."""

    def step(at_left: Size, at_right: Size, sums: list[Vector]) -> list[Vector]:
        vectors, previous = right(at_right), iter(sums)
        result = []
        for row in rows:
            element = left.load(row + at_left, vector.width_of(vectors[0]), stride=0)
            result += [vector.fma(element, x, next(previous)) for x in vectors]
        return result

    return step


def unrolling(length: Size, wanted: int = UNROLL) -> int:
    """The steps in one round of an innermost loop."""
    if isinstance(length, Dim) or length <= 0:
        return wanted
    whole = (n for n in (4, 3, 2, 5, 7) if length % n == 0 and n < 2 * wanted)
    return next(whole, min(length, wanted))


def accumulate(
    kernel: Kernel,
    depth: Sequence[Depth],
    sums: list[Vector],
    step: Step,
    *fetchers: Fetcher | None,
    tail: Step | None = None,
    unroll: int = UNROLL,
) -> list[Vector]:
    """Runs ``step`` over the nest ``depth``, and ``tail`` after each pass of its innermost loop."""
    *outer, inner = depth or [Depth(1, 0, 0)]
    unroll = unrolling(inner.size, unroll)

    def fold(count: Size, each: Size, sums: list[Vector], step: Fold) -> list[Vector]:
        if str(sums[0].type.element_type) != "f32" or bounds(count * each)[1] <= _LONG_SUM:
            return kernel.fold(0, count, sums, step)
        return kernel.sum(count, sums, step, max(PARTIAL_SUM // max(estimate(each), 1), 1))

    def nest(level: int, left: Size, right: Size, done: Size, sums: list[Vector]) -> list[Vector]:
        if level < len(outer):
            loop, each = outer[level], product(d.size for d in depth[level + 1 :])

            def inward(i: Size, sums: list[Vector]) -> list[Vector]:
                at = (left + i * loop.left, right + i * loop.right, done + i * each)
                return nest(level + 1, *at, sums)

            return fold(loop.size, each, sums, inward)

        def steps(first: Size, count: int, sums: list[Vector]) -> list[Vector]:
            for fetcher in filter(None, fetchers) if count == unroll else ():
                fetcher.issue(done + first, count)
            for n in range(count):
                sums = step(
                    left + (first + n) * inner.left, right + (first + n) * inner.right, sums
                )
            return sums

        blocks = inner.size // unroll
        sums = fold(blocks, unroll, sums, lambda i, s: steps(i * unroll, unroll, s))
        sums = kernel.fold(blocks * unroll, inner.size, sums, lambda i, s: steps(i, 1, s))
        return sums if tail is None else tail(left, right + inner.size * inner.right, sums)

    return nest(0, 0, 0, 0, sums)
