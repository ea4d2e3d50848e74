"""The transforms of the weights, of the inputs, and back to the outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from torchlin_schedule.emitting.vector import Vector, add, fma, subtract

# The weight transforms of F(2, 3) and F(4, 3), for the points 0, 1, -1, (2, -2,) and infinity.
WEIGHTS = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}


def forward(d: Sequence[Vector]) -> list[Vector]:
    if len(d) == 4:
        return [subtract(d[0], d[2]), add(d[1], d[2]), subtract(d[2], d[1]), subtract(d[1], d[3])]
    even, odd = fma(d[2], -4.0, d[4]), fma(d[1], -4.0, d[3])
    near, far = subtract(d[4], d[2]), subtract(d[3], d[1])
    first, last = fma(subtract(d[0], d[2]), 4.0, near), fma(far, -4.0, subtract(d[5], d[3]))
    return [
        first,
        add(even, odd),
        subtract(even, odd),
        fma(far, 2.0, near),
        fma(far, -2.0, near),
        last,
    ]


def backward(m: Sequence[Vector]) -> list[Vector]:
    a, b = add(m[1], m[2]), subtract(m[1], m[2])
    if len(m) == 4:
        return [add(m[0], a), subtract(b, m[3])]
    c, d = add(m[3], m[4]), subtract(m[3], m[4])
    return [add(add(m[0], a), c), fma(d, 2.0, b), fma(c, 4.0, a), add(fma(d, 8.0, b), m[5])]


def down_columns(
    transform: Callable[[Sequence[Vector]], list[Vector]], rows: Sequence[Sequence[Vector]]
) -> list[Vector]:
    """Applies ``transform`` down each column of ``rows``, and lists the result row by row."""
    columns = [transform(column) for column in zip(*rows, strict=True)]
    return [x for row in zip(*columns, strict=True) for x in row]
