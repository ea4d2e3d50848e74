"""Cuts M and N into register tiles, and K into blocks."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torchlin_ir.size import Dim, Size, bounds, ceil_div, maximum, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.layout import round_up
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.tensor import Lanes


@dataclass(frozen=True)
class RegisterTile:
    """MR rows by NR columns of accumulators: ``vectors`` vectors of ``width`` lanes in each row."""

    mr: int
    vectors: int
    width: int
    #: For weights that were packed for another CPU: how many vectors make one of that CPU's, and
    #: how many the registers hold in one pass along K, if not all.
    parts: int = 1
    per_pass: int | None = None

    @property
    def passes(self) -> list[slice]:
        """Lists the vectors of each pass along K."""
        step = self.per_pass or self.vectors
        return [slice(first, first + step) for first in range(0, self.vectors, step)]

    @property
    def nr(self) -> int:
        return self.vectors * self.width

    @property
    def packed_lanes(self) -> list[Lanes]:
        """Lists the vectors in a row of a packed panel."""
        return [Lanes(n * self.width, self.width) for n in range(self.vectors)]

    def panels(self, columns: Size) -> Size:
        """Counts the panels of NR columns that cover ``columns``."""
        return ceil_div(self.covered(columns), self.nr)

    def covered(self, columns: Size) -> Size:
        """Counts the lanes of the packed vectors that hold ``columns``."""
        unit = self.parts * self.width
        return columns if self.parts == 1 else ceil_div(columns, unit) * unit

    def lanes_at(self, first: Size, columns: Size) -> Lanes:
        """Gives the columns of the vector at packed lane ``first``. The last ones step back."""
        if self.parts == 1:
            return Lanes.at(first, columns, self.width)
        unit = self.parts * self.width
        return Lanes(Lanes.at(first // unit * unit, columns, unit).start + first % unit, self.width)

    def lanes(self, k: KernelBuilder, panel: Size, columns: Size) -> list[Lanes]:
        """Lists the columns of each vector of a panel."""
        each = (self.lanes_at(panel * self.nr + x.start, columns) for x in self.packed_lanes)
        return [Lanes(k.pin(x.start), x.width, x.active) for x in each]

    def column_numbers(self, columns: int) -> list[int]:
        """Lists the column in each lane of each panel: what ``lanes`` gives, for packing."""
        unit = self.parts * self.width
        firsts = range(0, int(self.panels(columns)) * self.nr, unit)
        return [min(first, columns - unit) + lane for first in firsts for lane in range(unit)]

    def __str__(self) -> str:
        passes = len(self.passes)
        return f"{self.mr}x{self.nr}" + f" in {passes} passes" * (passes > 1)


def one_per_line(each: Sequence[Lanes], element: str) -> Sequence[Lanes]:
    """Picks one of some neighbouring vectors for each cache line."""
    return each[:: max(per_line(element) // each[0].width, 1)]


def odd_lines(size: int, element: str) -> int:
    """Rounds up to an odd number of cache lines. Such a pitch spreads rows over all cache sets."""
    return (ceil_div(size, per_line(element)) | 1) * per_line(element)


class RowTile(NamedTuple):
    """The rows of one register tile. If M is dynamic, the last row stands in for those past it."""

    number: Size
    rows: list[Size]


class RowTiles:
    """Divides ``m`` rows evenly among tiles of at most ``mr``.

    The last tile may step back over rows that are done. Where ``overlap`` forbids that, or it would
    waste much, the last few tiles are one row lower instead.
    """

    def __init__(self, m: Size, mr: int, overlap: bool = True) -> None:
        self.m = m
        self.count = ceil_div(m, mr)
        self.height = mr
        self._lower = 0
        if isinstance(m, int):
            self.height = ceil_div(m, int(self.count))
            excess = int(self.count) * self.height - m
            self._lower = 0 if overlap and excess <= tuning.MOST_OVERLAP * m else excess

    def rows_of(self, k: KernelBuilder, tiles: Span) -> Span:
        """Gives the rows that ``tiles`` cover."""
        tall = self.count - self._lower
        start, stop = (
            n * self.height - (maximum(n - tall, 0) if self._lower else 0)
            for n in (tiles.start, tiles.stop)
        )
        if isinstance(self.m, int) and not self._lower:
            start = minimum(start, self.m - self.height)
        return Span(k.pin(start), k.pin(minimum(stop, self.m) - start))

    def each(self, k: KernelBuilder, tiles: Span | None = None) -> Iterator[RowTile]:
        """Loops over ``tiles``, by default all. Each height has a loop of its own."""
        tiles = Span(0, self.count) if tiles is None else tiles
        height = self.height
        tall = self.count - self._lower
        for n in k.range(tiles.start, minimum(tiles.stop, tall) if self._lower else tiles.stop):
            if isinstance(self.m, Dim):
                rows = [k.opaque(minimum(n * height + i, self.m - 1)) for i in range(height)]
            else:
                first = k.pin(minimum(n * height, self.m - height))
                rows = [first + i for i in range(height)]
            yield RowTile(n, rows)
        if self._lower:
            for n in k.range(maximum(tiles.start, tall), tiles.stop):
                yield RowTile(n, [n * (height - 1) + tall + i for i in range(height - 1)])


class KLoop(NamedTuple):
    """One loop along K, with its strides in A and in B. A convolution has several."""

    size: Size
    a: Size
    b: Size


def terms_of(loops: Iterable[KLoop]) -> Size:
    """Counts the steps of a nest of loops."""
    return product(loop.size for loop in loops)


def merged_loops(loops: Iterable[KLoop]) -> tuple[KLoop, ...]:
    """Gives the same nest in as few loops as the strides of both operands allow."""
    result: list[KLoop] = []
    for loop in loops:
        if result and (result[-1].a, result[-1].b) == (loop.size * loop.a, loop.size * loop.b):
            loop = loop._replace(size=result.pop().size * loop.size)
        result.append(loop)
    return tuple(result) or (KLoop(1, 0, 0),)


def dense_strides(sizes: Sequence[Size], unit: Size) -> list[Size]:
    """Gives the strides of loops over packed memory, in which a step takes ``unit`` elements."""
    return [product(sizes[n + 1 :]) * unit for n in range(len(sizes))]


class KStep(NamedTuple):
    """A place along K: its number among the steps, and its offsets in A and in B."""

    number: Size = 0
    a: Size = 0
    b: Size = 0

    def after(self, count: Size, loop: KLoop, inner: Size = 1) -> KStep:
        """Moves on by ``count`` turns of ``loop``, each of ``inner`` steps."""
        return KStep(self.number + count * inner, self.a + count * loop.a, self.b + count * loop.b)


@dataclass(frozen=True)
class KRange:
    """A stretch of K: a nest of loops, the outermost first, that begins at ``start``."""

    loops: tuple[KLoop, ...]
    start: KStep = KStep()  # noqa: RUF009

    @property
    def sizes(self) -> list[Size]:
        return [loop.size for loop in self.loops]

    @property
    def terms(self) -> Size:
        return terms_of(self.loops)

    def steps(self, k: KernelBuilder) -> Iterator[KStep]:
        """Loops over every step, with no unrolling."""
        for index in k.grid(self.sizes):
            step = self.start
            for level, (i, loop) in enumerate(zip(index, self.loops, strict=True)):
                step = step.after(i, loop, terms_of(self.loops[level + 1 :]))
            yield step

    def slice_count(self) -> int:
        """Chooses how many equal slices a tile cuts it into, to prefetch between them."""
        if bounds(self.terms)[1] > tuning.LONG_SUM:
            return 1
        unit = 2 * tuning.UNROLL if len(self.loops) == 1 else 1
        return next((n for n in tuning.K_SLICES if self.loops[0].size % (n * unit) == 0), 1)

    def slice(self, number: Size, count: int) -> KRange:
        """Gives one of ``count`` equal parts of the outer loop."""
        outer, *inner = self.loops
        size = outer.size // count
        start = self.start.after(number * size, outer, terms_of(inner))
        return KRange((outer._replace(size=size), *inner), start)


class KBlock(NamedTuple):
    """One block of K."""

    number: Size
    span: KRange


class KBlocks:
    """Cuts K into blocks of up to ``kc`` steps, or leaves it whole if ``kc`` is None.

    A block has ``turns`` turns of the loop at ``level``, with all the loops inside that one.
    """

    def __init__(self, loops: Sequence[KLoop], kc: int | None) -> None:
        self.loops = tuple(loops)
        self.kc = kc
        self.level = 0
        self.turns = 1
        self.counts: list[Size] = [1]
        if kc is None:
            return
        self.level = len(loops) - 1
        inner = 1
        while self.level and isinstance(size := loops[self.level].size, int) and inner * size <= kc:
            self.level -= 1
            inner *= size
        self.turns = kc // inner
        self.counts = [loop.size for loop in loops[: self.level]]
        self.counts.append(ceil_div(loops[self.level].size, self.turns))

    @property
    def count(self) -> Size:
        return product(self.counts)

    @property
    def inner_steps(self) -> int:
        """Counts the steps in one turn of the loop that is cut."""
        return math.prod(int(loop.size) for loop in self.loops[self.level + 1 :])

    def even_kc(self, unit: int = 1) -> int:
        """Gives the largest KC up to this one that cuts the loop into about equal parts.

        The innermost loop is cut at multiples of ``unit``.
        """
        size = self.loops[self.level].size
        turns = self.turns
        if isinstance(size, int):
            least = ceil_div(size, turns)
            count = next((n for n in range(least, 2 * least) if size % n == 0), least)
            turns = ceil_div(size, count)
        return round_up(turns, unit) if self.inner_steps == 1 else turns * self.inner_steps

    def block(self, k: KernelBuilder, number: Size) -> KBlock:
        if (self.count == 1 and isinstance(terms_of(self.loops), int)) or self.kc is None:
            return KBlock(0, KRange(self.loops))
        *outer, part = k.coordinates(number, self.counts)
        cut, *inner = self.loops[self.level :]
        turns = k.block(part, self.turns, cut.size)
        pairs = list(zip([*outer, turns.start], self.loops, strict=False))
        a = k.pin(sum(i * loop.a for i, loop in pairs))
        b = k.pin(sum(i * loop.b for i, loop in pairs))
        return KBlock(number, KRange((cut._replace(size=turns.size), *inner), KStep(0, a, b)))

    def each(self, k: KernelBuilder) -> Iterator[KBlock]:
        for number in k.range(self.count):
            yield self.block(k, number)
