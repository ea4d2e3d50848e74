"""Pooling of an input with channels first, with vectors along its rows.

for each block of columns, and each few lines of this task:
    for each line:  its strip = the rows of its windows, combined
    for each vector of each line:  result = epilogue(the strip at each tap, combined)
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce

from torchlin_ir.size import Size, bounds, ceil_div, maximum, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Expr, nodes
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.graph.window import Windows
from torchlin_schedule.kernels.window_rows import window_rows, window_step
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, combined, neutral


class PlanarPooling(Job):
    """``windows`` has a slide for every axis, and the last is along the contiguous one."""

    def __init__(self, shape: Shape, windows: Windows, term: Expr, combiner: str) -> None:
        super().__init__(shape, [slide.loop for slide in windows.slides], term.element)
        self.windows = windows
        self.term = term
        self.combiner = combiner

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        inside = epilogue.permuted(self.order)
        kernel = PooledRows(self.windows, self.term, self.combiner, epilogue=inside)
        return [window_step("pooling", kernel, self.windows, epilogue, "channels first")]


@dataclass(frozen=True)
class PooledRows(Fused):
    windows: Windows
    term: Expr
    combiner: str

    def _span(self, positions: Size) -> Size:
        """Counts the cells that so many neighbouring windows cover."""
        slide = self.windows.slides[-1]
        return (positions - 1) * slide.stride + (slide.taps - 1) * slide.dilation + 1

    def _combined_rows(self, k: KernelBuilder, line: Shape, lanes: Lanes) -> Vector:
        total = k.var(neutral(self.combiner, lanes.width, self.term.element))
        for _, offset in window_rows(k, self.windows, line, self.windows.slides[:-1]):
            memory = k.memory(self.windows.source.buffer)
            cells = memory.load(offset + lanes.start, lanes.width, lanes.active)
            given = {node: cells for node in nodes(self.term) if node.op == "argument"}
            x = k.evaluate(self.term, [], lanes, given)
            total.value = combined(self.combiner, total.value, x)
        return total.value

    def _combined_taps(self, strip: Tensor, lanes: Lanes) -> Vector:
        slide = self.windows.slides[-1]
        first = strip.view.offset + lanes.start * slide.stride
        starts = (first + tap * slide.dilation for tap in range(slide.taps))
        taps = (strip.memory.load(start, lanes.width, None, slide.stride) for start in starts)
        return reduce(partial(combined, self.combiner), taps)

    def task(self, k: KernelBuilder) -> None:
        *outer, height, length = self.epilogue.out.view.shape
        slide, width = self.windows.slides[-1], k.machine.lanes
        most = int(min(bounds(length)[1], tuning.POOLED_COLUMNS))
        strips = k.scratch(
            self.term.element, tuning.POOLED_LINES, int(self._span(most + width)) + width
        )
        for block in k.blocks(length, tuning.POOLED_COLUMNS):
            origin, span = slide.source(block.start, 0), self._span(block.size)
            first = k.pin(maximum(origin, 0))
            count = k.pin(maximum(minimum(origin + span, self.windows.size(slide)) - first, 0))
            for line, n in k.grid([tuning.POOLED_LINES, ceil_div(span, width)]):
                strips[line].store(
                    Lanes(n * width, width), neutral(self.combiner, width, self.term.element)
                )
            for *at, number in k.share_grid([*outer, ceil_div(height, tuning.POOLED_LINES)]):
                lines = k.block(number, tuning.POOLED_LINES, height)
                for n in k.range(lines.size):
                    for lanes in k.masked_vectors(count, tuning.ADDITION_CHAINS * width):
                        cells = lanes.shifted(first)
                        total = self._combined_rows(k, [*at, lines.start + n], cells)
                        strips[n].store(cells.shifted(-origin), total)
                for n in k.range(lines.size):
                    for lanes in k.masked_vectors(block.size, width):
                        total = self._combined_taps(strips[n], lanes)
                        k.finish(
                            self.epilogue, [*at, lines.start + n], lanes.shifted(block.start), total
                        )
