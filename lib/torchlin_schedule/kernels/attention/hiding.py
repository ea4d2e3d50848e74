"""Proves, while a kernel runs, that a mask gives some keys no weight.

Where the score is monotonic in the product of query and key, it lies between its values at the two
ends of that product's range. A score far below the row's largest has a power of exactly 0. So any
mask serves, be it a choice or a term, and a row that it hides altogether is computed as ever.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from torchlin_ir import emit
from torchlin_ir.size import Size, minimum
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Expr, nodes, views
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.kernels.attention.operands import LOWEST, Operands

#: Ops that are monotonic in each operand while the others stay.
_MONOTONIC = {
    *(f"arith.{name}f" for name in ("add", "sub", "mul", "neg", "maximum", "minimum", "ext")),
    *("arith.truncf", "math.tanh"),
}
#: ``exp`` is 0 from well above this.
_FAR_BELOW = -110.0
#: Taken to bound the products with keys that are not read.
UNREAD = 1e20


def can_hide(score: Expr, dot: Expr, key_axis: int) -> bool:
    """Whether ``score`` is monotonic in ``dot``, and has a mask that varies with the key."""
    varying = {dot}
    for node in nodes(score):
        if places := [n for n, arg in enumerate(node.args) if arg in varying]:
            is_choice = node.op == "arith.select" and 0 not in places
            is_scaled = node.op == "arith.divf" and places == [0]
            if not (is_choice or is_scaled or (node.op in _MONOTONIC and len(places) == 1)):
                return False
            varying.add(node)
    return any(view.varies(key_axis) for view in views(score))


def extremes(
    kernel: Kernel, given: Operands, index: Shape, lanes: Lanes, bound: Vector
) -> list[Vector]:
    """The score for a product of ``bound``, and for its negative."""
    ends = bound, vector.multiply(bound, -1.0)
    return [kernel.evaluate(given.score, index, lanes, {given.dot: end}) for end in ends]


def both(a: Vector, b: Vector) -> Vector:
    return vector.apply("arith.andi", a, b)


def are_weightless(kernel: Kernel, scores: Sequence[Vector], peak: Vector, lanes: Lanes) -> Vector:
    """Whether all ``scores`` vanish in a row that reaches ``peak``. Idle lanes say yes."""

    def vanishes(x: Vector) -> Vector:
        is_far = vector.compare("olt", vector.subtract(x, peak), vector.like(x, _FAR_BELOW))
        return vector.apply("arith.ori", is_far, vector.compare("oeq", x, vector.like(x, LOWEST)))

    hidden = reduce(both, map(vanishes, scores))
    if lanes.active is None:
        return hidden
    return vector.select(kernel.mask(lanes.width, lanes.active), hidden, vector.like(hidden, 1))


def as_flag(x: Vector) -> Vector:
    """Whether all lanes of ``x`` hold: 0 or 1, in a form that a loop can carry."""
    whole = emit.value("arith.extui", vector.vector_type(vector.width_of(x), "i32"), x)
    return vector.across("arith.andi", whole)


def as_count(kernel: Kernel, flag: Vector) -> Size:
    """The flag as the number of steps of a loop, which serves as a branch with results."""
    return minimum(kernel.as_index(flag), 1)
