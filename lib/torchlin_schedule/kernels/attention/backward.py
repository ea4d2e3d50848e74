"""The backward pass of flash attention: five products, with only a block of the scores stored.

task: one head
for each block of keys:
    for each block of queries:
        P = probability(Q K^T);  dS = gradient(dO V^T, P)
        dQ += dS K;  dK += dS^T Q;  dV += P^T dO
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from torchlin_ir.size import Size, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, Load
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.kernels.gemm.blocking import RegisterTile, RowTiles, odd_lines
from torchlin_schedule.kernels.gemm.config import choose_tile
from torchlin_schedule.kernels.gemm.matmul import matmul
from torchlin_schedule.kernels.gemm.transposing import transposed_steps
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import zeros

_KEYS = tuning.BACKWARD_KEYS


class Scores(NamedTuple):
    """``expr`` of the products ``dot`` of two tensors, over [head, query, key]."""

    #: As [head, query, feature] and [head, key, feature].
    by_query: Load
    by_key: Load
    expr: Expr
    dot: Expr


class Gradient(NamedTuple):
    """``out`` is P or dS times ``factor``. Both tensors are [head, position, feature]."""

    factor: Load
    out: Load


def backward_tile(machine: Machine, features: list[int]) -> RegisterTile:
    """Chooses a tile whose columns divide all ``features``, which are whole vectors."""
    vectors = math.gcd(machine.registers // 8, *(n // machine.lanes for n in features))
    return choose_tile(machine, tuning.ANY_ROWS, vectors * machine.lanes, vectors)


@dataclass(frozen=True)
class AttentionBackward(Kernel):
    tile: RegisterTile
    p: Scores
    ds: Scores
    #: The node of the expression of dS that stands for P.
    probability: Expr
    dq: Gradient
    dk: Gradient
    dv: Gradient

    def task(self, k: KernelBuilder) -> None:
        head = k.task
        query_count = self.p.by_query.view.shape[1]
        height = tuning.BACKWARD_QUERIES
        if isinstance(query_count, int) and query_count < 2 * height:
            height = query_count
        p, ds = (k.scratch("f32", height, _KEYS, pitch=odd_lines(_KEYS, "f32")) for _ in range(2))

        for gradient in self.dq, self.dk, self.dv:
            out = k.tensor(gradient.out)[head]
            for row in k.range(out.shape[0]):
                out[row].fill(self._vectors(gradient.out), zeros(self.tile.width))
        widest = max(int(x.factor.view.shape[2]) for x in (self.dk, self.dv))
        by_query = k.scratch("f32", widest // self.tile.nr, height, self.tile.nr)
        features = int(self.dq.factor.view.shape[2])
        by_key = k.scratch("f32", features // self.tile.nr, _KEYS, self.tile.nr)

        for keys in k.blocks(self.p.by_key.view.shape[1], _KEYS):
            keys_t = self._transposed(k, self.p.by_key, keys)
            values_t = self._transposed(k, self.ds.by_key, keys)
            self._pack(k, self.dq.factor, keys, by_key)
            for queries in k.blocks(query_count, height):
                self._score(k, self.p, queries, keys, keys_t, p, None)
                self._score(k, self.ds, queries, keys, values_t, ds, p)
                self._add_product(k, self.dq.out, queries, ds, by_key, keys.size)
                for gradient, scores in (self.dk, ds), (self.dv, p):
                    self._pack(k, gradient.factor, queries, by_query)
                    a = scores.transposed()
                    self._add_product(k, gradient.out, keys, a, by_query, queries.size)

    def _vectors(self, x: Load) -> list[Lanes]:
        return Lanes.covering(int(x.view.shape[2]), self.tile.width)

    def _transposed(self, k: KernelBuilder, x: Load, keys: Span) -> Tensor:
        """Packs a block of keys or values as [panel, feature, NR]. The last fills its panel."""
        tile = self.tile
        source = k.tensor(x)[k.task]
        features = int(source.shape[1])
        packed = k.scratch("f32", _KEYS // tile.nr, features, tile.nr)
        for panel, n in k.grid([tile.panels(keys.size), tile.vectors]):
            lanes = Lanes(n * tile.width, tile.width)
            first = panel * tile.nr + lanes.start
            rows = (keys.start + minimum(first + i, keys.size - 1) for i in range(tile.width))
            starts = [k.pin(source[row].view.offset) for row in rows]
            stride = source.view.stride(0)
            for feature, y in transposed_steps(k, source.memory, starts, stride, features):
                packed[panel, feature].store(lanes, y)
        return packed

    def _pack(self, k: KernelBuilder, x: Load, rows: Span, packed: Tensor) -> None:
        """Packs some rows of ``x`` as [panel, row, NR]."""
        tile = self.tile
        for row in k.range(rows.size):
            for n, lanes in enumerate(self._vectors(x)):
                panel, vector = divmod(n, tile.vectors)
                y = k.tensor(x)[k.task, rows.start + row].load_widened(lanes)
                packed[panel, row].store(tile.packed_lanes[vector], y)

    def _score(
        self,
        k: KernelBuilder,
        scores: Scores,
        queries: Span,
        keys: Span,
        packed: Tensor,
        out: Tensor,
        p: Tensor | None,
    ) -> None:
        """Computes a block of P, or with ``p`` given, of dS."""
        tile = self.tile
        a = k.tensor(scores.by_query)[k.task].part(queries.start, queries.size)
        for _, rows in RowTiles(queries.size, tile.mr).each(k):
            for panel in k.range(tile.panels(keys.size)):
                products = matmul(k, a, rows, packed[panel].in_register(), tile.packed_lanes)
                for row, dots in zip(rows, products, strict=True):
                    for vector, dot in zip(tile.packed_lanes, dots, strict=True):
                        inside = vector.shifted(panel * tile.nr)
                        given = {scores.dot: dot}
                        if p is not None:
                            given[self.probability] = p[row].load(inside)
                        active = None if keys.size % tile.nr == 0 else keys.size - inside.start
                        lanes = Lanes(keys.start + inside.start, tile.width, active)
                        x = k.evaluate(scores.expr, [k.task, queries.start + row], lanes, given)
                        out[row].store(inside, x)

    def _add_product(
        self, k: KernelBuilder, x: Load, span: Span, a: Tensor, packed: Tensor, terms: Size
    ) -> None:
        """Adds ``a`` times the first ``terms`` rows of ``packed`` to some rows of ``x``."""
        tile = self.tile
        out = k.tensor(x)[k.task].part(span.start, span.size)
        for _, rows in RowTiles(span.size, tile.mr, overlap=False).each(k):
            for panel in k.range(tile.panels(out.shape[1])):
                lanes = [vector.shifted(panel * tile.nr) for vector in tile.packed_lanes]
                b = packed[panel].in_register().part(0, terms)
                products = matmul(k, a, rows, b, tile.packed_lanes)
                # All are read before any is written, since the last tile may repeat a row.
                sums = [
                    [y + out[row].load(some) for y, some in zip(vectors, lanes, strict=True)]
                    for row, vectors in zip(rows, products, strict=True)
                ]
                for row, vectors in zip(rows, sums, strict=True):
                    out[row].store_all(lanes, vectors)
