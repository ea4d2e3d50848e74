"""Runs a program on the threads that its host supplies.

    leader:  for kernel in program: post its tasks; recruit idle workers; work; wait for the rest
    worker:  while the call lasts and tasks keep coming: work

The calling thread is the leader. Each thread takes its own share of a kernel's tasks first, so that
a core keeps working on the same rows from layer to layer, and then any that are left. Nobody waits
for a worker that has not begun a task. So a call ends however its threads are scheduled, and one
that finds the pool busy with another call runs alone, until workers are free.
"""

from __future__ import annotations

from torchlin_ir import abi
from torchlin_ir.dtypes import I32, I64
from torchlin_ir.scalar import Scalar
from torchlin_schedule.emitting.processor import keeping_subnormals, pause, read_clock, ticks
from torchlin_schedule.emitting.words import (
    Routine,
    Word,
    Words,
    address_of,
    call,
    call_for,
    function,
    give,
)
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles import llvm

CALL, JOIN, RUN, TICK, WORKER = (
    f"torchlin_{name}" for name in ("call", "join", "run", "tick", "worker")
)
#: The number of inputs and the result of each function that other units call.
FUNCTIONS = {
    CALL: (2, "void"),
    JOIN: (2, "void"),
    RUN: (4, "void"),
    TICK: (1, "void"),
    WORKER: (1, "i64"),
}
_POLL, _WORK, _RECRUIT, _HELP, _LEAD, _MEMBER = (
    f"torchlin_{name}" for name in ("poll", "work", "recruit", "help", "lead", "member")
)

# In microseconds: how long a thread spins before it offers its core to others, how long a pool's
# worker stays with a call that has no task for it, and how long it then stays awake.
_SPIN, _PATIENCE, _LINGER = 50, 1000, 100
_POLL_EVERY = 100_000
#: Tiny steps look at the clock once in this many.
_STEPS_A_LOOK = 16
#: A worker's OFFER is 0 while it is idle, then a frame's address plus a seat's number, then this.
_ACCEPTED = 1
_FOR_EVER = 2**62


def is_going(frame: Words) -> Scalar:
    return frame[abi.STATUS] == abi.DONE


def _seat(frame: Words, number: Word) -> Words:
    return frame.at(abi.SEATS + number * abi.LINE)


def _share_end(seat: Scalar, threads: Scalar, tasks: Scalar) -> Scalar:
    """Gives the end of a seat's tasks. The leader's share is never empty."""
    return ((seat + 1) * tasks + threads - 1).apply("arith.divui", threads)


def _relax(k: Routine, machine: Machine, frame: Words, since: Scalar) -> None:
    """Spins once. The thread that is waited for may need this very core."""
    pause(machine)
    with k.when((read_clock() - since > ticks(machine, _SPIN)) & (frame[abi.YIELD] != 0)):
        call(frame[abi.YIELD])


def _define_poll(machine: Machine) -> None:
    """Lets the host look for signals, if it is time to. Only the leader calls it."""
    with function(_POLL, 1) as k:
        frame = Words(k.arguments[0])
        frame[abi.COUNTDOWN] = _STEPS_A_LOOK
        is_due = read_clock() - frame[abi.POLLED_AT] > ticks(machine, _POLL_EVERY)
        with k.when(is_due & (frame[abi.POLL] != 0) & is_going(frame)):
            _lock(k, frame)
            with k.when(Scalar(call_for("i32", frame[abi.POLL]), I32) != 0):
                frame[abi.STATUS] = abi.INTERRUPTED
            _unlock(k, frame)
            frame[abi.POLLED_AT] = read_clock()


def _lock(k: Routine, frame: Words) -> None:
    with k.when(frame[abi.LOCK] != 0):
        call(frame[abi.LOCK], frame[abi.LOCK_TOKEN])


def _unlock(k: Routine, frame: Words) -> None:
    with k.when(frame[abi.UNLOCK] != 0):
        frame[abi.LOCK_TOKEN] = Scalar(call_for("i64", frame[abi.UNLOCK]), I64)


def _tick(k: Routine, frame: Words, steps: Word) -> None:
    frame[abi.COUNTDOWN] -= steps
    with k.when(frame[abi.COUNTDOWN] <= 0):
        call(_POLL, frame.address)


