"""Flash attention with its products in int16.

Keys and queries are rounded along their features. P and the values are rounded along the keys, so
all keys of a block share those scales. A masked key must not reach a result, so under a mask that
second product stays in f32.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_ir.size import Size, ceil_div
from torchlin_schedule.graph.expression import views
from torchlin_schedule.kernels.attention.prefill import KeyBlock, Prefill, QueryPanel
from torchlin_schedule.kernels.gemm.blocking import KLoop, KRange, RowTiles
from torchlin_schedule.kernels.gemm.matmul import matmul
from torchlin_schedule.kernels.pairs.formats import NORM, PairFormat
from torchlin_schedule.kernels.pairs.microkernel import PairMicrokernel
from torchlin_schedule.kernels.pairs.rounding import round_columns, round_row, words_of
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, fma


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
        return not is_masked and self.given.values.view.shape[2] % self.tile.width == 0

    def _start(self, k: KernelBuilder, panel: QueryPanel) -> None:
        super()._start(k, panel)
        features = self._features
        round_columns(k, self.format, panel.queries, self.tile.packed_lanes, features, features)

    def _copy_block(self, k: KernelBuilder, head: Size, block: KeyBlock) -> None:
        super()._copy_block(k, head, block)
        features = KRange((KLoop(self._features, 1, 0),))
        for row in k.range(ceil_div(block.span.size, self.tile.mr) * self.tile.mr):
            key = block.keys[row]
            words = key.as_type("i32")
            round_row(k, self.format, key.memory, key.view.offset, features, words, self._features)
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

    def _add_values(self, k: KernelBuilder, panel: QueryPanel, block: KeyBlock) -> None:
        if not self.rounds_values:
            return super()._add_values(k, panel, block)
        packed = self.tile.packed_lanes
        keys = block.span.size
        powers = round_columns(k, self.format, block.scores, packed, keys, self.block_keys)
        powers = powers.part(0, ceil_div(keys, 2))
        values = block.values.as_type("i32").transposed()
        microkernel = PairMicrokernel.of(self.format, self.block_keys)
        for _, features in RowTiles(panel.outputs.shape[0], self.tile.mr, overlap=False).each(k):
            sums = matmul(k, values, features, powers, packed, microkernel=microkernel)
            for feature, row in zip(features, sums, strict=True):
                out = panel.outputs[feature]
                for lanes, x in zip(packed, row, strict=True):
                    out.store(lanes, fma(out.load(lanes), panel.decays.load(lanes), x))

    def _squared_norms(self, k: KernelBuilder, panel: QueryPanel) -> list[Vector]:
        scales = panel.queries[words_of(self._features)].load_all(self.tile.packed_lanes)
        return [fma(x, x, 1.0) for x in (scale * float(NORM) for scale in scales)]
