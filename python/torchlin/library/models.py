"""An open model: its pool of workers, its globals, and the frames that no call is using."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from torchlin.library.contents import BLOCK, Contents
from torchlin.library.features import require_features
from torchlin.library.unit import MUTEX_WORDS, Report, Unit, exported, fallible, on_stack, routine
from torchlin.system.memory import WORTH_HUGE_PAGES
from torchlin.system.targets import Target
from torchlin_ir import abi
from torchlin_ir.dtypes import I32, I64
from torchlin_ir.scalar import Scalar, clamp, minimum, where
from torchlin_schedule.emitting import threads
from torchlin_schedule.emitting.words import Routine, Words, address_of, call, function

# The words of a model. It starts with its pool.
_THREAD_IDS = abi.LINE * abi.MOST_THREADS
#: One mutex guards the idle frames. Under the other, the calls of a model with globals take turns.
_IDLE_MUTEX = _THREAD_IDS + abi.MOST_THREADS
TURN_MUTEX = _IDLE_MUTEX + MUTEX_WORDS
#: USERS counts the handle itself and its sessions.
_IDLE, _PROCESS, USERS, _GLOBALS = range(TURN_MUTEX + MUTEX_WORDS, TURN_MUTEX + MUTEX_WORDS + 4)

NEW_ARENA, DROP = "host_new_arena", "host_drop"

# Linux's numbers.
_READ_WRITE, _PRIVATE_ANONYMOUS, _MAP_FAILED, _MADV_HUGEPAGE, _SIG_SETMASK = 3, 0x22, -1, 14, 2
_SIGNAL_SET_WORDS, _CPU_SET_WORDS = 16, 128


def _usable_cores(unit: Unit, mask: Words) -> Scalar:
    size = 8 * _CPU_SET_WORDS
    unit.libc("memset", mask.address, 0, size)
    unit.libc("sched_getaffinity", 0, size, mask.address)
    return clamp(
        unit.libc("__sched_cpucount", size, mask.address).to(I32).to(I64), 1, abi.MOST_THREADS
    )


def _process(unit: Unit) -> Scalar:
    return unit.libc("getpid").to(I32).to(I64)


def _worker(model: Words, number: Scalar) -> Words:
    return model.at((1 + number) * abi.LINE)


def _start_workers(unit: Unit, k: Routine, model: Words, count: Scalar, masks: Words) -> None:
    """Starts so many workers, or as many as the system allows. They get no signals."""
    blocked, before = masks.address, masks.at(_SIGNAL_SET_WORDS).address
    unit.libc("sigfillset", blocked)
    unit.libc("pthread_sigmask", _SIG_SETMASK, blocked, before)
    for _ in k.count(0, count):
        number = model[abi.POOL_SIZE]
        line, thread = _worker(model, number), model.at(_THREAD_IDS + number)
        line[abi.SEM_WAIT] = unit.symbol("sem_wait", 1)
        line[abi.SEM_POST] = unit.symbol("sem_post", 1)
        unit.libc("sem_init", line.at(abi.SEMAPHORE).address, 0, 0)
        arguments = thread.address, 0, address_of(threads.WORKER), line.address
        with k.when(unit.succeeds("pthread_create", *arguments)):
            model[abi.POOL_SIZE] = number + 1
    unit.libc("pthread_sigmask", _SIG_SETMASK, before, 0)


def _end_workers(unit: Unit, k: Routine, model: Words) -> None:
    with k.when(model[_PROCESS] == _process(unit)):  # A forked child has none of them.
        for number in k.count(0, model[abi.POOL_SIZE]):
            line = _worker(model, number)
            line[abi.SEM_POST] = 0
            unit.libc("sem_post", line.at(abi.SEMAPHORE).address)
            unit.libc("pthread_join", model[_THREAD_IDS + number], 0)


def _define_open(unit: Unit, contents: Contents, target: Target) -> None:
    with fallible(unit, "open", 2) as (k, report):
        handle, wanted = Words(k.arguments[0]), k.arguments[1]
        scratch = on_stack(max(_CPU_SET_WORDS, 2 * _SIGNAL_SET_WORDS))
        require_features(unit, k, report, target)
        report.require(handle.address != 0, "the place for the model is NULL")
        report.require(wanted >= 0, "threads must be at least 0, not ", wanted)
        with k.when(handle.address != 0):
            model = report.zeros(handle, _GLOBALS + len(contents.globals), "the model")
            with report.going():
                model[USERS] = 1
                model[_PROCESS] = _process(unit)
                for n, word in enumerate(contents.globals):
                    model[_GLOBALS + n] = word
                if any(version.manifest.is_parallel for version in contents.versions):
                    cores = _usable_cores(unit, scratch)
                    count = where(wanted == 0, cores, minimum(wanted, cores))
                    _start_workers(unit, k, model, count - 1, scratch)


def _unmap_arena(unit: Unit, k: Routine, frame: Words) -> None:
    with k.when(frame[abi.ARENA] != 0):
        unit.libc("munmap", frame[abi.ARENA], frame[abi.ARENA_BYTES])
        frame[abi.ARENA] = frame[abi.ARENA_BYTES] = 0


def _define_new_arena(unit: Unit) -> None:
    """Maps what a frame wants, or else the least that it needs."""
    with routine(unit, NEW_ARENA, 1) as (k, report):
        frame = Words(k.arguments[0])
        _unmap_arena(unit, k, frame)
        for size in frame[abi.ARENA_WANTED], frame[abi.ARENA_LEAST]:
            with k.when(frame[abi.ARENA] == 0):
                memory = unit.libc("mmap", 0, size, _READ_WRITE, _PRIVATE_ANONYMOUS, -1, 0)
                with k.when(memory != _MAP_FAILED):
                    frame[abi.ARENA] = memory
                    frame[abi.ARENA_BYTES] = size
                    with k.when(size >= WORTH_HUGE_PAGES):
                        unit.libc("madvise", memory, size, _MADV_HUGEPAGE)
        least = frame[abi.ARENA_LEAST]
        report.require(
            frame[abi.ARENA] != 0, "the model stopped: out of memory for ", least, " bytes"
        )
        frame[abi.ARENA_LEAST] = 0


def _define_close(unit: Unit, contents: Contents) -> None:
    """The last of a model's users frees it. The word after a frame links to the next idle one."""
    with function(DROP, 1) as k:
        model = Words(k.arguments[0])
        with k.when(model.fetch_add(USERS, -1) == 1):
            _end_workers(unit, k, model)
            for _ in k.while_(lambda: model[_IDLE] != 0):
                frame = Words(model[_IDLE])
                model[_IDLE] = frame[contents.layout.words]
                _unmap_arena(unit, k, frame)
                unit.libc("free", frame.address)
            unit.libc("free", model.address)
    with function(exported("close"), 1) as k, k.when(k.arguments[0] != 0):
        call(DROP, k.arguments[0])


