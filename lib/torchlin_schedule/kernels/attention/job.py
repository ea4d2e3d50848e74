"""Chooses between the kernel for many queries and that for few. A dynamic number gets both."""

from __future__ import annotations

import math
from dataclasses import replace

from torchlin_ir.size import Size, bounds, ceil_div, minimum, product
from torchlin_schedule.graph.expression import Buffer, Expr, new_tensor, regrouped
from torchlin_schedule.graph.job import Epilogue, Job, Packing
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.attention.few_queries import MOST_HEADS, Blocks, Joining
from torchlin_schedule.kernels.attention.hiding import can_hide
from torchlin_schedule.kernels.attention.operands import KEYS, Operands
from torchlin_schedule.kernels.attention.panels import Panels, panels_together
from torchlin_schedule.kernels.dots.tile import choose_tile
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.machine import Machine


def _group(given: Operands) -> int:
    """How many heads in a row have the same keys and values."""
    sizes = []
    for x in given.keys, given.values:
        run = x.view.axes[0][-1] if x.view.axes[0] else None
        sizes.append(run.size if run and run.stride == 0 and isinstance(run.size, int) else 1)
    shared = math.gcd(*sizes)
    return max(n for n in range(1, MOST_HEADS + 1) if shared % n == 0)


class Attention(Job):
    """``for_many`` and ``for_few`` are the score, for vectors along the queries and the keys.

    One is None if its kernel is not wanted.
    """

    def __init__(self, operands: Operands, for_many: Expr | None, for_few: Expr | None) -> None:
        *batch, length, _ = operands.queries.view.shape
        rank = len(batch)
        # With batch and heads, the heads go beside the features, where the next layer wants them.
        order = [0, rank, *range(1, rank), rank + 1] if rank > 1 else range(rank + 2)
        super().__init__([*batch, length, operands.values.view.shape[-1]], order, "f32")
        self.operands, self.for_many, self.for_few = operands, for_many, for_few
        #: The buffers that hold a session's state. What a mask hides of them need not be read.
        self.state: set[Buffer] = set()

    def _flat(self, view: View) -> View:
        rank = len(self.shape) - 2
        return view.grouped([range(rank), [rank], [rank + 1]])

    def steps(self, machine: Machine, epilogue: Epilogue, packing: Packing) -> list[Step]:
        given, epilogue, steps = self.operands, epilogue.viewed(self._flat), []
        q, k, v = (x.through(self._flat(x.view)) for x in (given.queries, given.keys, given.values))
        given = replace(given, queries=q, keys=k, values=v)
        is_many: Size = int(self.for_few is None)
        if self.for_many is not None:
            is_many = is_many or minimum(q.view.shape[1] // machine.lanes, 1)
            score = regrouped(self.for_many, lambda view: self._flat(view).permuted([0, 2, 1]))
            steps += self._for_many(machine, replace(given, score=score), epilogue, is_many)
        if self.for_few is not None:
            score = regrouped(self.for_few, self._flat)
            steps += self._for_few(machine, replace(given, score=score), epilogue, 1 - is_many)
        return steps

    def _flops(self, given: Operands) -> Size:
        (batch, length, depth), (_, keys, features) = (
            given.queries.view.shape,
            given.values.view.shape,
        )
        return 2 * product([batch, length, keys, depth + features])

    @property
    def _reads_state(self) -> bool:
        return {self.operands.keys.buffer, self.operands.values.buffer} <= self.state

    def _for_many(
        self, machine: Machine, given: Operands, epilogue: Epilogue, runs: Size
    ) -> list[Step]:
        (batch, length, _), keys = given.queries.view.shape, given.keys.view.shape[1]
        tile = choose_tile(machine, 60, length)
        skips = bounds(keys)[1] > KEYS and can_hide(given.score, given.dot, 1)
        # A cache that grows has no empty part, and beside a prompt it costs little to read.
        trusts = skips and self._reads_state and isinstance(keys, int)
        body = Panels(given, tile, epilogue, skips, trusts, panels_together(machine, given, tile))
        choices = [f"fma {tile}", *["skips hidden keys"] * skips]
        tasks, fused = runs * batch * body.groups, [given.score, epilogue.expr]
        flops = runs * self._flops(given)
        return [Step("attention", body, [epilogue.out], tasks, choices, fused, flops)]

    def _for_few(
        self, machine: Machine, given: Operands, epilogue: Epilogue, runs: Size
    ) -> list[Step]:
        (batch, length, _), (_, keys, features) = given.queries.view.shape, given.values.view.shape
        group, blocks = _group(given), ceil_div(keys, KEYS)
        skips = self._reads_state and can_hide(given.score, given.dot, 2)
        parts = new_tensor("f32", View.dense([runs * batch, length, blocks, features + 2]))
        body = Blocks(given, group, choose_tile(machine, group, features), parts, skips)
        choices = ["few queries", f"heads in {group}s", *["skips hidden keys"] * skips]
        tasks, flops = runs * (batch // group) * blocks, runs * self._flops(given)
        rows = runs * batch * length
        joiners = minimum(task_count(rows * blocks * features), rows)
        joining = Joining(parts, given.guard, epilogue, joiners)
        return [
            Step("attention", body, [parts], tasks, choices, [given.score], flops),
            Step("attention", joining, [epilogue.out], joiners, ["joins blocks"], [epilogue.expr]),
        ]
