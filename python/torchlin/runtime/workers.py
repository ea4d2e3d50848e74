"""The process's pool of worker threads, which help the calls of all models.

They are POSIX threads that run compiled code only: they never take the GIL, and get no signals.
"""

from __future__ import annotations

import ctypes
import functools
import os
import signal
from typing import Any

import numpy as np

from torchlin.runtime.devices import never_free
from torchlin.system.host import allowed_cores
from torchlin.system.locks import Mutex
from torchlin.system.memory import anonymous, c_library
from torchlin_ir import abi


def function_address(function: Any) -> int:
    """Gives the address of a function of a ``ctypes`` library."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _start_thread(routine: int, argument: int) -> bool:
    libc, thread = c_library(), ctypes.c_ulong()
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # The thread inherits it.
        pointers = ctypes.c_void_p(routine), ctypes.c_void_p(argument)
        if libc.pthread_create(ctypes.byref(thread), None, *pointers):
            return False
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    libc.pthread_setname_np(thread, b"torchlin-worker")
    cores = allowed_cores() | os.sched_getaffinity(os.getpid())  # This thread may be pinned.
    mask = sum(1 << core for core in cores).to_bytes(8 * (max(cores) // 64 + 1), "little")
    libc.pthread_setaffinity_np(thread, ctypes.c_size_t(len(mask)), mask)
    return True


class Pool:
    """Holds as many workers as the call with the most threads needs. They never end."""

    def __init__(self) -> None:
        words = anonymous(8 * abi.LINE * abi.MOST_THREADS).view(np.int64)
        self._lines = words.reshape(abi.MOST_THREADS, abi.LINE)
        self.address = self._lines.ctypes.data
        self._mutex = Mutex()
        self._routine = 0
        never_free(self)

    def grow(self, size: int, routine: int, executable: object) -> None:
        """Starts workers until there are ``size``, or the system allows no more.

        ``routine`` is in ``executable``. That of the first model serves all, so its code stays.
        """
        if self._lines[0, abi.POOL_SIZE] < size:
            self._mutex.run(self._grow, size, routine, executable)

    def _grow(self, size: int, routine: int, executable: object) -> None:
        libc, header = c_library(), self._lines[0]
        if not self._routine:
            never_free(executable)
            self._routine = routine
        for line in self._lines[1 + header[abi.POOL_SIZE] : 1 + size]:
            line[abi.SEM_WAIT] = function_address(libc.sem_wait)
            line[abi.SEM_POST] = function_address(libc.sem_post)
            libc.sem_init(ctypes.c_void_p(line[abi.SEMAPHORE :].ctypes.data), 0, 0)
            if not _start_thread(self._routine, line.ctypes.data):
                break
            header[abi.POOL_SIZE] += 1


shared_pool = functools.cache(Pool)
os.register_at_fork(after_in_child=shared_pool.cache_clear)  # A child has none of the threads.
