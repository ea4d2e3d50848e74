"""Products of a few rows with a matrix that is read once, where it lies.

Their time is that of reading it. A core reads several sequences that lie far apart about twice as
fast as one, since the hardware prefetches each. So a task divides its part into such streams.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce

from torchlin_ir.size import Size, ceil_div, minimum
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.job import Epilogue
from torchlin_schedule.kernels.tasks import along, share

STREAMS = 8
#: A lane adds up this many terms, and then starts a new partial sum.
_BLOCK = 1024


def _widened(kernel: Kernel, x: Load, offset: Size, lanes: Lanes) -> Vector:
    stored = kernel.memory(x.buffer).load(offset + lanes.start, lanes.width, lanes.active)
    return vector.widen(stored, x.element)


@dataclass(frozen=True)
class Dots:
    """``left`` is [batch, row, depth], and ``right`` [batch, column, depth], both contiguous."""

    left: Load
    right: Load
    #: The columns of a task, in vectors.
    vectors: int
    lanes: int
    epilogue: Epilogue

    @property
    def tasks(self) -> list[Size]:
        batch, columns, _ = self.right.view.shape
        return [batch, ceil_div(columns, self.vectors * self.lanes)]

    def task(self, kernel: Kernel) -> None:
        rows, columns = int(self.left.view.shape[1]), self.right.view.shape[1]
        width, room = self.lanes, self.vectors * self.lanes
        batch, part = kernel.coordinates(kernel.task, self.tasks)
        first, (totals,) = part * room, kernel.scratch(rows * room)
        if columns % width == 0:
            count = width * minimum(columns // width - part * self.vectors, self.vectors)
        else:
            count = minimum(columns - first, room)
        length = kernel.pin(ceil_div(count, STREAMS))

        def turn(number: Size) -> None:
            each = [kernel.pin(minimum(number + n * length, count - 1)) for n in range(STREAMS)]
            starts = [kernel.pin(self.right.view.address([batch, first + n, 0])) for n in each]

            def one_row(row: Size) -> None:
                for n, x in zip(each, self._sums(kernel, batch, row, starts), strict=True):
                    totals.store(row * room + n, vector.across("arith.addf", x))

            kernel.loop(0, rows, one_row)

        def finish(row: Size, lanes: Lanes) -> None:
            x = totals.load(row * room + lanes.start, lanes.width)
            place = Lanes(first + lanes.start, lanes.width, lanes.active)
            kernel.finish(self.epilogue, [batch, row], place, x)

        kernel.loop(0, length, turn)
        kernel.loop(0, rows, lambda row: along(kernel, count, width, partial(finish, row)))

    def _sums(self, kernel: Kernel, batch: Size, row: Size, starts: list[Size]) -> list[Vector]:
        depth, width = self.left.view.shape[2], self.lanes
        own = kernel.pin(self.left.view.address([batch, row, 0]))

        def step(is_masked: bool, n: Size, sums: list[Vector]) -> list[Vector]:
            lanes = Lanes(n * width, width, depth - n * width if is_masked else None)
            x = _widened(kernel, self.left, own, lanes)
            weights = (_widened(kernel, self.right, start, lanes) for start in starts)
            return list(map(partial(vector.fma, x), weights, sums))

        zeros, whole = [vector.splat(0, width)] * STREAMS, depth // width
        sums = kernel.sum(whole, zeros, partial(step, False), _BLOCK)
        return kernel.fold(whole, ceil_div(depth, width), sums, partial(step, True))


@dataclass(frozen=True)
class Slabs:
    """Sums of scaled rows of ``right``, which is [batch, depth, column] with contiguous columns.

    Each task takes one part of the depth, and ``out`` is [part, batch, row, column].
    """

    left: Load
    right: Load
    out: Load

    def task(self, kernel: Kernel) -> None:
        parts, batches, rows, columns = self.out.view.shape
        depth, width = self.right.view.shape[1], kernel.machine.lanes
        part, batch = kernel.coordinates(kernel.task, [parts, batches])
        if depth % (parts * STREAMS) == 0:
            first, count = part * (depth // parts), depth // parts
        else:
            first = kernel.pin(part * depth // parts)
            count = (part + 1) * depth // parts - first
        length = kernel.pin(count // STREAMS)

        def clear(row: Size, lanes: Lanes) -> None:
            kernel.write(self.out, [part, batch, row], lanes, vector.splat(0, lanes.width))

        def add(steps: list[Size], row: Size) -> None:
            starts = [kernel.pin(self.right.view.address([batch, k, 0])) for k in steps]
            places = (self.left.view.address([batch, row, k]) for k in steps)
            factors = [kernel.memory(self.left.buffer).load(x, width, stride=0) for x in places]

            def step(lanes: Lanes) -> None:
                total = kernel.fetch(self.out, [part, batch, row], lanes)
                for start, x in zip(starts, factors, strict=True):
                    x = x if lanes.width == width else vector.shuffle(x, range(lanes.width))
                    total = vector.fma(x, _widened(kernel, self.right, start, lanes), total)
                kernel.write(self.out, [part, batch, row], lanes, total)

            along(kernel, columns, width, step)

        def turn(streams: int, n: Size) -> None:
            steps = [first + n + stream * length for stream in range(streams)]
            kernel.loop(0, rows, partial(add, steps))

        kernel.loop(0, rows, lambda row: along(kernel, columns, width, partial(clear, row)))
        kernel.loop(0, length, partial(turn, STREAMS))
        kernel.loop(length * STREAMS, count, partial(turn, 1))


@dataclass(frozen=True)
class Totals:
    """Adds up what ``Slabs`` wrote."""

    parts: Load
    epilogue: Epilogue
    tasks: Size

    def task(self, kernel: Kernel) -> None:
        parts, *outer, columns = self.parts.view.shape
        width = kernel.machine.lanes
        counts = [*outer, ceil_div(columns, width)]

        def step(number: Size) -> None:
            *index, n = kernel.coordinates(number, counts)
            lanes = Lanes.at(n * width, columns, width)
            each = (kernel.fetch(self.parts, [part, *index], lanes) for part in range(parts))
            kernel.finish(self.epilogue, index, lanes, reduce(vector.add, each))

        kernel.loop(*share(kernel, counts[0] * counts[1] * counts[2], self.tasks), step)
