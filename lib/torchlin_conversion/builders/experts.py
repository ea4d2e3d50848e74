"""Mixtures of experts: rows are sorted by their expert, and each group has its own weights."""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.contraction import as_stored, matmul
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.ranges import progression
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import flatten, reshape, squeeze, unsqueeze
from torchlin_conversion.builders.selection import read
from torchlin_conversion.builders.slicing import insert, narrow, pad
from torchlin_conversion.builders.sort import sort
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import clamp
from torchlin_ir.size import Size


def span_of_group(edges: Tensor, group: Size, total: Size) -> tuple[Size, Size]:
    """The start and the length of a group that lies between two ``edges``, inside ``total``."""
    first = clamp(edges[group], 0, total)
    return first.size, clamp(edges[group + 1] - first, 0, -first + total).size


def matrix_of_group(matrices: Tensor, group: Size) -> Tensor:
    return squeeze(narrow(matrices, 0, group, 1), 0)


def grouped_matmul(a: Tensor, b: Tensor, ends: Tensor, may_round: bool = False) -> Tensor:
    """Multiplies each group of the rows of ``a`` by its own matrix of ``b``, [group, K, N].

    The i64 ``ends`` must not fall. Rows after the last give 0. The sums keep the accumulator's
    type. With ``may_round``, a back end may round ``a`` to bytes in groups along K.
    """
    wide = a.dtype.accumulator

    def body(a: Tensor, b: Tensor, ends: Tensor) -> list[Tensor]:
        edges = pad(ends, [1], [0])

        def step(group: Size, result: Tensor) -> list[Tensor]:
            start, length = span_of_group(edges, group, a.shape[0])
            product = matmul(narrow(a, 0, start, length), matrix_of_group(b, group), wide)
            return [insert(result, product, [start, 0])]

        return for_loop(b.shape[0], [full([a.shape[0], b.shape[2]], 0, wide)], step)

    return composite("grouped_matmul", body, a, as_stored(b), ends, may_round=may_round or None)[0]


@dataclass(frozen=True)
class Routing:
    """A row for each pair of a token and one of its experts, sorted by expert."""

    #: For each row: its expert, and its place among the pairs, which go token by token.
    experts: Tensor
    pairs: Tensor
    #: For each expert, the end of its rows.
    ends: Tensor
    per_token: int

    @staticmethod
    def of(chosen: Tensor, count: Size) -> Routing:
        """``chosen`` is [token, choice], with numbers below ``count``."""
        experts, pairs = sort(flatten(chosen), 0)
        numbers = unsqueeze(progression(count, 0, 1, I64, I64), 1)
        are_before = elementwise(lambda own, number: own <= number, experts, numbers, dtype=I64)
        return Routing(experts, pairs, reduce(are_before, [1], SUM), int(chosen.shape[1]))

    def dispatch(self, tokens: Tensor) -> Tensor:
        """Gives each row its token's features."""
        return read(tokens, 0, elementwise(lambda pair: pair // self.per_token, self.pairs))

    def linear(self, rows: Tensor, weights: Tensor, bias: Tensor | None, may_round: bool) -> Tensor:
        """Applies each row's expert, of ``weights`` as [expert, K, N]."""
        sums = grouped_matmul(rows, weights, self.ends, may_round)
        if bias is None:
            return sums
        return elementwise(lambda x, b: x + b.to(x.dtype), sums, read(bias, 0, self.experts))

    def combine(self, rows: Tensor, shares: Tensor) -> Tensor:
        """Sums the rows of each token, times their ``shares``, which are [token, choice]."""
        by_pair = read(rows, 0, sort(self.pairs, 0)[1])
        by_token = reshape(by_pair, [*shares.shape, rows.shape[1]])
        return reduce(elementwise(lambda x, s: x * s, by_token, unsqueeze(shares, 2)), [1], SUM)
