"""Shows a compile's stage and its kernels on a terminal."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torchlin.checking.progress import status_line
from torchlin.compiler.progress import LOGGER


class _Line(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show
        self.addFilter(lambda record: hasattr(record, "stage"))

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record.getMessage())


@contextmanager
def shown() -> Iterator[None]:
    with status_line() as show:
        level = LOGGER.level
        LOGGER.addHandler(line := _Line(show))
        LOGGER.setLevel(logging.INFO)
        try:
            yield
        finally:
            LOGGER.removeHandler(line)
            LOGGER.setLevel(level)