@contextmanager
def borrowed_frame(
    unit: Unit, k: Routine, report: Report, contents: Contents, model: Words
) -> Iterator[Words]:
    """Runs the body with a frame, and its arena, that no other call has."""
    link, taken = contents.layout.words, on_stack(1)
    with unit.locked(model.at(_IDLE_MUTEX)):
        taken[0] = model[_IDLE]
        with k.when(taken[0] != 0):
            model[_IDLE] = Words(taken[0])[link]
    with k.when(taken[0] == 0):
        report.zeros(taken, link + 1, "a call")
    frame = Words(taken[0])
    with k.when(frame.address != 0):
        frame[abi.THREADS] = 1 + model[abi.POOL_SIZE]
        frame[abi.POOL] = model.address
        frame[abi.YIELD] = unit.symbol("sched_yield")
        frame[abi.WEIGHTS] = unit.symbol(BLOCK)
        frame[abi.GLOBALS] = model.at(_GLOBALS).address
        yield frame
        with unit.locked(model.at(_IDLE_MUTEX)):
            frame[link] = model[_IDLE]
            model[_IDLE] = frame.address


def define_models(unit: Unit, contents: Contents, target: Target) -> None:
    _define_open(unit, contents, target)
    _define_new_arena(unit)
    _define_close(unit, contents)
