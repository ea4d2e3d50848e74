"""What the kernels of attention read, and the parts of a softmax that they share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from torchlin_ir.size import Size
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.elements import per_line
from torchlin_schedule.graph.expression import Expr, Load
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.kernels.dots.wishes import lines_in

#: Which rows of the softmax are zeros, not NaN: none, those that are all -inf, or all of them.
Guard = Literal["none", "masked", "nan"]

#: The keys in a block, at most.
KEYS = 64
#: Larger heads would not fit in scratch memory.
MOST_FEATURES = 256
LOWEST = -float("inf")
#: A core fetches several sequences faster than one.
_STREAMS = 4


@dataclass(frozen=True)
class Operands:
    """Views of [batch axes..., position, feature], and a score over [batch axes..., query, key].

    Keys and values may be f16 or bf16.
    """

    queries: Load
    keys: Load
    values: Load
    score: Expr
    #: The node of ``score`` that stands for the product of a query and a key.
    dot: Expr
    guard: Guard


def fetch_f32(kernel: Kernel, x: Load, index: Shape, lanes: Lanes) -> Vector:
    return vector.widen(kernel.fetch(x, index, lanes), x.element)


def prefetch_row(kernel: Kernel, x: Load, head: Size, key: Size) -> None:
    for feature in lines_in(x, int(x.view.shape[2])) if x.view.is_unit(2) else ():
        kernel.memory(x.buffer).prefetch(x.view.address([head, key, feature]))


def prefetch_block(
    kernel: Kernel, x: Load, head: Size, first: Size, step: Size, steps: int
) -> None:
    """One of ``steps`` equal parts of the fetching of a block that comes from main memory."""
    line, rows = per_line(x.element), KEYS // _STREAMS
    in_a_row = -(-int(x.view.shape[2]) // line)
    start = kernel.pin(step * rows * in_a_row // steps)
    for n in range(-(-rows * in_a_row // steps)) if x.view.is_unit(2) else ():
        place = (start + n) * line
        if x.view.stride(1) != in_a_row * line:
            place += (start + n) // in_a_row * (x.view.stride(1) - in_a_row * line)
        for stream in range(_STREAMS):
            kernel.memory(x.buffer).prefetch(
                x.view.address([head, first + stream * rows, 0]) + place
            )


def shift_for(peak: Vector) -> Vector:
    """What to take from the scores. If all are -inf, their powers must be 0 and not NaN."""
    is_lowest = vector.compare("oeq", peak, vector.like(peak, LOWEST))
    return vector.select(is_lowest, vector.like(peak, 0), peak)


def normalized(sums: list[Vector], total: Vector, guard: Guard) -> list[Vector]:
    zero, factor = vector.like(total, 0), vector.apply("arith.divf", vector.like(total, 1), total)
    results = [vector.multiply(x, factor) for x in sums]
    if guard == "none":
        return results
    is_empty = vector.compare("oeq" if guard == "masked" else "ule", total, zero)
    return [vector.select(is_empty, zero, x) for x in results]
