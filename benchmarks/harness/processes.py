"""The time and memory of a child process, with all that it starts."""

from __future__ import annotations

import contextlib
import os
import resource
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass

import psutil

_SAMPLING_SECONDS = 0.02


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    #: The most resident memory that a sample saw, with the pages of mapped files.
    peak_bytes: int


def _resident_bytes(process: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.Error):
        for each in process, *process.children(recursive=True):
            total += each.memory_info().rss
    return total


def _children_cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def watch(command: Sequence[object], **environment: str) -> Usage:
    """Runs ``command``, and raises if it fails."""
    started = time.perf_counter()
    cpu_before = _children_cpu_seconds()
    peak = 0
    with psutil.Popen(list(map(str, command)), env=os.environ | environment) as child:
        while child.poll() is None:
            peak = max(peak, _resident_bytes(child))
            time.sleep(_SAMPLING_SECONDS)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return Usage(time.perf_counter() - started, _children_cpu_seconds() - cpu_before, peak)
