"""Rounds vectors along K to 16 bits: those in memory's rows, those in its columns, and weights.

    first pass:   the sum of the squares, and the largest magnitude, which give the scale
    second pass:  each element over the scale, rounded

The words of a vector are followed by its scale, at ``words_of(kc)`` for blocks of up to ``kc``.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Size, bounds, ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.layout import Run, View, estimate, round_up
from torchlin_schedule.kernels.gemm.blocking import KRange, terms_of
from torchlin_schedule.kernels.pairs.formats import PairFormat, scale_for
from torchlin_schedule.kernels.tasks import power_of_two_below
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, fma, full, zeros

_MAGNITUDE_BITS = 2**31 - 1


def words_of(terms: int) -> int:
    return ceil_div(terms, 2)


class Norms:
    """Gathers, lane by lane, what ``scale_for`` needs. NaN counts as the largest magnitude."""

    def __init__(self, k: KernelBuilder, width: int) -> None:
        self._squares = k.var(zeros(width))
        self._peaks = k.var(zeros(width, "i32"))

    def add(self, x: Vector) -> None:
        self._squares.value = fma(x, x, self._squares.value)
        magnitudes = x.bitcast("i32") & _MAGNITUDE_BITS
        self._peaks.value = self._peaks.value.apply("arith.maxsi", magnitudes)

    def scale_of_each_lane(self, terms: int) -> Vector:
        return scale_for(self._squares.value, self._peaks.value.bitcast("f32"), terms)

    def scale_of_all(self, terms: int) -> Vector:
        peak = self._peaks.value.reduce("arith.maxsi").bitcast("f32")
        return scale_for(self._squares.value.sum(), peak, terms)


def _runs(
    k: KernelBuilder, source: Memory, start: Size, span: KRange
) -> Iterator[tuple[Size, Tensor]]:
    """Loops over the innermost runs of a row of A: the number of each one's first term, and it."""
    *outer, inner = span.loops
    for step in KRange(tuple(outer), span.start).steps(k):
        view = View(((Run(inner.size, inner.a),),), start + step.a)
        yield step.number * inner.size, Tensor(source, view)


def round_row(
    k: KernelBuilder,
    format_: PairFormat,
    source: Memory,
    start: Size,
    span: KRange,
    out: Tensor,
    kc: int,
) -> None:
    """Rounds the terms of ``span``, in the row of A at ``start``, to the words ``out``.

    ``out`` may begin where the row does.
    """
    length = span.loops[-1].size
    chains = min(max(estimate(length) // (2 * k.machine.lanes), 1), tuning.ADDITION_CHAINS)
    width = k.machine.lanes * power_of_two_below(chains)
    scale = full(1, 1)
    if format_.is_scaled:
        norms = Norms(k, width)
        for _, run in _runs(k, source, start, span):
            for lanes in k.masked_vectors(length, width):
                norms.add(run.load_widened(lanes))
        scale = norms.scale_of_all(kc)
    reciprocal = (1 / scale).broadcast(width)
    halves = out.memory.as_type("i16", out.view.offset)
    for first, run in _runs(k, source, start, span):
        for lanes in k.masked_vectors(length, width):
            x = format_.encode(run.load_widened(lanes), reciprocal)
            halves.store(first + lanes.start, x.cast("trunci", "i16"), lanes.active)
    if bounds(terms_of(span.loops) % 2) != (0, 0):
        halves.store(span.terms, zeros(1, "i16"))
    out.store(Lanes(words_of(kc), 1), scale.bitcast("i32"))


def round_columns(
    k: KernelBuilder,
    format_: PairFormat,
    block: Tensor,
    columns: Sequence[Lanes],
    terms: Size,
    kc: int,
) -> Tensor:
    """Rounds some columns of the first ``terms`` rows of an f32 ``block``, in place.

    It gives the block as words.
    """
    words = block.as_type("i32")
    scales = [full(1, lanes.width) for lanes in columns]
    if format_.is_scaled:
        norms = [Norms(k, lanes.width) for lanes in columns]
        for row in k.range(terms):
            for each, x in zip(norms, block[row].load_all(columns), strict=True):
                each.add(x)
        scales = [each.scale_of_each_lane(kc) for each in norms]
    reciprocals = [1 / scale for scale in scales]
    whole = terms // 2
    for pairs, count in (k.range(whole), 2), (k.range(whole, ceil_div(terms, 2)), 1):
        for pair in pairs:
            for lanes, reciprocal in zip(columns, reciprocals, strict=True):
                rows = (block[2 * pair + n].load(lanes) for n in range(count))
                low, *high = (format_.encode(x, reciprocal) for x in rows)
                words[pair].store(lanes, paired(low, *high))
    block[words_of(kc)].store_all(columns, scales)
    return words


def paired(low: Vector, high: Vector | None = None) -> Vector:
    """Joins the low halves of two vectors' lanes. Without ``high``, the other half is 0."""
    return low & 0xFFFF if high is None else low & 0xFFFF | high << 16


def rounded_panels(format_: PairFormat, panels: Array, cut: int, kc: int) -> Array:
    """Rounds [batch, panel, K, NR] weights to [batch, panel, block, word, NR].

    Each ``cut`` terms are divided into blocks of ``kc``.
    """
    batch, count, terms, nr = panels.shape
    blocks = terms // cut * ceil_div(cut, kc)
    words = np.empty((batch, count, blocks, words_of(kc) + 1, nr), np.uint32)
    for index in np.ndindex(batch, count):  # Panel by panel, while each is in the cache.
        panel = panels[index].reshape(-1, cut, nr)
        if cut % kc:
            panel = np.pad(panel, [(0, 0), (0, round_up(cut, kc) - cut), (0, 0)])
        halves, scales = format_.encode_weights(panel.reshape(blocks, kc, nr))
        out = words[index]
        out[:, :-1] = halves[:, ::2]
        out[:, : kc // 2] |= halves[:, 1::2].astype(np.uint32) << 16
        out[:, -1:] = scales.astype(np.float32).view(np.uint32)
    return words.view(np.int32)
