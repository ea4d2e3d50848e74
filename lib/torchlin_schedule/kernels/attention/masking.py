"""Proves, while a kernel runs, that a mask gives some keys no weight.

Where the score is monotonic in the product of query and key, it lies between its values at the two
ends of that product's range. A score far below the row's largest has a power of exactly 0. So any
mask serves, be it a choice or a term, and a row that it hides altogether is computed as ever.
"""

from __future__ import annotations

from torchlin_ir.size import Size
from torchlin_schedule.graph.expression import Expr, nodes, views
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.kernels.attention.operands import LOWEST, AttentionOperands, BlockMask
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Span
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import Vector, where, zeros

#: Ops that are monotonic in each operand while the others stay.
_MONOTONIC = {
    *(f"arith.{name}f" for name in ("add", "sub", "mul", "neg", "maximum", "minimum", "ext")),
    *("arith.truncf", "math.tanh"),
}
#: ``exp`` is 0 from well above this.
_FAR_BELOW = {"f32": -110.0, "f64": -760.0}
#: Taken to bound the products with keys that are not read.
UNREAD = 1e20


def can_hide(score: Expr, dot: Expr, key_axis: int) -> bool:
    """Tells whether ``score`` is monotonic in ``dot``, and has a mask that varies with the key."""
    varying = {dot}
    for node in nodes(score):
        if places := [n for n, arg in enumerate(node.args) if arg in varying]:
            is_choice = node.op == "arith.select" and 0 not in places
            is_scaled = node.op == "arith.divf" and places == [0]
            if not (is_choice or is_scaled or (node.op in _MONOTONIC and len(places) == 1)):
                return False
            varying.add(node)
    return any(view.varies(key_axis) for view in views(score))


def score_range(
    k: KernelBuilder, given: AttentionOperands, index: Shape, lanes: Lanes, bound: Vector
) -> list[Vector]:
    """Computes the score for a product of ``bound``, and for its negative."""
    return [k.evaluate(given.score, index, lanes, {given.dot: end}) for end in (bound, -bound)]


def are_hidden(
    k: KernelBuilder,
    given: AttentionOperands,
    index: Shape,
    lanes: Lanes,
    bound: Vector,
    peak: Vector,
) -> Vector:
    """Tells which scores vanish in a row that reaches ``peak``, for any product within ``bound``.

    Idle lanes say yes.
    """
    ends = score_range(k, given, index, lanes, bound)
    first, second = ((x - peak < _FAR_BELOW[x.element]) | x.equals(LOWEST) for x in ends)
    hidden = first & second
    return hidden if lanes.active is None else where(k.mask(lanes.width, lanes.active), hidden, 1)


def is_listed(k: KernelBuilder, blocks: BlockMask, head: Size, queries: Span, keys: Span) -> Vector:
    """Tells whether a block mask has scores for any of these queries and keys."""
    table = k.tensor(blocks.table)[head]
    found = k.var(zeros(1, table.element))
    for row in k.range(queries.start // blocks.height, (queries.stop - 1) // blocks.height + 1):
        for column in k.range(keys.start // blocks.width, (keys.stop - 1) // blocks.width + 1):
            found.value |= table[row].load(Lanes(column, 1))
    return found.value.differs_from(0)
