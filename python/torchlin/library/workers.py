"""An open model's pool: how many workers it has, and their start and end."""

from __future__ import annotations

from torchlin.library.unit import MUTEX_WORDS, Text, Unit, on_stack
from torchlin.system.quotas import QUOTA_FILES
from torchlin_ir import abi
from torchlin_ir.scalar import Scalar, clamp, minimum, where
from torchlin_schedule.emitting.words import Routine, Words, call, function
from torchlin_schedule.tiles.flow import Var

# The words of a pool, after those that the ABI knows.
_THREAD_IDS = abi.LINE * abi.MOST_THREADS
_MUTEX = _THREAD_IDS + abi.MOST_THREADS
#: What a worker runs, the threads that the user has asked for, and the process of the workers.
ROUTINE, WANTED, _PROCESS, POOL_WORDS = range(_MUTEX + MUTEX_WORDS, _MUTEX + MUTEX_WORDS + 4)

_START = "host_start_workers"
# Linux's numbers.
_SIG_SETMASK, _SIGNAL_SET_WORDS, _CPU_SET_WORDS, _PATH_BYTES = 2, 16, 128, 4096
#: For each kind of control group: where systems mount it, and what marks a process's own group.
_GROUPS = {
    "cgroup2": ("/sys/fs/cgroup", ["::/"]),
    "cgroup": ("/sys/fs/cgroup/cpu", [":cpu:", ":cpu,", ",cpu:", ",cpu,"]),
}


def _lower_to_quota(
    unit: Unit, k: Routine, kind: str, group: Scalar, buffer: Scalar, cores: Var[Scalar]
) -> None:
    """Reads the quota of one group. A file that is missing, or says "max", gives 0."""
    numbers = k.vars([Scalar.of(0)] * 2)
    files = QUOTA_FILES[kind]
    for n, name in enumerate(files):
        path = _GROUPS[kind][0], Text(group), f"/{name}"
        unit.snprintf(buffer, _PATH_BYTES, *unit.formatted(path))
        for line in unit.lines(k, buffer, buffer, _PATH_BYTES):
            rest = Words(buffer + _PATH_BYTES)
            numbers[n].value = unit.libc("strtoll", line, rest.address, 10)
            if len(files) == 1:
                numbers[1].value = unit.libc("strtoll", rest[0], 0, 10)
    quota, period = (number.value for number in numbers)
    with k.when((quota > 0) & (period > 0)):
        cores.value = minimum(cores.value, (quota - 1).trunc_div(period) + 1)


def _lower_to_quotas(unit: Unit, k: Routine, buffers: Words, cores: Var[Scalar]) -> None:
    """Goes from the process's groups up. A container may see its own group only as the root."""
    buffer, own = buffers.address + _PATH_BYTES, unit.string("/proc/self/cgroup")
    for line in unit.lines(k, own, buffers.address, _PATH_BYTES):
        for kind, (_, marks) in _GROUPS.items():
            is_marked = Scalar.of(False)
            for mark in marks:
                is_marked |= unit.libc("strstr", line, unit.string(mark)) != 0
            group = unit.libc("strchr", line, ord("/"))
            end = k.var(where(is_marked & (group != 0), unit.libc("strchr", line, ord("\n")), 0))
            for _ in k.while_(lambda end=end: end.value != 0):  # type: ignore[misc]
                unit.libc("memset", end.value, 0, 1)
                _lower_to_quota(unit, k, kind, group, buffer, cores)
                end.value = unit.libc("strrchr", group, ord("/"))


def _thread_count(unit: Unit, k: Routine, wanted: Scalar, buffers: Words) -> Scalar:
    size = 8 * _CPU_SET_WORDS
    unit.libc("memset", buffers.address, 0, size)
    unit.libc("sched_getaffinity", 0, size, buffers.address)
    allowed = unit.libc_int("__sched_cpucount", size, buffers.address)
    cores = k.var(clamp(allowed, 1, abi.MOST_THREADS))
    with k.when(wanted == 0):
        _lower_to_quotas(unit, k, buffers, cores)
    with k.otherwise():
        cores.value = minimum(cores.value, wanted)
    return cores.value


def _worker(pool: Words, number: Scalar) -> Words:
    return pool.at((1 + number) * abi.LINE)


def _has_workers(unit: Unit, pool: Words) -> Scalar:
    """Tells whether this process has started them. A forked child has none of its parent's."""
    return pool[_PROCESS] == unit.libc_int("getpid")


def define_workers(unit: Unit) -> None:
    """Defines their start. There are as many as the system allows, and they get no signals."""
    with function(_START, 1) as k:
        pool, buffers = Words(k.arguments[0]), on_stack(2 * _PATH_BYTES // 8 + 1)
        blocked, before = buffers.address, buffers.at(_SIGNAL_SET_WORDS).address
        with unit.locked(pool.at(_MUTEX)), k.when(~_has_workers(unit, pool)):
            threads = _thread_count(unit, k, pool[WANTED], buffers)
            unit.libc("memset", pool.address, 0, 8 * _MUTEX)
            unit.libc("sigfillset", blocked)
            unit.libc("pthread_sigmask", _SIG_SETMASK, blocked, before)
            for _ in k.count(1, threads):
                number = pool[abi.POOL_SIZE]
                line, thread = _worker(pool, number), pool.at(_THREAD_IDS + number)
                line[abi.SEM_WAIT] = unit.symbol("sem_wait", 1)
                line[abi.SEM_POST] = unit.symbol("sem_post", 1)
                unit.libc("sem_init", line.at(abi.SEMAPHORE).address, 0, 0)
                arguments = thread.address, 0, pool[ROUTINE], line.address
                with k.when(unit.succeeds("pthread_create", *arguments)):
                    pool[abi.POOL_SIZE] = number + 1
            unit.libc("pthread_sigmask", _SIG_SETMASK, before, 0)
            pool[_PROCESS] = unit.libc_int("getpid")


def start_workers(unit: Unit, k: Routine, pool: Words) -> None:
    """Starts the workers, unless this process has them."""
    with k.when(pool[WANTED] != 1), k.when(~_has_workers(unit, pool)):
        call(_START, pool.address)


def end_workers(unit: Unit, k: Routine, pool: Words) -> None:
    with k.when(_has_workers(unit, pool)):
        for number in k.count(0, pool[abi.POOL_SIZE]):
            line = _worker(pool, number)
            line[abi.SEM_POST] = 0
            unit.libc("sem_post", line.at(abi.SEMAPHORE).address)
            unit.libc("pthread_join", pool[_THREAD_IDS + number], 0)
