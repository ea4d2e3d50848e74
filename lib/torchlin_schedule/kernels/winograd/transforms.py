"""The transforms of the weights, of the inputs, and back to the outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from torchlin_schedule.tiles.vector import Vector, fma

# The weight transforms of F(2, 3) and F(4, 3), for the points 0, 1, -1, (2, -2,) and infinity.
WEIGHTS = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}


def forward(d: Sequence[Vector]) -> list[Vector]:
    """Transforms four or six cells to as many points."""
    if len(d) == 4:
        return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]
    even = fma(d[2], -4.0, d[4])
    odd = fma(d[1], -4.0, d[3])
    near = d[4] - d[2]
    far = d[3] - d[1]
    first = fma(d[0] - d[2], 4.0, near)
    last = fma(far, -4.0, d[5] - d[3])
    return [first, even + odd, even - odd, fma(far, 2.0, near), fma(far, -2.0, near), last]


def backward(m: Sequence[Vector]) -> list[Vector]:
    """Transforms four or six points back to two or four outputs."""
    a = m[1] + m[2]
    b = m[1] - m[2]
    if len(m) == 4:
        return [m[0] + a, b - m[3]]
    c = m[3] + m[4]
    d = m[3] - m[4]
    return [m[0] + a + c, fma(d, 2.0, b), fma(c, 4.0, a), fma(d, 8.0, b) + m[5]]


def down_columns(
    transform: Callable[[Sequence[Vector]], list[Vector]], rows: Sequence[Sequence[Vector]]
) -> list[Vector]:
    """Applies ``transform`` down each column, unless there is one row. Lists the result by rows."""
    if len(rows) == 1:
        return list(rows[0])
    columns = [transform(column) for column in zip(*rows, strict=True)]
    return [x for row in zip(*columns, strict=True) for x in row]
