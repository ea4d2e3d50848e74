"""The kernels of a Winograd convolution."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

from torchlin_ir.size import Size, ceil_div, maximum, minimum, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Buffer, Load
from torchlin_schedule.graph.job import Epilogue
from torchlin_schedule.graph.layout import offset_along
from torchlin_schedule.graph.window import Windows
from torchlin_schedule.kernels.dots.tile import Depth, Prefetch, Rows, Tile, accumulate, float_step
from torchlin_schedule.kernels.dots.wishes import Wishes, lines_in
from torchlin_schedule.kernels.tasks import share
from torchlin_schedule.kernels.winograd.transforms import backward, down_columns, forward

#: Planes are this far from a multiple of the page size, so that they use different cache sets.
SKEW = 16
#: By the outputs of a tile: the cells of which every output's window holds at least one.
_WITNESSES = {2: (1,), 4: (2, 3)}
#: A tile is computed directly if its cells are, in the mean, this many times as large as a witness.
_MOST_CONTRAST = 24
#: The channels of a cell that are fetched ahead. The CPU follows a longer run by itself.
_MOST_FETCHED = 256
#: The tensors of an epilogue that are fetched ahead.
_MOST_STREAMS = 3
_Lines = Callable[[list[Size]], list[tuple[Buffer, Size]]]


@dataclass(frozen=True)
class Tiles:
    """The tiles of the input, in blocks. A block has a plane for each point, and then its flags."""

    windows: Windows
    #: For each slide that is transformed, the outputs in a tile.
    outputs: dict[int, int]
    grid: tuple[Size, ...]
    depth: int
    block: int
    #: For each channel, how much the weights make of its square.
    importance: Buffer

    @property
    def points(self) -> int:
        return math.prod(m + 2 for m in self.outputs.values())

    @property
    def plane(self) -> int:
        return -(-self.block * self.depth // SKEW) * SKEW + SKEW

    @property
    def block_size(self) -> int:
        return self.points * self.plane + -(-self.block // SKEW) * SKEW

    @property
    def channels(self) -> int:
        return int(self.windows.source.view.shape[self.windows.channels])

    def place(self, kernel: Kernel, number: Size) -> list[Size]:
        """Tiles that overlap follow each other, so that what they share is fetched once."""
        order = sorted(range(len(self.grid)), key=self.outputs.__contains__)
        found = kernel.coordinates(number, [self.grid[n] for n in order])
        return [found[order.index(n)] for n in range(len(order))]

    def count(self, block: Size) -> Size:
        return minimum(product(self.grid) - block * self.block, self.block)

    def cell(self, kernel: Kernel, n: int, position: Size, tap: Size) -> tuple[Size, Vector | None]:
        """The offset of a cell along slide ``n``, and its mask. Padding has the nearest cell's."""
        slide = self.windows.slides[n]
        index, mask = slide.source(position, tap), None
        if slide.tap_loop is not None or slide.before != 0:
            index, mask = kernel.inside(index, self.windows.size(slide))
        return offset_along(self.windows.source.view.axes[slide.axis], index), mask

    def transform(self, kernel: Kernel, number: Size, out: Memory, base: Size, row: Size) -> None:
        """Transforms one tile into ``row`` of the block at ``base``, and sets its flag."""
        windows, channels, width = self.windows, self.channels, kernel.machine.lanes
        source, at = kernel.memory(windows.source.buffer), self.place(kernel, number)
        lines = [
            [self.cell(kernel, n, at[n] * m, tap) for tap in range(m + 2)]
            for n, m in self.outputs.items()
        ]
        others = [n for n in range(len(at)) if n not in self.outputs]
        counts = [windows.slides[n].taps for n in others]
        witnesses = list(itertools.product(*(_WITNESSES[m] for m in self.outputs.values())))
        first = kernel.pin(base + row * self.depth)

        def tap(taps: Size, energies: list[Vector]) -> list[Vector]:
            pairs = zip(others, kernel.coordinates(taps, counts), strict=True)
            where = [self.cell(kernel, n, at[n], t) for n, t in pairs]
            origin = kernel.pin(sum((x for x, _ in where), start=windows.source.view.offset))

            def kept(x: Vector) -> Vector:
                return reduce(kernel.keep, (mask for _, mask in where), x)

            def step(n: Size, energies: list[Vector]) -> list[Vector]:
                lanes = Lanes.at(n * width, channels, width)
                squares: dict[object, Vector] = {}

                def spectrum(cell: tuple[int, ...], offset: Size) -> list[Vector]:
                    if len(cell) == len(lines):
                        x = source.load(offset, lanes.width)
                        key = cell if cell in witnesses else cell[-1] % 2  # The rest in two sums.
                        old = squares.get(key)
                        squares[key] = (
                            vector.multiply(x, x) if old is None else vector.fma(x, x, old)
                        )
                        return [x]
                    parts = [
                        [kernel.keep(x, mask) for x in spectrum((*cell, i), offset + step)]
                        for i, (step, mask) in enumerate(lines[len(cell)])
                    ]
                    return down_columns(forward, parts)

                for point, x in enumerate(spectrum((), origin + lanes.start)):
                    out.store(first + taps * channels + lanes.start + point * self.plane, kept(x))
                weight = kernel.memory(self.importance).load(lanes.start, lanes.width)
                each = [vector.add(squares[0], squares[1]), *(squares[cell] for cell in witnesses)]
                return [vector.fma(kept(x), weight, e) for x, e in zip(each, energies, strict=True)]

            return kernel.fold(0, ceil_div(channels, width), energies, step)

        def clear(n: Size) -> None:
            out.store(first + n // self.depth * self.plane + n % self.depth, vector.splat(0, 1))

        zeros = [vector.splat(0, min(width, channels))] * (1 + len(witnesses))
        energies = kernel.fold(0, math.prod(counts) * windows.has_cells, zeros, tap)
        kernel.loop(0, self.points * self.depth * (1 - windows.has_cells), clear)
        total = vector.across("arith.addf", reduce(vector.add, energies))
        least = reduce(vector.at_most, (vector.across("arith.addf", x) for x in energies[1:]))
        # Over 0 unless the tile is safe. An infinity gives NaN here, which counts as over.
        excess = vector.fma(least, -self.points * _MOST_CONTRAST**2, total)
        out.store(base + self.points * self.plane + row, vector.fma(total, 0.0, excess))


@dataclass(frozen=True)
class InputsOnly:
    tiles: Tiles
    out: Buffer
    tasks: Size

    def task(self, kernel: Kernel) -> None:
        tiles, out = self.tiles, kernel.memory(self.out)

        def step(n: Size) -> None:
            tiles.transform(kernel, n, out, n // tiles.block * tiles.block_size, n % tiles.block)

        kernel.loop(*share(kernel, product(tiles.grid), self.tasks), step)


@dataclass(frozen=True)
class Products:
    """Without ``inputs``, a task transforms a block itself, and takes it through all panels."""

    tiles: Tiles
    tile: Tile
    inputs: Buffer | None
    #: As [panel, point, depth, column], and untransformed as [panel, tap, channel, column].
    weights: Buffer
    taps: Buffer
    #: Over [each slide's output..., filter].
    epilogue: Epilogue
    #: Whether the tensors are too large to be in the cache.
    fetches: bool

    @property
    def plane(self) -> int:
        return self.tiles.block * self.tile.columns + SKEW

    @property
    def filters(self) -> int:
        return int(self.epilogue.out.view.shape[-1])

    def task(self, kernel: Kernel) -> None:
        tiles, panels = self.tiles, self.tile.panels(self.filters)
        results = math.prod(tiles.outputs.values()) * self.tile.columns
        sizes = tiles.points * self.plane, results, self.wishes.room
        if self.inputs is not None:
            counts = [ceil_div(product(tiles.grid), tiles.block), panels]
            block, panel = kernel.coordinates(kernel.task, counts)
            inputs, base = kernel.memory(self.inputs), block * tiles.block_size
            self._panel(kernel, inputs, base, kernel.scratch(*sizes), block, panel)
            return
        inputs, *areas = kernel.scratch(tiles.block_size, *sizes)
        block, first = kernel.task, kernel.task * tiles.block
        kernel.loop(
            0, tiles.count(block), lambda n: tiles.transform(kernel, first + n, inputs, 0, n)
        )

        def in_turn(n: Size) -> None:
            """Every other block goes backward, and starts with weights that are still cached."""
            number = kernel.pin(maximum(n + block % 2 * (panels - 1 - 2 * n), 0))
            self._panel(kernel, inputs, 0, areas, block, minimum(number, panels - 1))

        kernel.loop(0, panels, in_turn)

    def _panel(
        self,
        kernel: Kernel,
        inputs: Memory,
        base: Size,
        areas: list[Memory],
        block: Size,
        panel: Size,
    ) -> None:
        tiles, tile, weights = self.tiles, self.tile, kernel.memory(self.weights)
        rows, size, count = (
            Rows(tiles.block, tile.rows),
            tiles.depth * tile.columns,
            tiles.count(block),
        )
        products, results, listed = areas
        rate, depth = -(-tile.columns // int(rows.tiles)), [Depth(tiles.depth, 1, tile.columns)]
        if (wishes := self.wishes).count:
            self._look_ahead(kernel, block, panel, listed)

        def multiply(point: Size, turn: Size, each: list[Size]) -> None:
            first = (panel * tiles.points + point) * size
            offsets = [base + point * tiles.plane + row * tiles.depth for row in each]
            step = float_step(inputs, offsets, lambda at: tile.vectors_at(weights, first + at))
            ahead = Prefetch(weights, first + max(size, 4096) + turn * tiles.depth * rate, rate, 16)
            wished = wishes.during(listed, point * rows.tiles + turn) if wishes.count else None
            zeros = [vector.splat(0, tile.width)] * (len(each) * tile.vectors)
            sums = iter(accumulate(kernel, depth, zeros, step, ahead, wished))
            for row, n in itertools.product(each, range(tile.vectors)):
                products.store(point * self.plane + row * tile.columns + n * tile.width, next(sums))

        def finish(row: Size) -> None:
            at = tiles.place(kernel, block * tiles.block + row)
            excess = inputs.load(base + tiles.points * tiles.plane + row, 1)
            kernel.when(
                vector.lane(vector.compare("ole", excess, vector.like(excess, 0))),
                partial(self._restore, kernel, products, row, results),
                partial(self._directly, kernel, at, panel, results),
            )
            self._store(kernel, at, panel, results)

        # The last block may be short. Its last tile then multiplies rows that nothing reads.
        used = rows.tiles
        if tiles.block % tile.rows == 0 and rows.height == tile.rows:
            used = ceil_div(count, tile.rows)
        elif count != tiles.block:
            used = minimum(ceil_div(count, max(rows.height - 1, 1)), rows.tiles)
        kernel.loop(
            0, tiles.points, lambda point: rows.visit(kernel, 0, used, partial(multiply, point))
        )
        kernel.loop(0, count, finish)

    @property
    def _output_lines(self) -> list[tuple[Load, int]]:
        """What the epilogue touches for one output of a panel."""
        streams, columns = self.epilogue.streams[:_MOST_STREAMS], self.tile.columns
        return [(x, start) for x in streams for start in lines_in(x, columns)] * self.fetches

    @property
    def _input_lines(self) -> range:
        """Those of one cell."""
        length = min(self.tiles.channels, _MOST_FETCHED) * (self.fetches and self.inputs is None)
        return lines_in(self.tiles.windows.source, length)

    @property
    def _new_cells(self) -> list[int]:
        """The cells of a tile along each slide that is transformed, but for the last tile's."""
        *outer, last = self.tiles.outputs.values()
        return [*(m + 2 for m in outer), last]

    @property
    def _tiles_ahead(self) -> int:
        """The tiles of the next block whose inputs one panel fetches."""
        return -(-self.tiles.block // int(self.tile.panels(self.filters)))

    @property
    def wishes(self) -> Wishes:
        tiles = self.tiles
        count = tiles.block * math.prod(tiles.outputs.values()) * len(self._output_lines)
        count += self._tiles_ahead * math.prod(self._new_cells) * len(self._input_lines)
        return Wishes(count, tiles.points * -(-tiles.block // self.tile.rows), tiles.depth)

    def _look_ahead(self, kernel: Kernel, block: Size, panel: Size, listed: Memory) -> None:
        """Lists the lines of this panel's outputs, and of a share of the next block's inputs.

        The transforms do too little arithmetic to hide the wait for either.
        """
        tiles, windows, wishes = self.tiles, self.tiles.windows, self.wishes
        column, view = kernel.pin(panel * self.tile.columns), windows.source.view

        def output(index: list[Size]) -> list[tuple[Buffer, Size]]:
            return [(x.buffer, x.view.address([*index, 0]) + column + n) for x, n in outputs]

        def cell(index: list[Size]) -> list[tuple[Buffer, Size]]:
            index[max(tiles.outputs)] += 2
            pairs = zip(windows.slides, index, strict=True)
            start = sum(offset_along(view.axes[s.axis], s.source(i, 0)) for s, i in pairs)
            return [(windows.source.buffer, view.offset + start + n) for n in self._input_lines]

        def note(first: Size, sizes: list[int], lines: _Lines, slot: int, n: Size) -> None:
            def nest(steps: list[Size], number: Size) -> None:
                if len(steps) < len(sizes):
                    size = sizes[len(steps)]
                    kernel.loop(0, size, lambda i: nest([*steps, i], number * size + i))
                    return
                places = lines(self._output(at, steps))
                for k, (buffer, offset) in enumerate(places):
                    here = slot + number * len(places) + k
                    wishes.note(listed, here, kernel.memory(buffer), offset)

            at = tiles.place(kernel, first + n)
            nest([], n)

        outputs, sizes = self._output_lines, list(tiles.outputs.values())
        wishes.begin(kernel, listed)
        kernel.loop(0, tiles.block, partial(note, block * tiles.block, sizes, output, 0))
        if self._input_lines:
            first = (block + 1) * tiles.block + panel * self._tiles_ahead
            slot = tiles.block * math.prod(sizes) * len(outputs)
            kernel.loop(0, self._tiles_ahead, partial(note, first, self._new_cells, cell, slot))

    def _restore(self, kernel: Kernel, products: Memory, row: Size, results: Memory) -> None:
        """Transforms one tile of one panel back."""
        tile, sizes = self.tile, list(self.tiles.outputs.values())

        def step(n: Size) -> None:
            def values(level: int, point: int) -> list[Vector]:
                if level == len(sizes):
                    first = point * self.plane + row * tile.columns
                    return [products.load(first + n * tile.width, tile.width)]
                count = sizes[level] + 2
                parts = [values(level + 1, point * count + i) for i in range(count)]
                return down_columns(backward, parts)

            for output, x in enumerate(values(0, 0)):
                results.store(output * tile.columns + n * tile.width, x)

        kernel.loop(0, tile.vectors, step)

    def _directly(self, kernel: Kernel, at: list[Size], panel: Size, results: Memory) -> None:
        """Computes one tile of one panel from its windows, two outputs at a time."""
        tiles, tile, slides = self.tiles, self.tile, self.tiles.windows.slides
        source, weights = kernel.memory(tiles.windows.source.buffer), kernel.memory(self.taps)
        counts, sizes = [slide.taps for slide in slides], list(tiles.outputs.values())

        def pair(number: Size) -> None:
            def tap(t: Size, sums: list[Vector]) -> list[Vector]:
                rows, masks, taps = [], [], kernel.coordinates(t, counts)
                for output in 2 * number, 2 * number + 1:
                    index = self._output(at, kernel.coordinates(output, sizes))
                    cells = [
                        tiles.cell(kernel, n, *x)
                        for n, x in enumerate(zip(index, taps, strict=True))
                    ]
                    rows.append(
                        kernel.pin(sum(x for x, _ in cells) + tiles.windows.source.view.offset)
                    )
                    masks.append([mask for _, mask in cells])
                first = (panel * math.prod(counts) + t) * tiles.channels * tile.columns

                def channel(c: Size, sums: list[Vector]) -> list[Vector]:
                    columns = tile.vectors_at(weights, first + c * tile.columns)
                    cells = [source.load(row + c, tile.width, stride=0) for row in rows]
                    cells = [
                        reduce(kernel.keep, each, x) for each, x in zip(masks, cells, strict=True)
                    ]
                    factors = itertools.product(cells, columns)
                    return [vector.fma(*xs, total) for xs, total in zip(factors, sums, strict=True)]

                return kernel.fold(0, tiles.channels, sums, channel)

            zeros = [vector.splat(0, tile.width)] * (2 * tile.vectors)
            for n, x in enumerate(kernel.fold(0, math.prod(counts), zeros, tap)):
                results.store(2 * number * tile.columns + n * tile.width, x)

        kernel.loop(0, math.prod(sizes) // 2, pair)

    def _output(self, at: list[Size], steps: list[Size]) -> list[Size]:
        index = list(at)
        for (slide, m), step in zip(self.tiles.outputs.items(), steps, strict=True):
            index[slide] = at[slide] * m + step
        return index

    def _store(self, kernel: Kernel, at: list[Size], panel: Size, results: Memory) -> None:
        """Takes the outputs of a tile that exist through the epilogue."""
        outputs, shape = list(self.tiles.outputs.items()), self.epilogue.out.view.shape
        lanes = self.tile.lanes(kernel, panel, self.filters)

        def nest(steps: list[Size], output: Size) -> None:
            if len(steps) == len(outputs):
                pairs = zip(lanes, self.tile.row(results, output), strict=True)
                kernel.finish_all(self.epilogue, [(self._output(at, steps), *x) for x in pairs])
                return
            slide, m = outputs[len(steps)]
            room = minimum(shape[slide] - at[slide] * m, m)
            kernel.loop(0, room, lambda i: nest([*steps, i], output * m + i))

        nest([], 0)