def _task(
    k: Routine, frame: Words, kernel: Scalar, arguments: Scalar, task: Scalar, me: Word
) -> None:
    with k.when(is_going(frame)):
        scratch = llvm.as_pointer((frame[abi.ARENA] + me * abi.SCRATCH_BYTES).value)
        llvm.call(kernel.value, None, llvm.as_pointer(arguments.value), task.value, scratch)


def _define_work() -> None:
    """Takes tasks until none is left. The job is read only once a task of it has been claimed."""
    with function(_WORK, 2) as k:
        frame, me = Words(k.arguments[0]), k.arguments[1]
        threads = frame[abi.THREADS]
        for turn in k.count(0, threads):
            owner = (me + turn).apply("arith.remui", threads)
            seat = _seat(frame, owner)
            done = k.var(Scalar.of(0))
            for _ in k.while_(lambda seat=seat: seat[abi.SEAT_TASKS] > 0):  # type: ignore[misc]
                left = seat.fetch_add(abi.SEAT_TASKS, -1)
                with k.when(left > 0):
                    task = _share_end(owner, threads, frame[abi.JOB_TASKS]) - left
                    _task(k, frame, frame[abi.JOB_KERNEL], frame[abi.JOB_ARGUMENTS], task, me)
                    done.value += 1
                    with k.when(me == 0):
                        call(_POLL, frame.address)
            with k.when(done.value > 0):
                frame.fetch_add(abi.TASKS_DONE, done.value)


def _define_recruit() -> None:
    """Offers each empty seat that has tasks to an idle worker of the pool."""
    with function(_RECRUIT, 1) as k:
        frame = Words(k.arguments[0])
        pool = Words(frame[abi.POOL])
        asked = k.var(Scalar.of(0))

        def is_vacant() -> Scalar:
            has_tasks = seat[abi.SEAT_TASKS] > 0
            return has_tasks & (seat[abi.SEAT_WORKER] == 0) & (asked.value < pool[abi.POOL_SIZE])

        for number in k.count(1, frame[abi.THREADS]):
            seat = _seat(frame, number)
            for _ in k.while_(is_vacant):
                asked.value += 1
                worker = pool.at(asked.value * abi.LINE)
                with k.when(worker[abi.OFFER] == 0):
                    seat[abi.SEAT_WORKER] = worker.address
                    is_offered = worker.compare_exchange(abi.OFFER, 0, frame.address + number)
                    with k.when(is_offered), k.when(worker.exchange(abi.IS_ASLEEP, 0) != 0):
                        call(worker[abi.SEM_POST], worker.at(abi.SEMAPHORE).address)
                    with k.when(~is_offered):
                        seat[abi.SEAT_WORKER] = 0


def _dismiss(k: Routine, machine: Machine, frame: Words) -> None:
    """Takes back the offers that nobody has accepted, and waits for the other workers to leave."""
    since = read_clock()
    for number in k.count(1, frame[abi.THREADS]):
        seat = _seat(frame, number)
        worker = Words(seat[abi.SEAT_WORKER])
        with k.when(worker.address != 0):
            with k.when(worker.compare_exchange(abi.OFFER, frame.address + number, 0)):
                seat[abi.SEAT_WORKER] = 0
            for _ in k.while_(lambda seat=seat: seat[abi.SEAT_WORKER] != 0):  # type: ignore[misc]
                _relax(k, machine, frame, since)


def _define_run(machine: Machine) -> None:
    """Runs all tasks of a kernel."""
    with function(RUN, 4) as k:
        frame = Words(k.arguments[0])
        kernel, arguments, tasks = k.arguments[1:]
        threads = frame[abi.THREADS]
        with k.when((threads > 1) & (tasks > 1) & is_going(frame)):
            frame[abi.JOB_KERNEL] = kernel
            frame[abi.JOB_ARGUMENTS] = arguments
            frame[abi.JOB_TASKS] = tasks
            frame[abi.TASKS_DONE] = 0
            for n in k.count(0, threads):
                share = _share_end(n, threads, tasks) - _share_end(n - 1, threads, tasks)
                _seat(frame, n)[abi.SEAT_TASKS] = share
            frame[abi.JOB] += 1
            with k.when(frame[abi.POOL] != 0):
                call(_RECRUIT, frame.address)
            call(_WORK, frame.address, 0)
            since = read_clock()
            for _ in k.while_(lambda: frame[abi.TASKS_DONE] != tasks):
                _relax(k, machine, frame, since)
        with k.otherwise():
            task = k.var(Scalar.of(0))
            for _ in k.while_(lambda: (task.value < tasks) & is_going(frame)):
                _task(k, frame, kernel, arguments, task.value, 0)
                _tick(k, frame, tasks)
                task.value += 1


