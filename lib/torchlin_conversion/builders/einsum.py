"""Einstein summation, as a chain of batched matrix products."""

from __future__ import annotations

import operator
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.elementwise import (
    broadcast_shapes,
    broadcast_to,
    elementwise,
    generate,
)
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import permute, reshape
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.size import Size, product

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class Term(NamedTuple):
    """A tensor with a label for each axis."""

    tensor: Tensor
    labels: Sequence[Hashable]

    def sizes(self, labels: Sequence[Hashable]) -> list[Size]:
        """The size for each of ``labels``, or 1 where the term lacks it."""
        own = dict(zip(self.labels, self.tensor.shape, strict=True))
        return [own.get(label, 1) for label in labels]

    def arranged(self, labels: Sequence[Hashable]) -> Tensor:
        order = [self.labels.index(label) for label in labels if label in self.labels]
        return reshape(permute(self.tensor, order), self.sizes(labels))


def _diagonal(term: Term) -> Term:
    """``term`` with each label once."""
    x, labels = term.tensor, list(dict.fromkeys(term.labels))
    if len(labels) == x.rank:
        return term
    for size, other in zip(x.shape, term.sizes(term.labels), strict=True):
        same_size(size, other, "the sizes of a repeated subscript")
    positions = [labels.index(label) for label in term.labels]
    picked = generate(term.sizes(labels), x.dtype, lambda *at: x[[at[n] for n in positions]])
    return Term(picked, labels)


def _summed(term: Term, needed: set[Hashable]) -> Term:
    axes = [n for n, label in enumerate(term.labels) if label not in needed]
    if not axes:
        return term
    total = reduce(term.tensor, axes, SUM, dtype=term.tensor.dtype.accumulator)
    return Term(total, [label for label in term.labels if label in needed])


def _contract(a: Term, b: Term, needed: set[Hashable], wide: DType) -> Term:
    """The product of two terms, summed over the labels that are not ``needed``."""
    a, b = _summed(a, {*needed, *b.labels}), _summed(b, {*needed, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    labels = [*batch, *rows, *columns]
    if not inner:
        factors = (term.arranged(labels).to(wide) for term in (a, b))
        return Term(elementwise(operator.mul, *factors), labels)
    depth = broadcast_shapes(a.sizes(inner), b.sizes(inner))
    left = broadcast_to(a.arranged(batch + rows + inner), a.sizes(batch + rows) + depth)
    right = b.arranged(batch + inner + columns)
    right = broadcast_to(right, b.sizes(batch) + depth + b.sizes(columns))
    left = reshape(left, [*a.sizes(batch), product(a.sizes(rows)), product(depth)])
    right = reshape(right, [*b.sizes(batch), product(depth), product(b.sizes(columns))])
    result = matmul(left, right, wide)
    return Term(reshape(result, [*result.shape[:-2], *a.sizes(rows), *b.sizes(columns)]), labels)


def sum_of_products(terms: Sequence[Term], output: Sequence[Hashable]) -> Tensor:
    """Multiplies ``terms`` from left to right, and sums over the labels not in ``output``."""
    dtype = terms[0].tensor.dtype
    result, *rest = map(_diagonal, terms)
    for n, term in enumerate(rest, 1):
        needed = {*output, *(label for later in rest[n:] for label in later.labels)}
        result = _contract(result, term, needed, dtype.accumulator)
    return _summed(result, set(output)).arranged(output).to(dtype)


def _labels(text: str, rank: int | None, spread: int = 0) -> list[Hashable]:
    """The labels of a term. The axes under an ellipsis are numbered from its end: -2, -1."""
    match = _TERM.fullmatch(text)
    if match is None:
        raise Refusal(f"the subscripts {text!r} are not letters with at most one ellipsis")
    before, ellipsis, after = match.groups()
    if rank is not None:
        spread = rank - len(before + after)
        if spread < 0 or (spread and not ellipsis):
            raise Misfit(f"the subscripts {text!r} do not fit a tensor of rank {rank}")
    return [*before, *range(-spread if ellipsis else 0, 0), *after]


def einsum(equation: str, operands: Sequence[Tensor]) -> Tensor:
    """NumPy's ``einsum``. An axis of size 1 broadcasts."""
    inputs, arrow, wanted = equation.replace(" ", "").partition("->")
    texts = inputs.split(",")
    if len(texts) != len(operands):
        raise Refusal(f"the equation {equation!r} does not have {len(operands)} operands")
    terms = [Term(x, _labels(text, x.rank)) for x, text in zip(operands, texts, strict=True)]
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in counts if isinstance(c, str) and counts[c] == 1))
    output = _labels(wanted, None, sum(isinstance(label, int) for label in counts))
    if len(set(output)) != len(output) or not all(label in counts for label in output):
        raise Refusal(f"the result's subscripts in {equation!r} are repeated or in no operand")
    return sum_of_products(terms, output)
