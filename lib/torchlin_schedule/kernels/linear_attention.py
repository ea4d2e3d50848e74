"""Linear attention. The columns of a head's state are independent, so a panel of them stays in L1.

task: one batch, one head, one panel of the state's columns
for each token:
    update = value, or else beta * (value - the sum over rows of key * decay * S)
    for each row of the panel:
        S = decay * S + key * update
        out += query * S
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchlin_ir.size import Size, ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.kernels.gemm.blocking import RegisterTile
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, add_all, fma, zeros


def panel_of(columns: int, lanes: int) -> RegisterTile:
    """Chooses the columns of a task."""
    width = min(lanes, columns)
    return RegisterTile(1, min(tuning.LINEAR_ATTENTION_VECTORS, ceil_div(columns, width)), width)


@dataclass(frozen=True)
class LinearAttention(Kernel):
    #: As [batch, token, head, row, feature]. Only ``query`` and ``out`` have several rows.
    query: Load
    key: Load
    value: Load
    decay: Load | None
    beta: Load | None
    out: Load
    #: As [batch, head, feature of the key, feature of the value].
    past: Load
    present: Load
    panel: RegisterTile

    @property
    def grid(self) -> list[Size]:
        batch, heads, _, columns = self.past.view.shape
        return [batch, heads, self.panel.panels(columns)]

    def task(self, k: KernelBuilder) -> None:
        batch, head, panel = k.coordinates(k.task, self.grid)
        _, _, depth, width = self.past.view.shape
        columns = self.panel.lanes(k, panel, width)
        packed = self.panel.packed_lanes
        state = k.scratch("f32", int(depth), self.panel.nr)
        for row in k.range(depth):
            state[row].store_all(packed, k.tensor(self.past)[batch, head, row].load_all(columns))
        for token in k.range(self.out.view.shape[1]):
            self._step(k, state, [batch, token, head], columns)
        for row in k.range(depth):
            k.tensor(self.present)[batch, head, row].store_all(columns, state[row].load_all(packed))

    def _step(self, k: KernelBuilder, state: Tensor, at: list[Size], columns: list[Lanes]) -> None:
        width, packed = self.panel.width, self.panel.packed_lanes
        key = k.tensor(self.key)[at][0].in_register()
        decay = None if self.decay is None else k.tensor(self.decay)[at][0].in_register()
        queries, out = k.tensor(self.query)[at], k.tensor(self.out)[at]

        def decayed(row: Size) -> list[Vector]:
            old = state[row].load_all(packed)
            return old if decay is None else [x * decay.broadcast(row, width) for x in old]

        update = k.tensor(self.value)[at][0].load_all(columns)
        if self.beta is not None:
            beta = k.tensor(self.beta)[at][0].broadcast(0, width)
            recalled = self._product(k, key, decayed)
            update = [beta * (v - r) for v, r in zip(update, recalled, strict=True)]

        def updated(row: Size) -> list[Vector]:
            x = key.broadcast(row, width)
            new = [fma(x, u, s) for u, s in zip(update, decayed(row), strict=True)]
            state[row].store_all(packed, new)
            return new

        out[0].store_all(columns, self._product(k, queries[0].in_register(), updated))
        for n in k.range(1, queries.shape[0]):
            sums = self._product(k, queries[n], lambda row: state[row].load_all(packed))
            out[n].store_all(columns, sums)

    def _product(
        self, k: KernelBuilder, x: Tensor, row_of: Callable[[Size], Sequence[Vector]]
    ) -> list[Vector]:
        """Multiplies ``x`` by a panel. Even and odd rows have their own sums, to hide latency."""
        (depth,) = x.shape
        tile = self.panel
        chains = [k.vars([zeros(tile.width)] * tile.vectors) for _ in range(2 - int(depth) % 2)]
        for turn in k.range(depth // len(chains)):
            for n, sums in enumerate(chains):
                row = turn * len(chains) + n
                factor = x.broadcast(row, tile.width)
                for total, y in zip(sums, row_of(row), strict=True):
                    total.value = fma(factor, y, total.value)
        return [add_all(total.value for total in each) for each in zip(*chains, strict=True)]
