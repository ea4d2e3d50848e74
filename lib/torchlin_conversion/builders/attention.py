"""Scaled dot-product attention, in the steps that the schedule fuses."""

from __future__ import annotations

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise, generate
from torchlin_conversion.builders.reshape import reshape, swap_axes, unsqueeze
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.dtypes import BOOL
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Number, Scalar, equal, where
from torchlin_ir.size import Size, maximum

#: The lowest finite float32, which exporters and ONNX Runtime write for a hidden key.
LOWEST_SCORE = -3.4028234663852886e38


def repeat_heads(x: Tensor, heads: Size) -> Tensor:
    """Keys or values with ``heads`` along axis -3: each serves a group of query heads."""
    *batch, own, length, depth = x.shape
    if own in (1, heads):
        return x
    group = heads // own
    require(equal(group * own, heads), "the key and value heads must divide the query heads")
    spread = broadcast_to(unsqueeze(x, -3), [*batch, own, group, length, depth])
    return reshape(spread, [*batch, heads, length, depth])


def scaled_scores(query: Tensor, key: Tensor, scale: Number | None) -> Tensor:
    """``query @ key.T * scale`` in the accumulator type. By default, scale is depth ** -0.5."""
    wide = query.dtype.accumulator
    products = matmul(query, swap_axes(key, -1, -2), wide)
    if scale is None:
        scale = 1 / functions.sqrt(Scalar.of(maximum(query.shape[-1], 1), wide))
    factor = Scalar.of(scale, wide)
    return elementwise(lambda a: a * factor, products)


def causal_mask(queries: Size, keys: Size, offset: Size = 0) -> Tensor:
    """True where query ``i`` may see key ``j``: up to ``j = i + offset``."""
    return generate([queries, keys], BOOL, lambda i, j: Scalar.of(j) <= i + offset)


def masked(scores: Tensor, mask: Tensor) -> Tensor:
    """A bool mask keeps the scores where it is true; any other mask is added."""
    if mask.dtype is BOOL:
        return elementwise(lambda a, keep: where(keep, a, a.dtype.lowest), scores, mask)
    return elementwise(lambda a, term: a + term.to(a.dtype), scores, mask, dtype=scores.dtype)
