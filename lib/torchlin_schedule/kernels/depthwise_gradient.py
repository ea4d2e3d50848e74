"""The gradient of a depthwise convolution for its filters, with vectors along the channels.

    for each line of this task, each tap along the outer axes, and each vector of channels:
        for each position in the line, and each tap along it:  acc[tap] += slope * cell
        sums[this task, tap] += acc

A reduction then adds up the tasks' sums.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from torchlin_ir.size import Size, ceil_div, maximum, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.window import Windows
from torchlin_schedule.kernels.window_rows import window_rows
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, add_all, fma, zeros


@dataclass(frozen=True)
class FilterGradient(Kernel):
    windows: Windows
    #: The gradient for the convolution's result, as [each slide's output..., channel].
    slopes: Load
    #: As [task, tap, channel].
    sums: Load

    def task(self, k: KernelBuilder) -> None:
        *outer, last = self.windows.slides
        *sizes, _, channels = self.slopes.view.shape
        width = k.machine.lanes
        source = self.windows.source
        sums = k.tensor(self.sums)[k.task]
        for tap in k.range(sums.shape[0]):
            for lanes in k.masked_vectors(channels, width):
                sums[tap].store(lanes, zeros(lanes.width))
        along_line = source.view.permuted([last.axis, self.windows.channels])
        for index in k.share_grid(sizes):
            slopes = k.tensor(self.slopes)[index]
            for number, offset in window_rows(k, self.windows, index, outer):
                cells = Tensor(k.memory(source.buffer), replace(along_line, offset=k.pin(offset)))
                for lanes in k.masked_vectors(channels, width):
                    for first in range(0, last.taps, tuning.GRADIENT_TAPS):
                        taps = range(first, min(first + tuning.GRADIENT_TAPS, last.taps))
                        totals = self._line(k, cells, slopes, taps, lanes)
                        for tap, x in zip(taps, totals, strict=True):
                            out = sums[number * last.taps + tap]
                            out.store(lanes, out.load(lanes) + x)

    def _line(
        self, k: KernelBuilder, cells: Tensor, slopes: Tensor, taps: range, lanes: Lanes
    ) -> list[Vector]:
        """Sums one line's products for each of ``taps``. Only its two ends need checks."""
        slide = self.windows.slides[-1]
        count, size = slopes.shape[0], cells.shape[0]
        together = ceil_div(tuning.FMA_CHAINS, len(taps))
        chains = [k.vars([zeros(lanes.width)] * len(taps)) for _ in range(together)]
        start = minimum(ceil_div(maximum(-slide.source(0, taps[0]), 0), slide.stride), count)
        stop = ceil_div(maximum(size - slide.source(0, taps[-1]), 0), slide.stride)
        rounds = maximum(minimum(stop, count) - start, 0) // together
        for n in k.range(rounds):
            for i, totals in enumerate(chains):
                position = start + n * together + i
                slope = slopes[position].load_widened(lanes)
                for tap, total in zip(taps, totals, strict=True):
                    cell = cells[slide.source(position, tap)].load_widened(lanes)
                    total.value = fma(cell, slope, total.value)
        skipped: Size = rounds * together
        for n in k.range(count - skipped):
            position = k.pin(n + skipped * minimum(maximum(n + 1 - start, 0), 1))
            slope = slopes[position].load_widened(lanes)
            for tap, total in zip(taps, chains[0], strict=True):
                column = k.clamp(slide.source(position, tap), size)
                cell = column.mask(cells[column.position].load_widened(lanes))
                total.value = fma(cell, slope, total.value)
        return [add_all(totals[n].value for totals in chains) for n in range(len(taps))]
