"""Products of one row or a few, whose time is that of reading the weights from memory.

A core reads several sequences at once faster than it reads one, since the hardware prefetches each
of them. So the panels are divided into streams, and each turn takes the next panel of every stream.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from torchlin_ir.size import Size, bounds, maximum, minimum
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.job import Epilogue
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.graph.plan import KernelBody
from torchlin_schedule.kernels.dots.packing import Operand
from torchlin_schedule.kernels.dots.tile import Tile, accumulate, float_step
from torchlin_schedule.machine import Machine

#: Up to this many rows of floats go through the streams, one after the other.
FEW_ROWS = 2
_MOST_STREAMS = 6
#: The time of a turn is taken as its number of streams plus this.
_LATENCY = 0.8
_TASK_BYTES, _MOST_TASKS = 24 * 1024, 32


class RowProduct(Protocol):
    def row_sums(
        self, kernel: Kernel, batch: Size, row: Size, panels: Sequence[Size]
    ) -> list[Vector]:
        """The vectors of ``panels`` in one row of the result."""


@dataclass(frozen=True)
class Streams:
    product: RowProduct
    #: Gives the columns of a panel.
    tile: Tile
    count: int
    tasks: int
    #: Over [batch, row, column].
    epilogue: Epilogue

    @staticmethod
    def of(product: RowProduct, tile: Tile, epilogue: Epilogue, size: int, most: int) -> Streams:
        """For weights of ``size`` bytes, and registers that hold the sums of ``most`` panels."""
        batch, _, columns = epilogue.out.view.shape
        panels, wanted = int(tile.panels(columns)), min(size // _TASK_BYTES, _MOST_TASKS) or 1

        def turns(count: int) -> int:
            return estimate(batch) * -(-panels // count)

        def time(count: int) -> float:
            return -(-turns(count) // min(wanted, 2)) * (count + _LATENCY)

        count = min(range(1, min(most, _MOST_STREAMS, panels) + 1), key=time)
        tasks = 1 << min(wanted, turns(count)).bit_length() - 1
        return Streams(product, tile, count, tasks, epilogue)

    def task(self, kernel: Kernel) -> None:
        batches, rows, columns = self.epilogue.out.view.shape
        tile, panels = self.tile, int(self.tile.panels(columns))
        length = -(-panels // self.count)
        (kept,) = kernel.scratch(self.count * tile.columns)

        def finish(batch: Size, first: Size, row: Size, n: Size) -> None:
            stream, part = kernel.coordinates(n, [self.count, tile.vectors])
            start = (first + stream * length) * tile.columns + part * tile.width
            lanes, x = Lanes.at(start, columns, tile.width), kept.load(n * tile.width, tile.width)
            write = partial(kernel.finish, self.epilogue, [batch, row], lanes, x)
            kernel.when(kernel.less(start, columns), write)

        def turn(number: Size) -> None:
            batch, first = kernel.coordinates(number, [batches, length])
            each = [kernel.pin(minimum(first + n * length, panels - 1)) for n in range(self.count)]

            def one_row(row: Size) -> None:
                tile.set_row(kept, 0, self.product.row_sums(kernel, batch, row, each))
                kernel.loop(0, self.count * tile.vectors, partial(finish, batch, first, row))

            kernel.loop(0, rows, one_row)

        task = kernel.task if self.tasks > 1 else 0
        start, stop = ((task + n) * batches * length // self.tasks for n in (0, 1))
        kernel.loop(start, stop, turn)

    def __str__(self) -> str:
        return f"{self.count} stream{'s' * (self.count > 1)}"


@dataclass(frozen=True)
class _ByRows:
    """Streams for up to ``limit`` rows, and ``tiles`` for more."""

    limit: int
    streams: Streams
    tiles: KernelBody

    def task(self, kernel: Kernel) -> None:
        has_many = kernel.less(self.limit, self.streams.epilogue.out.view.shape[1])
        kernel.when(has_many, partial(self.tiles.task, kernel), partial(self.streams.task, kernel))


def by_rows(
    limit: int, streams: Streams, tiles: KernelBody, tasks: Size
) -> tuple[KernelBody, Size]:
    """A body and its tasks: ``streams`` for up to ``limit`` rows, and else ``tiles``."""
    rows = streams.epilogue.out.view.shape[1]
    if bounds(rows)[1] <= limit:
        return streams, streams.tasks
    if bounds(rows)[0] > limit:
        return tiles, tasks
    has_many = minimum(maximum(rows - limit, 0), 1)
    return _ByRows(limit, streams, tiles), has_many * tasks + (1 - has_many) * streams.tasks


@dataclass(frozen=True)
class _FloatRow:
    tile: Tile
    left: Load
    right: Operand

    def row_sums(
        self, kernel: Kernel, batch: Size, row: Size, panels: Sequence[Size]
    ) -> list[Vector]:
        tile, right = self.tile, kernel.memory(self.right.buffer)
        starts = [kernel.pin(self.right.view.address([batch, panel, 0])) for panel in panels]

        def weights(step: Size) -> list[Vector]:
            stored = (x for start in starts for x in tile.vectors_at(right, start + step))
            return [vector.widen(x, self.right.buffer.element) for x in stored]

        first = kernel.pin(self.left.view.address([batch, row, 0]))
        step = float_step(kernel.memory(self.left.buffer), [first], weights)
        zeros = [vector.splat(0, tile.width)] * (len(panels) * tile.vectors)
        return accumulate(kernel, self.right.depth, zeros, step, unroll=1)


def line_vectors(machine: Machine, columns: Size) -> int:
    """The vectors in a panel that is only ever streamed."""
    return min(2, -(-estimate(columns) // machine.lanes))


def float_streams(
    machine: Machine, tile: Tile, left: Load, right: Operand, epilogue: Epilogue
) -> Streams:
    """For floats on the left, and packed ones on the right."""
    most = (machine.registers - 3) // tile.vectors
    return Streams.of(_FloatRow(tile, left, right), tile, epilogue, int(right.buffer.bytes), most)
