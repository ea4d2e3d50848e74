"""The kernel of a Winograd convolution.

task: a block of tiles; transform their inputs, unless an earlier step has
for each panel of NR filters:
    for each point:  products[point] = inputs[point] weights[point]
    for each tile:
        outputs = A^T products A,  or if the tile is not safe, the direct convolution
        result = epilogue(outputs)
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from torchlin_ir.size import Size, ceil_div, maximum, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Buffer, Load
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.traits import WritesOnce
from torchlin_schedule.kernels.gemm.blocking import KLoop, KRange, RegisterTile, RowTiles
from torchlin_schedule.kernels.gemm.matmul import matmul
from torchlin_schedule.kernels.gemm.microkernels.base import Accumulators, ATile, BPanel
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.kernels.gemm.prefetch import StreamPrefetcher
from torchlin_schedule.kernels.pairs.microkernel import PairMicrokernel
from torchlin_schedule.kernels.winograd.inputs import SKEW, InputTiles, TileBlock, without_padding
from torchlin_schedule.kernels.winograd.look_ahead import LookAhead
from torchlin_schedule.kernels.winograd.transforms import backward, down_columns
from torchlin_schedule.tiles.builder import Clamped, KernelBuilder, Result
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, zeros

#: The direct convolution takes this many outputs at a time, which divides those of any tile.
_DIRECT_ROWS = 2


@dataclass(frozen=True)
class _PaddedRows(ATile):
    """Rows of the input, each with the coordinates that may put it in the padding."""

    cells: Sequence[Sequence[Clamped]]

    def broadcast(self, row: int, offset: Size, width: int) -> Vector:
        return without_padding(super().broadcast(row, offset, width), self.cells[row])


@dataclass(frozen=True)
class WinogradKernel(WritesOnce):
    """Its epilogue is over [each slide's output..., filter]."""

    tiles: InputTiles
    tile: RegisterTile
    #: What ``TransformInputs`` has written. Without it, a task transforms a block itself.
    inputs: Buffer | None
    #: As [panel, point, K or word, NR], and untransformed as [panel, tap, channel, NR].
    weights: Load
    taps: Load
    #: Whether the tensors are too large to be in the cache.
    prefetches: bool

    @property
    def filters(self) -> int:
        return int(self.epilogue.out.view.shape[-1])

    @property
    def grid(self) -> list[Size]:
        """Counts the tasks along the tiles and along the filters."""
        panels = 1 if self.inputs is None else self.tile.panels(self.filters)
        return [ceil_div(self.tiles.count, self.tiles.block), panels]

    @property
    def look_ahead(self) -> LookAhead:
        covers_inputs = self.prefetches and self.inputs is None
        return LookAhead(self.tiles, self.tile, self.epilogue, self.prefetches, covers_inputs)

    def without_overlap(self) -> Self | None:
        return self if self.filters % self.tile.nr == 0 else None

    def task(self, k: KernelBuilder) -> None:
        tiles = self.tiles
        number, panel = k.coordinates(k.task, self.grid)
        block = k.block(number, tiles.block, tiles.count)
        if self.inputs is not None:
            self._panel(k, tiles.block_at(k.memory(self.inputs), number), block, panel)
            return
        inputs = tiles.block_at(k.scratch("f32", tiles.block_size).memory, 0)
        for n in k.range(block.size):
            tiles.transform(k, block.start + n, inputs, n)
        last = self.tile.panels(self.filters) - 1
        for n in k.range(last + 1):
            # Every other block goes backward, and starts with weights that are still cached.
            panel = k.pin(maximum(n + number % 2 * (last - 2 * n), 0))
            self._panel(k, inputs, block, minimum(panel, last))

    def _panel(self, k: KernelBuilder, inputs: TileBlock, block: Span, panel: Size) -> None:
        """Computes one panel of filters for a block of tiles."""
        tiles = self.tiles
        nr = self.tile.nr
        products = k.scratch("f32", tiles.points, tiles.block, nr, pitch=tiles.block * nr + SKEW)
        outputs = k.scratch("f32", math.prod(tiles.outputs.values()), nr)
        self._multiply(k, inputs.points, block, panel, products)
        for row in k.range(block.size):
            place = tiles.place(k, block.start + row)
            with k.when(inputs.excess.load(Lanes(row, 1)) <= 0):
                self._transform_back(k, products, row, outputs)
            with k.otherwise():
                self._convolve_directly(k, place, panel, outputs)
            self._finish(k, place, panel, outputs)

    def _multiply(
        self, k: KernelBuilder, inputs: Tensor, block: Span, panel: Size, products: Tensor
    ) -> None:
        """Runs the GEMM of each point. Meanwhile it fetches the next weights, and its list."""
        tiles = self.tiles
        tile = self.tile
        row_tiles = RowTiles(tiles.block, tile.mr)
        # The last block may be short. Its last register tile then has rows that nothing reads.
        used = row_tiles.count
        if tiles.block % tile.mr == 0:
            used = ceil_div(block.size, tile.mr)
        elif block.size != tiles.block:
            used = minimum(ceil_div(block.size, max(row_tiles.height - 1, 1)), row_tiles.count)
        rate = ceil_div(tile.nr, int(row_tiles.count))
        lead = max(tiles.steps * tile.nr, tuning.WINOGRAD_WEIGHTS_LEAD)
        microkernel = PairMicrokernel.of(tiles.pairs, tiles.terms) if tiles.pairs else None
        addresses = self.look_ahead.addresses(k, block.number, panel)
        for point in k.range(tiles.points):
            weights = k.tensor(self.weights)[panel, point].part(0, tiles.steps)
            for turn, rows in row_tiles.each(k, Span(0, used)):
                start = weights.view.offset + lead + turn * tiles.steps * rate
                listed = self.look_ahead.prefetch_list.during(
                    addresses, point * row_tiles.count + turn
                )
                ahead = [StreamPrefetcher(weights.memory, start, rate), *listed]
                for vectors in tile.passes:
                    lanes = tile.packed_lanes[vectors]
                    sums = matmul(
                        k,
                        inputs[point],
                        rows,
                        weights,
                        lanes,
                        prefetchers=ahead if vectors.start == 0 else (),
                        microkernel=microkernel,
                    )
                    for row, found in zip(rows, sums, strict=True):
                        products[point, row].store_all(lanes, found)

    def _transform_back(self, k: KernelBuilder, products: Tensor, row: Size, out: Tensor) -> None:
        *_, length = (m + 2 for m in self.tiles.outputs.values())
        for n in k.range(self.tile.vectors):
            lanes = Lanes(n * self.tile.width, self.tile.width)
            lines = [
                backward([products[first + i, row].load(lanes) for i in range(length)])
                for first in range(0, self.tiles.points, length)
            ]
            for output, x in enumerate(down_columns(backward, lines)):
                out[output].store(lanes, x)

    def _convolve_directly(
        self, k: KernelBuilder, place: list[Size], panel: Size, out: Tensor
    ) -> None:
        """Computes the outputs of one tile from their own windows."""
        tiles = self.tiles
        tile = self.tile
        source = tiles.windows.source
        sizes = list(tiles.outputs.values())
        tap_counts = [slide.taps for slide in tiles.windows.slides]
        along_channels = KRange((KLoop(tiles.channels, 1, tile.nr),))
        for _, outputs in RowTiles(math.prod(sizes), _DIRECT_ROWS).each(k):
            indices = [tiles.output_at(place, k.coordinates(n, sizes)) for n in outputs]
            acc = Accumulators(k, [[zeros(tile.width)] * tile.vectors] * len(outputs))
            for tap in k.range(math.prod(tap_counts) * tiles.windows.has_cells):
                taps = k.coordinates(tap, tap_counts)
                cells = [
                    [tiles.cell(k, n, i, taps[n]) for n, i in enumerate(index)] for index in indices
                ]
                rows = [k.pin(source.view.offset + sum(x.position for x in each)) for each in cells]
                weights = k.tensor(self.taps)[panel, tap]
                a = _PaddedRows(k.memory(source.buffer), rows, cells)
                b = BPanel(weights.memory, weights.view.offset, tile.packed_lanes)
                Fma("f32", unroll=1).accumulate(k, acc, a, b, along_channels)
            for n, output in enumerate(outputs):
                out[output].store_all(tile.packed_lanes, acc.row(n))

    def _finish(self, k: KernelBuilder, place: list[Size], panel: Size, outputs: Tensor) -> None:
        """Takes those outputs of a tile that exist through the epilogue."""
        shape = self.epilogue.out.view.shape
        sizes = self.tiles.outputs
        columns = self.tile.lanes(k, panel, self.filters)
        numbers = View.dense(list(sizes.values()))
        for steps in k.grid([minimum(shape[n] - place[n] * m, m) for n, m in sizes.items()]):
            index = self.tiles.output_at(place, steps)
            vectors = outputs[numbers.address(steps)].load_all(self.tile.packed_lanes)
            pairs = zip(columns, vectors, strict=True)
            k.finish_all(self.epilogue, [Result(index, lanes, x) for lanes, x in pairs])
