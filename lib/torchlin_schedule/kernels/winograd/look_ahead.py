"""Lists the lines that Winograd's transforms will touch, for its products to prefetch.

The transforms do too little arithmetic to hide the wait for a large tensor.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from torchlin_ir.size import Size, ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import View, offset_along
from torchlin_schedule.kernels.gemm.blocking import RegisterTile
from torchlin_schedule.kernels.gemm.prefetch import PrefetchList, line_starts
from torchlin_schedule.kernels.winograd.inputs import InputTiles
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.memory import Memory


@dataclass(frozen=True)
class LookAhead:
    """For one panel: its own outputs, and its share of the next block's inputs."""

    tiles: InputTiles
    tile: RegisterTile
    epilogue: Epilogue
    covers_outputs: bool
    covers_inputs: bool

    @property
    def _output_lines(self) -> list[tuple[Load, int]]:
        """Lists what the epilogue touches for one output of a panel."""
        tensors = self.epilogue.large_tensors[: tuning.WINOGRAD_PREFETCHED_TENSORS]
        lines = [(x, start) for x in tensors for start in line_starts(x, self.tile.nr)]
        return lines if self.covers_outputs else []

    @property
    def _input_lines(self) -> range:
        """Lists the lines of one cell."""
        channels = min(self.tiles.channels, tuning.WINOGRAD_PREFETCHED_CHANNELS)
        return line_starts(self.tiles.windows.source, channels if self.covers_inputs else 0)

    @property
    def _new_cells(self) -> list[int]:
        """Counts a tile's cells along each transformed slide, less those of the tile before."""
        *outer, last = self.tiles.outputs.values()
        return [*(m + 2 for m in outer), last]

    @property
    def _tiles_ahead(self) -> int:
        """Counts the tiles of the next block whose inputs one panel fetches."""
        panels = self.tile.panels(self.epilogue.out.view.shape[-1])
        return ceil_div(self.tiles.block, int(panels))

    @property
    def _for_outputs(self) -> int:
        return self.tiles.block * math.prod(self.tiles.outputs.values()) * len(self._output_lines)

    @property
    def prefetch_list(self) -> PrefetchList:
        for_inputs = self._tiles_ahead * math.prod(self._new_cells) * len(self._input_lines)
        calls = self.tiles.points * ceil_div(self.tiles.block, self.tile.mr)
        return PrefetchList(self._for_outputs + for_inputs, calls, self.tiles.steps)

    def addresses(self, k: KernelBuilder, block: Size, panel: Size) -> Memory:
        """Makes the list in scratch memory."""
        tiles = self.tiles
        windows = tiles.windows
        addresses = self.prefetch_list.allocate(k)

        sizes = [*tiles.outputs.values()]
        slots = View.dense([tiles.block, *sizes, len(self._output_lines)])
        column = k.pin(panel * self.tile.nr)
        for n in k.range(tiles.block if self._output_lines else 0):
            place = tiles.place(k, block * tiles.block + n)
            for steps in k.grid(sizes):
                index = tiles.output_at(place, steps)
                for line, (x, start) in enumerate(self._output_lines):
                    slot = slots.address([n, *steps, line])
                    offset = x.view.address([*index, 0]) + column + start
                    addresses.store_address(slot, k.memory(x.buffer), offset)

        view = windows.source.view
        slots = View.dense([self._tiles_ahead, *self._new_cells, len(self._input_lines)])
        first = (block + 1) * tiles.block + panel * self._tiles_ahead
        for n in k.range(self._tiles_ahead if self._input_lines else 0):
            place = tiles.place(k, first + n)
            for steps in k.grid(self._new_cells):
                index = tiles.output_at(place, [*steps[:-1], steps[-1] + 2])
                pairs = zip(windows.slides, index, strict=True)
                cell = view.offset + sum(
                    offset_along(view.axes[slide.axis], slide.source(i, 0)) for slide, i in pairs
                )
                for line, start in enumerate(self._input_lines):
                    slot = self._for_outputs + slots.address([n, *steps, line])
                    addresses.store_address(slot, k.memory(windows.source.buffer), cell + start)
        return addresses
