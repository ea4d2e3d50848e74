"""Greedy non-maximum suppression of boxes."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.control import Values, while_loop
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.gather import look_up
from torchlin_conversion.builders.reduce import MAX, MIN, SUM, reduce
from torchlin_conversion.builders.selection import coordinate_table, true_positions
from torchlin_conversion.builders.sort import sort, sort_key
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir import size
from torchlin_ir.dtypes import I32, I64
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Number, Scalar, equal, maximum, minimum, where
from torchlin_ir.size import Dim, Size, to_index

Span = tuple[Scalar, Scalar]


def _spans(box: Sequence[Scalar], centered: bool) -> list[Span]:
    """The lower and upper edge of a box along each of its two axes."""
    if centered:
        return [(box[n] - box[n + 2] / 2, box[n] + box[n + 2] / 2) for n in (0, 1)]
    return [(minimum(box[n], box[n + 2]), maximum(box[n], box[n + 2])) for n in (0, 1)]


def _overlaps(a: list[Span], b: list[Span], threshold: Scalar) -> Scalar:
    def area(spans: list[Span]) -> Scalar:
        return maximum(spans[0][1] - spans[0][0], 0) * maximum(spans[1][1] - spans[1][0], 0)

    shared = area([(maximum(p[0], q[0]), minimum(p[1], q[1])) for p, q in zip(a, b, strict=True)])
    return shared / (area(a) + area(b) - shared) > threshold


def _greedy(
    boxes: Tensor, scores: Tensor, most: Size, overlap: Scalar, least: Scalar | None, centered: bool
) -> Tensor:
    """For each image and class, the boxes that are kept, and then -1.

    Each round keeps the best pending box of every class, and drops those that overlap it.
    """

    def passes(score: Scalar) -> Scalar:
        return score == score if least is None else score > least

    def key(score: Scalar) -> Scalar:
        rank = ~sort_key(score)
        return where(passes(score), rank, rank.dtype.highest)

    counts = reduce(elementwise(passes, scores), [2], SUM, dtype=I64)
    longest = size.maximum(reduce(counts, None, MAX).item().size, 0)
    count = Dim.of(to_index(size.minimum(longest, scores.shape[2])))
    ranked, order = sort(elementwise(key, scores), 2, keep=count)
    shape, everywhere = order.shape, range(3)

    def leaders(pending: Tensor) -> Tensor:
        inputs = [(pending, everywhere)]
        places = look_up(shape, I64, inputs, lambda at, p: where(p != 0, at[2], count))
        return reduce(places, [2], MIN)

    def one_round(done: Scalar, _: Scalar, pending: Tensor, kept: Tensor) -> list[Scalar | Tensor]:
        best = leaders(pending)

        def number(at: Sequence[Size], place: Size | Scalar) -> Scalar:
            return order[at[0], at[1], minimum(place, count - 1)]

        def survives(at: list[Size], is_pending: Scalar) -> Scalar:
            leader = best[at[0], at[1]]
            a, b = ([boxes[at[0], number(at, i), n] for n in range(4)] for i in (leader, at[2]))
            ends = (leader == at[2]) | _overlaps(_spans(a, centered), _spans(b, centered), overlap)
            return where(ends, 0, is_pending)

        def entry(at: list[Size], old: Scalar) -> Scalar:
            leader = best[at[0], at[1]]
            return where((done == at[2]) & (leader < count), number(at, leader), old)

        after = look_up(shape, I32, [(pending, everywhere)], survives)
        more = (done + 1 < most) & (reduce(after, None, MAX).item() != 0)
        return [done + 1, more, after, look_up(kept.shape, I64, [(kept, everywhere)], entry)]

    pending = elementwise(lambda rank: rank != rank.dtype.highest, ranked, dtype=I32)
    start: Values = [0, Scalar.of(count) > 0, pending, full([*shape[:2], most], -1, I64)]
    return while_loop(lambda _, more, *__: more, start, one_round)[3]


def suppress(
    boxes: Tensor, scores: Tensor, most: Size, overlap: Number, least: Number | None, centered: bool
) -> Tensor:
    """The [batch, class, box] of each box that is kept, in that order and then by falling score."""
    if boxes.rank != 3 or scores.rank != 3:
        raise Misfit(f"the boxes {boxes} and the scores {scores} need rank 3")
    if not (boxes.dtype.is_float and scores.dtype.is_float):
        raise Refusal(f"the boxes {boxes} and the scores {scores} must be floats")
    for a, b in zip(boxes.shape, (scores.shape[0], scores.shape[2], 4), strict=True):
        same_size(a, b, "the sizes of the boxes and the scores")
    most = size.minimum(size.maximum(most, 0), scores.shape[2])
    if 0 in scores.shape or most == 0:
        return full([0, 3], 0, I64)

    def body(
        boxes: Tensor, scores: Tensor, most: Size, overlap: Scalar, least: Scalar | None = None
    ) -> list[Tensor]:
        return [_greedy(boxes, scores, most, overlap, least, centered)]

    wide = [x.to(x.dtype.accumulator) for x in (boxes, scores)]
    limits = [Scalar.of(overlap, wide[0].dtype)]
    limits += [] if least is None else [Scalar.of(least, scores.dtype).to(wide[1].dtype)]
    (table,) = composite("non_max_suppression", body, *wide, most, *limits, centered=centered)
    kept = coordinate_table(true_positions(elementwise(lambda n: n >= 0, table)), table.shape)

    def column(row: Size, n: Size) -> Scalar:
        box = table[[kept[row, k] for k in range(3)]]
        return where(equal(n, 2), box, kept[row, size.minimum(n, 1)])

    return generate(kept.shape, I64, column)
