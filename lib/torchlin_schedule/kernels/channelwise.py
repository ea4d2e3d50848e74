"""Depthwise convolution and pooling: each channel on its own, with vectors along the channels."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from torchlin_ir import emit
from torchlin_ir.constants import Array
from torchlin_ir.size import Dim, Size, bounds, ceil_div, maximum, minimum, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.elements import identity
from torchlin_schedule.graph.expression import Buffer, Expr, nodes
from torchlin_schedule.graph.job import Epilogue, Job, Packing
from torchlin_schedule.graph.layout import Shape, offset_along
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.window import Slide, Windows
from torchlin_schedule.kernels.dots.packing import without_subnormals
from torchlin_schedule.kernels.tasks import share, task_count
from torchlin_schedule.machine import Machine

_MOST_POSITIONS = 8
#: Longer windows along the last axis would unroll into too much code.
MOST_TAPS = 32


class Channelwise(Job):
    """Combines ``term`` over each window. Cells outside the input count as the neutral element.

    ``term`` has the cell as argument 0. With ``weights`` ([taps..., channel]), it is multiplied.
    """

    def __init__(
        self,
        shape: Shape,
        windows: Windows,
        channel: int,
        term: Expr,
        combiner: str,
        weights: Array | None,
    ) -> None:
        super().__init__(shape, [*(slide.loop for slide in windows.slides), channel], term.element)
        self.windows, self.term, self.combiner, self.weights = windows, term, combiner, weights

    def steps(self, machine: Machine, epilogue: Epilogue, packing: Packing) -> list[Step]:
        weights = start = None
        if self.weights is not None and self.element == "f32":
            scale, epilogue = epilogue.split_scale(self.order[-1:])
            weights = Buffer.constant(without_subnormals(self.weights * scale), "packed")
        elif self.weights is not None:
            bias, epilogue = epilogue.split_bias(self.order[-1:])
            weights = Buffer.constant(self.weights, "packed")
            start = Buffer.constant(np.broadcast_to(bias, self.weights.shape[-1]).astype(np.int32))
        taps = [slide.taps for slide in self.windows.slides if slide.tap_loop is not None]
        tasks, kind = task_count(product(self.shape) * 2), "depthwise" if weights else "pooling"
        inside = epilogue.viewed(lambda view: view.permuted(self.order))
        body = Lines(self.windows, self.term, self.combiner, weights, start, inside, tasks)
        choices = [f"window {'x'.join(map(str, taps)) or 1}"]
        flops = 2 * math.prod(taps) * product(self.shape)
        return [Step(kind, body, [epilogue.out], tasks, choices, [epilogue.expr], flops)]


@dataclass(frozen=True)
class Lines:
    windows: Windows
    term: Expr
    combiner: str
    weights: Buffer | None
    #: The first value of each channel's total, if it is not the neutral one.
    start: Buffer | None
    #: Over [each slide's output..., channel].
    epilogue: Epilogue
    tasks: Size

    @property
    def element(self) -> str:
        return self.term.element

    def task(self, kernel: Kernel) -> None:
        lines = product(self.epilogue.out.view.shape[:-2])
        kernel.loop(*share(kernel, lines, self.tasks), lambda number: self.line(kernel, number))

    def line(self, kernel: Kernel, number: Size) -> None:
        *outer, width, channels = self.epilogue.out.view.shape
        at = kernel.coordinates(number, outer)

        def strip(first: Size, count: int) -> None:
            def step(n: Size) -> None:
                lanes = Lanes.at(n * kernel.machine.lanes, channels, kernel.machine.lanes)
                totals = enumerate(self._strip(kernel, at, first, count, lanes))
                kernel.finish_all(self.epilogue, [([*at, first + i], lanes, x) for i, x in totals])

            kernel.loop(0, ceil_div(channels, kernel.machine.lanes), step)

        self._strips(kernel, width, strip)

    def _strips(self, kernel: Kernel, width: Size, strip: Callable[[Size, int], None]) -> None:
        """Covers a line with strips. Its ends are spelled out, so the rest needs no checks."""
        slide = self.windows.slides[-1]
        size = self.windows.size(slide)
        if isinstance(width, Dim) or isinstance(size, Dim) or isinstance(slide.before, Dim):
            count = _MOST_POSITIONS // 2
            kernel.loop(0, width // count, lambda n: strip(n * count, count))
            kernel.loop(width // count * count, width, lambda n: strip(n, 1))
            return
        count = -(-width // -(-width // _MOST_POSITIONS))
        plain = [
            n
            for n in range(width // count)
            if int(slide.source(n * count, 0)) >= 0
            and int(slide.source(n * count + count - 1, slide.taps - 1)) < size
        ]
        for n in sorted(set(range(-(-width // count))) - set(plain)):
            strip(n * count, min(count, width - n * count))
        if plain:
            kernel.loop(plain[0], plain[-1] + 1, lambda n: strip(n * count, count))

    def _strip(
        self, kernel: Kernel, at: Shape, first: Size, count: int, lanes: Lanes
    ) -> list[Vector]:
        windows, view = self.windows, self.windows.source.view
        (*outer, last), weights, start = windows.slides, self.weights, self.start
        memory, channels = kernel.memory(windows.source.buffer), view.shape[windows.channels]
        neutral = vector.splat(
            identity(self.combiner, self.element) or 0, lanes.width, self.element
        )

        def cell(base: Size, index: Size) -> Vector | None:
            size = windows.size(last)
            if bounds(index)[1] < 0 or bounds(index - size)[0] >= 0:
                return None
            clamped = maximum(minimum(index, size - 1), 0)
            loaded = memory.load(
                base + offset_along(view.axes[last.axis], clamped), lanes.width, lanes.active
            )
            value = kernel.evaluate(self.term, [], lanes, dict.fromkeys(self._arguments, loaded))
            if clamped == index:
                return value
            outside = kernel.less(0, maximum(index - clamped, clamped - index))
            return emit.value("arith.select", value.type, outside, neutral, value)

        def row(base: Size, tap: Size, sums: list[Vector]) -> list[Vector]:
            cells: dict[Size, Vector | None] = {}
            for n in range(last.taps):
                weight = None
                if weights is not None:
                    weight = kernel.memory(weights).load(
                        (tap * last.taps + n) * channels + lanes.start, lanes.width
                    )
                for i in range(count):
                    index = last.source(first + i, n)
                    if index not in cells:
                        cells[index] = cell(base, index)
                    if (value := cells[index]) is not None:
                        sums[i] = self._combine(sums[i], value, weight)
            return sums

        def nest(level: int, base: Size, tap: Size, sums: list[Vector]) -> list[Vector]:
            if level == len(outer):
                return row(base, tap, sums)
            slide = outer[level]

            def step(n: Size, sums: list[Vector]) -> list[Vector]:
                offset = offset_along(view.axes[slide.axis], slide.source(at[level], n))
                return nest(level + 1, base + offset, tap * slide.taps + n, sums)

            return kernel.fold(*_taps_inside(slide, at[level], windows.size(slide)), sums, step)

        initial = neutral if start is None else kernel.memory(start).load(lanes.start, lanes.width)
        origin = view.offset + lanes.start
        return kernel.fold(
            0, windows.has_cells, [initial] * count, lambda _, sums: nest(0, origin, 0, sums)
        )

    @property
    def _arguments(self) -> list[Expr]:
        return [node for node in nodes(self.term) if node.op == "argument"]

    def _combine(self, total: Vector, value: Vector, weight: Vector | None) -> Vector:
        if weight is None:
            return vector.apply(self.combiner, total, value)
        if self.element == "f32":
            return vector.fma(value, weight, total)
        return vector.apply(self.combiner, total, vector.apply("arith.muli", value, weight))


def _taps_inside(slide: Slide, position: Size, size: Size) -> tuple[Size, Size]:
    """The range of taps that fall on the input."""
    if slide.tap_loop is None and slide.before == 0:
        return 0, 1
    origin = slide.source(position, 0)
    first = ceil_div(maximum(-origin, 0), slide.dilation)
    return first, minimum(ceil_div(maximum(size - origin, 0), slide.dilation), slide.taps)
