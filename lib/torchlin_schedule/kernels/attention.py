"""Attention in one kernel, which never stores more than a block of the scores.

The lanes of every vector are queries. So the softmax over the keys needs no work across lanes, and
keys and values are broadcast from wherever they lie. Only the queries and the results are
transposed, in registers. The keys pass in blocks, and a running maximum rescales the sums.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from torchlin_ir.size import Size, ceil_div, minimum, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.arithmetic import bounded_exp
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Buffer, Expr, Load, regrouped
from torchlin_schedule.graph.job import Epilogue, Job, Packing
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.dots.tile import (
    Depth,
    Rows,
    Tile,
    accumulate,
    choose_tile,
    float_step,
)
from torchlin_schedule.machine import Machine

#: Which rows of the softmax are zeros, not NaN: none, those that are all -inf, or all of them.
Guard = Literal["none", "masked", "nan"]

_Square = Callable[[Size, list[Size], Lanes], None]
_KEYS = 64
#: Larger heads would not fit in scratch memory.
MOST_FEATURES = 256


@dataclass(frozen=True)
class Operands:
    """Views of [batch axes..., position, feature], and a score over [batch axes..., query, key]."""

    queries: Load
    keys: Load
    values: Load
    score: Expr
    #: The node of ``score`` that stands for the product of a query and a key.
    dot: Expr
    guard: Guard


class Attention(Job):
    def __init__(self, operands: Operands) -> None:
        *batch, length, _ = operands.queries.view.shape
        rank = len(batch)
        # With batch and heads, the heads go beside the features, where the next layer wants them.
        order = [0, rank, *range(1, rank), rank + 1] if rank > 1 else range(rank + 2)
        super().__init__([*batch, length, operands.values.view.shape[-1]], order, "f32")
        self.operands = operands
        #: The buffers that hold a session's state.
        self.state: set[Buffer] = set()

    def steps(self, machine: Machine, epilogue: Epilogue, packing: Packing) -> list[Step]:
        given, rank = self.operands, len(self.shape) - 2

        def flat(view: View) -> View:
            return view.grouped([range(rank), [rank], [rank + 1]])

        score = regrouped(given.score, lambda view: flat(view).permuted([0, 2, 1]))
        q, k, v = (x.through(flat(x.view)) for x in (given.queries, given.keys, given.values))
        batch, length, features = q.view.shape
        tile = choose_tile(machine, 60, length)
        body = _Panels(
            Operands(q, k, v, score, given.dot, given.guard), tile, epilogue.viewed(flat)
        )
        flops = 2 * product([batch, length, k.view.shape[1], features + v.view.shape[2]])
        tasks, fused = batch * tile.panels(length), [given.score, epilogue.expr]
        return [Step("attention", body, [epilogue.out], tasks, [f"fma {tile}"], fused, flops)]


@dataclass(frozen=True)
class _Panels:
    operands: Operands
    tile: Tile
    epilogue: Epilogue

    @property
    def block(self) -> int:
        return _KEYS // self.tile.rows * self.tile.rows

    def task(self, kernel: Kernel) -> None:
        given, tile = self.operands, self.tile
        heads, length, features = given.queries.view.shape
        _, keys, outputs = given.values.view.shape
        head, panel = kernel.coordinates(kernel.task, [heads, tile.panels(length)])
        sizes = [size * tile.columns for size in (int(features), self.block, int(outputs), 2)]
        queries, scores, sums, state, values = kernel.scratch(*sizes, self.block * int(outputs))
        lanes = tile.lanes(kernel, panel, length)
        zeros = [vector.splat(0, tile.width)] * tile.vectors
        starts = range(0, int(outputs), tile.width)
        if self.tile.panels(length) * tile.columns != length:  # Unused lanes must not be slow.
            kernel.loop(0, features, lambda row: self.tile.set_row(queries, row, zeros))
        self._squares(kernel, panel, features, partial(self._load_queries, kernel, head, queries))
        kernel.loop(0, outputs, lambda row: self.tile.set_row(sums, row, zeros))

        def block(number: Size, carried: list[Vector]) -> list[Vector]:
            old_peaks, totals = carried[: tile.vectors], carried[tile.vectors :]
            first = number * self.block
            count = kernel.pin(minimum(keys - first, self.block))
            self.tile.set_row(state, 0, old_peaks)
            score = partial(self._score, kernel, head, lanes, queries, scores, state, first, count)
            kernel.loop(0, ceil_div(count, tile.rows), score)
            peaks = self.tile.row(state, 0)
            lowest = vector.like(peaks[0], -float("inf"))
            shifts = [vector.select(vector.compare("oeq", x, lowest), zeros[0], x) for x in peaks]
            decays = [
                bounded_exp(vector.subtract(*pair)) for pair in zip(old_peaks, shifts, strict=True)
            ]
            self.tile.set_row(state, 1, decays)

            def power(row: Size, totals: list[Vector]) -> list[Vector]:
                pairs = zip(self.tile.row(scores, row), shifts, strict=True)
                powers = [bounded_exp(vector.subtract(*pair)) for pair in pairs]
                self.tile.set_row(scores, row, powers)
                # The values lie far apart, often in the same cache sets, so they are gathered.
                for x in (Lanes.at(start, outputs, tile.width) for start in starts):
                    values.store(
                        row * outputs + x.start, kernel.fetch(given.values, [head, first + row], x)
                    )
                self._prefetch(kernel, head, first + self.block + row)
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
        start = [vector.like(x, number) for number in (-float("inf"), 1) for x in zeros]
        self.tile.set_row(
            state, 0, kernel.fold(0, ceil_div(keys, self.block), start, block)[tile.vectors :]
        )
        self._squares(
            kernel, panel, outputs, partial(self._store_results, kernel, head, sums, state)
        )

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
        scores: Memory,
        state: Memory,
        first: Size,
        count: Size,
        number: Size,
    ) -> None:
        given, tile = self.operands, self.tile
        steps = [number * tile.rows + i for i in range(tile.rows)]
        keys = [kernel.pin(first + minimum(step, count - 1)) for step in steps]
        offsets = [kernel.pin(given.keys.view.address([head, key, 0])) for key in keys]
        step = float_step(
            kernel.memory(given.keys.buffer), offsets, partial(self.tile.row, queries)
        )
        depth = Depth(given.keys.view.shape[2], given.keys.view.stride(2), 1)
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

    def _prefetch(self, kernel: Kernel, head: Size, key: Size) -> None:
        for x in self.operands.keys, self.operands.values:
            for feature in range(0, int(x.view.shape[2]), 16) if x.view.is_unit(2) else ():
                kernel.memory(x.buffer).prefetch(x.view.address([head, key, feature]))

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
        tile, guard = self.tile, self.operands.guard
        total = state.load(n * tile.width, tile.width)
        zero, factor = (
            vector.like(total, 0),
            vector.apply("arith.divf", vector.like(total, 1), total),
        )
        square = []
        for i in range(tile.width):
            x = vector.multiply(
                sums.load((lanes.start + i) * tile.columns + n * tile.width, tile.width), factor
            )
            if guard != "none":
                x = vector.select(
                    vector.compare("oeq" if guard == "masked" else "ule", total, zero), zero, x
                )
            square.append(x)
        # A row that repeats the last query comes first, so that the query's own lane is what stays.
        for row, x in reversed(list(zip(rows, vector.transposed(square), strict=True))):
            kernel.finish(self.epilogue, [head, row], lanes, x)
