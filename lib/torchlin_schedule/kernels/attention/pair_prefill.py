"""Flash attention with its products in 16 bits.

Keys and queries are rounded along their features, and P and the values along the keys. In int16
all keys of a block then share scales. A masked key must not reach a result, so under a mask that
second product stays in f32. bf16 has no scales, and takes any mask.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_ir.size import Size, ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import views
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.kernels.attention.operands import AttentionOperands, is_usual, softmax_exp
from torchlin_schedule.kernels.attention.prefill import KeyBlock, Prefill, QueryPanel
from torchlin_schedule.kernels.gemm.blocking import KLoop, KRange
from torchlin_schedule.kernels.gemm.matmul import matmul
from torchlin_schedule.kernels.pairs.formats import NORM, PairFormat, words_of
from torchlin_schedule.kernels.pairs.microkernel import PairMicrokernel
from torchlin_schedule.kernels.pairs.rounding import pairs_of, round_columns, round_rows
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, add_all, fma, zeros


def gains_from_pairs(machine: Machine, given: AttentionOperands) -> bool:
    """Tells whether prefill may round. A gradient must find the same scores again, in f32."""
    sizes = (x.view.shape[-1] for x in (given.queries, given.values))
    return (
        given.element == "f32"
        and given.statistics is None
        and estimate(given.queries.view.shape[-2]) >= tuning.PAIRS_LEAST_QUERIES
        and all(is_usual(size, machine.lanes) for size in sizes)
    )


@dataclass(frozen=True)
class PairPrefill(Prefill):
    """Rounds each operand in place, in the scratch memory that holds its floats."""

    format: PairFormat

    @property
    def _features(self) -> int:
        return int(self.given.queries.view.shape[2])

    @property
    def rounds_values(self) -> bool:
        is_masked = any(view.varies(1) for view in views(self.given.score))
        has_whole_vectors = self.given.values.view.shape[2] % self.tile.width == 0
        return has_whole_vectors and not (is_masked and self.format.is_scaled)

    def _start(self, k: KernelBuilder, panel: QueryPanel) -> None:
        super()._start(k, panel)
        features = self._features
        round_columns(k, self.format, panel.queries, self.tile.packed_lanes, features, features)

    def _copy_block(self, k: KernelBuilder, head: Size, block: KeyBlock) -> None:
        super()._copy_block(k, head, block)
        features = KRange((KLoop(self._features, 1, 0),))
        rows = Span(0, ceil_div(block.span.size, self.tile.mr) * self.tile.mr)
        words = block.keys.as_type("i32")
        round_rows(k, self.format, block.keys, rows, features, words, self._features)
        if self.rounds_values:
            columns = Lanes.covering(int(block.values.shape[1]), self.tile.width)
            round_columns(k, self.format, block.values, columns, block.span.size, self.block_keys)

    def _products(
        self, k: KernelBuilder, panel: QueryPanel, block: KeyBlock, rows: Sequence[Size]
    ) -> list[list[Vector]]:
        keys = block.keys.as_type("i32")
        queries = panel.queries.as_type("i32").part(0, words_of(self._features))
        microkernel = PairMicrokernel.of(self.format, self._features)
        return matmul(k, keys, rows, queries, self.tile.packed_lanes, microkernel=microkernel)

    def _powers(self, k: KernelBuilder, block: KeyBlock, lanes: Lanes, shift: Vector) -> Vector:
        """Rounds P to bf16 at once, since that has no scale to find first."""
        if not self.rounds_values or self.format.is_scaled:
            return super()._powers(k, block, lanes, shift)
        total = k.var(zeros(lanes.width))
        for pair, rows in pairs_of(k, block.span.size):
            powers = [softmax_exp(block.scores[row].load(lanes) - shift) for row in rows]
            block.scores.as_type("i32")[pair].store(lanes, self.format.paired(powers))
            total.value += add_all(powers)
        return total.value

    def _add_values(self, k: KernelBuilder, panel: QueryPanel, block: KeyBlock) -> None:
        if self.rounds_values and self.format.is_scaled:
            lanes = self.tile.packed_lanes
            round_columns(k, self.format, block.scores, lanes, block.span.size, self.block_keys)
        super()._add_values(k, panel, block)

    def _weighted_values(
        self, k: KernelBuilder, block: KeyBlock, features: Sequence[Size]
    ) -> list[list[Vector]]:
        if not self.rounds_values:
            return super()._weighted_values(k, block, features)
        powers = block.scores.as_type("i32").part(0, ceil_div(block.span.size, 2))
        values = block.values.as_type("i32").transposed()
        microkernel = PairMicrokernel.of(self.format, self.block_keys)
        return matmul(k, values, features, powers, self.tile.packed_lanes, microkernel=microkernel)

    def _squared_norms(self, k: KernelBuilder, panel: QueryPanel) -> list[Vector]:
        packed = self.tile.packed_lanes
        if self.format.is_scaled:
            scales = panel.queries[words_of(self._features)].load_all(packed)
            return [fma(x, x, 1.0) for x in (scale * float(NORM) for scale in scales)]
        norms = k.vars([self._full(1)] * len(packed))
        for word in k.range(words_of(self._features)):
            words = panel.queries.as_type("i32")[word].load_all(packed)
            for norm, x in zip(norms, words, strict=True):
                norm.value = self.format.multiply_add(x, x, norm.value)
        return [norm.value for norm in norms]
