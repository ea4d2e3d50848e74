"""The backward pass of flash attention: five products, with only a block of the scores stored.

task: one head, and every n-th block of its keys
for each of those blocks:
    for each block of queries:
        P = exp(score(Q K^T) - log of the row's total)
        unless P is all zeros:
            dS = P * slope(dO V^T)
            dQ += dS K;  dK += dS^T Q;  dV += P^T dO
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from torchlin_ir.size import Size, ceil_div, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, Load, views
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import Shape, estimate, round_up
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.attention.operands import (
    feature_squares,
    feature_vectors,
    private_tensors,
    softmax_exp,
    whole_vectors,
    workspace_for,
)
from torchlin_schedule.kernels.gemm.blocking import RegisterTile, RowTiles, odd_lines
from torchlin_schedule.kernels.gemm.config import choose_tile
from torchlin_schedule.kernels.gemm.matmul import matmul
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, at_most, full, transpose, where, zeros

_KEYS = tuning.BACKWARD_KEYS
#: No score is above the log of its row's total, unless the model's own rounding puts it there.
_MOST_EXPONENT = 88.0


class Scores(NamedTuple):
    """``expr`` of the products ``dot`` of two tensors, over [head, query, key]."""

    #: As [head, query, feature] and [head, key, feature].
    by_query: Load
    by_key: Load
    expr: Expr
    dot: Expr

    @property
    def features(self) -> Size:
        return self.by_key.view.shape[2]


@dataclass(frozen=True)
class AttentionBackward(Kernel):
    #: The tiles with keys as their columns, and with features.
    score_tile: RegisterTile
    tile: RegisterTile
    #: The logarithm of P, from Q and K; and dS over P, from dO and V.
    exponents: Scores
    slopes: Scores
    #: One part for each of the tasks that share a head, as [part, head, query, feature].
    dq: Load
    dk: Load
    dv: Load
    workspace: Load | None = None

    @property
    def packed_shapes(self) -> list[Shape]:
        """Lists the shapes of a block of keys and one of values, once they are transposed."""
        tile = self.score_tile
        sizes = (whole_vectors(x.features, tile.width) for x in (self.exponents, self.slopes))
        return [[_KEYS // tile.nr, size, tile.nr] for size in sizes]

    @property
    def skips(self) -> bool:
        """Tells whether there is a mask, so that P may be all zeros."""
        return any(view.varies(2) for view in views(self.exponents.expr))

    def task(self, k: KernelBuilder) -> None:
        parts, heads, query_count, _ = self.dq.view.shape
        key_count = self.dk.view.shape[1]
        head, part = k.coordinates(k.task, [heads, parts])
        element = self.dq.element
        height = tuning.BACKWARD_QUERIES
        if isinstance(query_count, int) and query_count < 2 * height:
            height = query_count
        p, ds = (k.scratch(element, height, _KEYS, pitch=odd_lines(_KEYS, element)) for _ in "ps")
        panel = k.scratch(element, max(height, _KEYS), self.tile.nr)
        keys_t, values_t = private_tensors(k, self.workspace, element, self.packed_shapes)
        q, key, do, value = (k.tensor(x)[head] for x in (*self.exponents[:2], *self.slopes[:2]))
        dq = k.tensor(self.dq)[part, head]

        self._clear(k, dq)
        for n in k.range((ceil_div(key_count, _KEYS) + parts - 1 - part) // parts):
            keys = k.block(n * parts + part, _KEYS, key_count)
            dk, dv = (k.tensor(x)[head].part(*keys[:2]) for x in (self.dk, self.dv))
            for source, packed, gradient in (key, keys_t, dk), (value, values_t, dv):
                self._transpose(k, source.part(*keys[:2]), packed)
                self._clear(k, gradient)
            for queries in k.blocks(query_count, height):
                is_zero = k.var(full(1, self.score_tile.width, "i1"))
                for row, lanes, x in self._scores(k, self.exponents, head, queries, keys, keys_t):
                    power = softmax_exp(at_most(x, _MOST_EXPONENT))
                    p[row].store(lanes, power)
                    is_key = k.mask(lanes.width, keys.size - lanes.start)
                    is_zero.value &= where(is_key, power.equals(0), 1)
                with k.when(not self.skips or is_zero.value.all() ^ 1):
                    slopes = self._scores(k, self.slopes, head, queries, keys, values_t)
                    for row, lanes, x in slopes:
                        ds[row].store(lanes, p[row].load(lanes) * x)
                    own = queries[:2]
                    self._add_product(k, dq.part(*own), ds, key.part(*keys[:2]), panel)
                    self._add_product(k, dk, ds.transposed(), q.part(*own), panel)
                    self._add_product(k, dv, p.transposed(), do.part(*own), panel)

    def _clear(self, k: KernelBuilder, x: Tensor) -> None:
        for row in k.range(x.shape[0]):
            for lanes in feature_vectors(k, x.shape[1], self.tile.width):
                x[row].store(lanes, zeros(lanes.width, x.element))

    def _transpose(self, k: KernelBuilder, block: Tensor, packed: Tensor) -> None:
        """Packs a block of keys or values as [panel, feature, NR]. The last fills its panel."""
        tile = self.score_tile
        count, features = block.shape
        for panel, n in k.grid([tile.panels(count), tile.vectors]):
            lanes = Lanes(n * tile.width, tile.width)
            first = panel * tile.nr + lanes.start
            rows = [k.pin(minimum(first + i, count - 1)) for i in range(tile.width)]
            for some in feature_squares(k, features, tile.width):
                for i, x in enumerate(transpose([block[row].load(some) for row in rows])):
                    packed[panel, some.start + i].store(lanes, x)

    def _scores(
        self,
        k: KernelBuilder,
        scores: Scores,
        head: Size,
        queries: Span,
        keys: Span,
        packed: Tensor,
    ) -> Iterator[tuple[Size, Lanes, Vector]]:
        """Loops over a block of ``scores``: each vector, with its row and lanes in the block."""
        tile = self.score_tile
        a = k.tensor(scores.by_query)[head].part(queries.start, queries.size)
        for _, rows in RowTiles(queries.size, tile.mr).each(k):
            for panel in k.range(tile.panels(keys.size)):
                b = packed[panel].in_register().part(0, scores.features)
                products = matmul(k, a, rows, b, tile.packed_lanes)
                for row, dots in zip(rows, products, strict=True):
                    index = [head, queries.start + row]
                    for vector, dot in zip(tile.packed_lanes, dots, strict=True):
                        inside = vector.shifted(panel * tile.nr)
                        active = None if keys.size % tile.nr == 0 else keys.size - inside.start
                        lanes = Lanes(keys.start + inside.start, tile.width, active)
                        yield row, inside, k.evaluate(scores.expr, index, lanes, {scores.dot: dot})

    def _add_product(
        self, k: KernelBuilder, out: Tensor, a: Tensor, b: Tensor, packed: Tensor
    ) -> None:
        """Adds ``a`` times ``b`` to ``out``. Each panel of ``b`` is first copied to ``packed``."""
        tile = self.tile
        terms, features = b.shape
        for panel in k.range(tile.panels(features)):
            starts = (panel * tile.nr + x.start for x in tile.packed_lanes)
            is_whole = features % tile.nr == 0
            lanes = [Lanes(n, tile.width, None if is_whole else features - n) for n in starts]
            for row in k.range(terms):
                packed[row].store_all(tile.packed_lanes, b[row].load_all(lanes))
            for _, rows in RowTiles(out.shape[0], tile.mr, overlap=False).each(k):
                products = matmul(k, a, rows, packed.part(0, terms), tile.packed_lanes)
                # All are read before any is written, since the last tile may repeat a row.
                sums = [
                    [y + out[row].load(some) for y, some in zip(vectors, lanes, strict=True)]
                    for row, vectors in zip(rows, products, strict=True)
                ]
                for row, vectors in zip(rows, sums, strict=True):
                    out[row].store_all(lanes, vectors)


def parts_of_a_head(heads: Size, keys: Size) -> int:
    """Chooses how many tasks share the keys of each head. Each has a dQ of its own."""
    wanted = ceil_div(tuning.BACKWARD_TASKS, max(estimate(heads), 1))
    return min(wanted, ceil_div(keys, _KEYS)) if isinstance(keys, int) else wanted


def backward_step(
    machine: Machine, exponents: Scores, slopes: Scores, dq: Load, dk: Load, dv: Load
) -> Step:
    element = dq.element
    width = machine.width_of(element)
    parts, heads, queries, _ = dq.view.shape
    sizes = exponents.features, slopes.features
    vectors = machine.registers // 8
    score_tile = choose_tile(machine, tuning.ANY_ROWS, _KEYS, vectors, element)
    columns = round_up(max(map(estimate, sizes)), width)
    tile = choose_tile(machine, tuning.ANY_ROWS, columns, accumulator=element)
    kernel = AttentionBackward(score_tile, tile, exponents, slopes, dq, dk, dv)
    workspace = workspace_for(heads * parts, element, kernel.packed_shapes, *sizes)
    kernel = replace(kernel, workspace=workspace)
    writes = [x for x in (dq, dk, dv, workspace) if x is not None]
    choices = [f"{Fma(element)} {tile}", *["skips hidden keys"] * kernel.skips]
    flops = 2 * product([heads, queries, dk.view.shape[1], 3 * sizes[0] + 2 * sizes[1]])
    fused = [exponents.expr, slopes.expr]
    return Step("attention_gradient", kernel, writes, heads * parts, choices, fused, flops)