def _define_help(machine: Machine) -> None:
    """Works on a call until it ends, or has had no task for ``patience`` ticks."""
    with function(_HELP, 3) as k, keeping_subnormals(machine):
        frame = Words(k.arguments[0])
        me, patience = k.arguments[1:]
        seen, since = k.var(Scalar.of(-1)), k.var(read_clock())

        def stays() -> Scalar:
            return (frame[abi.FINISHED] == 0) & (read_clock() - since.value < patience)

        for _ in k.while_(stays):
            job = frame[abi.JOB]
            with k.when(job != seen.value):
                call(_WORK, frame.address, me)
                seen.value = job
                since.value = read_clock()
            with k.otherwise():
                _relax(k, machine, frame, since.value)


def _define_worker(machine: Machine) -> None:
    """The routine of a pool's thread. It serves the calls of any model, until it is told to end."""
    with function(WORKER, 1, "i64") as k:
        worker = Words(k.arguments[0])
        for _ in k.while_(lambda: worker[abi.SEM_POST] != 0):
            since = read_clock()

            def lingers(since: Scalar = since) -> Scalar:
                return (worker[abi.OFFER] == 0) & (read_clock() - since < ticks(machine, _LINGER))

            for _ in k.while_(lingers):
                pause(machine)
            with k.when(worker[abi.OFFER] == 0):
                worker.exchange(abi.IS_ASLEEP, 1)
                with k.when(worker[abi.OFFER] == 0):
                    call(worker[abi.SEM_WAIT], worker.at(abi.SEMAPHORE).address)
                worker[abi.IS_ASLEEP] = 0
            offer = worker[abi.OFFER]
            with k.when(offer != 0), k.when(worker.compare_exchange(abi.OFFER, offer, _ACCEPTED)):
                frame, me = Words(offer & -abi.MOST_THREADS), offer & (abi.MOST_THREADS - 1)
                call(_HELP, frame.address, me, ticks(machine, _PATIENCE))
                worker[abi.OFFER] = 0
                _seat(frame, me)[abi.SEAT_WORKER] = 0  # From here on, the frame may be gone.
        give(0)


def _define_lead(machine: Machine) -> None:
    """Runs the program, and then sends the other threads away."""
    with function(_LEAD, 1) as k, keeping_subnormals(machine):
        frame = Words(k.arguments[0])
        first_job = frame[abi.JOB]
        call(frame[abi.PROGRAM], frame.address)
        frame[abi.FINISHED] = 1
        with k.when(frame[abi.JOB] != first_job):
            _dismiss(k, machine, frame)


def _define_call() -> None:
    """Makes a call: on this thread and a pool, or on the threads of the host's ``parallel_for``."""
    with function(_MEMBER, 3) as k:
        me, _, address = k.arguments
        with k.when(me == 0):
            call(_LEAD, address)
        with k.otherwise():
            call(_HELP, address, me, _FOR_EVER)
    with function(CALL, 2) as k:
        frame, program = Words(k.arguments[0]), k.arguments[1]
        frame[abi.PROGRAM] = program
        frame[abi.FINISHED] = 0
        frame[abi.POLLED_AT] = read_clock()
        _unlock(k, frame)
        threads = frame[abi.THREADS]
        with k.when((frame[abi.PARALLEL_FOR] != 0) & (threads > 1)):
            call(frame[abi.PARALLEL_FOR], 0, threads, 1, address_of(_MEMBER), frame.address)
        with k.when(frame[abi.FINISHED] == 0):
            call(_LEAD, frame.address)
        _lock(k, frame)


def _define_join() -> None:
    """Is one of IREE's workgroups. They start in any order, so the first to arrive leads."""
    with function(JOIN, 2) as k:
        frame, program = Words(k.arguments[0]), k.arguments[1]
        me = frame.fetch_add(abi.ARRIVED, 1)
        with k.when(me == 0):
            frame[abi.PROGRAM] = program
        call(_MEMBER, me, me + 1, frame.address)


def define_threads(machine: Machine) -> None:
    _define_poll(machine)
    with function(TICK, 1) as k:
        _tick(k, Words(k.arguments[0]), 1)
    _define_work()
    _define_recruit()
    _define_run(machine)
    _define_help(machine)
    _define_worker(machine)
    _define_lead(machine)
    _define_call()
    _define_join()
