"""Runs jobs in worker processes, so that one that crashes or hangs is a result like any other."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any


class Lost(Exception):
    """The worker died, or was stopped for taking too long."""


def _serve(pipe: Connection, other_end: Connection, work: Callable[[str], Any]) -> None:
    other_end.close()  # Or the pipe would stay open, and the worker alive, if its parent is killed.
    if sys.platform != "win32":
        os.setsid()  # So that a compiler that it starts can be stopped with it.
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(work(pipe.recv()))


class _Worker:
    def __init__(self, work: Callable[[str], Any]) -> None:
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, self.pipe, work), daemon=True)
        self.process.start()
        theirs.close()
        self.job = ""
        self.started = 0.0

    def give(self, job: str) -> None:
        self.job, self.started = job, time.monotonic()
        self.pipe.send(job)

    def stop(self) -> None:
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        self.pipe.close()


def run_isolated(
    work: Callable[[str], Any], jobs: Iterable[str], count: int, timeout: float
) -> Iterator[tuple[str, Any, float]]:
    """Gives each job as it ends, with what ``work`` returned or a ``Lost``, and its seconds."""
    left = list(jobs)[::-1]
    busy: list[_Worker] = []
    idle: list[_Worker] = []
    try:
        while left or busy:
            while left and len(busy) < count:
                busy.append(idle.pop() if idle else _Worker(work))
                busy[-1].give(left.pop())
            deadline = min(worker.started for worker in busy) + timeout
            wait([worker.pipe for worker in busy], max(deadline - time.monotonic(), 0))
            for worker in list(busy):
                seconds, answered = time.monotonic() - worker.started, worker.pipe.poll()
                if not answered and seconds < timeout:
                    continue
                busy.remove(worker)
                try:
                    result = worker.pipe.recv() if answered else Lost(f"hung for {timeout:g} s")
                except (EOFError, OSError):
                    worker.process.join(5)
                    result = Lost(f"crashed with status {worker.process.exitcode}")
                if isinstance(result, Lost):
                    worker.stop()
                else:
                    idle.append(worker)
                yield worker.job, result, seconds
    finally:
        for worker in busy + idle:
            worker.stop()
