"""Chooses the tiles and blocks of a Winograd convolution, and transforms its weights."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Dim, Size, ceil_div, product
from torchlin_schedule.graph.expression import Buffer, load
from torchlin_schedule.graph.job import Epilogue, Job, Packing
from torchlin_schedule.graph.layout import Shape, View, estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.window import Slide, Windows
from torchlin_schedule.kernels.dots.packing import pack
from torchlin_schedule.kernels.dots.tile import (
    Tile,
    choose_tile,
)
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.kernels.winograd.tasks import SKEW, InputsOnly, Products, Tiles
from torchlin_schedule.kernels.winograd.transforms import WEIGHTS
from torchlin_schedule.machine import Machine

#: In multiplications of vectors: the cost of fetching one weight from memory.
_FETCH = 1.75
#: In multiplications: the cost of transforming one point.
_TRANSFORM = 9
#: Weights that are transformed at a time. With more, BLAS would start threads that only spin.
_PART = 768


def able(slides: Sequence[Slide]) -> list[int]:
    """The slides that can be transformed."""
    return [n for n, s in enumerate(slides) if (s.taps, s.stride, s.dilation) == (3, 1, 1)][-2:]


def choose_outputs(
    lanes: int, shape: Shape, slides: Sequence[Slide], channels: int, filters: int, is_sparse: bool
) -> dict[int, int] | None:
    """For each slide to transform, the outputs in a tile; None if direct convolution is as fast.

    That one ``is_sparse`` if it could pass over zeros.
    """
    some = able(slides)

    def cost(outputs: dict[int, int]) -> float:
        tiles = math.prod(
            -(-estimate(shape[s.loop]) // outputs.get(n, 1)) for n, s in enumerate(slides)
        )
        points = math.prod(m + 2 for m in outputs.values())
        depth = channels * math.prod(s.taps for n, s in enumerate(slides) if n not in outputs)
        products = math.hypot(tiles, _FETCH * max(lanes, 8)) * depth * filters
        return points * (products + (_TRANSFORM * tiles * (depth + filters) * len(outputs)))

    options = [
        {n: m for n, m in zip(some, sizes, strict=True) if m > 1}
        for sizes in itertools.product((1, 2, 4), repeat=len(some))
    ]
    best = min(options, key=cost)
    return best if cost(best) < (0.7 if is_sparse else 0.9) * cost({}) else None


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

    def _transformed(self, taps: Array) -> Array:
        """[panel, taps..., channel, column] as [panel, point, depth and column]."""
        count, matrix = len(self.outputs), np.ones((1, 1))
        for m in self.outputs.values():
            matrix = np.kron(matrix, WEIGHTS[m])
        result = np.empty((len(taps), self.points, self.depth * taps.shape[-1]), np.float32)
        for n, panel in enumerate(taps):
            leading = np.moveaxis(panel, list(self.outputs), range(count)).reshape(3**count, -1)
            for start in range(0, leading.shape[1], _PART):
                part = slice(start, start + _PART)
                result[n, :, part] = matrix @ leading[:, part].astype(np.float64)
        return result

    def steps(self, machine: Machine, epilogue: Epilogue, packing: Packing) -> list[Step]:
        filters, count, out = self.weights.shape[-1], product(self.grid), epilogue.out
        tile = choose_tile(machine, count, filters)
        block, is_fused = _choose_block(machine, tile, count, self.points, self.depth, filters)
        scale: Array = np.ones((), np.float32)
        if packing.uses[self.weights_key] == 1:
            scale, epilogue = epilogue.split_scale(self.order[-1:])
        taps = pack(self.weights[np.newaxis], tile, scale)[0]
        taps = taps.reshape(len(taps), *self.weights.shape[:-1], tile.columns)
        importance = Buffer.constant(_importance(taps), "packed")
        tiles = Tiles(self.windows, self.outputs, tuple(self.grid), self.depth, block, importance)
        blocks, steps, inputs = ceil_div(count, block), [], None
        if not is_fused:
            inputs = Buffer("f32", blocks * tiles.block_size)
            tasks, whole = task_count(inputs.size), load(inputs, View.dense([inputs.size]))
            steps.append(Step("winograd_input", InputsOnly(tiles, inputs, tasks), [whole], tasks))
        weights = (Buffer.constant(x, "packed") for x in (self._transformed(taps), taps))
        inside = epilogue.viewed(lambda view: view.permuted(self.order))
        fetches = 4 * estimate(product(self.shape)) > machine.cache // 2
        body = Products(tiles, tile, inputs, next(weights), next(weights), inside, fetches)
        if 4 * body.wishes.room > machine.cache // 8:
            body = replace(body, fetches=False)
        tasks = blocks if is_fused else blocks * tile.panels(filters)
        choices = [f"F({'x'.join(map(str, self.outputs.values()))}, 3)", f"fma {tile}"]
        flops = 2 * product(self.shape) * self.weights[..., 0].size
        return [*steps, Step("winograd", body, [out], tasks, choices, [epilogue.expr], flops)]


def _importance(taps: Array) -> Array:
    """The sum of the squares of each channel's weights, over the largest such sum."""
    by_channel = taps.reshape(-1, *taps.shape[-2:])
    squares = np.einsum("tcf,tcf->c", by_channel, by_channel)
    with np.errstate(all="ignore"):
        return np.nan_to_num(squares / squares.max(), nan=1).clip(1e-12, 1)


def _choose_block(
    machine: Machine, tile: Tile, tiles: Size, points: int, depth: int, filters: int
) -> tuple[int, bool]:
    """How many tiles a task takes, and whether it also transforms their inputs.

    It does if they fit in scratch memory with enough of them for each weight that is fetched.
    Otherwise a kernel of its own transforms all inputs first.
    """
    room = machine.scratch // 4 // points - 2 * SKEW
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
