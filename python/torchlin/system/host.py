"""What this machine offers a compiled model: instructions and cores."""

from __future__ import annotations

import functools
import math
import os
import re
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from torchlin.system.installation import iree_program
from torchlin.system.targets import find_target

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_THREADS = Path("/proc/self/task")
_WAITING = re.compile(r"\(iree.*\) S ")


@functools.cache
def _runtime_features() -> dict[str, bool]:
    """The features that IREE's runtime knows of, and whether this CPU has each."""
    if (program := iree_program("iree-cpuinfo")) is None:
        return {}
    words = subprocess.run([program], capture_output=True, text=True, check=False).stdout.split()
    return {name: has == "1" for name, has in zip(words[::2], words[1::2], strict=False)}


def missing_features(required: Iterable[str]) -> list[str]:
    """Those of ``required`` that neither IREE's compiler nor its runtime finds in this CPU."""
    if iree_program("iree-compile") is None:
        return [name for name in required if _runtime_features().get(name) is False]
    has = find_target("cpu").features
    return [name for name in required if name not in has and not _runtime_features().get(name)]


def usable_cores() -> int:
    """The cores that this process may use, by its affinity mask and its container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


@contextmanager
def workers_keep_affinity() -> Iterator[None]:
    """Holds the IREE workers that are started inside to the cores that this process may use.

    As it starts, each worker gives itself all the cores of the machine.
    """
    before = set(_THREADS.glob("*"))
    yield
    deadline = time.monotonic() + 2
    for thread in set(_THREADS.glob("*")) - before:
        with suppress(OSError):
            if len(allowed := os.sched_getaffinity(0)) == os.cpu_count():
                return
            # A worker has done so once it has its name and is asleep.
            while (
                not _WAITING.search((thread / "stat").read_text()) and time.monotonic() < deadline
            ):
                time.sleep(0.001)
            if "iree" in (thread / "comm").read_text():
                os.sched_setaffinity(int(thread.name), allowed)
