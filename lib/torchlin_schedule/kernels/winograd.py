"""Winograd's minimal filtering, along one or two axes of a convolution that have three taps.

A tile of inputs is transformed, multiplied point by point with the transformed weights, and
transformed back. The products of all tiles at one point form a matrix product. Taps along any
other axis become part of its depth, so 3-D convolutions are covered too.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Dim, Size, ceil_div, minimum, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.executables import Program
from torchlin_schedule.emitting.kernel import Kernel, Lanes, Memory
from torchlin_schedule.emitting.vector import Vector, add, fma, subtract
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.job import Epilogue, Job
from torchlin_schedule.graph.layout import Shape, estimate, offset_along
from torchlin_schedule.graph.window import Slide, Windows
from torchlin_schedule.kernels.dots.packing import pack
from torchlin_schedule.kernels.dots.tile import (
    Depth,
    Prefetch,
    Rows,
    Tile,
    accumulate,
    choose_tile,
    float_step,
)
from torchlin_schedule.kernels.elementwise import share, task_count
from torchlin_schedule.machine import Machine

# The weight transforms of F(2, 3) and F(4, 3), for the points 0, 1, -1, (2, -2,) and infinity.
_WEIGHTS = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}
# Costs in multiplications: of fetching a weight from memory, and of transforming one point.
_FETCH = 14
_TRANSFORM = 9
#: Planes are this far from a multiple of the page size, so that they use different cache sets.
_SKEW = 16


def _forward(d: Sequence[Vector]) -> list[Vector]:
    if len(d) == 4:
        return [subtract(d[0], d[2]), add(d[1], d[2]), subtract(d[2], d[1]), subtract(d[1], d[3])]
    even, odd = fma(d[2], -4.0, d[4]), fma(d[1], -4.0, d[3])
    near, far = subtract(d[4], d[2]), subtract(d[3], d[1])
    first, last = fma(subtract(d[0], d[2]), 4.0, near), fma(far, -4.0, subtract(d[5], d[3]))
    return [
        first,
        add(even, odd),
        subtract(even, odd),
        fma(far, 2.0, near),
        fma(far, -2.0, near),
        last,
    ]


def _backward(m: Sequence[Vector]) -> list[Vector]:
    a, b = add(m[1], m[2]), subtract(m[1], m[2])
    if len(m) == 4:
        return [add(m[0], a), subtract(b, m[3])]
    c, d = add(m[3], m[4]), subtract(m[3], m[4])
    return [add(add(m[0], a), c), fma(d, 2.0, b), fma(c, 4.0, a), add(fma(d, 8.0, b), m[5])]


def choose_outputs(
    shape: Shape, slides: Sequence[Slide], channels: int, filters: int
) -> dict[int, int] | None:
    """For each slide to transform, the outputs in a tile; None if direct convolution is as fast."""
    able = [n for n, s in enumerate(slides) if (s.taps, s.stride, s.dilation) == (3, 1, 1)][-2:]

    def cost(outputs: dict[int, int]) -> float:
        tiles = math.prod(
            -(-estimate(shape[s.loop]) // outputs.get(n, 1)) for n, s in enumerate(slides)
        )
        points = math.prod(m + 2 for m in outputs.values())
        depth = channels * math.prod(s.taps for n, s in enumerate(slides) if n not in outputs)
        products = math.hypot(tiles, _FETCH) * depth * filters
        return points * (products + (_TRANSFORM * tiles * (depth + filters) * len(outputs)))

    options = [
        {n: m for n, m in zip(able, sizes, strict=True) if m > 1}
        for sizes in itertools.product((1, 2, 4), repeat=len(able))
    ]
    best = min(options, key=cost)
    return best if cost(best) < 0.9 * cost({}) else None


class Winograd(Job):
    """``weights`` is [taps of each slide..., channel, filter]. The padding is zero."""

    def __init__(
        self, shape: Shape, windows: Windows, column: int, weights: Array, outputs: dict[int, int]
    ) -> None:
        super().__init__(shape, [*(slide.loop for slide in windows.slides), column], "f32")
        self.windows, self.weights, self.outputs = windows, weights, outputs
        self.grid = [
            ceil_div(shape[s.loop], outputs.get(n, 1)) for n, s in enumerate(windows.slides)
        ]
        self.points = math.prod(m + 2 for m in outputs.values())
        self.depth = weights[..., 0].size // 3 ** len(outputs)

    def _transformed_weights(self, scale: Array, tile: Tile) -> Array:
        """As [panel, point, depth, column of the panel]."""
        filters, count = self.weights.shape[-1], len(self.outputs)
        taps = np.moveaxis(self.weights, list(self.outputs), range(count))
        taps = taps.reshape(3**count, self.depth, filters)
        matrix = np.ones((1, 1))
        for m in self.outputs.values():
            matrix = np.kron(matrix, _WEIGHTS[m])
        panels = pack(taps, tile, np.broadcast_to(scale, (1, filters))).swapaxes(0, 1)
        result = np.empty((len(panels), self.points, self.depth * tile.columns), np.float32)
        for n, panel in enumerate(panels):
            result[n] = matrix @ panel.reshape(3**count, -1).astype(np.float64)
        return result

    def emit(self, program: Program, epilogue: Epilogue) -> None:
        machine, filters, tiles = program.machine, self.weights.shape[-1], product(self.grid)
        tile = choose_tile(machine, tiles, filters)
        block, fused = _choose_block(machine, tile, tiles, self.points, self.depth, filters)
        scale, bias, epilogue = epilogue.split_affine(self.order[-1:], True)
        plan = _Plan(
            self,
            tile,
            block,
            Buffer.constant(self._transformed_weights(scale, tile)),
            Buffer.constant(np.broadcast_to(bias, filters).astype(np.float32)),
            epilogue.viewed(lambda view: view.permuted(self.order)),
        )
        flops = 2 * product(self.shape) * self.weights[..., 0].size
        blocks, panels = ceil_div(tiles, block), tile.panels(filters)
        if fused:
            program.run("winograd", blocks, epilogue.out.buffer, plan.fused, flops)
            return
        inputs = Buffer("f32", blocks * self.points * plan.input_plane)
        tasks = task_count(inputs.size)
        program.run("winograd_input", tasks, inputs, partial(plan.inputs_only, inputs, tasks))
        program.run(
            "winograd",
            blocks * panels,
            epilogue.out.buffer,
            partial(plan.products_only, inputs),
            flops,
        )


def _choose_block(
    machine: Machine, tile: Tile, tiles: Size, points: int, depth: int, filters: int
) -> tuple[int, bool]:
    """How many tiles a task takes, and whether it also transforms their inputs.

    It does if they fit in scratch memory with enough of them for each weight that is fetched.
    Otherwise a kernel of its own transforms all inputs first.
    """
    room = machine.scratch // 4 // points - 2 * _SKEW
    count, together = estimate(tiles), room // (depth + tile.columns)
    weights = 4 * points * depth * filters
    fused = together >= (2 if weights <= 4 * machine.cache else 4) * tile.rows and count >= 4 * min(
        together, 24
    )
    most = min(together, max(48, count // 64)) if fused else room // tile.columns
    if fused and weights <= machine.cache // 2:
        most = min(most, 4 * tile.rows)
    if isinstance(tiles, Dim) or count > 4 * most:
        return max(most // tile.rows, 1) * tile.rows, fused
    return -(-count // -(-count // most)), fused


@dataclass(frozen=True)
class _Plan:
    job: Winograd
    tile: Tile
    block: int
    weights: Buffer
    bias: Buffer
    epilogue: Epilogue

    @property
    def input_plane(self) -> int:
        return -(-self.block * self.job.depth // _SKEW) * _SKEW + _SKEW

    @property
    def product_plane(self) -> int:
        return self.block * self.tile.columns + _SKEW

    @property
    def filters(self) -> int:
        return int(self.bias.size)

    def _count(self, block: Size) -> Size:
        return minimum(product(self.job.grid) - block * self.block, self.block)

    def fused(self, kernel: Kernel) -> None:
        points, block = self.job.points, kernel.task
        inputs, products = kernel.scratch(points * self.input_plane, points * self.product_plane)
        first, depth = block * self.block, self.job.depth
        kernel.loop(
            0, self._count(block), lambda n: self._transform(kernel, first + n, inputs, n * depth)
        )
        kernel.loop(
            0,
            self.tile.panels(self.filters),
            partial(self._panel, kernel, inputs, 0, products, block),
        )

    def inputs_only(self, inputs: Buffer, tasks: Size, kernel: Kernel) -> None:
        def step(n: Size) -> None:
            base = (
                n // self.block * self.job.points * self.input_plane
                + n % self.block * self.job.depth
            )
            self._transform(kernel, n, kernel.memory(inputs), kernel.pin(base))

        kernel.loop(*share(kernel, product(self.job.grid), tasks), step)

    def products_only(self, inputs: Buffer, kernel: Kernel) -> None:
        (products,) = kernel.scratch(self.job.points * self.product_plane)
        counts = [ceil_div(product(self.job.grid), self.block), self.tile.panels(self.filters)]
        block, panel = kernel.coordinates(kernel.task, counts)
        base = block * self.job.points * self.input_plane
        self._panel(kernel, kernel.memory(inputs), base, products, block, panel)

    def _transform(self, kernel: Kernel, number: Size, out: Memory, base: Size) -> None:
        """Transforms the inputs of one tile."""
        job, windows = self.job, self.job.windows
        view, source = windows.source.view, kernel.memory(windows.source.buffer)
        at, channels = kernel.coordinates(number, job.grid), int(view.shape[windows.channels])

        def cell(n: int, position: Size, tap: Size) -> tuple[Size, Vector | None]:
            slide = windows.slides[n]
            index, mask = slide.source(position, tap), None
            if slide.tap_loop is not None or slide.before != 0:
                index, mask = kernel.inside(index, windows.size(slide))
            return offset_along(view.axes[slide.axis], index), mask

        lines = [[cell(n, at[n] * m, tap) for tap in range(m + 2)] for n, m in job.outputs.items()]
        others = [n for n in range(len(at)) if n not in job.outputs]
        counts = [windows.slides[n].taps for n in others]

        def tap(taps: Size) -> None:
            where = [
                cell(n, at[n], t)
                for n, t in zip(others, kernel.coordinates(taps, counts), strict=True)
            ]
            origin = kernel.pin(sum((offset for offset, _ in where), start=view.offset))

            def step(n: Size) -> None:
                lanes = Lanes.at(n * kernel.machine.lanes, channels, kernel.machine.lanes)

                def spectrum(level: int, offset: Size) -> list[Vector]:
                    if level == len(lines):
                        return [source.load(offset, lanes.width)]
                    parts = [
                        [kernel.keep(x, mask) for x in spectrum(level + 1, offset + step)]
                        for step, mask in lines[level]
                    ]
                    return _transposed_apply(_forward, parts)

                for point, x in enumerate(spectrum(0, origin + lanes.start)):
                    for _, mask in where:
                        x = kernel.keep(x, mask)
                    out.store(base + taps * channels + lanes.start + point * self.input_plane, x)

            kernel.loop(0, ceil_div(channels, kernel.machine.lanes), step)

        def clear(n: Size) -> None:
            at_point = base + n // job.depth * self.input_plane
            out.store(at_point + n % job.depth, vector.splat(0, 1))

        kernel.loop(0, math.prod(counts) * windows.has_cells, tap)
        kernel.loop(0, job.points * job.depth * (1 - windows.has_cells), clear)

    def _panel(
        self, kernel: Kernel, inputs: Memory, base: Size, products: Memory, block: Size, panel: Size
    ) -> None:
        job, tile, weights = self.job, self.tile, kernel.memory(self.weights)
        rows, size, count = (
            Rows(self.block, tile.rows),
            job.depth * tile.columns,
            self._count(block),
        )
        rate = -(-tile.columns // int(rows.tiles))

        def multiply(point: Size, turn: Size, each: list[Size]) -> None:
            first = (panel * job.points + point) * size
            offsets = [base + point * self.input_plane + row * job.depth for row in each]
            step = float_step(
                inputs,
                offsets,
                lambda at: [
                    weights.load(first + at + n * tile.width, tile.width)
                    for n in range(tile.vectors)
                ],
            )
            ahead = Prefetch(weights, first + max(size, 4096) + turn * job.depth * rate, rate, 16)
            zeros = [vector.splat(0, tile.width)] * (len(each) * tile.vectors)
            sums = iter(accumulate(kernel, [Depth(job.depth, 1, tile.columns)], zeros, step, ahead))
            for row, n in itertools.product(each, range(tile.vectors)):
                products.store(
                    point * self.product_plane + row * tile.columns + n * tile.width, next(sums)
                )

        # The last block may be short. Its last tile then multiplies rows that nothing reads.
        used = (
            rows.tiles
            if count == self.block
            else minimum(ceil_div(count, max(rows.height - 1, 1)), rows.tiles)
        )
        if self.block % tile.rows == 0 and rows.height == tile.rows:
            used = ceil_div(count, tile.rows)
        kernel.loop(
            0, job.points, lambda point: rows.visit(kernel, 0, used, partial(multiply, point))
        )
        kernel.loop(
            0, count, lambda n: self._restore(kernel, products, n, block * self.block + n, panel)
        )

    def _restore(
        self, kernel: Kernel, products: Memory, row: Size, number: Size, panel: Size
    ) -> None:
        """Transforms one tile of one panel back, and stores it through the epilogue."""
        job, tile = self.job, self.tile
        at, sizes = kernel.coordinates(number, job.grid), list(job.outputs.values())

        def step(n: Size) -> None:
            lanes = Lanes.at((panel * tile.vectors + n) * tile.width, self.filters, tile.width)
            bias = kernel.memory(self.bias).load(lanes.start, lanes.width)
            ones = int(np.ravel_multi_index([1] * len(sizes), [m + 2 for m in sizes]))

            def values(level: int, point: int) -> list[Vector]:
                if level == len(sizes):
                    x = products.load(
                        point * self.product_plane + row * tile.columns + n * tile.width, tile.width
                    )
                    return [
                        add(x, bias) if point == ones else x
                    ]  # This point counts once in every output.
                count = sizes[level] + 2
                return _transposed_apply(
                    _backward, [values(level + 1, point * count + i) for i in range(count)]
                )

            for steps, x in zip(itertools.product(*map(range, sizes)), values(0, 0), strict=True):
                index, room = list(at), []
                for (slide, m), i in zip(job.outputs.items(), steps, strict=True):
                    index[slide] = at[slide] * m + i
                    room.append(job.shape[job.order[slide]] - index[slide])
                least = room[0] if len(room) == 1 else minimum(*room)
                kernel.when(
                    kernel.less(0, least), partial(self.epilogue.store, kernel, index, lanes, x)
                )

        kernel.loop(0, tile.vectors, step)


def _transposed_apply(
    transform: Callable[[Sequence[Vector]], list[Vector]], rows: Sequence[Sequence[Vector]]
) -> list[Vector]:
    """Applies ``transform`` down each column of ``rows``, and lists the result row by row."""
    columns = [transform(column) for column in zip(*rows, strict=True)]
    return [x for row in zip(*columns, strict=True) for x in row]
