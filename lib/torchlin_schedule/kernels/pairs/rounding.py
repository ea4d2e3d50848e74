"""Rounds vectors along K to 16 bits: those in memory's rows, those in its columns, and weights.

    first pass:   the sum of the squares, and the largest magnitude, which give the scale
    second pass:  each element over the scale, rounded

In int16, the words of a vector are followed by its scale, at ``words_of(kc)``.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Size, bounds, ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import contiguous, filled_up, in_pieces
from torchlin_schedule.graph.layout import Run, View, estimate
from torchlin_schedule.kernels.gemm.blocking import KRange, terms_of
from torchlin_schedule.kernels.pairs.formats import PairFormat, scale_for, words_of
from torchlin_schedule.kernels.tasks import power_of_two_below
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, fma, full, reduce_each, sum_each, zeros

_MAGNITUDE_BITS = 2**31 - 1
_MAX = "arith.maxsi"


class Norms:
    """Gathers, lane by lane, what ``scale_for`` needs. NaN counts as the largest magnitude."""

    def __init__(self, k: KernelBuilder, width: int) -> None:
        self._squares = k.var(zeros(width))
        self._peaks = k.var(zeros(width, "i32"))

    def add(self, x: Vector) -> None:
        self._squares.value = fma(x, x, self._squares.value)
        magnitudes = x.bitcast("i32") & _MAGNITUDE_BITS
        self._peaks.value = self._peaks.value.apply(_MAX, magnitudes)

    def scale_of_each_lane(self, terms: int) -> Vector:
        return scale_for(self._squares.value, self._peaks.value.bitcast("f32"), terms)

    def folded(self, width: int) -> tuple[Vector, Vector]:
        """Gives the squares and the peaks in ``width`` lanes, by the first steps of ``reduce``."""
        squares, peaks = self._squares.value, self._peaks.value
        while squares.width > width:
            low, high = range(squares.width // 2), range(squares.width // 2, squares.width)
            squares = squares.shuffle(low) + squares.shuffle(high)
            peaks = peaks.shuffle(low).apply(_MAX, peaks.shuffle(high))
        return squares, peaks


def _runs(
    k: KernelBuilder, source: Memory, start: Size, span: KRange
) -> Iterator[tuple[Size, Tensor]]:
    """Loops over the innermost runs of a row of A: the number of each one's first term, and it."""
    *outer, inner = span.loops
    for step in KRange(tuple(outer), span.start).steps(k):
        view = View(((Run(inner.size, inner.a),),), start + step.a)
        yield step.number * inner.size, Tensor(source, view)


def _row_width(k: KernelBuilder, span: KRange) -> int:
    """Chooses the lanes that a row is read in: several registers, for independent additions."""
    chains = estimate(span.loops[-1].size) // (2 * k.machine.lanes)
    return k.machine.lanes * power_of_two_below(min(chains, tuning.ADDITION_CHAINS))


def _measured(k: KernelBuilder, source: Memory, start: Size, span: KRange) -> Norms:
    width = _row_width(k, span)
    norms = Norms(k, width)
    for _, run in _runs(k, source, start, span):
        for lanes in k.masked_vectors(run.shape[0], width):
            norms.add(run.load_widened(lanes))
    return norms


def _encode_row(
    k: KernelBuilder,
    format_: PairFormat,
    source: Memory,
    start: Size,
    span: KRange,
    out: Tensor,
    reciprocal: Vector,
) -> None:
    width = max(_row_width(k, span), 2 * k.machine.lanes)
    reciprocal = reciprocal.broadcast(width)
    halves = out.memory.as_type("i16", out.view.offset)
    is_ready = source.element == "bf16" and not format_.is_scaled
    for first, run in _runs(k, source, start, span):
        for lanes in k.masked_vectors(run.shape[0], width):
            x = run.load(lanes) if is_ready else format_.encode(run.load_widened(lanes), reciprocal)
            halves.store(first + lanes.start, x, lanes.active)
    if bounds(terms_of(span.loops) % 2) != (0, 0):
        with k.when(k.less(0, span.terms % 2)):
            halves.store(span.terms, zeros(1, "i16"))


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
    if not format_.is_scaled:
        return _encode_row(k, format_, source, start, span, out, full(1, 1))
    squares, peak = _measured(k, source, start, span).folded(1)
    scale = scale_for(squares, peak.bitcast("f32"), kc)
    _encode_row(k, format_, source, start, span, out, 1 / scale)
    out.store(Lanes(words_of(kc), 1), scale.bitcast("i32"))


