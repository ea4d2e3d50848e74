"""What the kernels of attention read, and the parts of a softmax that they share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from torchlin_ir.size import Size, ceil_div, product
from torchlin_schedule.graph.expression import Expr, Load, new_tensor
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.tiles.arithmetic import bounded_exp
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, at_least, fma, where

#: Which rows of the softmax are zeros, not NaN: none, those that are all -inf, or all of them.
Guard = Literal["none", "masked", "nan"]

#: Larger heads would not fit in scratch memory.
MOST_FEATURES = 256
LOWEST = -float("inf")
#: ln(2) in two parts, of which the first has few bits.
_LN2 = (0.6931471803691238, 1.9082149292705877e-10)
_LEAST_F64_EXPONENT = -708.0


@dataclass(frozen=True)
class BlockMask:
    """``table`` is [batch axes..., row, column], with 0 for each block that has no scores."""

    table: Load
    #: The queries and the keys in a block.
    height: int
    width: int


@dataclass(frozen=True)
class AttentionOperands:
    """Views of [batch axes..., position, feature], and a score over [batch axes..., query, key].

    Queries are f32 or f64. Beside f32, keys and values may be f16 or bf16.
    """

    queries: Load
    keys: Load
    values: Load
    score: Expr
    #: The node of ``score`` that stands for the product of a query and a key.
    dot: Expr
    guard: Guard
    blocks: BlockMask | None = None
    #: A second result, as [batch axes..., 2, query]: each row's peak, and the sum of its powers.
    statistics: Load | None = None

    @property
    def element(self) -> str:
        return self.queries.element


def is_usual(features: Size, width: int) -> bool:
    """Tells whether a head has a static size that fills a vector and fits in scratch memory."""
    return isinstance(features, int) and width <= features <= MOST_FEATURES


def feature_vectors(k: KernelBuilder, features: Size, width: int) -> Iterable[Lanes]:
    """Loops over vectors that cover a head. The last one overlaps or is masked."""
    if is_usual(features, width):
        return Lanes.covering(int(features), width)
    return k.masked_vectors(features, width)


def feature_squares(k: KernelBuilder, features: Size, width: int) -> Iterator[Lanes]:
    """Loops as ``feature_vectors`` does, but never unrolls: for work on a square of vectors."""
    for n in k.range(ceil_div(features, width)):
        if is_usual(features, width):
            yield Lanes.at(n * width, features, width)
        else:
            yield Lanes(n * width, width, features - n * width)


def whole_vectors(features: Size, width: int) -> Size:
    """Counts the rows that a head takes once it is transposed in squares."""
    return features if is_usual(features, width) else ceil_div(features, width) * width


def workspace_for(tasks: Size, element: str, shapes: Sequence[Shape], *heads: Size) -> Load | None:
    """Gives each task a row of a temporary, if its ``heads`` may not fit in scratch memory."""
    if all(is_usual(features, 1) for features in heads):
        return None
    return new_tensor(element, View.dense([tasks, sum(map(product, shapes))]))


def private_tensors(
    k: KernelBuilder, workspace: Load | None, element: str, shapes: Sequence[Shape]
) -> list[Tensor]:
    """Takes a tensor of each shape from this task's workspace, or else from scratch memory."""
    if workspace is None:
        return [k.scratch(element, *map(int, shape)) for shape in shapes]
    own = k.tensor(workspace)[k.task].in_register().memory
    starts = (sum(map(product, shapes[:n])) for n in range(len(shapes)))
    views = (View(View.dense(x).axes, start) for x, start in zip(shapes, starts, strict=True))
    return [Tensor(own, view) for view in views]


def softmax_exp(x: Vector) -> Vector:
    """Computes ``exp(x)`` for an ``x`` that is not far above 0. No result is subnormal."""
    if x.element == "f32":
        return bounded_exp(x)
    rounder = 1.5 * 2**52 + 1023  # Adding it rounds to an integer, with the exponent's bias.
    rest = at_least(x, _LEAST_F64_EXPONENT)
    shifted = fma(rest, math.log2(math.e), rounder)
    for part in _LN2:
        rest = fma(shifted - rounder, -part, rest)
    series = x.like(0)
    for n in reversed(range(14)):
        series = fma(series, rest, 1 / math.factorial(n))
    power = series * (shifted.bitcast("i64") << 52).bitcast("f64")
    return where(x < _LEAST_F64_EXPONENT, x.like(0), power)


def shift_for(peak: Vector) -> Vector:
    """Gives what to take from the scores. If all are -inf, their powers must be 0 and not NaN."""
    return where(peak.equals(LOWEST), peak.like(0), peak)


def normalized(sums: list[Vector], total: Vector, guard: Guard) -> list[Vector]:
    """Divides weighted sums by the softmax's denominator."""
    factor = 1 / total
    results = [x * factor for x in sums]
    if guard == "none":
        return results
    is_empty = total.compare("oeq" if guard == "masked" else "ule", 0)
    return [where(is_empty, x.like(0), x) for x in results]
