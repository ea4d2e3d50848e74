"""Attention for fewer queries than a vector has lanes, as when a language model decodes.

Its time goes into reading the keys and values. So a task takes one block of them, for all queries
and all heads that share it, and leaves sums that are not normalized. A second kernel joins the
blocks. The division into blocks does not depend on the number of threads.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import partial, reduce

from torchlin_ir import emit
from torchlin_ir.size import Size, ceil_div, minimum
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.arithmetic import bounded_exp
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Load, views
from torchlin_schedule.graph.job import Epilogue
from torchlin_schedule.kernels.attention import hiding
from torchlin_schedule.kernels.attention.operands import (
    KEYS,
    LOWEST,
    Guard,
    Operands,
    fetch_f32,
    normalized,
    prefetch_block,
    shift_for,
)
from torchlin_schedule.kernels.dots.tile import Rows, Tile
from torchlin_schedule.kernels.tasks import share

#: In one task.
MOST_HEADS = 128
#: The vectors of one row that ``Joining`` holds in registers.
_JOINED_VECTORS = 8


def _totals(vectors: list[Vector]) -> Vector:
    """Lane ``n`` is the sum of the lanes of ``vectors[n]``. They are as many as their lanes."""
    width, bit = len(vectors), 1
    while len(vectors) > 1:
        masks = [[(n ^ flip) + width * bool(n & bit) for n in range(width)] for flip in (0, bit)]
        vectors = [
            vector.add(
                *(emit.value("vector.shuffle", a.type, a, b, mask=emit.i64s(m)) for m in masks)
            )
            for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
        bit *= 2
    return vectors[0]


def _everywhere(combiner: str, x: Vector) -> Vector:
    return vector.shuffle(vector.across(combiner, x), [0] * vector.width_of(x))


@dataclass(frozen=True)
class _Place:
    """The first head of a group, a query, and the keys of a block."""

    head: Size
    query: Size
    block: Size
    first: Size
    count: Size


@dataclass(frozen=True)
class Blocks:
    operands: Operands
    group: int
    tile: Tile
    #: [head, query, block, feature]. After the features: the largest score, and the sum of powers.
    parts: Load
    #: Whether a block that the mask hides is left unread.
    skips: bool

    def task(self, kernel: Kernel) -> None:
        (heads, length, _), keys = (
            self.operands.queries.view.shape,
            self.operands.keys.view.shape[1],
        )
        group, block = kernel.coordinates(kernel.task, [heads // self.group, ceil_div(keys, KEYS)])
        count = kernel.pin(minimum(keys - block * KEYS, KEYS))
        (scores,) = kernel.scratch(self.group * KEYS)

        def each_query(query: Size) -> None:
            at = _Place(group * self.group, query, block, block * KEYS, count)
            if self.skips:
                is_hidden = kernel.less(0, self._is_hidden(kernel, at))
                kernel.when(is_hidden, partial(self._leave_empty, kernel, at), partial(attend, at))
            else:
                attend(at)

        def attend(at: _Place) -> None:
            width = kernel.machine.lanes
            kernel.loop(
                0, ceil_div(count, width), lambda n: self._score(kernel, at, scores, n * width)
            )
            kernel.loop(0, self.group, partial(self._powers, kernel, at, scores))
            rows = Rows(self.group, self.tile.rows, overlap=False)
            rows.visit(kernel, 0, rows.tiles, lambda _, each: self._weigh(kernel, at, scores, each))

        kernel.loop(0, length, each_query)

    @property
    def _features(self) -> int:
        return int(self.operands.values.view.shape[2])

    def _write(self, kernel: Kernel, at: _Place, head: Size, start: Size, x: Vector) -> None:
        index = [at.head + head, at.query, at.block]
        kernel.write(self.parts, index, Lanes(start, vector.width_of(x)), x)

    def _is_hidden(self, kernel: Kernel, at: _Place) -> Size:
        """The very first key tells how high the row's scores reach, at least."""
        given, width = self.operands, kernel.machine.lanes
        bound = vector.splat(hiding.UNREAD, width)

        def each_head(head: Size, flags: list[Vector]) -> list[Vector]:
            index = [at.head + head, at.query]
            ends = hiding.extremes(kernel, given, index, Lanes(0, 1), vector.shuffle(bound, [0]))
            peak = vector.shuffle(vector.apply("arith.minimumf", *ends), [0] * width)

            def each_vector(n: Size, hidden: list[Vector]) -> list[Vector]:
                lanes = Lanes(at.first + n * width, width, at.count - n * width)
                ends = hiding.extremes(kernel, given, index, lanes, bound)
                return [hiding.both(hidden[0], hiding.are_weightless(kernel, ends, peak, lanes))]

            return kernel.fold(0, ceil_div(at.count, width), flags, each_vector)

        heads = self.group if any(view.varies(0) for view in views(given.score)) else 1
        (hidden,) = kernel.fold(0, heads, [vector.splat(1, width, "i1")], each_head)
        return hiding.as_count(kernel, hiding.as_flag(hidden))

    def _leave_empty(self, kernel: Kernel, at: _Place) -> None:
        def each_head(head: Size) -> None:
            for start, number in (self._features, LOWEST), (self._features + 1, 0):
                self._write(kernel, at, head, start, vector.splat(number, 1))
            for start in range(0, self._features, width := kernel.machine.lanes):
                lanes = Lanes.at(start, self._features, width)
                self._write(kernel, at, head, lanes.start, vector.splat(0, width))

        kernel.loop(0, self.group, each_head)

    def _dots(
        self, kernel: Kernel, at: _Place, head: Size, keys: list[Size], along: Lanes
    ) -> Vector:
        """The products of one query and a vector of keys."""
        queries, source, width = self.operands.queries, self.operands.keys, along.width
        depth, index = int(queries.view.shape[2]), [at.head + head, at.query]
        zeros = [vector.splat(0, width)] * width
        if not source.view.is_unit(2) and source.view.is_unit(1):
            turned = source.through(source.view.permuted([0, 2, 1]))

            def each_feature(n: Size, sums: list[Vector]) -> list[Vector]:
                q = vector.shuffle(kernel.fetch(queries, index, Lanes(n, 1)), [0] * width)
                return [
                    *sums[1:],
                    vector.fma(q, fetch_f32(kernel, turned, [at.head, n], along), sums[0]),
                ]

            return reduce(vector.add, kernel.fold(0, depth, zeros[:4], each_feature))
        sums = zeros
        for start in range(0, depth, width):
            lanes = Lanes(start, width, depth - start if start + width > depth else None)
            q = kernel.fetch(queries, index, lanes)
            rows = (fetch_f32(kernel, source, [at.head, key], lanes) for key in keys)
            sums = [vector.fma(q, row, total) for row, total in zip(rows, sums, strict=True)]
        return _totals(sums)

    def _score(self, kernel: Kernel, at: _Place, scores: Memory, start: Size) -> None:
        given, width = self.operands, kernel.machine.lanes
        along = Lanes(at.first + start, width, at.count - start)
        keys = [kernel.pin(at.first + minimum(start + n, at.count - 1)) for n in range(width)]
        steps = KEYS // width * self.group

        def each_head(head: Size) -> None:
            step = start // width * self.group + head
            prefetch_block(kernel, given.values, at.head, at.first, step, steps)
            dots = {given.dot: self._dots(kernel, at, head, keys, along)}
            x = kernel.evaluate(given.score, [at.head + head, at.query], along, dots)
            is_real = kernel.mask(width, at.count - start)
            scores.store(head * KEYS + start, vector.select(is_real, x, vector.like(x, LOWEST)))

        kernel.loop(0, self.group, each_head)

    def _powers(self, kernel: Kernel, at: _Place, scores: Memory, head: Size) -> None:
        width = kernel.machine.lanes

        def larger(n: Size, peak: list[Vector]) -> list[Vector]:
            """A NaN is passed over here, and shows in the sum."""
            return [vector.at_least(peak[0], scores.load(head * KEYS + n * width, width))]

        def power(n: Size, total: list[Vector]) -> list[Vector]:
            x = bounded_exp(vector.subtract(scores.load(head * KEYS + n * width, width), shift))
            scores.store(head * KEYS + n * width, x)
            return [vector.add(total[0], x)]

        vectors = ceil_div(at.count, width)
        (peaks,) = kernel.fold(0, vectors, [vector.splat(LOWEST, width)], larger)
        shift = shift_for(peak := _everywhere("arith.maximumf", peaks))
        (totals,) = kernel.fold(0, vectors, [vector.splat(0, width)], power)
        self._write(kernel, at, head, self._features, vector.shuffle(peak, [0]))
        self._write(kernel, at, head, self._features + 1, vector.across("arith.addf", totals))

    def _weigh(self, kernel: Kernel, at: _Place, scores: Memory, heads: list[Size]) -> None:
        given, tile = self.operands, self.tile
        panels = int(tile.panels(self._features))

        def each_panel(panel: Size) -> None:
            lanes = tile.lanes(kernel, panel, self._features)

            def each_key(n: Size, sums: list[Vector]) -> list[Vector]:
                step, steps = panel * KEYS + n, panels * KEYS
                prefetch_block(kernel, given.keys, at.head, at.first + KEYS, step, steps)
                row = [fetch_f32(kernel, given.values, [at.head, at.first + n], x) for x in lanes]
                weights = (scores.load(head * KEYS + n, tile.width, stride=0) for head in heads)
                pairs = zip(itertools.product(weights, row), sums, strict=True)
                return [vector.fma(*factors, total) for factors, total in pairs]

            zeros = [vector.splat(0, tile.width)] * (len(heads) * tile.vectors)
            sums = kernel.fold(0, at.count, zeros, each_key)
            for (head, x), total in zip(itertools.product(heads, lanes), sums, strict=True):
                self._write(kernel, at, head, x.start, total)

        kernel.loop(0, panels, each_panel)


