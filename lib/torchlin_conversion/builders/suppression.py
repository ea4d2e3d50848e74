"""Greedy non-maximum suppression of boxes."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.control import while_loop
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.gather import look_up
from torchlin_conversion.builders.reduce import MIN, reduce
from torchlin_conversion.builders.selection import coordinate_table, true_positions
from torchlin_conversion.builders.sort import sort
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir import size
from torchlin_ir.dtypes import I32, I64
from torchlin_ir.errors import Misfit
from torchlin_ir.scalar import Number, Scalar, equal, maximum, minimum, where
from torchlin_ir.size import Size

_PENDING, _KEPT, _DROPPED = range(3)
Span = tuple[Scalar, Scalar]


def _spans(box: Sequence[Scalar], centered: bool) -> list[Span]:
    """The lower and upper edge of a box along each of its two axes."""
    if centered:
        return [(box[n] - box[n + 2] / 2, box[n] + box[n + 2] / 2) for n in (0, 1)]
    return [(minimum(box[n], box[n + 2]), maximum(box[n], box[n + 2])) for n in (0, 1)]


def _overlaps(a: list[Span], b: list[Span], threshold: Number) -> Scalar:
    def area(spans: list[Span]) -> Scalar:
        return maximum(spans[0][1] - spans[0][0], 0) * maximum(spans[1][1] - spans[1][0], 0)

    shared = area([(maximum(p[0], q[0]), minimum(p[1], q[1])) for p, q in zip(a, b, strict=True)])
    return shared / (area(a) + area(b) - shared) > Scalar.of(threshold, shared.dtype)


def suppress(
    boxes: Tensor, scores: Tensor, most: Size, overlap: Number, least: Number | None, centered: bool
) -> Tensor:
    """The [batch, class, box] of each box that is kept, in that order and then by falling score.

    Each round keeps the best pending box of every class, and drops those that overlap it.
    """
    if boxes.rank != 3 or scores.rank != 3:
        raise Misfit(f"the boxes {boxes} and the scores {scores} need rank 3")
    for a, b in zip(boxes.shape, (scores.shape[0], scores.shape[2], 4), strict=True):
        same_size(a, b, "the sizes of the boxes and the scores")
    shape, (ranked, order) = scores.shape, sort(scores, 2, descending=True)
    if 0 in shape:
        return full([0, 3], 0, I64)

    def start(score: Scalar) -> Scalar:
        passes = score == score if least is None else score > Scalar.of(least, score.dtype)
        return where(passes, _PENDING, _DROPPED)

    first = elementwise(start, ranked, dtype=I32)

    def leaders(state: Tensor) -> Tensor:
        inputs = [(state, range(3))]
        pending = look_up(shape, I64, inputs, lambda at, s: where(s == _PENDING, at[2], shape[2]))
        return reduce(pending, [2], MIN)

    def one_round(done: Scalar, _: Scalar, state: Tensor) -> list[Scalar | Tensor]:
        best = leaders(state)

        def element(batch: Size, label: Size, i: Size) -> Scalar:
            def box(place: Size | Scalar) -> list[Span]:
                number = order[batch, label, place]
                given = [boxes[batch, number, n].to(boxes.dtype.accumulator) for n in range(4)]
                return _spans(given, centered)

            leader, old = minimum(best[batch, label], shape[2] - 1), state[batch, label, i]
            rival = where(_overlaps(box(leader), box(i), overlap), _DROPPED, _PENDING)
            changes = (old == _PENDING) & (done < most)
            return where(changes, where(leader == i, _KEPT, rival).to(I32), old)

        after = generate(shape, I32, element)
        return [done + 1, (done + 1 < most) & (reduce(after, None, MIN).item() == _PENDING), after]

    final = while_loop(lambda _, more, __: more, [0, True, first], one_round)[2]
    kept = coordinate_table(true_positions(elementwise(lambda s: s == _KEPT, final)), shape)

    def column(row: Size, n: Size) -> Scalar:
        return where(
            equal(n, 2), order[[kept[row, k] for k in range(3)]], kept[row, size.minimum(n, 1)]
        )

    return generate(kept.shape, I64, column)
