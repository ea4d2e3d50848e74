"""The five products of attention's gradient in one kernel, which stores only a block of scores.

A task takes one head. For each block of keys and of queries, it computes the weights and their
slopes into scratch memory, and adds their products to the three gradients.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from torchlin_ir.size import Size, ceil_div, minimum
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Expr, Load
from torchlin_schedule.kernels.changing.turning import turn
from torchlin_schedule.kernels.dots.tile import (
    Depth,
    Rows,
    Tile,
    accumulate,
    choose_tile,
    float_step,
)
from torchlin_schedule.machine import Machine

_KEYS, _QUERIES = 128, 96
#: Of a row of scores. An odd number of lines spreads a column over the sets of the cache.
_PITCH = _KEYS + 16
MOST_FEATURES = 256


class Scores(NamedTuple):
    """``expr`` of the products ``dot``, over [head, query, key]."""

    #: As [head, query, feature] and [head, key, feature].
    queries: Load
    keys: Load
    expr: Expr
    dot: Expr


class Sum(NamedTuple):
    """Scores times ``factor``. Both tensors are [head, position, feature]."""

    factor: Load
    out: Load


def tile_for(machine: Machine, features: list[int]) -> Tile:
    """Its columns divide all ``features``, which are whole vectors."""
    vectors = math.gcd(machine.registers // 8, *(n // machine.lanes for n in features))
    return choose_tile(machine, 60, vectors * machine.lanes, vectors=vectors)


class _Block(NamedTuple):
    first: Size
    length: Size


def _each_block(kernel: Kernel, size: Size, most: int, step: Callable[[_Block], None]) -> None:
    def block(n: Size) -> None:
        is_whole = size % most == 0
        step(_Block(n * most, most if is_whole else kernel.pin(minimum(size - n * most, most))))

    kernel.loop(0, ceil_div(size, most), block)


@dataclass(frozen=True)
class AttentionGradient:
    tile: Tile
    weights: Scores
    slopes: Scores
    #: The node of the slopes' expression that stands for the weight.
    weight: Expr
    for_queries: Sum
    for_keys: Sum
    for_values: Sum

    def task(self, kernel: Kernel) -> None:
        head, (_, queries, _) = kernel.task, self.weights.queries.view.shape
        sums, both = (self.for_queries, self.for_keys, self.for_values), (self.weights, self.slopes)
        height = queries if isinstance(queries, int) and queries < 2 * _QUERIES else _QUERIES
        sizes = [_KEYS * x.view.shape[2] for x in (*(s.keys for s in both), sums[0].factor)]
        sizes += [height * max(int(x.factor.view.shape[2]) for x in sums[1:])]
        *turned, of_keys, of_queries, weights, slopes = kernel.scratch(
            *map(int, sizes), height * _PITCH, height * _PITCH
        )

        def with_keys(keys: _Block) -> None:
            def with_queries(rows: _Block) -> None:
                self._scores(kernel, head, self.weights, turned[0], rows, keys, weights, None)
                self._scores(kernel, head, self.slopes, turned[1], rows, keys, slopes, weights)
                self._add(
                    kernel, head, sums[0].out, rows, slopes, (_PITCH, 1), of_keys, keys.length
                )
                for each, scores in (sums[1], slopes), (sums[2], weights):
                    self._pack(kernel, head, each.factor, rows, of_queries)
                    self._add(
                        kernel, head, each.out, keys, scores, (1, _PITCH), of_queries, rows.length
                    )

            for scores, area in zip(both, turned, strict=True):
                self._turn(kernel, head, scores.keys, keys, area)
            self._pack(kernel, head, sums[0].factor, keys, of_keys)
            _each_block(kernel, queries, height, with_queries)

        for each in sums:
            kernel.loop(0, each.out.view.shape[1], partial(self._clear, kernel, head, each.out))
        _each_block(kernel, self.weights.keys.view.shape[1], _KEYS, with_keys)

    def _clear(self, kernel: Kernel, head: Size, out: Load, row: Size) -> None:
        width = self.tile.width
        for start in range(0, out.view.shape[2], width):
            kernel.write(out, [head, row], Lanes(start, width), vector.splat(0, width))

    def _turn(self, kernel: Kernel, head: Size, x: Load, keys: _Block, area: Memory) -> None:
        """As [panel, feature, key]. The last key fills its panel."""
        tile, features = self.tile, x.view.shape[2]

        def each(number: Size) -> None:
            rows = (minimum(number * tile.width + i, keys.length - 1) for i in range(tile.width))
            starts = [kernel.pin(x.view.address([head, keys.first + row, 0])) for row in rows]
            panel, n = number // tile.vectors, number % tile.vectors
            place = kernel.pin(panel * features * tile.columns + n * tile.width)
            turn(
                kernel,
                x.buffer,
                starts,
                x.view.stride(1),
                features,
                lambda k, y: area.store(place + k * tile.columns, y),
            )

        kernel.loop(0, tile.panels(keys.length) * tile.vectors, each)

    def _pack(self, kernel: Kernel, head: Size, x: Load, block: _Block, area: Memory) -> None:
        """As [panel, position, feature]."""
        tile = self.tile

        def each(row: Size) -> None:
            for n in range(x.view.shape[2] // tile.width):
                panel, part = divmod(n, tile.vectors)
                y = kernel.fetch(x, [head, block.first + row], Lanes(n * tile.width, tile.width))
                place = (panel * block.length + row) * tile.columns + part * tile.width
                area.store(place, vector.widen(y, x.element))

        kernel.loop(0, block.length, each)

    def _sums(
        self,
        kernel: Kernel,
        left: Memory,
        rows: list[Size],
        step: Size,
        area: Memory,
        panel: Size,
        depth: Size,
    ) -> list[Vector]:
        tile = self.tile
        right = partial(tile.row, area.after(panel * depth * tile.columns))
        zeros = [vector.splat(0, tile.width)] * (len(rows) * tile.vectors)
        return accumulate(kernel, [Depth(depth, step, 1)], zeros, float_step(left, rows, right))

    def _scores(
        self,
        kernel: Kernel,
        head: Size,
        given: Scores,
        turned: Memory,
        queries: _Block,
        keys: _Block,
        out: Memory,
        weights: Memory | None,
    ) -> None:
        tile, left, rows = self.tile, given.queries, Rows(queries.length, self.tile.rows)

        def each(rows: list[Size], panel: Size) -> None:
            offsets = [left.view.address([head, queries.first + row, 0]) for row in rows]
            memory, step = kernel.memory(left.buffer), left.view.stride(2)
            sums = self._sums(kernel, memory, offsets, step, turned, panel, left.view.shape[2])
            for n, x in enumerate(sums):
                row, start = (
                    rows[n // tile.vectors],
                    (panel * tile.vectors + n % tile.vectors) * tile.width,
                )
                active = None if keys.length % tile.columns == 0 else keys.length - start
                known = {given.dot: x}
                if weights is not None:
                    known[self.weight] = weights.load(row * _PITCH + start, tile.width)
                lanes = Lanes(keys.first + start, tile.width, active)
                score = kernel.evaluate(given.expr, [head, queries.first + row], lanes, known)
                out.store(row * _PITCH + start, score)

        panels = tile.panels(keys.length)
        rows.visit(
            kernel, 0, rows.tiles, lambda _, some: kernel.loop(0, panels, partial(each, some))
        )

    def _add(
        self,
        kernel: Kernel,
        head: Size,
        out: Load,
        block: _Block,
        scores: Memory,
        strides: tuple[int, int],
        packed: Memory,
        depth: Size,
    ) -> None:
        """``strides`` are those of ``scores`` along the rows of ``out``, and along the depth."""
        tile, rows = self.tile, Rows(block.length, self.tile.rows, overlap=False)

        def each(rows: list[Size], panel: Size) -> None:
            offsets = [row * strides[0] for row in rows]
            sums = self._sums(kernel, scores, offsets, strides[1], packed, panel, depth)
            places = [
                (
                    [head, block.first + row],
                    Lanes((panel * tile.vectors + n) * tile.width, tile.width),
                )
                for row in rows
                for n in range(tile.vectors)
            ]
            # All are read before any is written, since the last tile may repeat a row.
            sums = [
                vector.add(x, kernel.fetch(out, *at)) for x, at in zip(sums, places, strict=True)
            ]
            for x, at in zip(sums, places, strict=True):
                kernel.write(out, *at, x)

        panels = tile.panels(out.view.shape[2])
        rows.visit(
            kernel, 0, rows.tiles, lambda _, some: kernel.loop(0, panels, partial(each, some))
        )
