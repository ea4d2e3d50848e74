"""Reports how far a compile has come, to the logger ``torchlin``."""

from __future__ import annotations

import logging
import threading

LOGGER = logging.getLogger("torchlin")


def stage(name: str) -> None:
    LOGGER.info("%s", name, extra={"stage": name, "done": None, "total": None})


class Count:
    """A stage with steps that several threads finish."""

    def __init__(self, name: str) -> None:
        self._name, self._lock = name, threading.Lock()
        self._done = self._total = 0

    def start(self, total: int) -> None:
        self._total = total
        self.add(0)

    def add(self, steps: int) -> None:
        with self._lock:
            self._done += steps
            facts = {"stage": self._name, "done": self._done, "total": self._total}
            LOGGER.info("%s: %d of %d", *facts.values(), extra=facts)
