"""Divides elementwise work among tasks."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_ir.size import Size, maximum, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.layout import View


def task_count(elements: Size) -> Size:
    return minimum(maximum(elements // tuning.ELEMENTS_PER_TASK, 1), tuning.MOST_TASKS)


def power_of_two_below(number: int) -> int:
    """Rounds down to a power of two, at least 1: such a count of tasks divides among threads."""
    return 1 << max(number, 1).bit_length() - 1


def contiguous_tail(views: Sequence[View], order: Sequence[int]) -> int:
    """Counts the last axes in ``order`` that act as one run in every view."""
    count = min(len(order), 1)
    while count < len(order) and all(
        len(view.grouped([order[-count - 1 :]]).axes[0]) <= 1 for view in views
    ):
        count += 1
    return count
