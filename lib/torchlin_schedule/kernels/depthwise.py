"""Depthwise convolution and pooling: each channel on its own, with vectors along the channels.

    for each line of this task, each strip of positions in it, and each vector of channels:
        for each tap along the outer axes that falls on the input:
            for each tap along the line:  acc[position] = combine(acc[position], cell * weight)
        result = epilogue(acc)

The positions of a strip share the cells that they load.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Dim, Size, bounds, ceil_div, maximum, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Buffer, Expr, Load, nodes
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape, offset_along
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import Stencil
from torchlin_schedule.graph.window import Windows
from torchlin_schedule.kernels.gemm.packing import without_subnormals
from torchlin_schedule.kernels.window_rows import window_rows, window_step
from torchlin_schedule.tiles.builder import KernelBuilder, Result
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, combined, fma, neutral


class Depthwise(Job):
    """Combines ``term`` over each window. Cells outside the input count as the neutral element.

    ``term`` has the cell as argument 0. With ``weights`` ([taps..., channel]), it is multiplied.
    Those are a buffer if they are known only at run time.
    """

    def __init__(
        self,
        shape: Shape,
        windows: Windows,
        channel: int,
        term: Expr,
        combiner: str,
        weights: Array | Buffer | None,
    ) -> None:
        super().__init__(shape, [*(slide.loop for slide in windows.slides), channel], term.element)
        self.windows = windows
        self.term = term
        self.combiner = combiner
        self.weights = weights

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        weights = bias = None
        if isinstance(self.weights, Buffer):
            weights = self.weights
        elif self.weights is not None and self.element == "f32":
            scale, epilogue = epilogue.split_scale(self.order[-1:])
            weights = Buffer.constant(without_subnormals(self.weights * scale), "packed")
        elif self.weights is not None:
            first, epilogue = epilogue.split_bias(self.order[-1:])
            weights = Buffer.constant(self.weights, "packed")
            bias = Buffer.constant(np.broadcast_to(first, self.weights.shape[-1]).astype(np.int32))
        inside = epilogue.permuted(self.order)
        kernel = SlidingWindow(
            self.windows, self.term, self.combiner, weights, bias, epilogue=inside
        )
        return [window_step("depthwise" if weights else "pooling", kernel, self.windows, epilogue)]


@dataclass(frozen=True)
class SlidingWindow(Stencil):
    """Its epilogue is over [each slide's output..., channel]."""

    windows: Windows
    term: Expr
    combiner: str
    weights: Buffer | None
    #: The first value of each channel's total, if it is not the neutral one.
    bias: Buffer | None

    def task(self, k: KernelBuilder) -> None:
        for number in k.share(product(self.epilogue.out.view.shape[:-2])):
            self.line(k, number)

    def line(self, k: KernelBuilder, number: Size) -> None:
        *outer, width, channels = self.epilogue.out.view.shape
        index = k.coordinates(number, outer)
        for positions in self._strips(k, width):
            for n in k.range(ceil_div(channels, k.machine.lanes)):
                lanes = Lanes.at(n * k.machine.lanes, channels, k.machine.lanes)
                pairs = zip(positions, self._totals(k, index, positions, lanes), strict=True)
                k.finish_all(self.epilogue, [Result([*index, i], lanes, x) for i, x in pairs])

    def _strips(self, k: KernelBuilder, width: Size) -> Iterator[list[Size]]:
        """Covers a line with strips. Its ends are spelled out, so the rest needs no checks."""
        slide = self.windows.slides[-1]
        size = self.windows.size(slide)
        if isinstance(width, Dim) or isinstance(size, Dim) or isinstance(slide.before, Dim):
            count = tuning.STRIP_POSITIONS // 2
            for n in k.range(width // count):
                yield [n * count + i for i in range(count)]
            for n in k.range(width // count * count, width):
                yield [n]
            return
        count = ceil_div(width, ceil_div(width, tuning.STRIP_POSITIONS))
        inner = [
            n
            for n in range(width // count)
            if int(slide.source(n * count, 0)) >= 0
            and int(slide.source(n * count + count - 1, slide.taps - 1)) < size
        ]
        for end in sorted(set(range(ceil_div(width, count))) - set(inner)):
            yield [*range(end * count, min(end * count + count, width))]
        if inner:
            for n in k.range(inner[0], inner[-1] + 1):
                yield [n * count + i for i in range(count)]

    def _totals(
        self, k: KernelBuilder, index: Shape, positions: Shape, lanes: Lanes
    ) -> list[Vector]:
        """Combines the window of each position, for one vector of channels."""
        *outer, last = self.windows.slides
        channels = self.windows.source.view.shape[self.windows.channels]
        initial = neutral(self.combiner, lanes.width, self.term.element)
        if self.bias is not None:
            initial = k.memory(self.bias).load(lanes.start, lanes.width)
        totals = k.vars([initial] * len(positions))
        for number, offset in window_rows(k, self.windows, index, outer):
            cells: dict[Size, Vector | None] = {}
            for tap in range(last.taps):
                weight = None
                if self.weights is not None:
                    start = (number * last.taps + tap) * channels + lanes.start
                    weight = k.memory(self.weights).load(start, lanes.width, lanes.active)
                for position, total in zip(positions, totals, strict=True):
                    column = last.source(position, tap)
                    if column not in cells:
                        cells[column] = self._cell(k, column, lanes.shifted(offset))
                    if (x := cells[column]) is None:
                        continue
                    if weight is None:
                        total.value = combined(self.combiner, total.value, x)
                    else:
                        total.value = fma(x, weight, total.value)
        return [total.value for total in totals]

    def _cell(self, k: KernelBuilder, column: Size, lanes: Lanes) -> Vector | None:
        """Computes the term of one cell of a row; None if that is provably in the padding."""
        slide = self.windows.slides[-1]
        source = self.windows.source
        size = self.windows.size(slide)
        if bounds(column)[1] < 0 or bounds(column - size)[0] >= 0:
            return None
        inside = maximum(minimum(column, size - 1), 0)
        offset = lanes.start + offset_along(source.view.axes[slide.axis], inside)
        loaded = k.memory(source.buffer).load(offset, lanes.width, lanes.active)
        given = {node: loaded for node in nodes(self.term) if node.op == "argument"}
        x = k.evaluate(self.term, [], lanes, given)
        is_outside = k.less(0, maximum(column - inside, inside - column))
        return k.select(is_outside, neutral(self.combiner, lanes.width, self.term.element), x)

    # Traits

    def has_weights(self) -> bool:
        return self.weights is not None

    def source(self) -> Load:
        return self.windows.source

    def reading(self, source: Load) -> Self:
        return replace(self, windows=replace(self.windows, source=source))
