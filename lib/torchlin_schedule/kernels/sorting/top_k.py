"""The first k elements of each row in sorted order. A whole sort is the case k = n.

    for each row of this task:
        fill the table with the first elements
        repeat:  sort it, and keep the first k
                 fill it up with later elements that come before the last of those

So with a small k most elements cost one comparison, in vectors. The worst case is O(n log k).
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Size, ceil_div, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.sorting.entries import Encoding
from torchlin_schedule.kernels.sorting.table import Table, Tables
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.vector import Vector


@dataclass(frozen=True)
class TopK(Kernel):
    """``x`` is [row, n]. ``out`` is [row, k]: indices if the encoding has them, and else values."""

    x: Load
    out: Load
    tables: Tables

    def task(self, k: KernelBuilder) -> None:
        rows, size = self.x.view.shape
        keep = self.out.view.shape[1]
        encoding = self.tables.encoding
        width = k.machine.width_of("i64")
        decoded = encoding.index_of if encoding.has_index else encoding.integer_of
        for row in k.share(rows):
            table = Table(k, self.tables, k.tensor(self.x)[row])
            for lanes in k.masked_vectors(self.tables.capacity, width):
                table.put(lanes.start, lanes)
            if self.tables.capacity == size:
                table.sort(size)
            else:
                self._select(k, table, keep)
            for lanes in k.vectors(keep, width):
                k.tensor(self.out)[row].store(lanes, decoded(table.read(lanes.start, lanes.width)))

    def _select(self, k: KernelBuilder, table: Table, keep: Size) -> None:
        encoding = self.tables.encoding
        position, count = k.vars([k.scalar(self.tables.capacity)] * 2)
        is_due = k.var(Scalar.of(True))
        for _ in k.while_(lambda: is_due.value):
            table.sort(k.symbol(count.value.value))
            last = encoding.key_of(table.read(keep - 1, 1))

            def comes_before(x: Vector, last: Vector = last) -> Vector:
                return encoding.key(x) < last.broadcast(x.width)

            count.value = k.scalar(keep)
            table.collect(comes_before, position, count)
            is_due.value = count.value > k.scalar(keep)


def top_k_step(machine: Machine, x: Load, out: Load, encoding: Encoding) -> Step:
    rows, size = x.view.shape
    keep = out.view.shape[1]
    unit = tuning.LEAST_CANDIDATES
    wanted = ceil_div(tuning.CANDIDATES_PER_RESULT * keep, unit) * unit
    capacity = size if keep == size else minimum(wanted, size)
    tasks = minimum(task_count(rows * (size + tuning.SORT_COST * capacity)), rows)
    tables = Tables.sized(machine, encoding, capacity, tasks * minimum(keep, 1))
    kind = "sort" if keep == size else "top_k"
    choices = ["with indices" if encoding.has_index else "values only"]
    return Step(kind, TopK(x, out, tables), [out, tables.memory], tasks, choices)
