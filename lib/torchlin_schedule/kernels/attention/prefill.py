"""Flash attention for many queries.

The lanes of every vector are queries, so the softmax needs no work across lanes, and keys and
values are broadcast. Only the queries and the results are transposed, in registers.

    task: one head, and a few panels of NR queries
    for each block of keys:
        for each panel from which the mask does not hide the block:
            S = score(K Q^T);  peak = max(peak, S)
            P = exp(S - peak);  decay = exp(old peak - peak);  total = total * decay + sum(P)
            O^T = O^T * decay + V^T P
    result = epilogue(O / total)
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torchlin_ir.size import Dim, Size, ceil_div, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import BYTES
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.layout import Shape, estimate
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.kernels.attention import masking
from torchlin_schedule.kernels.attention.operands import (
    LOWEST,
    AttentionOperands,
    feature_squares,
    feature_vectors,
    is_usual,
    normalized,
    private_tensors,
    shift_for,
    softmax_exp,
    whole_vectors,
)
from torchlin_schedule.kernels.gemm.blocking import RegisterTile, RowTiles
from torchlin_schedule.kernels.gemm.matmul import matmul
from torchlin_schedule.kernels.gemm.prefetch import line_starts
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span, Var
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, add_all, at_least, fma, full, transpose, zeros

#: The peaks, the decays and the totals.
_STATE_ROWS = 3


def panels_per_task(machine: Machine, given: AttentionOperands, tile: RegisterTile) -> int:
    """Chooses how many panels of queries a task takes. They share each block of keys."""
    heads, length, features = map(estimate, given.queries.view.shape)
    rows = features + estimate(given.values.view.shape[2]) + _STATE_ROWS
    panel_bytes = BYTES[given.element] * tile.nr * rows
    most = min(max(machine.scratch // 2 // panel_bytes, 1), tuning.ATTENTION_MOST_PANELS)
    if isinstance(given.queries.view.shape[1], Dim):
        return min(most, tuning.ATTENTION_MOST_PANELS // 2)
    panels = ceil_div(length, tile.nr)
    tasks = max(ceil_div(panels, most), ceil_div(tuning.ATTENTION_TASKS, max(heads, 1)))
    return max(ceil_div(panels, tasks), 1)


class QueryPanel(NamedTuple):
    """NR queries of a head, and their scratch memory. Its last axis is always the queries."""

    head: Size
    number: Size
    queries: Tensor
    outputs: Tensor
    peaks: Tensor
    decays: Tensor
    totals: Tensor


class KeyBlock(NamedTuple):
    """Some keys, and the scratch memory for them, their values and their scores."""

    span: Span
    keys: Tensor
    values: Tensor
    scores: Tensor


@dataclass(frozen=True)
class Prefill(Fused):
    """Its score is over [head, key, query], and its epilogue over [head, query, feature]."""

    given: AttentionOperands
    tile: RegisterTile
    panels: int
    #: Whether blocks that the mask hides are skipped, and whether without reading them.
    skips: bool
    trusts: bool
    workspace: Load | None = field(default=None, kw_only=True)

    @property
    def block_keys(self) -> int:
        return tuning.ATTENTION_KEYS // self.tile.mr * self.tile.mr

    @property
    def grid(self) -> list[Size]:
        """Counts the tasks along the heads and along the queries."""
        heads, length, _ = self.given.queries.view.shape
        return [heads, ceil_div(self.tile.panels(length), self.panels)]

    @property
    def private_shapes(self) -> list[Shape]:
        """Lists the shapes of the panels' three tensors, and then of a block's."""
        tile = self.tile
        sizes = [x.view.shape[2] for x in (self.given.queries, self.given.values)]
        heights = [*(whole_vectors(size, tile.width) for size in sizes), _STATE_ROWS]
        of_panels: list[Shape] = [[self.panels, height, tile.nr] for height in heights]
        return of_panels + [[self.block_keys, size] for size in (*sizes, tile.nr)]

    def _full(self, number: float) -> Vector:
        return full(number, self.tile.width, self.given.element)

    def task(self, k: KernelBuilder) -> None:
        tile = self.tile
        length = self.given.queries.view.shape[1]
        key_count = self.given.keys.view.shape[1]
        head, group = k.coordinates(k.task, self.grid)
        panels = k.block(group, self.panels, tile.panels(length))
        private = private_tensors(k, self.workspace, self.given.element, self.private_shapes)
        areas, near = private[:3], private[3:]

        for panel in self._each_panel(k, head, panels, areas):
            self._start(k, panel)
        for span in k.blocks(key_count, self.block_keys):
            block = KeyBlock(span, *near)
            is_far = k.var(full(1, 1, "i1"))
            squared_norms = k.vars([zeros(1, self.given.element)] * 2)
            for panel in self._each_panel(k, head, panels, areas):
                lanes = tile.lanes(k, panel.number, length)
                with k.when(self._is_seen(k, panel, lanes, span, squared_norms)):
                    with k.when(is_far.value):
                        self._copy_block(k, head, block)
                        is_far.value = zeros(1, "i1")
                    self._score(k, panel, lanes, block)
                    self._exponentiate(k, panel, block)
                    self._add_values(k, panel, block)
        for panel in self._each_panel(k, head, panels, areas):
            self._finish(k, panel)

    def _each_panel(
        self, k: KernelBuilder, head: Size, panels: Span, areas: Sequence[Tensor]
    ) -> Iterator[QueryPanel]:
        for n in k.range(panels.size):
            queries, outputs, state = (area[n].in_register() for area in areas)
            queries = queries.part(0, self.given.queries.view.shape[2])
            outputs = outputs.part(0, self.given.values.view.shape[2])
            yield QueryPanel(head, panels.start + n, queries, outputs, state[0], state[1], state[2])

    def _squares(
        self, k: KernelBuilder, panel: QueryPanel, features: Size
    ) -> Iterator[tuple[Lanes, list[Size], Lanes]]:
        """Loops over squares to transpose: their lanes in the panel, queries, and features."""
        tile = self.tile
        length = self.given.queries.view.shape[1]
        left = ceil_div(length - panel.number * tile.nr, tile.width)
        for n in k.range(minimum(left, tile.vectors)):
            lanes = Lanes(n * tile.width, tile.width)
            first = k.pin(Lanes.at(panel.number * tile.nr + lanes.start, length, tile.width).start)
            queries = [first + i for i in range(tile.width)]
            if isinstance(length, Dim):
                queries = [minimum(query, length - 1) for query in queries]
            for some in feature_squares(k, features, tile.width):
                yield lanes, queries, some

    def _start(self, k: KernelBuilder, panel: QueryPanel) -> None:
        """Transposes the queries of a panel into scratch memory, and clears its sums."""
        tile = self.tile
        source = k.tensor(self.given.queries)[panel.head]
        length, features = source.shape
        with k.when(k.less(length, (panel.number + 1) * tile.nr)):  # Unused lanes must not be slow.
            for feature in k.range(features):
                panel.queries[feature].fill(tile.packed_lanes, self._full(0))
        for lanes, queries, some in self._squares(k, panel, features):
            for n, x in enumerate(transpose([source[query].load(some) for query in queries])):
                panel.queries[some.start + n].store(lanes, x)
        for feature in k.range(panel.outputs.shape[0]):
            panel.outputs[feature].fill(tile.packed_lanes, self._full(0))
        panel.peaks.fill(tile.packed_lanes, self._full(LOWEST))
        # The first block scales these to 0. With no keys they stay, and the result is 0.
        panel.totals.fill(tile.packed_lanes, self._full(1))

    def _copy_block(self, k: KernelBuilder, head: Size, block: KeyBlock) -> None:
        """Copies keys and values, which often lie in one cache set. The last key fills a tile."""
        span = block.span
        for row in k.range(ceil_div(span.size, self.tile.mr) * self.tile.mr):
            key = k.pin(span.start + minimum(row, span.size - 1))
            for x, near in (self.given.keys, block.keys), (self.given.values, block.values):
                for lanes in feature_vectors(k, near.shape[1], self.tile.width):
                    near[row].store(lanes, k.tensor(x)[head, key].load_widened(lanes))

    def _score(
        self, k: KernelBuilder, panel: QueryPanel, lanes: list[Lanes], block: KeyBlock
    ) -> None:
        """Computes S, and raises the peaks. The old ones wait in the place of the decays."""
        given = self.given
        tile = self.tile
        span = block.span
        packed = tile.packed_lanes
        panel.decays.store_all(packed, panel.peaks.load_all(packed))
        for number in k.range(ceil_div(span.size, tile.mr)):
            rows = [number * tile.mr + i for i in range(tile.mr)]
            for row in rows[:: self.panels]:  # The panels share out the next block.
                ahead = span.start + self.block_keys + row + panel.number % self.panels
                self._prefetch_key(k, panel.head, ahead)
            products = self._products(k, panel, block, rows)
            peaks = panel.peaks.load_all(packed)
            for row, dots in zip(rows, products, strict=True):
                index = [panel.head, span.start + minimum(row, span.size - 1)]
                pairs = zip(lanes, dots, strict=True)
                scores = [k.evaluate(given.score, index, x, {given.dot: dot}) for x, dot in pairs]
                block.scores[row].store_all(packed, scores)
                # A NaN is passed over here, and shows in the total.
                peaks = [at_least(peak, x) for peak, x in zip(peaks, scores, strict=True)]
            panel.peaks.store_all(packed, peaks)

    def _products(
        self, k: KernelBuilder, panel: QueryPanel, block: KeyBlock, rows: Sequence[Size]
    ) -> list[list[Vector]]:
        return matmul(k, block.keys, rows, panel.queries, self.tile.packed_lanes)

    def _prefetch_key(self, k: KernelBuilder, head: Size, key: Size) -> None:
        for x in self.given.keys, self.given.values:
            if x.view.is_unit(2) and is_usual(x.view.shape[2], 1):
                for feature in line_starts(x, int(x.view.shape[2])):
                    k.tensor(x)[head, key].prefetch(feature)

    def _exponentiate(self, k: KernelBuilder, panel: QueryPanel, block: KeyBlock) -> None:
        """Turns S into P, and updates the decays and the totals. Vectors go side by side."""
        width = self.tile.width * math.gcd(self.tile.vectors, tuning.SIDE_BY_SIDE)
        for n in k.range(self.tile.nr // width):
            lanes = Lanes(n * width, width)
            shift = shift_for(panel.peaks.load(lanes))
            decay = softmax_exp(panel.decays.load(lanes) - shift)
            total = self._powers(k, block, lanes, shift)
            panel.decays.store(lanes, decay)
            panel.totals.store(lanes, fma(panel.totals.load(lanes), decay, total))

    def _powers(self, k: KernelBuilder, block: KeyBlock, lanes: Lanes, shift: Vector) -> Vector:
        """Turns S into P, and gives each query's sum."""
        total = k.var(shift.like(0))
        for row in k.range(block.span.size):
            power = softmax_exp(block.scores[row].load(lanes) - shift)
            block.scores[row].store(lanes, power)
            total.value += power
        return total.value

    def _weighted_values(
        self, k: KernelBuilder, block: KeyBlock, features: Sequence[Size]
    ) -> list[list[Vector]]:
        powers = block.scores.part(0, block.span.size)
        return matmul(k, block.values.transposed(), features, powers, self.tile.packed_lanes)

    def _add_values(self, k: KernelBuilder, panel: QueryPanel, block: KeyBlock) -> None:
        """Rescales O, and adds the values, weighted by P."""
        packed = self.tile.packed_lanes
        for _, features in RowTiles(panel.outputs.shape[0], self.tile.mr, overlap=False).each(k):
            sums = self._weighted_values(k, block, features)
            decays = panel.decays.load_all(packed)
            # All are read before any is written, since the last tile may repeat a feature.
            sums = [
                list(map(fma, panel.outputs[feature].load_all(packed), decays, row))
                for feature, row in zip(features, sums, strict=True)
            ]
            for feature, row in zip(features, sums, strict=True):
                panel.outputs[feature].store_all(packed, row)

    def _finish(self, k: KernelBuilder, panel: QueryPanel) -> None:
        """Normalizes O, transposes it back, and takes it through the epilogue."""
        for lanes, queries, some in self._squares(k, panel, panel.outputs.shape[0]):
            sums = [panel.outputs[some.start + n].load(lanes) for n in range(lanes.width)]
            rows = transpose(normalized(sums, panel.totals.load(lanes), self.given.guard))
            # A row that repeats the last query comes first, so that the query's own lane stays.
            for query, x in reversed(list(zip(queries, rows, strict=True))):
                k.finish(self.epilogue, [panel.head, query], some, x)
        if self.given.statistics is not None:
            out = k.tensor(self.given.statistics)[panel.head]
            places = self.tile.lanes(k, panel.number, out.shape[1])
            for n, state in enumerate((panel.peaks, panel.totals)):
                # Vectors past the last query have stepped back, and hold nothing: they go first.
                out[n].store_all(places[::-1], state.load_all(self.tile.packed_lanes)[::-1])

    # Skipping hidden blocks

    def _is_seen(
        self,
        k: KernelBuilder,
        panel: QueryPanel,
        lanes: list[Lanes],
        keys: Span,
        squared_norms: Sequence[Var[Vector]],
    ) -> Vector | bool:
        """Tells whether a block of keys may add anything to any query of the panel."""
        if self.given.blocks is not None:
            stop = minimum((panel.number + 1) * self.tile.nr, self.given.queries.view.shape[1])
            queries = Span(lanes[0].start, stop - lanes[0].start)
            return masking.is_listed(k, self.given.blocks, panel.head, queries, keys)
        if not self.skips:
            return True
        width = self.tile.width
        peaks = panel.peaks.load_all(self.tile.packed_lanes)
        is_seen = k.var(full(1, 1, "i1"))
        # A look at one key rules most blocks out. The first always counts: it starts the totals.
        glance = self._hides(k, panel, lanes, keys.start, [self._full(0)] * len(lanes), peaks)
        with k.when(k.less(0, keys.start)), k.when(glance.all()):
            limits = [self._full(masking.UNREAD)] * len(lanes)
            hidden = k.var(full(1, width, "i1"))
            if not self.trusts:
                self._measure(k, panel.head, keys, squared_norms)
                of_keys, of_values = (x.value.broadcast(width) for x in squared_norms)
                limits = self._bounds_of_products(k, panel, of_keys)
                hidden.value = of_values < float("inf")
            for key in k.range(keys.start, keys.stop):
                hidden.value &= self._hides(k, panel, lanes, key, limits, peaks)
            is_seen.value = hidden.value.all() ^ 1
        return is_seen.value

    def _hides(
        self,
        k: KernelBuilder,
        panel: QueryPanel,
        lanes: list[Lanes],
        key: Size,
        limits: list[Vector],
        peaks: list[Vector],
    ) -> Vector:
        """Tells for each lane whether the mask hides ``key`` from it, in all vectors of a panel."""
        hidden = full(1, self.tile.width, "i1")
        for x, limit, peak in zip(lanes, limits, peaks, strict=True):
            hidden &= masking.are_hidden(k, self.given, [panel.head, key], x, limit, peak)
        return hidden

    def _measure(
        self, k: KernelBuilder, head: Size, keys: Span, squared_norms: Sequence[Var[Vector]]
    ) -> None:
        """Bounds the squared norms of a block's keys and values, unless a panel has done so."""
        width = self.tile.width
        with k.when(squared_norms[0].value.equals(0)):
            for x, result in zip((self.given.keys, self.given.values), squared_norms, strict=True):
                sums = k.vars([self._full(1)] * tuning.FMA_CHAINS)
                for key in k.range(keys.start, keys.stop):
                    for n, lanes in enumerate(feature_vectors(k, x.view.shape[2], width)):
                        part = k.tensor(x)[head, key].load_widened(lanes)
                        chain = sums[n % len(sums)]
                        chain.value = fma(part, part, chain.value)
                result.value = add_all(chain.value for chain in sums).sum()

    def _bounds_of_products(
        self, k: KernelBuilder, panel: QueryPanel, of_keys: Vector
    ) -> list[Vector]:
        """Bounds each query's products by Cauchy's inequality, with a margin for rounding."""
        return [(x * (of_keys * 2.0)).apply("math.sqrt") for x in self._squared_norms(k, panel)]

    def _squared_norms(self, k: KernelBuilder, panel: QueryPanel) -> list[Vector]:
        """Bounds the squared norm of each query."""
        norms = k.vars([self._full(1)] * self.tile.vectors)
        for feature in k.range(panel.queries.shape[0]):
            row = panel.queries[feature].load_all(self.tile.packed_lanes)
            for norm, x in zip(norms, row, strict=True):
                norm.value = fma(x, x, norm.value)
        return [norm.value for norm in norms]