def round_rows(
    k: KernelBuilder, format_: PairFormat, a: Tensor, rows: Span, span: KRange, out: Tensor, kc: int
) -> None:
    """Rounds ``rows`` of ``a`` as ``round_row`` does, bit for bit, to the first rows of ``out``.

    Finding a scale takes as long as a few vectors do. So short rows find theirs side by side.
    """
    source = a.memory
    if not format_.is_scaled or kc > tuning.PAIRS_SHORT_ROW:
        for n in k.range(rows.size):
            round_row(k, format_, source, k.pin(a[rows.start + n].view.offset), span, out[n], kc)
        return
    width = k.machine.lanes
    whole = Lanes(0, width)
    for group in k.blocks(rows.size, width):
        squares, peaks, found = (k.scratch(x, width, width) for x in ("f32", "i32", "f32"))
        for n in k.range(group.size):
            start = k.pin(a[rows.start + group.start + n].view.offset)
            for kept, x in zip(
                (squares, peaks), _measured(k, source, start, span).folded(width), strict=True
            ):
                kept[n].store(whole, x)
        for n in k.range(group.size, width):
            squares[n].store(whole, zeros(width))
            peaks[n].store(whole, zeros(width, "i32"))
        scales = scale_for(
            sum_each([squares[n].load(whole) for n in range(width)]),
            reduce_each([peaks[n].load(whole) for n in range(width)], _MAX).bitcast("f32"),
            kc,
        )
        found[0].store(whole, scales)
        found[1].store(whole, 1 / scales)
        for n in k.range(group.size):
            row = group.start + n
            scale, reciprocal = (found[i].load(Lanes(n, 1)) for i in (0, 1))
            start = k.pin(a[rows.start + row].view.offset)
            _encode_row(k, format_, source, start, span, out[row], reciprocal)
            out[row].store(Lanes(words_of(kc), 1), scale.bitcast("i32"))


def pairs_of(k: KernelBuilder, terms: Size) -> Iterator[tuple[Size, list[Size]]]:
    """Loops over the words along K, each with its two terms. The last may have only one."""
    for pair in k.range(terms // 2):
        yield pair, [2 * pair, 2 * pair + 1]
    for pair in k.range(terms // 2, ceil_div(terms, 2)):
        yield pair, [2 * pair]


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
    for pair, rows in pairs_of(k, terms):
        for lanes, reciprocal in zip(columns, reciprocals, strict=True):
            floats = [block[row].load(lanes) for row in rows]
            words[pair].store(lanes, format_.paired(floats, reciprocal))
    if format_.is_scaled:
        block[words_of(kc)].store_all(columns, scales)
    return words


def rounded_panels(format_: PairFormat, panels: Array, cut: int, kc: int) -> Array:
    """Rounds [batch, panel, K, NR] weights to [batch, panel, block, word, NR].

    Each ``cut`` terms are divided into blocks of ``kc``.
    """
    batch, count, terms, nr = panels.shape
    blocks = terms // cut * ceil_div(cut, kc)
    flat = panels.reshape(batch * count, terms // cut, cut, nr)

    def rounded(part: slice) -> Array:
        some = filled_up(flat[part], 2, kc)
        halves, scales = format_.encode_weights(contiguous(some).reshape(-1, blocks, kc, nr))
        wide = filled_up(halves, 2, 2)
        words = wide[:, :, ::2] | wide[:, :, 1::2].astype(np.uint32) << 16
        return np.concatenate([words, scales.astype(np.float32).view(np.uint32)], 2)

    words = in_pieces(rounded, len(flat), 1, flat)
    return words.reshape(batch, count, blocks, format_.room(kc), nr).view(np.int32)
