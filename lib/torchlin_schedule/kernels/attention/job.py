"""The job of attention. It gets the prefill kernel, the decode kernel, or both."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

from torchlin_ir.size import Size, bounds, ceil_div, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Buffer, Expr, Load, new_tensor, regrouped
from torchlin_schedule.graph.job import Job, JobContext
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.attention.decode import MOST_HEADS, Decode, JoinBlocks
from torchlin_schedule.kernels.attention.masking import can_hide
from torchlin_schedule.kernels.attention.operands import AttentionOperands, workspace_for
from torchlin_schedule.kernels.attention.pair_prefill import PairPrefill
from torchlin_schedule.kernels.attention.prefill import Prefill, panels_per_task
from torchlin_schedule.kernels.gemm.config import choose_tile
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.kernels.pairs.formats import PairFormat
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


def heads_beside_features(rank: int) -> list[int]:
    """Orders [batch axes..., position, feature] as the layers around attention have them."""
    return [0, rank - 2, *range(1, rank - 2), rank - 1] if rank > 3 else list(range(rank))


def by_heads(view: View) -> View:
    """Joins all axes but the last two."""
    rank = len(view.axes) - 2
    return view.grouped([range(rank), [rank], [rank + 1]])


def load_by_heads(x: Load) -> Load:
    return x.through(by_heads(x.view))


def _skipping(given: AttentionOperands, skips: bool) -> list[str]:
    return ["skips hidden blocks"] if given.blocks else ["skips hidden keys"] * skips


def _written(*tensors: Load | None) -> list[Load]:
    return [x for x in tensors if x is not None]


class Attention(Job):
    """Each kernel has a score of its own, for vectors along the queries or along the keys.

    One is None if its kernel is not wanted. Prefill rounds its operands to ``pairs``.
    """

    def __init__(
        self,
        given: AttentionOperands,
        prefill_score: Expr | None,
        decode_score: Expr | None,
        pairs: PairFormat | None,
    ) -> None:
        shape = [*given.queries.view.shape[:-1], given.values.view.shape[-1]]
        super().__init__(shape, heads_beside_features(len(shape)), given.element)
        self.given = given
        self.prefill_score = prefill_score
        self.decode_score = decode_score
        self.pairs = pairs
        self._state: set[Buffer] = set()

    def note_state(self, buffers: Iterable[Buffer]) -> None:
        """Learns of a session's caches. What a mask hides of them need not be read."""
        self._state.update(buffers)

    @property
    def _reads_state(self) -> bool:
        return {self.given.keys.buffer, self.given.values.buffer} <= self._state

    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        machine = context.machine
        epilogue = epilogue.viewed(by_heads)
        old = self.given
        given = replace(
            old,
            queries=load_by_heads(old.queries),
            keys=load_by_heads(old.keys),
            values=load_by_heads(old.values),
            blocks=old.blocks and replace(old.blocks, table=load_by_heads(old.blocks.table)),
            statistics=old.statistics and load_by_heads(old.statistics),
        )
        steps = []
        is_prefill: Size = int(self.decode_score is None)
        if self.prefill_score is not None:
            vectors = given.queries.view.shape[1] // machine.width_of(self.element)
            is_prefill = is_prefill or minimum(vectors, 1)
            score = regrouped(self.prefill_score, lambda x: by_heads(x).permuted([0, 2, 1]))
            steps += self._prefill(context, replace(given, score=score), epilogue, is_prefill)
        if self.decode_score is not None:
            score = regrouped(self.decode_score, by_heads)
            steps += self._decode(machine, replace(given, score=score), epilogue, 1 - is_prefill)
        return steps

    def _prefill(
        self, context: JobContext, given: AttentionOperands, epilogue: Epilogue, runs: Size
    ) -> list[Step]:
        """Makes the step for many queries. It has no tasks if ``runs`` is 0."""
        machine = context.machine
        length, keys = given.queries.view.shape[1], given.keys.view.shape[1]
        sizes = [x.view.shape[2] for x in (given.queries, given.values)]
        pairs = self.pairs
        registers = pair_registers(pairs) if pairs else Fma(self.element).registers
        tile = choose_tile(machine, tuning.ANY_ROWS, length, None, self.element, registers)
        skips = bounds(keys)[1] > tuning.ATTENTION_KEYS and can_hide(given.score, given.dot, 1)
        # A cache that grows has no empty part, and beside a prompt it costs little to read.
        trusts = skips and self._reads_state and isinstance(keys, int)
        panels = panels_per_task(machine, given, tile)
        kernel = Prefill(given, tile, panels, skips, trusts, epilogue=epilogue)
        if pairs:
            kernel = PairPrefill(given, tile, panels, skips, trusts, pairs, epilogue=epilogue)
        tasks = runs * product(kernel.grid)
        workspace = workspace_for(tasks, self.element, kernel.private_shapes, *sizes)
        kernel = replace(kernel, workspace=workspace)
        writes = _written(epilogue.out, given.statistics, workspace)
        choices = ["prefill", f"{pairs or Fma(self.element)} {tile}", *_skipping(given, skips)]
        fused = [given.score, epilogue.expr]
        flops = runs * _flops(given)
        return [Step("attention", kernel, writes, tasks, choices, fused, flops)]

    def _decode(
        self, machine: Machine, given: AttentionOperands, epilogue: Epilogue, runs: Size
    ) -> list[Step]:
        """Makes the steps for few queries. They have no tasks if ``runs`` is 0."""
        heads, length, _ = given.queries.view.shape
        _, keys, features = given.values.view.shape
        group = _group(given)
        blocks = ceil_div(keys, tuning.ATTENTION_KEYS)
        skips = self._reads_state and can_hide(given.score, given.dot, 2)
        parts = new_tensor(self.element, View.dense([runs * heads, length, blocks, features + 2]))
        tile = choose_tile(machine, group, features, accumulator=self.element)
        kernel = Decode(replace(given, statistics=None), group, tile, parts, skips)
        tasks = runs * (heads // group) * blocks
        choices = ["decode", f"heads in {group}s", *_skipping(given, skips)]
        rows = runs * heads * length
        joiners = minimum(task_count(rows * blocks * features), rows)
        join = JoinBlocks(parts, given.guard, given.statistics, epilogue=epilogue)
        writes = _written(epilogue.out, given.statistics)
        return [
            Step("attention", kernel, [parts], tasks, choices, [given.score], runs * _flops(given)),
            Step("attention", join, writes, joiners, ["joins blocks"], [epilogue.expr]),
        ]
