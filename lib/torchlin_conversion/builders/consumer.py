"""Tells the few builders with two forms of equal value whether the CPU schedule comes next.

Its loops are machine code, and it convolves with any kernel at full speed. Back ends that launch
kernels from a host, as IREE does, need other forms for that.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_for_schedule: ContextVar[bool] = ContextVar("for_schedule", default=True)


@contextmanager
def converting(for_schedule: bool) -> Iterator[None]:
    token = _for_schedule.set(for_schedule)
    try:
        yield
    finally:
        _for_schedule.reset(token)


def is_for_schedule() -> bool:
    return _for_schedule.get()
