"""Runs a program on IREE's workers.

A call is one dispatch, with a workgroup for each worker. The first to arrive runs the program. The
others stay awake, and take tasks of its kernels: their own share first, so that each core keeps
working on the same rows from layer to layer, and then any that are left. Nobody ever waits for a
worker that has not begun a task, so the program ends however the workgroups are scheduled.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from torchlin_ir import emit
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar
from torchlin_schedule.emitting import control_block as c
from torchlin_schedule.emitting.words import (
    add,
    call,
    each,
    function,
    get,
    get_narrow,
    put,
    repeat,
    when,
)
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles import llvm

RUN, ENTER, _WORK = "torchlin_run", "torchlin_enter", "torchlin_work"
# In IREE's iree_hal_executable_dispatch_state_v0_t.
_WORKGROUPS, _BINDING_COUNT, _CONSTANTS, _BINDINGS, _LENGTHS = 12, 23, 24, 32, 40
#: x86's control word that rounds to nearest, masks exceptions, and keeps subnormals.
_EXACT_MXCSR = 0x1F80


def is_going(control: Scalar) -> Scalar:
    return (get(control + c.STATUS) | get(control + c.STOP)) == 0


def _pause(machine: Machine) -> list[Scalar]:
    if machine.is_arm:
        llvm.intrinsic("llvm.aarch64.hint", None, llvm.constant(1, "i32"))
    else:
        llvm.intrinsic("llvm.x86.sse2.pause", None)
    return []


@contextmanager
def _keeping_subnormals(machine: Machine) -> Iterator[None]:
    """IREE's runtime has set the thread to flush them."""
    if machine.is_arm:
        before = llvm.intrinsic("llvm.aarch64.get.fpcr", llvm.word())
        llvm.intrinsic("llvm.aarch64.set.fpcr", None, llvm.constant(0))
        yield
        llvm.intrinsic("llvm.aarch64.set.fpcr", None, before)
    else:
        before, exact = llvm.stack(4), llvm.stack(4)
        llvm.intrinsic("llvm.x86.sse.stmxcsr", None, before)
        llvm.store(exact, llvm.constant(_EXACT_MXCSR, "i32"), 4)
        llvm.intrinsic("llvm.x86.sse.ldmxcsr", None, exact)
        yield
        llvm.intrinsic("llvm.x86.sse.ldmxcsr", None, before)


def _share_end(worker: Scalar, workers: Scalar, tasks: Scalar) -> Scalar:
    return ((worker + 1) * tasks).apply("arith.divui", workers)


def _task(control: Scalar, kernel: Scalar, arguments: Scalar, task: Scalar, me: Scalar) -> None:
    with when(get(control + c.STOP) == 0):
        scratch = get(control + c.ARENA) + me * c.SCRATCH_BYTES
        pointers = (llvm.as_pointer(x.value) for x in (arguments, scratch))
        llvm.call(kernel.value, None, next(pointers), task.value, next(pointers))


def _work() -> None:
    """The job is read only once a task of it is claimed: until that is done, it cannot change."""
    with function(_WORK, 3) as (control, me, workers), each(workers) as turn:
        owner = (me + turn).apply("arith.remui", workers)
        queue = control + c.QUEUES + owner * c.LINE

        def claim(done: Scalar) -> list[Scalar]:
            left = add(queue, -1)
            with when(left > 0):
                task = _share_end(owner, workers, get(control + c.JOB_TASKS)) - left
                _task(
                    control, get(control + c.JOB_KERNEL), get(control + c.JOB_ARGUMENTS), task, me
                )
            return [done + (left > 0).to(I64)]

        (done,) = repeat(lambda _: get(queue) > 0, [0], claim)
        with when(done > 0):
            add(control + c.DONE, done)


