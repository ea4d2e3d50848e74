"""Attention for many queries, in one kernel.

The lanes of every vector are queries. So the softmax over the keys needs no work across lanes, and
keys and values are broadcast. Only the queries and the results are
transposed, in registers. The keys pass in blocks, and a running maximum rescales the sums.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from torchlin_ir.size import Dim, Size, ceil_div, minimum
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.arithmetic import bounded_exp
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.job import Epilogue
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.kernels.attention import hiding
from torchlin_schedule.kernels.attention.operands import (
    KEYS,
    LOWEST,
    Operands,
    fetch_f32,
    normalized,
    prefetch_row,
    shift_for,
)
from torchlin_schedule.kernels.dots.tile import Depth, Rows, Tile, accumulate, float_step
from torchlin_schedule.machine import Machine

_Square = Callable[[Size, list[Size], Lanes], None]
#: Independent sums, so that none waits for the one before.
_CHAINS = 8
#: The rows of a panel's state.
_PEAKS, _DECAYS, _TOTALS, _STATE_ROWS = range(4)
_MOST_TOGETHER, _ENOUGH_TASKS = 8, 24


def panels_together(machine: Machine, given: Operands, tile: Tile) -> int:
    """How many panels a task takes. They share the fetching of each block of keys."""
    heads, length, features = map(estimate, given.queries.view.shape)
    each = 4 * tile.columns * (features + int(given.values.view.shape[2]) + _STATE_ROWS)
    most, panels = (
        min(max(machine.scratch // 2 // each, 1), _MOST_TOGETHER),
        int(tile.panels(length)),
    )
    if isinstance(given.queries.view.shape[1], Dim):
        return min(most, _MOST_TOGETHER // 2)
    groups = max(-(-panels // most), -(-_ENOUGH_TASKS // max(heads, 1)))
    return max(-(-panels // groups), 1)


class _Panel(NamedTuple):
    """Some queries of a head, and their scratch memory."""

    head: Size
    number: Size
    queries: Memory
    sums: Memory
    state: Memory


class _Block(NamedTuple):
    """``length`` keys from ``first``, and their scratch memory."""

    first: Size
    length: Size
    keys: Memory
    values: Memory
    scores: Memory
    #: Two numbers, or 0 until they are needed.
    energies: Memory


@dataclass(frozen=True)
class Panels:
    operands: Operands
    tile: Tile
    epilogue: Epilogue
    #: Whether blocks that the mask hides are passed over, and whether without reading them.
    skips: bool
    trusts: bool
    together: int

    @property
    def block(self) -> int:
        return KEYS // self.tile.rows * self.tile.rows

    @property
    def groups(self) -> Size:
        return ceil_div(self.tile.panels(self.operands.queries.view.shape[1]), self.together)

    def task(self, kernel: Kernel) -> None:
        given, tile = self.operands, self.tile
        heads, length, features = given.queries.view.shape
        _, keys, outputs = given.values.view.shape
        head, group = kernel.coordinates(kernel.task, [heads, self.groups])
        sizes = [int(size) * tile.columns for size in (features, outputs, _STATE_ROWS)]
        shared = [self.block * int(size) for size in (tile.columns, features, outputs)]
        *areas, scores, near_keys, near_values, energies = kernel.scratch(
            *(self.together * size for size in sizes), *shared, 2
        )
        first_panel = kernel.pin(group * self.together)
        panels = kernel.pin(minimum(tile.panels(length) - first_panel, self.together))

        def own(n: Size) -> _Panel:
            parts = (area.after(n * size) for area, size in zip(areas, sizes, strict=True))
            return _Panel(head, first_panel + n, *parts)

        def block(number: Size) -> None:
            first = kernel.pin(number * self.block)
            count = kernel.pin(minimum(keys - first, self.block))
            near = _Block(first, count, near_keys, near_values, scores, energies)
            energies.store(0, vector.splat(0, 1))

            def attend(n: Size, is_near: list[Vector]) -> list[Vector]:
                panel = own(n)
                lanes = tile.lanes(kernel, panel.number, length)

                def work(_: Size, __: list[Vector]) -> list[Vector]:
                    has = kernel.as_index(is_near[0])
                    kernel.when(kernel.less(has, 1), partial(self._gather, kernel, head, near))
                    self._attend(kernel, panel, lanes, near)
                    return [vector.splat(1, 1, "i32")]

                if not self.skips:
                    return work(0, [])
                is_hidden = self._is_hidden(kernel, panel, lanes, near)
                return kernel.fold(is_hidden, 1, is_near, work)

            kernel.fold(0, panels, [vector.splat(0, 1, "i32")], attend)

        def finish(panel: _Panel) -> None:
            store = partial(self._store_results, kernel, head, panel.sums, panel.state)
            self._squares(kernel, panel.number, outputs, store)

        kernel.loop(0, panels, lambda n: self._start(kernel, own(n)))
        kernel.loop(0, ceil_div(keys, self.block), block)
        kernel.loop(0, panels, lambda n: finish(own(n)))

    def _start(self, kernel: Kernel, panel: _Panel) -> None:
        tile, (_, length, features) = self.tile, self.operands.queries.view.shape
        zeros = [vector.splat(0, tile.width)] * tile.vectors
        kernel.when(  # Unused lanes must not be slow.
            kernel.less(length, (panel.number + 1) * tile.columns),
            lambda: kernel.loop(0, features, lambda row: tile.set_row(panel.queries, row, zeros)),
        )
        fill = partial(self._load_queries, kernel, panel.head, panel.queries)
        self._squares(kernel, panel.number, features, fill)
        outputs = self.operands.values.view.shape[2]
        kernel.loop(0, outputs, lambda row: tile.set_row(panel.sums, row, zeros))
        # The first block scales these totals to 0. With no keys they stay, and the result is 0.
        for row, number in (_PEAKS, LOWEST), (_TOTALS, 1):
            tile.set_row(panel.state, row, [vector.like(x, number) for x in zeros])

    def _gather(self, kernel: Kernel, head: Size, block: _Block) -> None:
        """Keys and values lie far apart, often in one cache set. The last key fills a tile."""
        given, width = self.operands, self.tile.width

        def copy(row: Size) -> None:
            key = kernel.pin(block.first + minimum(row, block.length - 1))
            for x, out in (given.keys, block.keys), (given.values, block.values):
                size = int(x.view.shape[2])
                for lanes in (Lanes.at(start, size, width) for start in range(0, size, width)):
                    out.store(row * size + lanes.start, fetch_f32(kernel, x, [head, key], lanes))

        kernel.loop(0, ceil_div(block.length, self.tile.rows) * self.tile.rows, copy)

    def _attend(self, kernel: Kernel, panel: _Panel, lanes: list[Lanes], block: _Block) -> None:
        tile, state = self.tile, panel.state
        tile.set_row(state, _DECAYS, tile.row(state, _PEAKS))
        score = partial(self._score, kernel, panel, lanes, block)
        kernel.loop(0, ceil_div(block.length, tile.rows), score)

        def powers(n: Size) -> None:
            peak, old_peak, total = (
                state.load(row * tile.columns + n * tile.width, tile.width)
                for row in (_PEAKS, _DECAYS, _TOTALS)
            )
            shift = shift_for(peak)
            decay = bounded_exp(vector.subtract(old_peak, shift))

            def power(row: Size, totals: list[Vector]) -> list[Vector]:
                place = row * tile.columns + n * tile.width
                x = bounded_exp(vector.subtract(block.scores.load(place, tile.width), shift))
                block.scores.store(place, x)
                return [vector.add(totals[0], x)]

            (total,) = kernel.fold(0, block.length, [vector.multiply(total, decay)], power)
            for row, x in (_DECAYS, decay), (_TOTALS, total):
                state.store(row * tile.columns + n * tile.width, x)

        kernel.loop(0, tile.vectors, powers)
        rows = Rows(self.operands.values.view.shape[2], tile.rows, overlap=False)
        rows.visit(kernel, 0, rows.tiles, lambda _, each: self._weigh(kernel, panel, block, each))

    def _squares(self, kernel: Kernel, panel: Size, features: Size, step: _Square) -> None:
        """Calls ``step`` for each square of queries by features, with its vector and queries."""
        tile, length = self.tile, self.operands.queries.view.shape[1]

        def each_vector(n: Size) -> None:
            first = kernel.pin(
                Lanes.at((panel * tile.vectors + n) * tile.width, length, tile.width).start
            )
            rows = [
                first + i if isinstance(length, int) else minimum(first + i, length - 1)
                for i in range(tile.width)
            ]
            kernel.loop(
                0,
                ceil_div(features, tile.width),
                lambda f: step(n, rows, Lanes.at(f * tile.width, features, tile.width)),
            )

        left = ceil_div(length - panel * tile.columns, tile.width)
        kernel.loop(0, minimum(left, tile.vectors), each_vector)

    def _load_queries(
        self, kernel: Kernel, head: Size, out: Memory, n: Size, rows: list[Size], lanes: Lanes
    ) -> None:
        square = [kernel.fetch(self.operands.queries, [head, row], lanes) for row in rows]
        for i, x in enumerate(vector.transposed(square)):
            out.store((lanes.start + i) * self.tile.columns + n * self.tile.width, x)

    def _score(
        self, kernel: Kernel, panel: _Panel, lanes: list[Lanes], block: _Block, number: Size
    ) -> None:
        given, tile, size = self.operands, self.tile, self.operands.keys.view.shape[2]
        rows = [number * tile.rows + i for i in range(tile.rows)]
        step = float_step(
            block.keys, [row * size for row in rows], partial(tile.row, panel.queries)
        )
        for n in range(0, tile.rows, self.together):  # The panels share out the next block.
            ahead = block.first + self.block + rows[n] + panel.number % self.together
            for x in given.keys, given.values:
                prefetch_row(kernel, x, panel.head, ahead)
        zeros = [vector.splat(0, tile.width)] * (tile.rows * tile.vectors)
        dots = iter(accumulate(kernel, [Depth(size, 1, 1)], zeros, step))
        peaks = tile.row(panel.state, _PEAKS)
        for row in rows:
            at = [panel.head, block.first + minimum(row, block.length - 1)]
            line = [kernel.evaluate(given.score, at, x, {given.dot: next(dots)}) for x in lanes]
            tile.set_row(block.scores, row, line)
            # A NaN is passed over here, and shows in the sum.
            peaks = list(map(vector.at_least, peaks, line))
        tile.set_row(panel.state, _PEAKS, peaks)

    def _energy(self, kernel: Kernel, x: Load, head: Size, first: Size, count: Size) -> Vector:
        """More than the sum of the squares in some rows of ``x``, as a vector of one."""
        width, size = self.tile.width, x.view.shape[2]

        def each_row(row: Size, sums: list[Vector]) -> list[Vector]:
            for n, start in enumerate(range(0, int(size), width)):
                part = fetch_f32(kernel, x, [head, first + row], Lanes.at(start, size, width))
                sums[n % _CHAINS] = vector.fma(part, part, sums[n % _CHAINS])
            return sums

        sums = kernel.fold(0, count, [vector.splat(1, width)] * _CHAINS, each_row)
        return vector.across("arith.addf", reduce(vector.add, sums))

    def _energies(self, kernel: Kernel, head: Size, block: _Block) -> list[Vector]:
        """Of the block's keys and its values. The first panel that asks computes them."""
        given, notes = self.operands, block.energies

        def compute() -> None:
            for n, x in enumerate((given.keys, given.values)):
                notes.store(n, self._energy(kernel, x, head, block.first, block.length))

        known = notes.load(0, 1)
        kernel.when(vector.lane(vector.compare("oeq", known, vector.like(known, 0))), compute)
        return [notes.load(n, self.tile.width, stride=0) for n in range(2)]

    def _is_hidden(self, kernel: Kernel, panel: _Panel, lanes: list[Lanes], block: _Block) -> Size:
        """1 if this block of keys can add nothing to any query of the panel, and else 0."""
        given, width = self.operands, self.tile.width
        head, queries, first, count = panel.head, panel.queries, block.first, block.length
        always, peaks = vector.splat(1, width, "i1"), self.tile.row(panel.state, _PEAKS)

        def hides(limits: list[Vector], row: Size, hidden: list[Vector]) -> list[Vector]:
            for x, limit, peak in zip(lanes, limits, peaks, strict=True):
                ends = hiding.extremes(kernel, given, [head, first + row], x, limit)
                hidden = [hiding.both(hidden[0], hiding.are_weightless(kernel, ends, peak, x))]
            return hidden

        def add_squares(feature: Size, sums: list[Vector]) -> list[Vector]:
            pairs = zip(self.tile.row(queries, feature), sums, strict=True)
            return [vector.fma(x, x, total) for x, total in pairs]

        def prove(_: Size, __: list[Vector]) -> list[Vector]:
            limits, are_finite = [vector.splat(hiding.UNREAD, width)] * len(lanes), always
            if not self.trusts:  # By Cauchy's inequality, with a margin for rounding.
                keys, values = self._energies(kernel, head, block)
                ones = [vector.splat(1, width)] * len(lanes)
                norms = kernel.fold(0, given.queries.view.shape[2], ones, add_squares)
                keys = vector.multiply(keys, 2.0)
                limits = [vector.apply("math.sqrt", vector.multiply(x, keys)) for x in norms]
                are_finite = vector.compare("olt", values, vector.like(values, float("inf")))
            return [hiding.as_flag(*kernel.fold(0, count, [are_finite], partial(hides, limits)))]

        # A look at one key rules most blocks out. The first always counts: it starts the totals.
        glance = hiding.as_flag(*hides([vector.splat(0, width)] * len(lanes), 0, [always]))
        may_be = minimum(hiding.as_count(kernel, glance), first)
        return hiding.as_count(kernel, *kernel.fold(0, may_be, [vector.like(glance, 0)], prove))

    def _weigh(self, kernel: Kernel, panel: _Panel, block: _Block, features: list[Size]) -> None:
        tile, decays = self.tile, self.tile.row(panel.state, _DECAYS)
        step = float_step(block.values, features, partial(tile.row, block.scores))
        start = [
            vector.multiply(*pair)
            for f in features
            for pair in zip(tile.row(panel.sums, f), decays, strict=True)
        ]
        depth = Depth(block.length, self.operands.values.view.shape[2], 1)
        results = iter(accumulate(kernel, [depth], start, step))
        for feature in features:
            tile.set_row(panel.sums, feature, list(itertools.islice(results, tile.vectors)))

    def _store_results(
        self,
        kernel: Kernel,
        head: Size,
        sums: Memory,
        state: Memory,
        n: Size,
        rows: list[Size],
        lanes: Lanes,
    ) -> None:
        tile = self.tile
        places = ((lanes.start + i) * tile.columns + n * tile.width for i in range(tile.width))
        total = state.load(_TOTALS * tile.columns + n * tile.width, tile.width)
        square = normalized([sums.load(x, tile.width) for x in places], total, self.operands.guard)
        # A row that repeats the last query comes first, so that the query's own lane is what stays.
        for row, x in reversed(list(zip(rows, vector.transposed(square), strict=True))):
            kernel.finish(self.epilogue, [head, row], lanes, x)
