"""Flash decoding: attention for fewer queries than a vector has lanes.

Its time goes into reading the keys and values. So the tasks split the keys, and each reads its
block once for all the heads that share it. The blocks do not depend on the number of threads.

    task: one group of heads, and one block of keys
    for each query from which the mask does not hide the block:
        S = score(K q);  peak = max(S);  P = exp(S - peak)
        part = (P V, peak, sum(P))
    then, in a second step:  result = epilogue(the parts, each weighted by exp(its peak - the top))
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from torchlin_ir.size import Size, ceil_div, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Load, views
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.kernels.attention import masking
from torchlin_schedule.kernels.attention.operands import (
    LOWEST,
    AttentionOperands,
    Guard,
    normalized,
    shift_for,
)
from torchlin_schedule.kernels.gemm.blocking import RegisterTile, RowTiles
from torchlin_schedule.kernels.gemm.matmul import matmul
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
from torchlin_schedule.tiles.arithmetic import bounded_exp
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import (
    Vector,
    add_all,
    at_least,
    fma,
    full,
    sum_each,
    where,
    zeros,
)

#: The heads in one task, at most, so that their scores fit in scratch memory.
MOST_HEADS = 128
_KEYS = tuning.ATTENTION_KEYS


@dataclass(frozen=True)
class _BlockPrefetcher:
    """Fetches a block of keys or values from main memory, in ``steps`` equal parts."""

    k: KernelBuilder
    #: As [key, feature], from the block's first key.
    rows: Tensor
    steps: int
    #: The parts that were fetched before step 0.
    done: Size = 0

    def issue(self, step: Size, steps: int = 1) -> None:
        view = self.rows.view
        if not view.is_unit(1):
            return
        line = per_line(self.rows.element)
        keys_per_stream = _KEYS // tuning.ATTENTION_STREAMS
        lines_per_key = ceil_div(int(view.shape[1]), line)
        lines = keys_per_stream * lines_per_key
        first = self.k.pin((self.done + step) * lines // self.steps)
        gap = view.stride(0) - lines_per_key * line
        for n in range(ceil_div(lines, self.steps)):
            place = (first + n) * line + (first + n) // lines_per_key * gap
            for stream in range(tuning.ATTENTION_STREAMS):
                self.rows[stream * keys_per_stream].prefetch(place)


class _Query(NamedTuple):
    """One query of a group of heads, and the block of keys that it attends to."""

    first_head: Size
    number: Size
    keys: Span


@dataclass(frozen=True)
class Decode(Kernel):
    given: AttentionOperands
    group: int
    tile: RegisterTile
    #: As [head, query, block, feature]. After the features come the peak and the total.
    parts: Load
    #: Whether a block that the mask hides is left unread.
    skips: bool

    @property
    def features(self) -> int:
        return int(self.given.values.view.shape[2])

    def task(self, k: KernelBuilder) -> None:
        heads, length, _ = self.given.queries.view.shape
        key_count = self.given.keys.view.shape[1]
        group, block = k.coordinates(k.task, [heads // self.group, ceil_div(key_count, _KEYS)])
        keys = k.block(block, _KEYS, key_count)
        scores = k.scratch("f32", self.group, _KEYS)
        for number in k.range(length):
            query = _Query(group * self.group, number, keys)
            with k.when(self.skips and self._is_hidden(k, query)):
                self._leave_empty(k, query)
            with k.otherwise():
                self._score(k, query, scores)
                self._exponentiate(k, query, scores)
                self._add_values(k, query, scores)

    def _part(self, k: KernelBuilder, query: _Query, head: Size) -> Tensor:
        return k.tensor(self.parts)[query.first_head + head, query.number, query.keys.number]

    def _score(self, k: KernelBuilder, query: _Query, scores: Tensor) -> None:
        """Computes S, with keys in the lanes. Meanwhile it fetches the values."""
        given = self.given
        width = k.machine.lanes
        span = query.keys
        values = k.tensor(given.values)[query.first_head].part(span.start, span.size)
        prefetcher = _BlockPrefetcher(k, values, _KEYS // width * self.group)
        for n in k.range(ceil_div(span.size, width)):
            lanes = Lanes(span.start + n * width, width, span.size - n * width)
            keys = [k.pin(minimum(lanes.start + lane, span.stop - 1)) for lane in range(width)]
            for head in k.range(self.group):
                prefetcher.issue(n * self.group + head)
                index = [query.first_head + head, query.number]
                dots = self._dot_products(k, query, index, keys, lanes)
                x = k.evaluate(given.score, index, lanes, {given.dot: dots})
                x = where(k.mask(width, span.size - n * width), x, LOWEST)
                scores[head].store(Lanes(n * width, width), x)

    def _dot_products(
        self, k: KernelBuilder, query: _Query, index: list[Size], keys: list[Size], lanes: Lanes
    ) -> Vector:
        """Multiplies one query by a vector of keys, whichever way those are contiguous."""
        q = k.tensor(self.given.queries)[index]
        source = k.tensor(self.given.keys)[query.first_head]
        size = int(q.shape[0])
        width = lanes.width
        if not source.view.is_unit(1) and source.view.is_unit(0):
            chains = k.vars([zeros(width)] * tuning.ADDITION_CHAINS)
            for feature in k.range(size):
                x = source.transposed()[feature].load_widened(lanes)
                oldest, *others = (chain.value for chain in chains)
                rotated = [*others, fma(q.broadcast(feature, width), x, oldest)]
                for chain, total in zip(chains, rotated, strict=True):
                    chain.value = total
            return add_all(chain.value for chain in chains)
        sums = [zeros(width)] * width
        for start in range(0, size, width):
            features = Lanes(start, width, size - start if start + width > size else None)
            x = q.load(features)
            pairs = zip(keys, sums, strict=True)
            sums = [fma(x, source[key].load_widened(features), total) for key, total in pairs]
        return sum_each(sums)

    def _exponentiate(self, k: KernelBuilder, query: _Query, scores: Tensor) -> None:
        """Turns S into P, and stores each head's peak and total."""
        width = k.machine.lanes
        vectors = ceil_div(query.keys.size, width)
        for head in k.range(self.group):
            peaks = k.var(full(LOWEST, width))
            for n in k.range(vectors):  # A NaN is passed over here, and shows in the total.
                peaks.value = at_least(peaks.value, scores[head].load(Lanes(n * width, width)))
            peak = peaks.value.reduce("arith.maximumf")
            shift = shift_for(peak.broadcast(width))
            totals = k.var(zeros(width))
            for n in k.range(vectors):
                lanes = Lanes(n * width, width)
                powers = bounded_exp(scores[head].load(lanes) - shift)
                scores[head].store(lanes, powers)
                totals.value += powers
            part = self._part(k, query, head)
            part.store(Lanes(self.features, 1), peak)
            part.store(Lanes(self.features + 1, 1), totals.value.sum())

    def _add_values(self, k: KernelBuilder, query: _Query, scores: Tensor) -> None:
        """Stores P V. Meanwhile it fetches the next block of keys."""
        span = query.keys
        values = k.tensor(self.given.values)[query.first_head].part(span.start, span.size)
        next_keys = k.tensor(self.given.keys)[query.first_head].part(span.start + _KEYS, _KEYS)
        panels = int(self.tile.panels(self.features))
        key_by_key = Fma("f32", unroll=1)
        for _, heads in RowTiles(self.group, self.tile.mr, overlap=False).each(k):
            for panel in k.range(panels):
                lanes = self.tile.lanes(k, panel, self.features)
                ahead = [_BlockPrefetcher(k, next_keys, panels * _KEYS, panel * _KEYS)]
                sums = matmul(
                    k, scores, heads, values, lanes, prefetchers=ahead, microkernel=key_by_key
                )
                for head, row in zip(heads, sums, strict=True):
                    self._part(k, query, head).store_all(lanes, row)

    def _is_hidden(self, k: KernelBuilder, query: _Query) -> Vector:
        """Tells whether the mask hides the block. The very first key bounds the peak from below."""
        given = self.given
        width = k.machine.lanes
        span = query.keys
        hidden = k.var(full(1, width, "i1"))
        for head in k.range(self.group if any(x.varies(0) for x in views(given.score)) else 1):
            index = [query.first_head + head, query.number]
            low, high = masking.score_range(k, given, index, Lanes(0, 1), full(masking.UNREAD, 1))
            peak = low.apply("arith.minimumf", high).broadcast(width)
            for n in k.range(ceil_div(span.size, width)):
                lanes = Lanes(span.start + n * width, width, span.size - n * width)
                bound = full(masking.UNREAD, width)
                hidden.value &= masking.are_hidden(k, given, index, lanes, bound, peak)
        return hidden.value.all()

    def _leave_empty(self, k: KernelBuilder, query: _Query) -> None:
        width = k.machine.lanes
        for head in k.range(self.group):
            part = self._part(k, query, head)
            part.fill(Lanes.covering(self.features, width), zeros(width))
            part.store(Lanes(self.features, 1), full(LOWEST, 1))
            part.store(Lanes(self.features + 1, 1), zeros(1))


