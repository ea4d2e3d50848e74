"""A scatter that applies its updates in turn, in the memory of the tensor that they change."""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size, ceil_div, maximum, minimum, product
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.graph.expression import Expr, Load
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.tasks import along, share, task_count

#: The fewest columns that a task takes, and the most tasks that share a row.
_COLUMNS, _MOST_PARTS = 64, 8


@dataclass(frozen=True)
class Scatter:
    """``keys`` and ``updates`` are views of [outer, update, column], and ``out`` has places there.

    No two tasks touch one element, and each keeps the order of the updates.
    """

    keys: Load
    updates: Expr
    out: Load
    #: The op on the old value and the update, or None if the update replaces it.
    combiner: str | None

    @property
    def parts(self) -> int:
        outer, _, columns = self.keys.view.shape
        return min(
            max(estimate(columns) // _COLUMNS, 1), -(-_MOST_PARTS // max(estimate(outer), 1))
        )

    @property
    def tasks(self) -> Size:
        return minimum(task_count(product(self.keys.view.shape)), maximum(self._pieces, 1))

    @property
    def _pieces(self) -> Size:
        return self.keys.view.shape[0] * self.parts

    def task(self, kernel: Kernel) -> None:
        outer, count, columns = self.keys.view.shape
        each = ceil_div(columns, 16 * self.parts) * 16

        def piece(number: Size) -> None:
            row, part = kernel.coordinates(number, [outer, self.parts])
            first = kernel.pin(minimum(part * each, columns))
            length = columns if self.parts == 1 else kernel.pin(minimum(each, columns - first))
            kernel.loop(0, count, lambda n: self._line(kernel, [row, n], first, length))

        kernel.loop(*share(kernel, self._pieces, self.tasks), piece)

    def _line(self, kernel: Kernel, at: list[Size], first: Size, length: Size) -> None:
        places = self.out.view.shape[1]

        def update(key: Size, lanes: Lanes) -> None:
            new = kernel.evaluate(self.updates, at, lanes, {})
            if self.combiner is not None:
                new = vector.apply(self.combiner, kernel.fetch(self.out, [at[0], key], lanes), new)
            kernel.write(self.out, [at[0], key], lanes, new)

        def keyed(column: Size, length: Size) -> None:
            key = kernel.as_index(kernel.fetch(self.keys, at, Lanes(column, 1)), -float("inf"))

            def step(x: Lanes) -> None:
                update(key, Lanes(column + x.start, x.width, x.active))

            def if_not_beyond() -> None:
                kernel.when(
                    kernel.less(key, places),
                    lambda: along(kernel, length, kernel.machine.lanes, step),
                )

            kernel.when(kernel.less(-1, key), if_not_beyond)

        if self.keys.view.varies(2):
            kernel.loop(first, first + length, lambda column: keyed(column, 1))
        else:
            kernel.when(kernel.less(0, length), lambda: keyed(first, length))


def scatter_step(body: Scatter) -> Step:
    choices = [(body.combiner or "replace").removeprefix("arith.")]
    return Step("scatter", body, [body.out], body.tasks, choices, [body.updates])
