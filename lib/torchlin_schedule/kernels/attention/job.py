"""The job of attention. It gets the prefill kernel, the decode kernel, or both."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

from torchlin_ir.size import Size, bounds, ceil_div, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Buffer, Expr, new_tensor, regrouped
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import View, estimate
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.attention.decode import MOST_HEADS, Decode, JoinBlocks
from torchlin_schedule.kernels.attention.masking import can_hide
from torchlin_schedule.kernels.attention.operands import AttentionOperands
from torchlin_schedule.kernels.attention.pair_prefill import PairPrefill
from torchlin_schedule.kernels.attention.prefill import Prefill, panels_per_task
from torchlin_schedule.kernels.gemm.config import choose_tile
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.kernels.pairs.formats import int16_format
from torchlin_schedule.kernels.pairs.microkernel import pair_registers
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.machine import Machine


def _group(given: AttentionOperands) -> int:
    """Counts the heads in a row that have the same keys and values."""
    sizes = []
    for x in given.keys, given.values:
        run = x.view.axes[0][-1] if x.view.axes[0] else None
        sizes.append(run.size if run and run.stride == 0 and isinstance(run.size, int) else 1)
    shared = math.gcd(*sizes)
    return max(n for n in range(1, MOST_HEADS + 1) if shared % n == 0)


def _flops(given: AttentionOperands) -> Size:
    heads, length, features = given.queries.view.shape
    _, keys, value_features = given.values.view.shape
    return 2 * product([heads, length, keys, features + value_features])


class Attention(Job):
    """Each kernel has a score of its own, for vectors along the queries or along the keys.

    One is None if its kernel is not wanted.
    """

    def __init__(
        self, given: AttentionOperands, prefill_score: Expr | None, decode_score: Expr | None
    ) -> None:
        *batch, length, _ = given.queries.view.shape
        rank = len(batch)
        # With batch and heads, the heads go beside the features, where the next layer wants them.
        order = [0, rank, *range(1, rank), rank + 1] if rank > 1 else range(rank + 2)
        super().__init__([*batch, length, given.values.view.shape[-1]], order, "f32")
        self.given = given
        self.prefill_score = prefill_score
        self.decode_score = decode_score
        self._state: set[Buffer] = set()

    def note_state(self, buffers: Iterable[Buffer]) -> None:
        """Learns of a session's caches. What a mask hides of them need not be read."""
        self._state.update(buffers)

    @property
    def _reads_state(self) -> bool:
        return {self.given.keys.buffer, self.given.values.buffer} <= self._state

    def _by_heads(self, view: View) -> View:
        rank = len(self.shape) - 2
        return view.grouped([range(rank), [rank], [rank + 1]])

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        machine = context.machine
        epilogue = epilogue.viewed(self._by_heads)
        tensors = self.given.queries, self.given.keys, self.given.values
        queries, keys, values = (x.through(self._by_heads(x.view)) for x in tensors)
        given = replace(self.given, queries=queries, keys=keys, values=values)
        steps = []
        is_prefill: Size = int(self.decode_score is None)
        if self.prefill_score is not None:
            is_prefill = is_prefill or minimum(queries.view.shape[1] // machine.lanes, 1)
            score = regrouped(self.prefill_score, lambda x: self._by_heads(x).permuted([0, 2, 1]))
            steps += self._prefill(context, replace(given, score=score), epilogue, is_prefill)
        if self.decode_score is not None:
            score = regrouped(self.decode_score, self._by_heads)
            steps += self._decode(machine, replace(given, score=score), epilogue, 1 - is_prefill)
        return steps

    def _prefill(
        self, context: JobContext, given: AttentionOperands, epilogue: Epilogue, runs: Size
    ) -> list[Step]:
        """Makes the step for many queries. It has no tasks if ``runs`` is 0."""
        machine = context.machine
        length, keys = given.queries.view.shape[1], given.keys.view.shape[1]
        pairs = None
        if (
            context.options.precision != "highest"
            and estimate(length) >= tuning.PAIRS_LEAST_QUERIES
        ):
            pairs = int16_format(machine)
        registers = pair_registers(pairs) if pairs else Fma("f32").registers
        tile = choose_tile(machine, tuning.ANY_ROWS, length, registers=registers)
        skips = bounds(keys)[1] > tuning.ATTENTION_KEYS and can_hide(given.score, given.dot, 1)
        # A cache that grows has no empty part, and beside a prompt it costs little to read.
        trusts = skips and self._reads_state and isinstance(keys, int)
        panels = panels_per_task(machine, given, tile)
        kernel = Prefill(given, tile, panels, skips, trusts, epilogue=epilogue)
        if pairs:
            kernel = PairPrefill(given, tile, panels, skips, trusts, pairs, epilogue=epilogue)
        tasks = runs * product(kernel.grid)
        choices = ["prefill", f"{pairs or 'fma'} {tile}", *["skips hidden keys"] * skips]
        fused = [given.score, epilogue.expr]
        flops = runs * _flops(given)
        return [Step("attention", kernel, [epilogue.out], tasks, choices, fused, flops)]

    def _decode(
        self, machine: Machine, given: AttentionOperands, epilogue: Epilogue, runs: Size
    ) -> list[Step]:
        """Makes the steps for few queries. They have no tasks if ``runs`` is 0."""
        heads, length, _ = given.queries.view.shape
        _, keys, features = given.values.view.shape
        group = _group(given)
        blocks = ceil_div(keys, tuning.ATTENTION_KEYS)
        skips = self._reads_state and can_hide(given.score, given.dot, 2)
        parts = new_tensor("f32", View.dense([runs * heads, length, blocks, features + 2]))
        kernel = Decode(given, group, choose_tile(machine, group, features), parts, skips)
        tasks = runs * (heads // group) * blocks
        choices = ["decode", f"heads in {group}s", *["skips hidden keys"] * skips]
        rows = runs * heads * length
        joiners = minimum(task_count(rows * blocks * features), rows)
        join = JoinBlocks(parts, given.guard, epilogue=epilogue)
        return [
            Step("attention", kernel, [parts], tasks, choices, [given.score], runs * _flops(given)),
            Step("attention", join, [epilogue.out], joiners, ["joins blocks"], [epilogue.expr]),
        ]
