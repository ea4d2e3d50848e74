"""Chooses the tiles and blocks of a Winograd convolution, and transforms its weights."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Dim, Size, ceil_div, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import contiguous, in_pieces
from torchlin_schedule.graph.expression import Buffer, Load, load
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape, View, estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.window import Slide, Windows
from torchlin_schedule.kernels.gemm.blocking import RegisterTile
from torchlin_schedule.kernels.gemm.config import choose_tile, is_shareable, over_panels
from torchlin_schedule.kernels.gemm.packing import prepack
from torchlin_schedule.kernels.pairs.formats import PairFormat
from torchlin_schedule.kernels.pairs.microkernel import pair_registers
from torchlin_schedule.kernels.pairs.rounding import rounded_panels
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.kernels.winograd.inputs import SKEW, InputTiles, TransformInputs
from torchlin_schedule.kernels.winograd.kernel import WinogradKernel
from torchlin_schedule.kernels.winograd.transforms import WEIGHTS
from torchlin_schedule.machine import Machine

#: Weights that are transformed at a time. With more, BLAS would start threads that only spin.
_PART = 768


def transformable(slides: Sequence[Slide]) -> list[int]:
    """Lists the slides that can be transformed, two at most."""
    return [n for n, s in enumerate(slides) if (s.taps, s.stride, s.dilation) == (3, 1, 1)][-2:]


def _cost(
    lanes: int,
    shape: Shape,
    slides: Sequence[Slide],
    channels: int,
    filters: int,
    outputs: dict[int, int],
    in_pairs: bool,
) -> float:
    """Estimates the time with these tiles, in multiply-adds. No ``outputs`` is a direct one."""
    sizes = (ceil_div(estimate(shape[s.loop]), outputs.get(n, 1)) for n, s in enumerate(slides))
    tiles = math.prod(sizes)
    points = math.prod(m + 2 for m in outputs.values())
    terms = channels * math.prod(s.taps for n, s in enumerate(slides) if n not in outputs)
    products = math.hypot(tiles, tuning.WINOGRAD_FETCH_COST * max(lanes, 8)) * terms * filters
    transforms = tuning.WINOGRAD_TRANSFORM_COST * tiles * (terms + filters) * len(outputs)
    if in_pairs:
        rounding = tiles * (tuning.WINOGRAD_ROUNDING_COST * terms + tuning.SCALING_COST * filters)
        products = tuning.PAIRS_COST * products + rounding
    return points * (products + transforms)


def choose_outputs(
    lanes: int, shape: Shape, slides: Sequence[Slide], channels: int, filters: int, in_pairs: bool
) -> tuple[dict[int, int], float]:
    """Chooses a tile's outputs along each slide. Gives them, and the time over direct f32's."""
    some = transformable(slides)
    options = [
        {n: m for n, m in zip(some, sizes, strict=True) if m > 1}
        for sizes in itertools.product((1, 2, 4), repeat=len(some))
    ]
    direct, *tiled = options
    cost = partial(_cost, lanes, shape, slides, channels, filters)
    best = min(tiled, key=lambda outputs: cost(outputs, in_pairs))
    return best, cost(best, in_pairs) / cost(direct, False)


def _choose_block(
    machine: Machine, tile: RegisterTile, tiles: Size, points: int, terms: int, filters: int
) -> tuple[int, bool]:
    """Chooses how many tiles a task takes, and whether it also transforms their inputs.

    It does if they fit in scratch memory, with enough of them for each weight that is fetched.
    """
    room = machine.scratch // 4 // points - 2 * SKEW
    count = estimate(tiles)
    fitting = room // (terms + tile.nr)
    weight_bytes = 4 * points * terms * filters
    least = (2 if weight_bytes <= 4 * machine.cache else 4) * tile.mr
    enough = tuning.WINOGRAD_LEAST_BLOCKS * min(fitting, tuning.WINOGRAD_SMALL_BLOCK)
    transforms = fitting >= least and count >= enough
    most = room // tile.nr
    if transforms:
        most = min(fitting, max(tuning.WINOGRAD_BLOCK, count // tuning.WINOGRAD_MOST_BLOCKS))
        if weight_bytes <= machine.cache // 2:
            most = min(most, tuning.LEAST_BLOCK_TILES * tile.mr)
    if isinstance(tiles, Dim) or count > tuning.WINOGRAD_LEAST_BLOCKS * most:
        return max(most // tile.mr, 1) * tile.mr, transforms
    return ceil_div(count, ceil_div(count, most)), transforms


def _packed(array: Array) -> Load:
    return load(Buffer.constant(array, "packed"), View.dense(array.shape))


class Winograd(Job):
    """``weights`` is [taps of each slide..., channel, filter]. The padding is zero."""

    def __init__(
        self,
        shape: Shape,
        windows: Windows,
        column: int,
        weights: Array,
        outputs: dict[int, int],
        channel_factors: Array,
        pairs: PairFormat | None,
    ) -> None:
        super().__init__(shape, [*(slide.loop for slide in windows.slides), column], "f32")
        self.windows = windows
        self.weights = weights
        self.outputs = outputs
        self.channel_factors = channel_factors
        self.pairs = pairs
        self.points = math.prod(m + 2 for m in outputs.values())
        self.terms = weights[..., 0].size // 3 ** len(outputs)

    def _transformed(self, taps: Array) -> Array:
        """Transforms [panel, taps..., channel, NR] weights to [panel, point, K, NR]."""
        count = len(self.outputs)
        matrix = np.ones((1, 1))
        for m in self.outputs.values():
            matrix = np.kron(matrix, WEIGHTS[m])
        leading = np.moveaxis(taps, [1 + n for n in self.outputs], range(1, 1 + count))
        flat = contiguous(leading).reshape(len(taps), 3**count, -1)

        def transformed(part: slice) -> Array:
            return (matrix @ flat[..., part].astype(np.float64)).astype(np.float32)

        result = in_pieces(transformed, flat.shape[-1], _PART, flat, axis=2)
        points = result.reshape(len(taps), self.points, self.terms, -1)
        if self.pairs is None:
            return points
        return rounded_panels(self.pairs, points, self.terms, self.terms)[:, :, 0]

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        machine = context.machine
        *_, channels, filters = self.weights.shape
        slides = enumerate(self.windows.slides)
        grid = tuple(ceil_div(self.shape[s.loop], self.outputs.get(n, 1)) for n, s in slides)
        count = product(grid)
        registers = pair_registers(self.pairs) if self.pairs else None
        tile = choose_tile(machine, count, filters, registers=registers)
        if is_shareable(machine, filters) and not self.pairs:
            packed_for = choose_tile(machine.packer, count, filters)
            tile = over_panels(choose_tile(machine, count, packed_for.nr), packed_for)
        row = self.pairs.room(self.terms) if self.pairs else self.terms
        block, transforms = _choose_block(machine, tile, count, self.points, row, filters)
        factors = Buffer.constant(self.channel_factors, "packed")
        tiles = InputTiles(self.windows, self.outputs, grid, self.terms, block, factors, self.pairs)

        scale: Array = np.ones((), np.float32)
        if context.uses[self.weights_key] == 1:
            scale, epilogue = epilogue.split_scale(self.order[-1:])
        taps = contiguous(prepack(self.weights[np.newaxis], tile, scale))[0]
        weights = self._transformed(taps.reshape(len(taps), *self.weights.shape[:-1], tile.nr))

        steps = []
        inputs = None
        if not transforms:
            inputs = Buffer("f32", ceil_div(count, block) * tiles.block_size)
            written = [load(inputs, View.dense([inputs.size]))]
            tasks = task_count(inputs.size)
            steps.append(Step("winograd_input", TransformInputs(tiles, inputs), written, tasks))
        kernel = WinogradKernel(
            tiles,
            tile,
            inputs,
            _packed(weights),
            _packed(taps.reshape(len(taps), -1, channels, tile.nr)),
            prefetches=4 * estimate(product(self.shape)) > machine.cache // 2,
            epilogue=epilogue.permuted(self.order),
        )
        if 8 * kernel.look_ahead.prefetch_list.size > machine.cache // 8:
            kernel = replace(kernel, prefetches=False)
        choices = [
            f"F({'x'.join(map(str, self.outputs.values()))}, 3)",
            f"{self.pairs or 'fma'} {tile}",
        ]
        flops = 2 * product(self.shape) * self.weights[..., 0].size
        tasks = product(kernel.grid)
        steps.append(
            Step("winograd", kernel, [epilogue.out], tasks, choices, [epilogue.expr], flops)
        )
        return steps
