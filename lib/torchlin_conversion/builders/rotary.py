"""Rotary position embeddings."""

from __future__ import annotations

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.gather import take
from torchlin_conversion.builders.reshape import reshape, unsqueeze
from torchlin_conversion.builders.slicing import concat, narrow
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.errors import Misfit
from torchlin_ir.scalar import Scalar


def angles_at(cos: Tensor, sin: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of both tables for ``positions`` of [batch, length], with an axis for the heads."""
    if (cos.rank, sin.rank, positions.rank) != (2, 2, 2) or not positions.dtype.is_integer:
        raise Misfit("the tables must be matrices, and the positions a matrix of integers")
    same_size(cos.shape[1], sin.shape[1], "the widths of the tables of cosines and of sines")
    cos, sin = (unsqueeze(take(table, positions, 0, negative=False), 1) for table in (cos, sin))
    return cos, sin


def rotate(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """Turns pairs of the first features of ``x``, one pair for each angle. The rest stay.

    A pair is two neighbours if ``interleaved``, and otherwise one feature from each half.
    """
    pairs, depth = cos.shape[-1], x.shape[-1]
    require(Scalar.of(depth - 2 * pairs) >= 0, "the rotary tables are too wide for a head")
    if interleaved:
        a, b = narrow(x, -1, 0, pairs, 2), narrow(x, -1, 1, pairs, 2)
    else:
        a, b = narrow(x, -1, 0, pairs), narrow(x, -1, pairs, pairs)
    turned = [
        elementwise(lambda a, b, c, s: a * c - b * s, a, b, cos, sin).sized(a.shape),
        elementwise(lambda a, b, c, s: b * c + a * s, a, b, cos, sin).sized(a.shape),
    ]
    if interleaved:
        joined = concat([unsqueeze(part, -1) for part in turned], -1)
        turned = [reshape(joined, [*x.shape[:-1], 2 * pairs])]
    return concat([*turned, narrow(x, -1, 2 * pairs, depth - 2 * pairs)], -1)
