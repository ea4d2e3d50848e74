"""Matrix products and direct convolutions, in f32 and in 8-bit integers.

To this kernel a convolution is a matrix product whose rows are output positions, and whose left
operand is a view of the padded input in which neighbouring rows overlap.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchlin_ir import emit
from torchlin_ir.constants import Array
from torchlin_ir.size import Dim, Size, ceil_div, minimum, product
from torchlin_schedule import vector
from torchlin_schedule.expression import Buffer, Load
from torchlin_schedule.job import Epilogue, Job
from torchlin_schedule.kernel import Kernel, Lanes
from torchlin_schedule.kernels import integer_dot
from torchlin_schedule.kernels.integer_dot import GROUP
from torchlin_schedule.kernels.tile import (
    Depth,
    Prefetch,
    Rows,
    Tile,
    accumulate,
    choose_tile,
    float_step,
)
from torchlin_schedule.layout import (
    Run,
    Shape,
    View,
    common_runs,
    estimate,
    merged,
    nesting,
    refined,
)
from torchlin_schedule.machine import Machine
from torchlin_schedule.program import Program
from torchlin_schedule.storage import with_unit_stride
from torchlin_schedule.vector import Vector

#: Enough tasks to keep several threads busy, if each still gets this many multiplications.
_TASKS = 16
_LEAST_WORK = 400_000


@dataclass(frozen=True)
class _Blocks:
    """A task covers ``tiles`` tiles of rows and ``panels`` panels of columns."""

    tiles: int
    panels: Size
    #: Whether the weights come from beyond the second-level cache.
    streams: bool


def _choose_blocks(
    machine: Machine, tile: Tile, shape: Shape, depth: int, row_bytes: int, item: int
) -> _Blocks:
    batch, rows, columns = shape
    tiles, panels = -(-estimate(rows) // tile.rows), estimate(tile.panels(columns))
    tile_work = tile.rows * tile.columns * depth * item // 4
    streams = panels * tile.columns * depth * item > machine.cache // 3
    if streams:  # The rows stay in the cache while the weights pass.
        most = max(machine.cache * 5 // 8 // (row_bytes * tile.rows), 8)
    else:  # The weights stay, and rows pass through the first-level cache.
        most = max(16384 // (row_bytes * tile.rows), 4, _LEAST_WORK // (tile_work * panels))
    blocks = -(-tiles // most)
    height = most if isinstance(rows, Dim) else -(-tiles // blocks)
    groups = min(-(-_TASKS // (blocks * estimate(batch))), panels)
    each = max(-(-panels // groups), min(_LEAST_WORK // (tile_work * min(height, tiles)), panels))
    return _Blocks(height, each, streams or tiles <= 64)


def pack(weights: Array, tile: Tile, scale: Array | None = None) -> Array:
    """[batch, depth, column] weights as [batch, panel, depth, column of the panel]."""
    batch, depth, columns = weights.shape
    numbers = np.array(tile.column_numbers(columns)).reshape(-1, tile.columns)
    packed = np.empty((batch, len(numbers), depth, tile.columns), weights.dtype)
    for n, chosen in enumerate(numbers):
        in_sequence = chosen[-1] - chosen[0] == tile.columns - 1
        packed[:, n] = (
            weights[..., chosen[0] : chosen[-1] + 1] if in_sequence else weights[..., chosen]
        )
    if scale is not None and (scale != 1).any():
        factors = np.broadcast_to(scale, (batch, columns))[:, numbers]
        packed *= factors[:, :, np.newaxis].astype(weights.dtype)
    return packed


class Product(Job):
    """``left`` and ``right`` are views of the result's axes followed by the reduced ones.

    The last axis in ``order`` is the columns: ``left`` does not vary along it.
    """

    def __init__(
        self,
        shape: Shape,
        order: Sequence[int],
        left: Load,
        right: Load,
        signed: tuple[bool, bool] = (True, True),
    ) -> None:
        super().__init__(shape, order, "f32" if left.element == "f32" else "i32")
        self.left, self.right, self.signed = left, right, signed
        *outer, self.column = order
        self.batch = [axis for axis in outer if right.view.varies(axis)]
        self.rows = [axis for axis in outer if axis not in self.batch]

    def _depth(self) -> tuple[View, View]:
        """Both operands along the reduced axes, in the order that reads ``left`` in sequence."""
        reduced = range(len(self.shape), len(self.left.view.axes))
        left, right = self.left.view.permuted(reduced), self.right.view.permuted(reduced)
        runs = common_runs(left.shape, [left, right])
        assert runs is not None
        left, right = refined(left, runs), refined(right, runs)
        order = sorted(range(len(left.axes)), key=lambda axis: nesting(left.stride(axis)))
        return left.permuted(order), right.permuted(order)

    def _weights(self) -> Array | None:
        """``right`` as [batch axes..., depth, column], if it is constant."""
        view = self.right.view
        axes = (*view.permuted(self.batch).axes, *self._depth()[1].axes, view.axes[self.column])
        array = self.right.through(View(axes, view.offset)).array()
        if array is None:
            return None
        return array.reshape(*array.shape[: len(self.batch)], -1, array.shape[-1])

    def takes_integers(self) -> bool:
        """The integer kernel needs constant signed weights, and four neighbours in ``left``."""
        runs = merged(run for axis in self._depth()[0].axes for run in axis)
        if not runs or self.right.buffer.array is None or not self.signed[1]:
            return False
        static = not any(
            isinstance(size, Dim) for run in runs for size in (run.size, self.shape[self.column])
        )
        return (
            static
            and runs[-1].stride == 1
            and int(runs[-1].size) >= GROUP
            and self._weights() is not None
        )

    def emit(self, program: Program, epilogue: Epilogue) -> None:
        machine, groups = program.machine, [self.batch, self.rows, [self.column]]
        shape = batch, rows, columns = View.dense(self.shape).grouped(groups).shape
        is_float, weights = self.element == "f32", self._weights()
        tile = choose_tile(
            machine, rows, columns, *((1, 1) if is_float else integer_dot.registers(machine))
        )
        if weights is None:
            self.right = with_unit_stride(program, self.right, self.column)
        left_depth, right_depth = self._depth()
        depth_size = product(left_depth.shape)
        start: Buffer | None = None
        if weights is None:
            right = self.right.through(self.right.view.grouped(groups))
            strides = [
                (left_depth.stride(n), right_depth.stride(n)) for n in range(len(left_depth.axes))
            ]
            depth = [
                Depth(size, *pair)
                for size, pair in zip(left_depth.shape, strides, strict=True)
                if size != 1
            ]
            operand = _Operand(right.buffer, right.view, depth)
        else:
            scale, bias, epilogue = epilogue.split_affine([*self.batch, self.column], is_float)
            spread = (*weights.shape[:-2], weights.shape[-1])
            scale, bias = (
                np.broadcast_to(x, spread).reshape(-1, spread[-1]) for x in (scale, bias)
            )
            weights = weights.reshape(-1, *weights.shape[-2:])
            runs = merged(run for axis in left_depth.axes for run in axis)
            if is_float:
                operand = _packed(pack(weights, tile, scale), runs, tile.columns)
            else:
                if self.signed[0]:
                    bias = bias - 128 * weights.sum(1, dtype=np.int64)
                operand = _packed_integers(pack(weights, tile), runs, tile, machine.lanes)
            if bias.any():
                start = Buffer.constant(bias.astype(np.float32 if is_float else np.int32))
        item = 4 if is_float else 1
        # The windows of a convolution overlap, so a row adds less than its depth to the cache.
        reach = min(
            estimate(depth_size), 2 * estimate(self.left.buffer.size) // max(estimate(rows), 1)
        )
        blocks = _choose_blocks(
            machine, tile, shape, estimate(depth_size), max(reach, 1) * item, item
        )
        left = self.left.through(self.left.view.grouped(groups))
        plan = _Plan(
            tile,
            blocks,
            left,
            operand,
            start,
            epilogue.viewed(lambda v: v.grouped(groups)),
            self.signed[0],
        )
        kind = ("convolution" if len(self.left.view.axes) > len(self.shape) + 1 else "matmul") + (
            "" if is_float else "_i8"
        )
        program.run(
            kind,
            product(plan.tasks),
            epilogue.out.buffer,
            plan.task,
            2 * batch * rows * columns * depth_size,
        )


@dataclass(frozen=True)
class _Operand:
    """The vector operand. Packed, its ``view`` is of [batch, panel, elements of a panel]."""

    buffer: Buffer
    view: View
    depth: list[Depth]
    packed: bool = False
    #: For integers: where in ``left`` the last group of a run starts, if it overlaps the one before.
    overlap: int | None = None


def _packed(array: Array, runs: Sequence[Run], step: int, spare: int = 0) -> _Operand:
    depth: list[Depth] = []
    stride: Size = step
    for run in reversed(runs):
        depth.insert(0, Depth(run.size, run.stride, stride))
        stride *= run.size + (spare if len(depth) == 1 else 0)
    view = View.dense([*array.shape[:2], array[0, 0].size])
    return _Operand(Buffer.constant(array), view, depth, packed=True)


def _packed_integers(array: Array, runs: Sequence[Run], tile: Tile, lanes: int) -> _Operand:
    """Puts four neighbours along the depth in each lane. A partial last group steps back."""
    length = int(runs[-1].size)
    whole, rest = divmod(length, GROUP)
    array = array.reshape(*array.shape[:2], -1, length, tile.columns)
    if rest:
        array = np.insert(array, [whole * GROUP] * (GROUP - rest), 0, axis=3)
    if tile.width < lanes:
        array = np.pad(array, [(0, 0)] * 4 + [(0, lanes - tile.width)])
    array = array.reshape(*array.shape[:2], -1, GROUP, array.shape[-1]).swapaxes(3, 4)
    operand = _packed(array, [*runs[:-1], Run(whole, GROUP)], array.shape[3] * GROUP, int(rest > 0))
    return dataclasses.replace(operand, overlap=length - GROUP if rest else None)


@dataclass(frozen=True)
class _Plan:
    """One product over [batch, row, column], ready to emit."""

    tile: Tile
    blocks: _Blocks
    left: Load
    right: _Operand
    start: Buffer | None
    epilogue: Epilogue
    signed: bool

    @property
    def tasks(self) -> list[Size]:
        batch, rows, columns = self.left.view.shape
        tiles = Rows(rows, self.tile.rows).tiles
        return [
            batch,
            ceil_div(tiles, self.blocks.tiles),
            ceil_div(self.tile.panels(columns), self.blocks.panels),
        ]

    def task(self, kernel: Kernel) -> None:
        _, count, columns = self.left.view.shape
        rows, blocks = Rows(count, self.tile.rows), self.blocks
        batch, block, group = kernel.coordinates(kernel.task, self.tasks)
        first, stop = block * blocks.tiles, minimum((block + 1) * blocks.tiles, rows.tiles)

        def panel(n: Size) -> None:
            lanes = self.tile.lanes(kernel, n, columns)
            rows.visit(
                kernel,
                first,
                stop,
                lambda at, each: self._tile(kernel, batch, each, n, lanes, at - first),
            )

        last = minimum((group + 1) * blocks.panels, self.tile.panels(columns))
        kernel.loop(group * blocks.panels, last, panel)

    def _prefetch(self, kernel: Kernel, base: Size, turn: Size) -> Prefetch | None:
        tiles = minimum(self.blocks.tiles, Rows(self.left.view.shape[1], self.tile.rows).tiles)
        if not self.right.packed or not self.blocks.streams or tiles == 1 or not self.right.depth:
            return None
        panel, line = int(self.right.view.shape[2]), 16 if self.left.element == "f32" else 64
        steps = int(product(loop.size for loop in self.right.depth))
        rate = kernel.pin(ceil_div(-(-panel // steps), tiles))
        start = kernel.pin(base + panel + turn * steps * rate)
        return Prefetch(kernel.memory(self.right.buffer), start, rate, line)

    def _tile(
        self,
        kernel: Kernel,
        batch: Size,
        rows: list[Size],
        panel: Size,
        lanes: list[Lanes],
        turn: Size,
    ) -> None:
        left, right, operand = (
            kernel.memory(self.left.buffer),
            kernel.memory(self.right.buffer),
            self.right,
        )
        offsets = [self.left.view.address([batch, row, 0]) for row in rows]
        if len(self.left.view.axes[1]) > 1:
            offsets = list(map(kernel.pin, offsets))
        base = operand.view.address([batch, panel if operand.packed else 0, 0])
        width, is_float = self.tile.width, self.left.element == "f32"
        loaded = width if is_float else kernel.machine.lanes * GROUP

        def weights(at: Size) -> list[Vector]:
            if operand.packed:
                return [right.load(base + at + n * loaded, loaded) for n in range(len(lanes))]
            stride = operand.view.stride(2)
            return [
                right.load(base + at + x.start * stride, width, x.active, stride) for x in lanes
            ]

        if self.start is None:
            sums = [vector.splat(0, width, "f32" if is_float else "i32")] * len(lanes)
        else:
            first = batch * self.left.view.shape[2]
            sums = [kernel.memory(self.start).load(first + x.start, width) for x in lanes]
        prefetch = self._prefetch(kernel, base, turn)
        if is_float:
            sums = accumulate(
                kernel,
                operand.depth,
                sums * len(rows),
                float_step(left, offsets, weights),
                prefetch,
            )
        else:
            step, overlap = (
                integer_dot.integer_step(kernel.machine, left, offsets, weights, self.signed),
                operand.overlap,
            )
            tail = None if overlap is None else lambda a, b, s: step(a + overlap, b, s)
            sums = [_resized(x, kernel.machine.lanes) for x in sums] * len(rows)
            sums = [
                _resized(x, width)
                for x in accumulate(kernel, operand.depth, sums, step, prefetch, tail)
            ]
        results = iter(sums)
        for row in rows:
            for x in lanes:
                self.epilogue.store(kernel, [batch, row], x, next(results))


def _resized(x: Vector, width: int) -> Vector:
    """The integer instructions take whole registers, even if there are fewer columns."""
    have = vector.width_of(x)
    if have == width:
        return x
    mask = emit.i64s(min(n, have - 1) for n in range(width))
    return emit.value("vector.shuffle", vector.vector_type(width, "i32"), x, x, mask=mask)