def _run(machine: Machine) -> None:
    with function(RUN, 4) as (control, kernel, arguments, tasks), when(is_going(control)):
        workers = get(control + c.WORKERS)
        is_shared = (workers > 1) & (tasks > 1)
        with when(~is_shared), each(tasks) as task:
            _task(control, kernel, arguments, task, Scalar.of(0))
        with when(is_shared):
            put(control + c.JOB_KERNEL, kernel)
            put(control + c.JOB_ARGUMENTS, arguments)
            put(control + c.JOB_TASKS, tasks)
            put(control + c.DONE, 0)
            with each(workers) as n:
                share = _share_end(n, workers, tasks) - _share_end(n - 1, workers, tasks)
                put(control + c.QUEUES + n * c.LINE, share)
            put(control + c.JOB, get(control + c.JOB) + 1)
            call(_WORK, control, 0, workers)
            repeat(lambda: get(control + c.DONE) != tasks, [], lambda: _pause(machine))


def _lead(state: Scalar, control: Scalar, workers: Scalar, program: Scalar) -> None:
    arena = get(control + c.ARENA)
    put(control + c.STATUS, c.RUNNING)
    put(control + c.WORKERS, workers)
    put(control + c.HEAP, arena + workers * c.SCRATCH_BYTES)
    put(control + c.HEAP_END, arena + get(get(state + _LENGTHS) + 8))
    put(control + c.FIRST_BLOCK, 0)
    call(program, control)
    with when(get(control + c.STOP) != 0):
        put(control + c.STATUS, c.INTERRUPTED)
    put(control + c.FINISHED, 1)


def _help(machine: Machine, control: Scalar, me: Scalar, workers: Scalar) -> None:
    def wait(seen: Scalar) -> list[Scalar]:
        job = get(control + c.JOB)
        with when(job != seen):
            call(_WORK, control, me, workers)
        _pause(machine)
        return [job]

    repeat(lambda _: get(control + c.FINISHED) == 0, [-1], wait)


def _enter(machine: Machine) -> None:
    """The dispatch's one constant is 0 to run the program.

    Any other tells where to note the addresses of bindings for which the last dispatch has no room.
    """
    with function(ENTER, 2) as (state, program), _keeping_subnormals(machine):
        bindings, skipped = get(state + _BINDINGS), get_narrow(get(state + _CONSTANTS), "i32")
        control, workers = get(bindings), get_narrow(state + _WORKGROUPS, "i32")
        me = add(control + c.ARRIVED, 1)
        with when(me == 0):
            with each(get_narrow(state + _BINDING_COUNT, "i8") - 1) as n:
                put(control + c.BINDINGS + 8 * (skipped + n + 1), get(bindings + 8 * (n + 1)))
            with when(skipped == 0):
                _lead(state, control, workers, program)
        with when(me != 0):
            _help(machine, control, me, workers)
        with when(add(control + c.LEFT, 1) == workers - 1):
            for word in c.ARRIVED, c.LEFT, c.FINISHED:
                put(control + word, 0)


def first_binding(state: Scalar) -> Scalar:
    return get(get(state + _BINDINGS))


def enter_without_dispatch(control: Scalar, program: Scalar) -> None:
    """For a caller that has filled in the bindings, the workers and the arena's end itself."""
    state = Scalar(llvm.as_address(llvm.stack(_LENGTHS + 24)), I64)
    numbers = state + _LENGTHS + 8  # The constant, which is 0; then the arena's length.
    workers = emit.value("arith.trunci", emit.type_("i32"), get(control + c.WORKERS).value)
    llvm.store(llvm.as_pointer((state + _WORKGROUPS).value), workers, 4)
    llvm.store(llvm.as_pointer((state + _BINDING_COUNT).value), llvm.constant(1, "i8"), 1)
    put(state + _BINDINGS, control + c.BINDINGS)
    put(state + _CONSTANTS, numbers)
    put(state + _LENGTHS, numbers)
    put(numbers, 0)
    put(numbers + 8, get(control + c.HEAP_END) - get(control + c.ARENA))
    call(ENTER, state, program)


def define_threads(machine: Machine) -> None:
    _work()
    _run(machine)
    _enter(machine)


def read_clock() -> Scalar:
    """It ticks at a fixed rate: ``rdtsc`` on x86, and ``cntvct_el0`` on Arm."""
    return Scalar(llvm.intrinsic("llvm.readcyclecounter", emit.type_("i64")), I64)
