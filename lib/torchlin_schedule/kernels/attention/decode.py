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

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from torchlin_ir.size import Size, ceil_div, maximum, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Load, views
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.kernels.attention import masking
from torchlin_schedule.kernels.attention.operands import (
    LOWEST,
    AttentionOperands,
    Guard,
    feature_vectors,
    is_usual,
    normalized,
    shift_for,
    softmax_exp,
)
from torchlin_schedule.kernels.gemm.blocking import RegisterTile, RowTiles
from torchlin_schedule.kernels.gemm.matmul import matmul
from torchlin_schedule.kernels.gemm.microkernels.fma import Fma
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
        if not view.is_unit(1) or not is_usual(view.shape[1], 1):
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


def _disjoint_vectors(k: KernelBuilder, size: Size, width: int) -> Iterable[Lanes]:
    """Loops over vectors that cover a head without overlap."""
    if not is_usual(size, 1):
        return k.masked_vectors(size, width)
    lefts = range(int(size), 0, -width)
    return [Lanes(size - left, width, left if left < width else None) for left in lefts]


def _or_zeros(k: KernelBuilder, x: Tensor, lanes: Lanes) -> Vector:
    """Loads a vector whose idle lanes are 0, whatever the stride."""
    loaded = x.load_widened(lanes)
    if lanes.active is None or x.view.stride(0) == 1:
        return loaded
    return where(k.mask(lanes.width, lanes.active), loaded, 0)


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
    def features(self) -> Size:
        return self.given.values.view.shape[2]

    def _width(self, k: KernelBuilder) -> int:
        return k.machine.width_of(self.given.element)

    def _full(self, number: float, width: int) -> Vector:
        return full(number, width, self.given.element)

    def task(self, k: KernelBuilder) -> None:
        heads, length, _ = self.given.queries.view.shape
        key_count = self.given.keys.view.shape[1]
        group, block = k.coordinates(k.task, [heads // self.group, ceil_div(key_count, _KEYS)])
        keys = k.block(block, _KEYS, key_count)
        scores = k.scratch(self.given.element, self.group, _KEYS)
        for number in k.range(length):
            query = _Query(group * self.group, number, keys)
            with k.when(self._is_hidden(k, query)):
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
        width = self._width(k)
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
        size = q.shape[0]
        width = lanes.width
        if not source.view.is_unit(1) and source.view.is_unit(0):
            chains = k.vars([self._full(0, width)] * tuning.ADDITION_CHAINS)
            for feature in k.range(size):
                x = source.transposed()[feature].load_widened(lanes)
                oldest, *others = (chain.value for chain in chains)
                rotated = [*others, fma(q.broadcast(feature, width), x, oldest)]
                for chain, total in zip(chains, rotated, strict=True):
                    chain.value = total
            return add_all(chain.value for chain in chains)
        sums = k.vars([self._full(0, width)] * width)
        for features in _disjoint_vectors(k, size, width):
            x = _or_zeros(k, q, features)
            for key, dot in zip(keys, sums, strict=True):
                dot.value = fma(x, _or_zeros(k, source[key], features), dot.value)
        return sum_each([dot.value for dot in sums])

    def _exponentiate(self, k: KernelBuilder, query: _Query, scores: Tensor) -> None:
        """Turns S into P, and stores each head's peak and total."""
        width = self._width(k)
        vectors = ceil_div(query.keys.size, width)
        for head in k.range(self.group):
            peaks = k.var(self._full(LOWEST, width))
            for n in k.range(vectors):  # A NaN is passed over here, and shows in the total.
                peaks.value = at_least(peaks.value, scores[head].load(Lanes(n * width, width)))
            peak = peaks.value.reduce("arith.maximumf")
            shift = shift_for(peak.broadcast(width))
            totals = k.var(self._full(0, width))
            for n in k.range(vectors):
                lanes = Lanes(n * width, width)
                powers = softmax_exp(scores[head].load(lanes) - shift)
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
        panels = self.tile.panels(self.features)
        key_by_key = Fma(self.given.element, unroll=1)
        for _, heads in RowTiles(self.group, self.tile.mr, overlap=False).each(k):
            for panel in k.range(panels):
                lanes = self.tile.lanes(k, panel, self.features)
                ahead = [_BlockPrefetcher(k, next_keys, estimate(panels) * _KEYS, panel * _KEYS)]
                sums = matmul(
                    k, scores, heads, values, lanes, prefetchers=ahead, microkernel=key_by_key
                )
                for head, row in zip(heads, sums, strict=True):
                    self._part(k, query, head).store_all(lanes, row)

    def _is_hidden(self, k: KernelBuilder, query: _Query) -> Vector | bool:
        """Tells whether the mask hides the block. The very first key bounds the peak from below."""
        given = self.given
        if given.blocks is not None:
            is_listed = k.var(zeros(1, "i1"))
            for head in k.range(query.first_head, query.first_head + self.group):
                own = Span(query.number, 1)
                is_listed.value |= masking.is_listed(k, given.blocks, head, own, query.keys)
            return is_listed.value ^ 1
        if not self.skips:
            return False
        width = self._width(k)
        span = query.keys
        hidden = k.var(full(1, width, "i1"))
        for head in k.range(self.group if any(x.varies(0) for x in views(given.score)) else 1):
            index = [query.first_head + head, query.number]
            unread = self._full(masking.UNREAD, 1)
            low, high = masking.score_range(k, given, index, Lanes(0, 1), unread)
            peak = low.apply("arith.minimumf", high).broadcast(width)
            for n in k.range(ceil_div(span.size, width)):
                lanes = Lanes(span.start + n * width, width, span.size - n * width)
                bound = unread.broadcast(width)
                hidden.value &= masking.are_hidden(k, given, index, lanes, bound, peak)
        return hidden.value.all()

    def _leave_empty(self, k: KernelBuilder, query: _Query) -> None:
        width = self._width(k)
        for head in k.range(self.group):
            part = self._part(k, query, head)
            for lanes in feature_vectors(k, self.features, width):
                part.store(lanes, self._full(0, width))
            part.store(Lanes(self.features, 1), self._full(LOWEST, 1))
            part.store(Lanes(self.features + 1, 1), self._full(0, 1))


@dataclass(frozen=True)
class JoinBlocks(Fused):
    """Weighs what ``Decode`` has left for each block by that block's share of the softmax."""

    parts: Load
    guard: Guard
    statistics: Load | None

    def task(self, k: KernelBuilder) -> None:
        heads, length, features = self.epilogue.out.view.shape
        blocks = self.parts.view.shape[2]
        width = k.machine.width_of(self.parts.element)
        zero = zeros(width, self.parts.element)
        for head, query in k.share_grid([heads, length]):
            parts = k.tensor(self.parts)[head, query]
            top = k.var(zero.like(LOWEST))
            for block in k.range(blocks):
                top.value = at_least(top.value, parts[block].broadcast(features, width))
            shift = shift_for(top.value)
            for lanes in self._groups(k, features, width):
                # With no keys the total is 1, so that the result is 0.
                total = k.var(where(k.mask(width, blocks * width), zero, 1))
                sums = k.vars([zero] * len(lanes))
                for block in k.range(blocks):
                    part = parts[block]
                    weight = softmax_exp(part.broadcast(features, width) - shift)
                    total.value = fma(weight, part.broadcast(features + 1, width), total.value)
                    for each, x in zip(sums, part.load_all(lanes), strict=True):
                        each.value = fma(weight, x, each.value)
                results = normalized([each.value for each in sums], total.value, self.guard)
                for some, x in zip(lanes, results, strict=True):
                    k.finish(self.epilogue, [head, query], some, x)
                if self.statistics is not None:
                    for n, x in enumerate((top.value, total.value)):
                        k.tensor(self.statistics)[head, n].store(Lanes(query, 1), x.shuffle([0]))

    @staticmethod
    def _groups(k: KernelBuilder, features: Size, width: int) -> Iterable[list[Lanes]]:
        """Loops over as many vectors of a row as fit in registers, and does so at least once."""
        if not is_usual(features, width):
            starts = (n * width for n in k.range(maximum(ceil_div(features, width), 1)))
            return ([Lanes(start, width, features - start)] for start in starts)
        every = Lanes.covering(int(features), width)
        most = tuning.ATTENTION_JOINED_VECTORS
        return [every[first : first + most] for first in range(0, len(every), most)]
