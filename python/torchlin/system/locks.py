"""A lock that neither ``fork`` nor a signal's handler can turn into a deadlock."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from torchlin.errors import RunError

_Result = TypeVar("_Result")


class Mutex:
    """Lets threads take turns. A forked child finds it free, since its holder is gone.

    It is no context manager: a handler could raise between taking it and the ``with`` block.
    """

    def __init__(self) -> None:
        self._renew()
        _mutexes.add(self)

    def _renew(self) -> None:
        self._lock = threading.RLock()
        self._is_held = False

    def run(self, function: Callable[..., _Result], *args: Any) -> _Result:
        """Calls ``function`` while no other thread holds this mutex."""
        with self._lock:
            if self._is_held:
                raise RunError(
                    "a signal's handler cannot use the state of the call that it has interrupted"
                )
            try:
                self._is_held = True
                return function(*args)
            finally:
                self._is_held = False


_mutexes: weakref.WeakSet[Mutex] = weakref.WeakSet()


def _renew_all() -> None:
    for mutex in _mutexes:
        mutex._renew()


if hasattr(os, "register_at_fork"):  # Elsewhere, the runtime says that it needs Linux.
    os.register_at_fork(after_in_child=_renew_all)
