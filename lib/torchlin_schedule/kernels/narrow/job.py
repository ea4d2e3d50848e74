"""The job of a product with narrow weights, and its loops over many rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from torchlin_ir.size import Size, ceil_div, minimum, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.job import Epilogue, Job, PackedBytes, Packing
from torchlin_schedule.graph.layout import Shape, estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.dots.integer_dot import ByteDot
from torchlin_schedule.kernels.dots.tile import Tile, choose_tile
from torchlin_schedule.kernels.narrow.floats import FloatProduct
from torchlin_schedule.kernels.narrow.integers import TILE_ROWS, IntegerProduct
from torchlin_schedule.kernels.narrow.weights import Given
from torchlin_schedule.kernels.streams import Streams, by_rows
from torchlin_schedule.machine import Machine

#: Enough tasks to keep several threads busy, if each still gets this many multiplications.
_TASKS, _LEAST_SHARE = 16, 100_000
_STREAMS = 4


@dataclass(frozen=True)
class _Tiles:
    """A task takes a block of rows through a share of the panels. The sums wait in scratch."""

    product: FloatProduct | IntegerProduct
    shares: int
    #: Over [1, row, column].
    epilogue: Epilogue

    @property
    def _most_rows(self) -> int:
        return self.product.most_rows // self.product.tile.rows * self.product.tile.rows

    @property
    def tasks(self) -> list[Size]:
        return [ceil_div(self.epilogue.out.view.shape[1], self._most_rows), self.shares]

    def task(self, kernel: Kernel) -> None:
        (_, rows, columns), tile = self.epilogue.out.view.shape, self.product.tile
        sums, work = kernel.scratch(self._most_rows * tile.columns, self.product.scratch)
        block, share = kernel.coordinates(kernel.task, self.tasks)
        height = kernel.pin(ceil_div(ceil_div(rows, self.tasks[0]), tile.rows) * tile.rows)
        first = kernel.pin(block * height)
        count = kernel.pin(minimum(height, rows - first))

        def finish(panel: Size, row: Size, part: Size) -> None:
            lanes = Lanes.at((panel + part) * tile.width, columns, tile.width)
            x = sums.load(row * tile.columns + part * tile.width, tile.width)
            kernel.finish(self.epilogue, [0, first + row], lanes, x)

        def columns_at(n: Size) -> None:
            zeros, panel = [vector.splat(0, tile.width)] * tile.vectors, n * tile.vectors
            kernel.loop(0, height, lambda row: tile.set_row(sums, row, zeros))
            self.product.add_tiles(kernel, panel, first, count, sums, work)
            kernel.loop(0, count, lambda r: kernel.loop(0, tile.vectors, partial(finish, panel, r)))

        start, stop = ((share + n) * tile.panels(columns) // self.shares for n in (0, 1))
        kernel.loop(start, stop, columns_at)


class NarrowProduct(Job):
    """The last axis in ``order`` is the columns, and the others are the rows.

    ``left`` is floats as [row, depth], or with ``dot`` what ``Grouping`` wrote.
    """

    def __init__(
        self, shape: Shape, order: Sequence[int], left: Load, weights: Given, dot: ByteDot | None
    ) -> None:
        super().__init__(shape, order, "f32")
        self.left, self.weights, self.dot = left, weights, dot

    def steps(self, machine: Machine, epilogue: Epilogue, packing: Packing) -> list[Step]:
        out, axes = epilogue.out, [[], self.order[:-1], self.order[-1:]]
        epilogue = epilogue.viewed(lambda view: view.grouped(axes))
        (_, rows, columns), packed = epilogue.out.view.shape, self.weights.packed(machine.lanes)
        read = partial(self.weights.byte_at, packed)
        packing.matrices.append(PackedBytes(self.weights.data.T, packed.buffer, read))
        form: FloatProduct | IntegerProduct
        if self.dot is None:
            form = FloatProduct(self.left, packed, choose_tile(machine, rows, columns))
        else:
            tile = Tile(TILE_ROWS, min(machine.registers // 8, packed.panels), machine.lanes)
            form = IntegerProduct(self.left, packed, self.dot, tile)
        work = rows * columns * self.weights.depth
        shares = min(_TASKS, int(form.tile.panels(columns)), estimate(work) // _LEAST_SHARE)
        tiles, size = _Tiles(form, max(shares, 1), epilogue), int(packed.buffer.size)
        streams = Streams.of(form, Tile(1, 1, machine.lanes), epilogue, size, _STREAMS)
        body, tasks = by_rows(form.few_rows, streams, tiles, product(tiles.tasks))
        choices = [str(form), *[str(streams)] * (body is not tiles)]
        kind = f"matmul_w{packed.bits}"
        return [Step(kind, body, [out], tasks, choices, [epilogue.expr], 2 * work)]
