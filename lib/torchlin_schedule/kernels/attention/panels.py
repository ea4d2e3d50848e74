"""Attention for many queries, in one kernel.

The lanes of every vector are queries. So the softmax over the keys needs no work across lanes, and
keys and values are broadcast from wherever they lie. Only the queries and the results are
transposed, in registers. The keys pass in blocks, and a running maximum rescales the sums.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

from torchlin_ir.size import Size, ceil_div, minimum
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.arithmetic import bounded_exp
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.job import Epilogue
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

_Square = Callable[[Size, list[Size], Lanes], None]
#: Independent sums, so that none waits for the one before.
_CHAINS = 8


@dataclass(frozen=True)
class Panels:
    operands: Operands
    tile: Tile
    epilogue: Epilogue
    #: Whether blocks that the mask hides are passed over, and whether without reading them.
    skips: bool
    trusts: bool

    @property
    def block(self) -> int:
        return KEYS // self.tile.rows * self.tile.rows

    def task(self, kernel: Kernel) -> None:
        given, tile = self.operands, self.tile
        heads, length, features = given.queries.view.shape
        _, keys, outputs = given.values.view.shape
        head, panel = kernel.coordinates(kernel.task, [heads, tile.panels(length)])
        sizes = [size * tile.columns for size in (int(features), self.block, int(outputs), 2)]
        sizes += [self.block * int(size) for size in (outputs, features)]
        queries, scores, sums, state, values, widened = kernel.scratch(*sizes)
        lanes = tile.lanes(kernel, panel, length)
        zeros = [vector.splat(0, tile.width)] * tile.vectors
        if self.tile.panels(length) * tile.columns != length:  # Unused lanes must not be slow.
            kernel.loop(0, features, lambda row: self.tile.set_row(queries, row, zeros))
        self._squares(kernel, panel, features, partial(self._load_queries, kernel, head, queries))
        kernel.loop(0, outputs, lambda row: self.tile.set_row(sums, row, zeros))

        def block(number: Size, carried: list[Vector]) -> list[Vector]:
            first, peaks = number * self.block, carried[: tile.vectors]
            count = kernel.pin(minimum(keys - first, self.block))
            if not self.skips:
                return attend(first, count, carried)
            is_hidden = self._is_hidden(kernel, head, lanes, queries, peaks, first, count)
            return kernel.fold(is_hidden, 1, carried, lambda _, x: attend(first, count, x))

        def attend(first: Size, count: Size, carried: list[Vector]) -> list[Vector]:
            old_peaks, totals = carried[: tile.vectors], carried[tile.vectors :]
            self.tile.set_row(state, 0, old_peaks)
            if given.keys.element != "f32":
                kernel.loop(
                    0, count, partial(self._gather, kernel, given.keys, widened, head, first)
                )
            memories = queries, widened, scores, state
            score = partial(self._score, kernel, head, lanes, *memories, first, count)
            kernel.loop(0, ceil_div(count, tile.rows), score)
            peaks = self.tile.row(state, 0)
            shifts = list(map(shift_for, peaks))
            decays = [
                bounded_exp(vector.subtract(*pair)) for pair in zip(old_peaks, shifts, strict=True)
            ]
            self.tile.set_row(state, 1, decays)

            def power(row: Size, totals: list[Vector]) -> list[Vector]:
                pairs = zip(self.tile.row(scores, row), shifts, strict=True)
                powers = [bounded_exp(vector.subtract(*pair)) for pair in pairs]
                self.tile.set_row(scores, row, powers)
                # The values lie far apart, often in the same cache sets, so they are gathered.
                self._gather(kernel, given.values, values, head, first, row)
                for x in given.keys, given.values:
                    prefetch_row(kernel, x, head, first + self.block + row)
                return list(map(vector.add, totals, powers))

            totals = kernel.fold(0, count, list(map(vector.multiply, totals, decays)), power)
            rows = Rows(outputs, tile.rows, overlap=False)
            rows.visit(
                kernel,
                0,
                rows.tiles,
                lambda _, each: self._weigh(kernel, values, scores, sums, state, count, each),
            )
            return [*peaks, *totals]

        # The first block scales these totals to 0. With no keys they stay, and the result is 0.
        start = [vector.like(x, number) for number in (LOWEST, 1) for x in zeros]
        self.tile.set_row(
            state, 0, kernel.fold(0, ceil_div(keys, self.block), start, block)[tile.vectors :]
        )
        self._squares(
            kernel, panel, outputs, partial(self._store_results, kernel, head, sums, state)
        )

    def _gather(
        self, kernel: Kernel, x: Load, out: Memory, head: Size, first: Size, row: Size
    ) -> None:
        size, width = int(x.view.shape[2]), self.tile.width
        for lanes in (Lanes.at(start, size, width) for start in range(0, size, width)):
            out.store(row * size + lanes.start, fetch_f32(kernel, x, [head, first + row], lanes))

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
        self,
        kernel: Kernel,
        head: Size,
        lanes: list[Lanes],
        queries: Memory,
        widened: Memory,
        scores: Memory,
        state: Memory,
        first: Size,
        count: Size,
        number: Size,
    ) -> None:
        given, tile = self.operands, self.tile
        steps = [number * tile.rows + i for i in range(tile.rows)]
        keys = [kernel.pin(first + minimum(step, count - 1)) for step in steps]
        view, source = given.keys.view, kernel.memory(given.keys.buffer)
        depth = Depth(view.shape[2], view.stride(2), 1)
        offsets = [view.address([head, key, 0]) for key in keys]
        if given.keys.element != "f32":
            source, depth = widened, depth._replace(left=1)
            offsets = [(key - first) * depth.size for key in keys]
        step = float_step(source, list(map(kernel.pin, offsets)), partial(self.tile.row, queries))
        zeros = [vector.splat(0, tile.width)] * (tile.rows * tile.vectors)
        dots = iter(accumulate(kernel, [depth], zeros, step))
        peaks = self.tile.row(state, 0)
        for i, key in enumerate(keys):
            line = [
                kernel.evaluate(given.score, [head, key], x, {given.dot: next(dots)}) for x in lanes
            ]
            self.tile.set_row(scores, number * tile.rows + i, line)
            peaks = list(
                map(vector.at_least, peaks, line)
            )  # A NaN is passed over here, and shows in the sum.
        self.tile.set_row(state, 0, peaks)

    def _energy(self, kernel: Kernel, x: Load, head: Size, first: Size, count: Size) -> Vector:
        """In each lane, at least the sum of the squares in some rows of ``x``."""
        width, size = self.tile.width, x.view.shape[2]

        def each_row(row: Size, sums: list[Vector]) -> list[Vector]:
            for n, start in enumerate(range(0, int(size), width)):
                part = fetch_f32(kernel, x, [head, first + row], Lanes.at(start, size, width))
                sums[n % _CHAINS] = vector.fma(part, part, sums[n % _CHAINS])
            return sums

        sums = kernel.fold(0, count, [vector.splat(1, width)] * _CHAINS, each_row)
        return vector.shuffle(vector.across("arith.addf", reduce(vector.add, sums)), [0] * width)

    def _is_hidden(
        self,
        kernel: Kernel,
        head: Size,
        lanes: list[Lanes],
        queries: Memory,
        peaks: list[Vector],
        first: Size,
        count: Size,
    ) -> Size:
        """1 if this block of keys can add nothing to any query of the panel, and else 0."""
        given, width = self.operands, self.tile.width
        always = vector.splat(1, width, "i1")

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
                keys, values = (
                    self._energy(kernel, x, head, first, count) for x in (given.keys, given.values)
                )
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

    def _weigh(
        self,
        kernel: Kernel,
        values: Memory,
        scores: Memory,
        sums: Memory,
        state: Memory,
        count: Size,
        features: list[Size],
    ) -> None:
        step = float_step(values, features, partial(self.tile.row, scores))
        decays = self.tile.row(state, 1)
        start = [
            vector.multiply(*pair)
            for f in features
            for pair in zip(self.tile.row(sums, f), decays, strict=True)
        ]
        results = iter(
            accumulate(kernel, [Depth(count, self.operands.values.view.shape[2], 1)], start, step)
        )
        for feature in features:
            self.tile.set_row(sums, feature, list(itertools.islice(results, self.tile.vectors)))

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
        total = state.load(n * tile.width, tile.width)
        square = normalized([sums.load(x, tile.width) for x in places], total, self.operands.guard)
        # A row that repeats the last query comes first, so that the query's own lane is what stays.
        for row, x in reversed(list(zip(rows, vector.transposed(square), strict=True))):
            kernel.finish(self.epilogue, [head, row], lanes, x)
