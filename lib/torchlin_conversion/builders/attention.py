"""Scaled dot-product attention and its gradient, as composites.

Both call a further composite, ``attention_scores``, which makes the scores of the products of
queries and keys, element by element. So a back end can compute them a block at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.elementwise import (
    broadcast_access,
    broadcast_shapes,
    broadcast_to,
    elementwise,
)
from torchlin_conversion.builders.normalization import softmax
from torchlin_conversion.builders.reduce import MAX, SUM, reduce
from torchlin_conversion.builders.reshape import reshape, swap_axes, unsqueeze
from torchlin_conversion.builders.structured import loop_index
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_ir.dtypes import BOOL, DType
from torchlin_ir.errors import Misfit
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Number, Scalar, equal, where
from torchlin_ir.size import Size, maximum

#: The lowest finite float32, which exporters and ONNX Runtime write for a hidden key.
LOWEST_SCORE = -3.4028234663852886e38

#: Makes the scores, from the products of queries and keys, and from some further tensors.
ScoreFunction: TypeAlias = Callable[..., Tensor]


def repeat_heads(x: Tensor, heads: Size) -> Tensor:
    """Keys or values with ``heads`` along axis -3: each serves a group of query heads."""
    *batch, own, length, depth = x.shape
    if own in (1, heads):
        return x
    group = heads // own
    require(equal(group * own, heads), "the key and value heads must divide the query heads")
    spread = broadcast_to(unsqueeze(x, -3), [*batch, own, group, length, depth])
    return reshape(spread, [*batch, heads, length, depth])


def _fitted(x: Tensor, shape: Shape) -> Tensor:
    """``x`` with the rank of ``shape``, and with its sizes but for those that are 1."""
    x, _ = broadcast_access(x, shape)
    return unsqueeze(x, *range(len(shape) - x.rank)) if x.rank < len(shape) else x


def scale_or_default(query: Tensor, scale: Number | None) -> Number:
    """By default it is depth ** -0.5. A constant comes back as a Python number."""
    wide = query.dtype.accumulator
    if scale is None:
        scale = 1 / functions.sqrt(Scalar.of(maximum(query.shape[-1], 1), wide))
    factor = Scalar.of(scale, wide)
    return float(factor.known) if factor.is_constant else factor


def products(query: Tensor, key: Tensor) -> Tensor:
    return matmul(query, swap_axes(key, -1, -2), query.dtype.accumulator)


@dataclass(frozen=True)
class Scores:
    """Describes a tensor of [batch axes..., query, key], and computes nothing."""

    query: Tensor
    key: Tensor
    shape: tuple[Size, ...]
    #: A score, from the product of a query and a key, their positions, and each of ``terms``.
    element: Callable[..., Scalar]
    terms: tuple[Tensor, ...] = ()

    @staticmethod
    def of(query: Tensor, key: Tensor, scale: Number | None) -> Scores:
        """``query @ key.T * scale``."""
        if min(query.rank, key.rank) < 2:
            raise Misfit(f"the query {query} and the key {key} must have rank 2 or more")
        depth = same_size(query.shape[-1], key.shape[-1], "the features of the query and the key")
        query, key = (x.sized([*x.shape[:-1], depth]) for x in (query, key))
        batch = broadcast_shapes(query.shape[:-2], key.shape[:-2])
        factor = scale_or_default(query, scale)
        shape = (*batch, query.shape[-2], key.shape[-2])
        return Scores(query, key, shape, lambda dot, *_: dot * factor)

    @property
    def dtype(self) -> DType:
        return self.query.dtype.accumulator

    def by_position(self, change: Callable[..., Scalar], *terms: Tensor) -> Scores:
        """Applies ``change`` to each score, the positions of its query and key, and ``terms``."""
        earlier, count = self.element, len(self.terms)

        def element(dot: Scalar, i: Size, j: Size, *given: Scalar) -> Scalar:
            return change(earlier(dot, i, j, *given[:count]), i, j, *given[count:])

        shape = tuple(broadcast_shapes(self.shape, *(x.shape for x in terms)))
        return replace(self, shape=shape, element=element, terms=(*self.terms, *terms))

    def mapped(self, change: Callable[..., Scalar], *terms: Tensor) -> Scores:
        """Applies ``change`` to each score and the elements of ``terms``, which broadcast."""
        return self.by_position(lambda score, _i, _j, *given: change(score, *given), *terms)

    def capped(self, limit: float) -> Scores:
        """Squashes the scores into (-limit, limit), if ``limit`` is positive."""
        return self.mapped(lambda a: functions.tanh(a / limit) * limit) if limit > 0 else self

    def masked(self, mask: Tensor) -> Scores:
        """A bool mask keeps the scores where it is true; any other mask is added."""
        if mask.dtype is BOOL:
            return self.mapped(lambda a, keep: where(keep, a, a.dtype.lowest), mask)
        return self.mapped(lambda a, term: a + term.to(a.dtype), mask)

    def causal(self) -> Scores:
        """Hides from each query the keys after its own position."""
        return self.by_position(lambda a, i, j: where(Scalar.of(j) <= i, a, a.dtype.lowest))

    def widened(self, dtype: DType) -> Scores:
        """The same scores, for a softmax in ``dtype``."""
        earlier, narrow = self.element, self.dtype
        return replace(
            self,
            query=self.query.to(dtype),
            key=self.key.to(dtype),
            element=lambda dot, *rest: earlier(dot.to(narrow), *rest),
        )

    def function(self, dots: Tensor, *terms: Tensor) -> Tensor:
        """The ``ScoreFunction``, for the terms of ``operands``."""

        def element(dot: Scalar, *given: Scalar) -> Scalar:
            i, j = (loop_index(axis, dots.shape[axis]) for axis in range(dots.rank)[-2:])
            return self.element(dot, i, j, *given)

        return elementwise(element, dots, *terms, dtype=dots.dtype)

    def operands(self) -> list[Tensor]:
        """The query, the key and the terms, in sizes that need no further check."""
        *batch, queries, keys = self.shape
        depth = self.query.shape[-1]
        query = broadcast_to(self.query, [*batch, queries, depth])
        key = broadcast_to(self.key, [*self.key.shape[:-2], keys, depth])
        terms = (_fitted(x, self.shape) for x in self.terms)
        return [query, _fitted(key, [*batch, keys, depth]), *terms]

    def stored(self) -> Tensor:
        """All the scores, for an op that returns them."""
        query, key, *terms = self.operands()
        dots = products(query, key)
        return self.function(Tensor(dots.value, dots.shape, dots.dtype), *terms)


class Attended(NamedTuple):
    """Attention's result in the accumulator type, and the statistics of each query's softmax."""

    result: Tensor
    #: The largest score, and the sum of ``exp(score - peak)``. That is unspecified at -inf.
    peaks: Tensor
    totals: Tensor

    def log_totals(self, if_hidden: float) -> Tensor:
        """``log(sum(exp(score)))``, or ``if_hidden`` for a query that sees no key."""

        def element(peak: Scalar, total: Scalar) -> Scalar:
            is_hidden = (peak == peak.dtype.lowest) & (total == total)
            return where(is_hidden, if_hidden, peak + functions.log(total))

        return elementwise(element, self.peaks, self.totals)


def _scores_of(function: ScoreFunction, query: Tensor, key: Tensor, *terms: Tensor) -> Tensor:
    dots = products(query, key)
    (scores,) = composite("attention_scores", lambda *given: [function(*given)], dots, *terms)
    return scores


def attention_by(
    function: ScoreFunction,
    operands: Sequence[Tensor],
    masked_rows_are_zero: bool,
    has_statistics: bool,
    block_size: Sequence[int] | None = None,
) -> list[Tensor]:
    """Emits the composite. ``operands`` are the query, the key, the value and the terms.

    Its result is in the accumulator type. With ``has_statistics``, it gives all of ``Attended``.
    With ``block_size``, the first term is a table with 0 for each block whose scores are all -inf.
    """

    def body(query: Tensor, key: Tensor, value: Tensor, *terms: Tensor) -> list[Tensor]:
        scores = _scores_of(function, query, key, *terms)
        result = matmul(softmax(scores, -1, masked_rows_are_zero), value)
        if not has_statistics:
            return [result]
        peaks = reduce(scores, [-1], MAX)
        powers = elementwise(
            lambda a, peak: functions.exp(a - where(peak == a.dtype.lowest, 0, peak)),
            scores,
            unsqueeze(peaks, -1),
        )
        return [result, peaks, reduce(powers, [-1], SUM)]

    return composite(
        "attention",
        body,
        *operands,
        masked_rows_are_zero=masked_rows_are_zero,
        block_size=block_size,
    )


def attention_operands(scores: Scores, value: Tensor) -> list[Tensor]:
    """The query, the key, the value and the terms, in sizes that need no further check."""
    if value.rank < 2:
        raise Misfit(f"the value {value} must have rank 2 or more")
    *_, queries, keys = scores.shape
    same_size(keys, value.shape[-2], "the numbers of keys and of values")
    batch = broadcast_shapes(scores.shape[:-2], value.shape[:-2])
    query, key, *terms = replace(scores, shape=(*batch, queries, keys)).operands()
    value = value.sized([*value.shape[:-2], keys, value.shape[-1]])
    key, value = (
        x if x.dtype.accumulator is scores.dtype else x.to(scores.dtype) for x in (key, value)
    )
    return [query, key, _fitted(value, [*batch, *value.shape[-2:]]), *terms]


def attend(scores: Scores, value: Tensor, masked_rows_are_zero: bool) -> Tensor:
    """``softmax(scores) @ value``, in the accumulator type."""
    operands = attention_operands(scores, value)
    return attention_by(scores.function, operands, masked_rows_are_zero, has_statistics=False)[0]


def attend_with_statistics(scores: Scores, value: Tensor, masked_rows_are_zero: bool) -> Attended:
    operands = attention_operands(scores, value)
    return Attended(*attention_by(scores.function, operands, masked_rows_are_zero, True))


def attention_gradients(
    scores: Scores, value: Tensor, scale: Number, result: Tensor, slope: Tensor, log_totals: Tensor
) -> list[Tensor]:
    """The gradients for the query, the key and the value, each with all the batch axes.

    ``slope`` is the gradient for ``result``, and ``scale`` that of a score for its product. The
    composite takes the query, the key, the value, ``slope``, ``log_totals``, each row's sum of
    ``slope * result``, ``scale``, and the terms.
    """
    query, key, value, *terms = attention_operands(scores, value)
    wide, rows = scores.dtype, query.shape[:-1]
    slope, result = (broadcast_to(x, [*rows, value.shape[-1]]).to(wide) for x in (slope, result))
    means = reduce(elementwise(lambda a, b: a * b, slope, result), [-1], SUM, keep=True)
    log_totals = unsqueeze(broadcast_to(log_totals, rows).to(wide), -1)
    factor = Tensor.of([scale], wide, [1] * query.rank)

    def body(q: Tensor, k: Tensor, v: Tensor, g: Tensor, *rest: Tensor) -> list[Tensor]:
        log_totals, means, factor, *terms = rest
        exponents = _scores_of(scores.function, q, k, *terms)
        weights = elementwise(lambda a, total: functions.exp(a - total), exponents, log_totals)
        slopes = elementwise(
            lambda w, a, mean, by: w * ((a - mean) * by), weights, products(g, v), means, factor
        )
        for_key, for_value = (
            matmul(swap_axes(a, -1, -2), b) for a, b in ((slopes, q), (weights, g))
        )
        return [matmul(slopes, k), for_key, for_value]

    operands = query, key, value, slope, log_totals, means, factor, *terms
    return composite("attention_gradient", body, *operands)
