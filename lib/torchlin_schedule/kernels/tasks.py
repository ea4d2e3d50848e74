"""Divides a kernel's work among tasks, and a row among vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchlin_ir.size import Dim, Size, ceil_div, maximum, minimum
from torchlin_schedule.emitting.kernel import Kernel, Lanes
from torchlin_schedule.graph.layout import View

_ELEMENTS_PER_TASK = 8192
_MOST_TASKS = 32


def task_count(elements: Size) -> Size:
    return minimum(maximum(elements // _ELEMENTS_PER_TASK, 1), _MOST_TASKS)


def share(kernel: Kernel, total: Size, tasks: Size) -> tuple[Size, Size]:
    """This task's range of ``total`` steps."""
    if tasks == 1:
        return 0, total
    each = ceil_div(total, tasks)
    return kernel.task * each, minimum((kernel.task + 1) * each, total)


def contiguous_tail(views: Sequence[View], order: Sequence[int]) -> int:
    """How many of the last axes in ``order`` act as one run in every view."""
    count = min(len(order), 1)
    while count < len(order) and all(
        len(v.grouped([order[-count - 1 :]]).axes[0]) <= 1 for v in views
    ):
        count += 1
    return count


def along(kernel: Kernel, size: Size, width: int, step: Callable[[Lanes], object]) -> None:
    """Calls ``step`` for vectors that cover an axis without overlap."""
    whole = size // width
    kernel.loop(0, whole, lambda n: step(Lanes(n * width, width)))
    rest = size - whole * width
    if isinstance(rest, Dim):
        kernel.when(kernel.less(0, rest), lambda: step(Lanes(whole * width, width, rest)))
    elif rest:
        step(Lanes(whole * width, rest))