@dataclass(frozen=True)
class Joining:
    """Weighs what ``Blocks`` has left for each block by that block's share of the softmax."""

    parts: Load
    guard: Guard
    epilogue: Epilogue
    tasks: Size

    def task(self, kernel: Kernel) -> None:
        heads, length, _ = self.epilogue.out.view.shape
        rows = share(kernel, heads * length, self.tasks)
        kernel.loop(*rows, lambda n: self._row(kernel, kernel.coordinates(n, [heads, length])))

    def _row(self, kernel: Kernel, index: list[Size]) -> None:
        blocks, width = self.parts.view.shape[2], kernel.machine.lanes
        features = int(self.parts.view.shape[3]) - 2

        def note(block: Size, n: int) -> Vector:
            x = kernel.fetch(self.parts, [*index, block], Lanes(features + n, 1))
            return vector.shuffle(x, [0] * width)

        def add_block(lanes: list[Lanes], block: Size, sums: list[Vector]) -> list[Vector]:
            weight = bounded_exp(vector.subtract(note(block, 0), shift))
            terms = [note(block, 1), *(kernel.fetch(self.parts, [*index, block], x) for x in lanes)]
            return [vector.fma(weight, x, total) for x, total in zip(terms, sums, strict=True)]

        lowest = [vector.splat(LOWEST, width)]
        (peak,) = kernel.fold(0, blocks, lowest, lambda n, x: [vector.at_least(x[0], note(n, 0))])
        shift, zero = shift_for(peak), vector.splat(0, width)
        has_keys = kernel.mask(width, blocks * width)  # With none, the result is 0.
        every = [Lanes.at(start, features, width) for start in range(0, features, width)]
        for first in range(0, len(every), _JOINED_VECTORS):
            lanes = every[first : first + _JOINED_VECTORS]
            start = [vector.select(has_keys, zero, vector.like(zero, 1)), *[zero] * len(lanes)]
            total, *sums = kernel.fold(0, blocks, start, partial(add_block, lanes))
            for x, result in zip(lanes, normalized(sums, total, self.guard), strict=True):
                kernel.finish(self.epilogue, index, x, result)