@dataclass(frozen=True)
class JoinBlocks(Fused):
    """Weighs what ``Decode`` has left for each block by that block's share of the softmax."""

    parts: Load
    guard: Guard

    def task(self, k: KernelBuilder) -> None:
        heads, length, features = self.epilogue.out.view.shape
        blocks = self.parts.view.shape[2]
        width = k.machine.lanes
        every = Lanes.covering(int(features), width)
        for index in k.share_grid([heads, length]):
            parts = k.tensor(self.parts)[index]
            top = k.var(full(LOWEST, width))
            for block in k.range(blocks):
                top.value = at_least(top.value, parts[block].broadcast(features, width))
            shift = shift_for(top.value)
            for first in range(0, len(every), tuning.ATTENTION_JOINED_VECTORS):
                lanes = every[first : first + tuning.ATTENTION_JOINED_VECTORS]
                # With no keys the total is 1, so that the result is 0.
                total = k.var(where(k.mask(width, blocks * width), zeros(width), 1))
                sums = k.vars([zeros(width)] * len(lanes))
                for block in k.range(blocks):
                    part = parts[block]
                    weight = bounded_exp(part.broadcast(features, width) - shift)
                    total.value = fma(weight, part.broadcast(features + 1, width), total.value)
                    for each, x in zip(sums, part.load_all(lanes), strict=True):
                        each.value = fma(weight, x, each.value)
                results = normalized([each.value for each in sums], total.value, self.guard)
                for some, x in zip(lanes, results, strict=True):
                    k.finish(self.epilogue, index, some, x)
