"""Lets Ctrl-C stop a long call.

Python runs a signal's handler only once the call has returned. But it writes the signal's number to
a socket at once, and a thread that reads it sets the word that the program looks at between tasks.
If the handler then raises nothing, the call starts again: a stopped one has changed nothing.
"""

from __future__ import annotations

import functools
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from iree._runtime.libs import _runtime as rt
from numpy.typing import NDArray

from torchlin.system.memory import Bytes, ask_for_huge_pages
from torchlin_ir.names import ARENA_FUNCTION, BRIEF, CONTROL_FUNCTION, INTERRUPTED

_STOPPING = {signal.SIGINT, signal.SIGTERM}


class _Watcher:
    def __init__(self) -> None:
        self._reader, self.writer = socket.socketpair()
        self.writer.setblocking(False)
        #: The word of the main thread's latest call, and where signals would have gone without it.
        self.stop: NDArray[np.int64] | None = None
        self.earlier = -1
        threading.Thread(target=self._watch, name="torchlin-signals", daemon=True).start()

    def _watch(self) -> None:
        while numbers := self._reader.recv(64):
            if self.earlier >= 0:
                with suppress(OSError):
                    os.write(self.earlier, numbers)
            if (stop := self.stop) is not None and _STOPPING.intersection(numbers):
                stop[0] = 1


_watcher = functools.cache(_Watcher)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watcher.cache_clear)


def watched(stop: NDArray[np.int64] | None, call: Callable[..., Any], *args: Any) -> Any:
    """Makes the call. On the main thread, a signal sets the first word of ``stop`` meanwhile.

    This is no context manager, since a handler could raise as its ``__exit__`` starts.
    """
    if stop is None or threading.current_thread() is not threading.main_thread():
        return call(*args)
    watcher = _watcher()
    watcher.stop = stop
    watcher.earlier = signal.set_wakeup_fd(watcher.writer.fileno(), warn_on_full_buffer=False)
    try:
        return call(*args)
    finally:
        watcher.stop = None
        signal.set_wakeup_fd(watcher.earlier)


class Context:
    """An IREE context, and its control block if the module gives that."""

    def __init__(self, context: Any, module: Any) -> None:
        self._context, self.stop = context, None
        #: Who made the latest call, and what they have noted of it.
        self.latest: tuple[object, Any] = None, None
        self.control: NDArray[np.int64] | None = None
        if (function := module.lookup_function(CONTROL_FUNCTION)) is not None:
            self.control = self._bytes_from(function).view(np.int64)
            self.stop = None if BRIEF in function.reflection else self.control
        if (function := module.lookup_function(ARENA_FUNCTION)) is not None:
            arena = self._bytes_from(function)
            ask_for_huge_pages(arena.ctypes.data, arena.nbytes)

    def _bytes_from(self, function: Any) -> Bytes:
        self._context.invoke(function, rt.VmVariantList(0), returned := rt.VmVariantList(1))
        buffer = returned.get_as_object(0, rt.HalBuffer)
        return buffer.map().asarray([buffer.byte_length()], np.dtype(np.uint8))

    def invoke(self, function: Any, arguments: Any, returned: Any) -> None:
        if self.stop is None:
            self._context.invoke(function, arguments, returned)
            return
        while True:
            self.stop[0] = 0
            try:
                watched(self.stop, self._context.invoke, function, arguments, returned)
                return
            except (RuntimeError, ValueError) as error:
                if INTERRUPTED not in str(error):
                    raise
