"""Finds out whether calls run faster on the worker threads or on the calling thread.

Waking a worker and waiting for it costs up to 100 µs, and a model with a loop pays that in every
step. Whether the work repays it depends on the model, the sizes and the machine, so it is measured.
Results are the same either way.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")

_TRIAL_CALLS = 5
#: The calling thread gets a trial only if that cannot take much longer than the workers did: they
#: used at most this many cores on average, not counting ``_SPARE_SECONDS`` of CPU time.
_IDLE_WORKERS = 1.3
_SPARE_SECONDS = 0.001
#: It wins if it needs at most this part of their time.
_MARGIN = 0.8
#: The load on a machine changes, so a choice lasts for only this many times the trial's length.
_PATIENCE = 100
_LEAST_SECONDS = 5.0


class Placement:
    """The choice for calls of about one size. Concurrent callers may disturb a trial, no more."""

    def __init__(self) -> None:
        self._shared: list[tuple[float, float]] = []
        self._alone: list[float] = []
        self._runs_alone = False
        self._next_trial = 0.0

    def run(self, call: Callable[[bool], _Result]) -> _Result:
        """Runs ``call``, which takes whether to stay on the calling thread."""
        if time.monotonic() < self._next_trial:
            return call(self._runs_alone)
        shared, alone = self._shared, self._alone
        is_alone = len(shared) >= _TRIAL_CALLS
        started, used = time.perf_counter(), time.process_time()
        result = call(is_alone)
        seconds, used = time.perf_counter() - started, time.process_time() - used
        if is_alone:
            alone.append(seconds)
        else:
            shared.append((seconds, used))
        if len(shared) >= _TRIAL_CALLS:
            self._judge(shared, alone)
        return result

    def _judge(self, shared: list[tuple[float, float]], alone: list[float]) -> None:
        seconds, used = map(statistics.median, zip(*shared, strict=True))
        is_worth_trying = used <= _IDLE_WORKERS * seconds + _SPARE_SECONDS
        if is_worth_trying and len(alone) < _TRIAL_CALLS:
            return
        self._runs_alone = is_worth_trying and statistics.median(alone) <= _MARGIN * seconds
        self._shared, self._alone = [], []
        rest = max(_PATIENCE * _TRIAL_CALLS * seconds, _LEAST_SECONDS)
        self._next_trial = time.monotonic() + rest
