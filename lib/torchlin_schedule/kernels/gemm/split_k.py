"""A GEMV for a run-time B that is contiguous along N. Tasks split K, so each reads whole rows.

task: one part of K, of one batch
for each turn:
    sums[part] += A[:, k] * B[k, :]   for the next k of every stream
then, in a second step:  C = epilogue(sum of the parts)
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import add_all, fma, zeros


@dataclass(frozen=True)
class SplitK(Kernel):
    #: As [batch, M, K], [batch, K, N] and [part, batch, M, N].
    a: Load
    b: Load
    sums: Load

    def task(self, k: KernelBuilder) -> None:
        parts, batches, m, n = self.sums.view.shape
        part, batch = k.coordinates(k.task, [parts, batches])
        a = k.tensor(self.a)[batch]
        b = k.tensor(self.b)[batch]
        sums = k.tensor(self.sums)[part, batch]
        width = k.machine.width_of(sums.element)
        size = b.shape[0]
        if size % (parts * tuning.IN_PLACE_STREAMS) == 0:
            count = size // parts
            first = part * count
        else:
            first = k.pin(part * size // parts)
            count = (part + 1) * size // parts - first
        turns = k.pin(count // tuning.IN_PLACE_STREAMS)

        for row in k.range(m):
            for lanes in k.vectors(n, width):
                sums[row].store(lanes, zeros(lanes.width, sums.element))
        side_by_side = tuning.IN_PLACE_STREAMS, 0, turns
        left_over = 1, turns * tuning.IN_PLACE_STREAMS, count
        for streams, start, stop in side_by_side, left_over:
            for turn in k.range(start, stop):
                steps = [first + turn + stream * turns for stream in range(streams)]
                rows_of_b = [b[step].in_register() for step in steps]
                for row in k.range(m):
                    factors = [a[row].broadcast(step, width) for step in steps]
                    for lanes in k.vectors(n, width):
                        total = sums[row].load(lanes)
                        for x, row_of_b in zip(factors, rows_of_b, strict=True):
                            x = x if lanes.width == width else x.broadcast(lanes.width)
                            total = fma(x, row_of_b.load_widened(lanes), total)
                        sums[row].store(lanes, total)


@dataclass(frozen=True)
class SumOfParts(Fused):
    """Adds up what ``SplitK`` has written."""

    sums: Load

    def task(self, k: KernelBuilder) -> None:
        parts, batches, m, n = self.sums.view.shape
        sums = k.tensor(self.sums)
        width = k.machine.width_of(sums.element)
        for batch, row, vector in k.share_grid([batches, m, ceil_div(n, width)]):
            lanes = Lanes.at(vector * width, n, width)
            total = add_all(sums[part, batch, row].load(lanes) for part in range(parts))
            k.finish(self.epilogue, [batch, row], lanes, total)
