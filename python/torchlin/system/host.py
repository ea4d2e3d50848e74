"""What this machine offers a compiled model: instructions and cores."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__

from torchlin.system.installation import IMPORTED_BY, iree_program
from torchlin.system.memory import c_library
from torchlin.system.quotas import quota_in_cores
from torchlin.system.targets import find_target

_CPU_INFO = Path("/proc/cpuinfo")
#: LLVM's names for the features that Linux calls otherwise.
_LLVM_NAMES = {
    "abm": "lzcnt", "bmi1": "bmi", "asimddp": "dotprod", "asimdhp": "fullfp16",
    "asimdfhm": "fp16fml", "atomics": "lse", "lrcpc": "rcpc",
}  # fmt: skip
#: The features that need each set of registers, which the operating system may have turned off.
NEED_REGISTERS = {
    "AVX": re.compile(r"avx.*|fma4?|f16c|xop"),
    "AVX512F": re.compile(r"avx(512|10).*"),
}
#: With either of these, NumPy denies features that the CPU has.
_NUMPY_OVERRIDES = {"NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES"}
_THREADS = Path("/proc/self/task")
#: Linux's PF_FORKNOEXEC.
_FORKED_WITHOUT_EXEC = 0x40
_WAITING = re.compile(r"\(iree.*\) S ")


@functools.cache
def _runtime_features() -> dict[str, bool]:
    """The features that IREE's runtime knows of, and whether this CPU has each."""
    if (program := iree_program("iree-cpuinfo")) is None:
        return {}
    words = subprocess.run([program], capture_output=True, text=True, check=False).stdout.split()
    return {name: has == "1" for name, has in zip(words[::2], words[1::2], strict=False)}


def _plain(name: str) -> str:
    return re.sub(r"[-_.]", "", _LLVM_NAMES.get(name.lower(), name.lower()))


def _linux_features() -> set[str]:
    with suppress(OSError):
        if listed := re.search(r"^(?:flags|Features)\s*:(.*)", _CPU_INFO.read_text(), re.MULTILINE):
            return set(map(_plain, listed[1].split()))
    return set()


def _is_turned_off(feature: str) -> bool:
    """Whether the operating system does not save the registers that ``feature`` needs.

    The CPU then still claims the feature, and IREE's runtime believes it. NumPy asks further.
    """
    return any(
        users.fullmatch(feature)
        and not __cpu_features__.get(registers, True)
        and (_NUMPY_OVERRIDES.isdisjoint(os.environ) or _plain(registers) not in _linux_features())
        for registers, users in NEED_REGISTERS.items()
    )


def missing_features(required: Iterable[str]) -> list[str]:
    """Those of ``required`` that are turned off, or that nothing finds in this CPU."""
    known = _runtime_features()
    listed = _linux_features() | {_plain(name) for name, has in __cpu_features__.items() if has}

    def is_found(name: str) -> bool:
        if known.get(name, _plain(name) in listed):
            return True
        # IREE's compiler knows the most, and takes the longest to ask.
        return iree_program("iree-compile") is not None and name in find_target("cpu").features

    return [name for name in required if _is_turned_off(name) or not is_found(name)]


def _openmp_cores() -> set[int]:
    """Gives the cores to which OpenMP binds its threads. They are those that the process had."""
    library, cores = c_library(), set[int]()
    for place in range(
        library.omp_get_num_places() if hasattr(library, "omp_get_num_places") else 0
    ):
        numbers = (ctypes.c_int * library.omp_get_place_num_procs(place))()
        library.omp_get_place_proc_ids(place, numbers)
        cores.update(numbers)
    return cores


def allowed_cores() -> set[int]:
    """Gives the cores on which this process may run.

    Under ``OMP_PROC_BIND``, importing PyTorch narrows the thread's own mask to one of them.
    """
    own, bound = os.sched_getaffinity(0), _openmp_cores()
    return bound if own <= bound else own


def usable_cores() -> int:
    """Counts the cores that this process may use, by its affinity and its container's quota."""
    cores = len(allowed_cores())
    return min(cores, quota_in_cores() or cores)


def is_forked() -> bool:
    """Tells whether ``fork`` has made this process, be it before torchlin's import or after."""
    flags = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[6]
    return os.getpid() != IMPORTED_BY or bool(int(flags) & _FORKED_WITHOUT_EXEC)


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
            if len(allowed := allowed_cores()) == os.cpu_count():
                return
            # A worker has done so once it has its name and is asleep.
            while (
                not _WAITING.search((thread / "stat").read_text()) and time.monotonic() < deadline
            ):
                time.sleep(0.001)
            if "iree" in (thread / "comm").read_text():
                os.sched_setaffinity(int(thread.name), allowed)
