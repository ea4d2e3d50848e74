"""The CPU time that Linux's control groups, of either version, allow this process."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_SELF = Path("/proc/self")
#: For each kind of file system: the files of a group that hold its quota and then its period.
QUOTA_FILES = {"cgroup2": ["cpu.max"], "cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def _lines(name: str) -> list[str]:
    with suppress(OSError):
        return (_SELF / name).read_text(errors="surrogateescape").splitlines()
    return []


def _own_groups() -> dict[str, PurePosixPath]:
    groups = {}
    for line in _lines("cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    return groups


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)


def _folders() -> Iterator[tuple[Path, str]]:
    """Lists this process's group and those above it, with their kind. A container sees fewer."""
    groups = _own_groups()
    for line in _lines("mountinfo"):
        mount, _, source = (part.split() for part in line.partition(" - "))
        kind = source[0]
        if kind in groups and (kind == "cgroup2" or "cpu" in source[-1].split(",")):
            root, place = map(_unescaped, mount[3:5])
            own = groups[kind]
            inner = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
            yield from ((Path(place, group), kind) for group in (inner, *inner.parents))


def quota_in_cores() -> int | None:
    """Finds the tightest quota, rounded up; None if there is none."""
    cores = []
    for folder, kind in _folders():
        with suppress(OSError, ValueError):
            words = " ".join((folder / name).read_text() for name in QUOTA_FILES[kind]).split()
            quota, period = map(int, words)
            if quota > 0 and period > 0:
                cores.append(math.ceil(quota / period))
    return min(cores, default=None)
