"""The ways to continue an axis with its own elements: each gives the index that is read."""

from __future__ import annotations

from collections.abc import Callable

from torchlin_ir.size import Size, maximum, minimum


def _reflect(index: Size, size: Size) -> Size:
    last = maximum(size - 1, 0)
    offset = maximum(index, -index) % maximum(2 * last, 1)
    return minimum(offset, 2 * last - offset)


BORDERS: dict[str, Callable[[Size, Size], Size]] = {
    "edge": lambda index, size: minimum(maximum(index, 0), size - 1),
    "wrap": lambda index, size: index % size,
    "reflect": _reflect,
}
