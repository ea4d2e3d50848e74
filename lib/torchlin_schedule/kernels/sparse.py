"""Products that pass over the zeros of their left operand, which a ReLU leaves half empty.

Each row becomes a list of its other elements. A tile is then one row by many vectors, and a chunk
of the weights stays in the first-level cache while the rows pass. The terms are added in the same
order as in a dense product.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from torchlin_ir import emit
from torchlin_ir.abi import SCRATCH_BYTES
from torchlin_ir.size import Dim, Size, ceil_div, minimum
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.memory import Memory
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Buffer, Load, load
from torchlin_schedule.graph.job import Epilogue
from torchlin_schedule.graph.layout import Axis, View, estimate, offset_along
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.dots.tile import Tile
from torchlin_schedule.kernels.tasks import share
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles import llvm

#: The elements that are looked at together.
_STEP = 8
_CHUNK_BYTES = 24 * 1024
#: With less, making the lists or fetching the weights costs what the zeros save.
_LEAST_VECTORS, _LEAST_ROWS, _LEAST_RUN = 12, 32, 32
_MOST_DEPTH = 5000
#: With 512-bit vectors a chunk has few terms in each row, and only a deep product gains.
_LEAST_WIDE_DEPTH = 2048
#: The rows in a block if the cache has no room for more, and the blocks that keep threads busy.
_ROWS, _ENOUGH_BLOCKS = 49, 12


def sparse_tile(machine: Machine, rows: Size, columns: Size, runs: Axis) -> Tile | None:
    """None if a dense product is as fast. Arm loads too few bytes for each multiplication."""
    if not machine.has("avx2") or not runs or any(isinstance(run.size, Dim) for run in runs):
        return None
    if runs[-1].stride != 1 or int(runs[-1].size) < _LEAST_RUN or estimate(rows) < _LEAST_ROWS:
        return None
    needed = -(-int(columns) // machine.lanes)
    least = _LEAST_WIDE_DEPTH if machine.lanes > 8 else 0
    if needed < _LEAST_VECTORS or not least <= math.prod(int(x.size) for x in runs) <= _MOST_DEPTH:
        return None
    # Eight sums hide the latency of an addition. Each step also loads a value and a place.
    # Wider vectors leave a chunk too few terms for more.
    vectors = min(range(8, 9 if machine.lanes > 8 else 13), key=lambda n: -(-needed // n) * (n + 2))
    return Tile(1, vectors, machine.lanes)


@functools.cache
def _moves() -> np.ndarray:
    """For each mask of lanes, their numbers at the front."""
    masks = np.arange(2**_STEP)[:, np.newaxis] >> np.arange(_STEP) & 1
    return np.argsort(-masks, stable=True).astype(np.int32)


def _number(memory: Memory, kernel: Kernel, offset: Size) -> Size:
    return kernel.as_index(vector.bitcast(memory.load(offset, 1), "i32"))


@dataclass(frozen=True)
class Lists:
    """For each chunk of a block of rows: the values, their places in a chunk of the weights, and
    where each row's entries end."""

    #: Over [1, row, any], and then ``runs`` along the depth.
    left: Load
    runs: Axis
    #: The elements in a chunk, the rows in a block, and the columns in a panel.
    length: int
    block: int
    columns: int
    moves: Buffer

    @property
    def pieces(self) -> int:
        """The chunks in the innermost run."""
        return -(-int(self.runs[-1].size) // self.length)

    @property
    def chunks(self) -> int:
        return math.prod(int(run.size) for run in self.runs[:-1]) * self.pieces

    @property
    def room(self) -> int:
        return self.block * self.length + 16

    @property
    def chunk_size(self) -> int:
        return 2 * self.room + -(-(self.block + 1) // 16) * 16

    @property
    def blocks(self) -> Size:
        return ceil_div(self.left.view.shape[1], self.block)

    def rows(self, kernel: Kernel, block: Size) -> Size:
        return kernel.pin(minimum(self.left.view.shape[1] - block * self.block, self.block))

    def depth(self, chunk: Size) -> Size:
        """Where a chunk starts along the depth."""
        return chunk // self.pieces * self.runs[-1].size + chunk % self.pieces * self.length

    def make(self, kernel: Kernel, out: Memory, block: Size, chunk: Size) -> None:
        source, moves = kernel.memory(self.left.buffer), kernel.memory(self.moves)
        run, first = int(self.runs[-1].size), kernel.pin(chunk % self.pieces * self.length)
        start = kernel.pin(offset_along(self.runs[:-1], chunk // self.pieces) + first)
        factor = vector.splat(self.columns, _STEP, "i32")

        def row(n: Size, ends: list[Vector]) -> list[Vector]:
            at, (end,) = (
                kernel.pin(self.left.view.address([0, block * self.block + n, 0]) + start),
                ends,
            )
            for k in range(0, self.length, _STEP):
                if k % 16 == 0:
                    source.prefetch(at + self.length + k)
                is_inside = (self.pieces - 1) * self.length + k + _STEP <= run
                x = source.load(at + k, _STEP, None if is_inside else run - first - k)
                is_set = vector.compare("une", x, vector.like(x, 0))
                mask = emit.value("vector.bitcast", vector.vector_type(1, "i8"), is_set)
                mask = emit.value("arith.extui", vector.vector_type(1, "i32"), mask)
                lanes, place = (
                    moves.load(kernel.as_index(mask) * _STEP, _STEP),
                    kernel.as_index(end),
                )
                out.store(place, llvm.intrinsic("llvm.x86.avx2.permps", x.type, x, lanes))
                places = vector.apply("arith.muli", vector.apply("arith.addi", lanes, k), factor)
                out.store(self.room + place, vector.bitcast(places, "f32"))
                end = vector.apply("arith.addi", end, vector.apply("math.ctpop", mask))
            out.store(2 * self.room + n + 1, vector.bitcast(end, "f32"))
            return [end]

        out.store(2 * self.room, vector.splat(0, 1))
        kernel.fold(0, self.rows(kernel, block), [vector.splat(0, 1, "i32")], row)


@dataclass(frozen=True)
class _ListsOnly:
    lists: Lists
    out: Buffer
    tasks: Size

    def task(self, kernel: Kernel) -> None:
        lists, out = self.lists, kernel.memory(self.out)

        def step(n: Size) -> None:
            at = kernel.coordinates(n, [lists.blocks, lists.chunks])
            lists.make(kernel, out.after(n * lists.chunk_size), *at)

        kernel.loop(*share(kernel, lists.blocks * lists.chunks, self.tasks), step)


@dataclass(frozen=True)
class _Products:
    """Without ``made``, a task makes the lists of a block itself, and takes all its panels."""

    lists: Lists
    tile: Tile
    made: Buffer | None
    #: As [panel, depth, column of the panel].
    weights: Buffer
    epilogue: Epilogue

    @property
    def panels(self) -> int:
        return int(self.tile.panels(self.epilogue.out.view.shape[2]))

    def task(self, kernel: Kernel) -> None:
        lists, size = self.lists, self.lists.chunks * self.lists.chunk_size
        if self.made is not None:
            block, panel = kernel.coordinates(kernel.task, [lists.blocks, self.panels])
            (sums,) = kernel.scratch(lists.block * self.tile.columns)
            self._panel(kernel, kernel.memory(self.made).after(block * size), sums, block, panel)
            return
        made, sums = kernel.scratch(size, lists.block * self.tile.columns)

        def make(chunk: Size) -> None:
            lists.make(kernel, made.after(chunk * lists.chunk_size), kernel.task, chunk)

        kernel.loop(0, lists.chunks, make)
        kernel.loop(0, self.panels, partial(self._panel, kernel, made, sums, kernel.task))

    def _panel(self, kernel: Kernel, made: Memory, sums: Memory, block: Size, panel: Size) -> None:
        lists, tile, rows = self.lists, self.tile, self.lists.rows(kernel, block)
        lanes = tile.lanes(kernel, panel, self.epilogue.out.view.shape[2])
        depth = math.prod(int(run.size) for run in lists.runs)
        lines = -(-lists.length * tile.columns // (16 * lists.block))

        def chunk(number: Size) -> None:
            own = made.after(number * lists.chunk_size)
            start = (panel * depth + lists.depth(number)) * tile.columns
            weights = kernel.memory(self.weights).after(start)
            is_last = kernel.less(lists.chunks - 2, number)

            def term(n: Size, totals: list[Vector]) -> list[Vector]:
                x, place = own.load(n, tile.width, stride=0), _number(own, kernel, lists.room + n)
                pairs = zip(tile.row(weights.after(place), 0), totals, strict=True)
                return [vector.fma(x, w, total) for w, total in pairs]

            def row(n: Size) -> None:
                at = [0, block * lists.block + n]
                for line in range(lines):
                    weights.prefetch(lists.length * tile.columns + (n * lines + line) * 16)
                kernel.when(is_last, partial(self._fetch, kernel, at, lanes))
                zeros = [vector.splat(0, tile.width)] * tile.vectors
                totals = kernel.fold(0, minimum(number, 1), zeros, lambda *_: tile.row(sums, n))
                ends = (_number(own, kernel, 2 * lists.room + n + i) for i in (0, 1))
                totals = kernel.fold(next(ends), next(ends), totals, term)
                finish = partial(self._finish, kernel, at, lanes, totals)
                kernel.when(is_last, finish, partial(tile.set_row, sums, n, totals))

            kernel.loop(0, rows, row)

        kernel.loop(0, lists.chunks, chunk)

    def _fetch(self, kernel: Kernel, at: list[Size], lanes: Sequence[Lanes]) -> None:
        for x in lanes[:: 16 // self.tile.width]:
            kernel.prefetch(self.epilogue, [0, at[1] + 2], x)

    def _finish(
        self, kernel: Kernel, at: list[Size], lanes: Sequence[Lanes], totals: Sequence[Vector]
    ) -> None:
        kernel.finish_all(self.epilogue, [(at, *pair) for pair in zip(lanes, totals, strict=True)])


def sparse_steps(
    machine: Machine,
    kind: str,
    tile: Tile,
    left: Load,
    runs: Axis,
    weights: Buffer,
    epilogue: Epilogue,
) -> list[Step]:
    """``left`` and ``epilogue`` are views of [1, row, column]. The last step lacks its flops."""
    rows, run = left.view.shape[1], int(runs[-1].size)
    depth = math.prod(int(each.size) for each in runs)
    pieces = -(-run // (_CHUNK_BYTES // (4 * tile.columns) // _STEP * _STEP))
    length = -(-run // (pieces * _STEP)) * _STEP
    block = max(machine.scratch // (4 * (depth + tile.columns)), _ROWS)
    is_fused = isinstance(rows, Dim) or rows >= _ENOUGH_BLOCKS * min(block, 2 * _ROWS)
    if is_fused:
        listed = depth // run * pieces * (2 * length + 2)
        block = min(block, 2 * _ROWS, SCRATCH_BYTES // 5 // (listed + tile.columns))
    if isinstance(rows, int):
        block = -(-rows // -(-rows // block))
    lists = Lists(left, runs, length, block, tile.columns, Buffer.constant(_moves(), "packed"))
    steps, made = [], None
    if not is_fused:
        made = Buffer("f32", lists.blocks * lists.chunks * lists.chunk_size)
        tasks, whole = minimum(lists.blocks * lists.chunks, 8), load(made, View.dense([made.size]))
        steps.append(Step("nonzeros", _ListsOnly(lists, made, tasks), [whole], tasks))
    body = _Products(lists, tile, made, weights, epilogue)
    tasks, choices = lists.blocks * (1 if is_fused else body.panels), [f"skips zeros {tile}"]
    return [*steps, Step(kind, body, [epilogue.out], tasks, choices, [epilogue.expr])]
