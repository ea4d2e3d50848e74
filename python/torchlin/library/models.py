"""An open model: its pool of workers, its code, its weights, its globals and its idle frames."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from torchlin.library import archives, codes, workers
from torchlin.library.contents import BLOCK, Contents
from torchlin.library.unit import MUTEX_WORDS, Report, Unit, exported, fallible, on_stack, routine
from torchlin.system.archives import RECOMPILE, UNSUITED
from torchlin_conversion.builders.random import first_count
from torchlin_ir import abi
from torchlin_ir.dtypes import I64, U64
from torchlin_ir.scalar import Scalar, maximum, where
from torchlin_schedule.emitting.words import Routine, Words, call, function

#: More calls may run at once, but their frames are not kept.
_MOST_IDLE = 256
# The words of a model. It starts with its pool.
_IDLE = workers.POOL_WORDS
#: Under it, the calls of a model with globals take turns.
TURN_MUTEX = _IDLE + _MOST_IDLE
#: USERS counts the handle itself and its sessions.
USERS = TURN_MUTEX + MUTEX_WORDS
#: The block of weights is the library's own, unless the model has packed one.
CODE, _PACKED, _PACKED_BYTES, _GLOBALS = range(USERS + 1, USERS + 5)

DROP, _OPEN, _LOAD = "host_drop", "host_open", "host_load"


def _prepare(unit: Unit, model: Words, frame: Words) -> None:
    frame[abi.THREADS] = 1 + model[abi.POOL_SIZE]
    frame[abi.POOL] = model.address
    frame[abi.YIELD] = unit.symbol("sched_yield")
    frame[abi.WEIGHTS] = where(model[_PACKED] != 0, model[_PACKED], unit.symbol(BLOCK))
    frame[abi.GLOBALS] = model.at(_GLOBALS).address


@contextmanager
def borrowed_frame(
    unit: Unit, k: Routine, report: Report, contents: Contents, model: Words
) -> Iterator[Words]:
    """Runs the body with a frame, and its arena, that no other call has.

    The idle ones have no lock, since a forked child might find it taken.
    """
    held, slot = on_stack(1), k.var(Scalar.of(0))
    held[0] = 0
    for _ in k.while_(lambda: (held[0] == 0) & (slot.value < _MOST_IDLE)):
        held[0] = model.exchange(_IDLE + slot.value, 0)
        slot.value += 1
    with k.when(held[0] == 0):
        report.zeros(held, contents.layout.words, "a call")
    frame = Words(held[0])
    with report.going():
        workers.start_workers(unit, k, model)
        _prepare(unit, model, frame)
        yield frame
    slot.value = Scalar.of(0)
    for _ in k.while_(lambda: (held[0] != 0) & (slot.value < _MOST_IDLE)):
        held[0] = model.exchange(_IDLE + slot.value, held[0])
        slot.value += 1
    call(codes.FREE_FRAME, held[0])


def _pack(
    unit: Unit, k: Routine, report: Report, contents: Contents, model: Words, found: Words
) -> None:
    """Makes the model's block from the weights that were found, as ``abi.Packing`` describes."""
    code, entry = Words(model[CODE]), 1 + contents.has_general
    packing = Words(code[codes.PACKING])
    size = model[_PACKED_BYTES] = maximum(packing[codes.PACKED_BYTES], 1)
    model[_PACKED] = unit.map(k, size)
    report.require(model[_PACKED] != 0, "out of memory for ", size, " bytes of packed weights")
    frame = report.zeros(on_stack(1), packing[codes.FRAME_WORDS], "a call")
    with report.going():
        unit.libc("memcpy", model[_PACKED], unit.symbol(BLOCK), contents.block_bytes)
        _prepare(unit, model, frame)
        for n in k.count(0, packing[codes.INPUT_COUNT]):
            pair = packing.at(codes.INPUTS + 2 * n)
            frame[pair[1]] = found[archives.ADDRESSES + pair[0]]
        for _ in codes.entering(k, report, code, entry, frame):
            pass  # It has no results.
        with report.going(frame[abi.STATUS] >= abi.FIRST_CHECK):
            report.say(f"{UNSUITED}: ")
            codes.say_check(k, report, frame, codes.failed_check(code, entry, frame))
            report.say(f". {RECOMPILE.capitalize()}")
    call(codes.FREE_FRAME, frame.address)


def _define_load(unit: Unit, contents: Contents) -> None:
    archives.define_archives(unit, contents)
    with routine(unit, _LOAD, 2) as (k, report):
        model, path = Words(k.arguments[0]), k.arguments[1]
        found = report.zeros(on_stack(1), archives.ADDRESSES + len(contents.archived), "the model")
        with report.going():
            call(archives.READ_ARCHIVE, path, found.address, report.address)
            with report.going(Words(model[CODE])[codes.PACKING] != 0):
                _pack(unit, k, report, contents, model, found)
            unit.unmap(k, found[archives.MEMORY], found[archives.MEMORY_BYTES])
            unit.libc("free", found.address)


def _open(unit: Unit, k: Routine, report: Report, contents: Contents) -> None:
    handle = Words(k.arguments[0])
    threads, path = k.arguments[1:]
    made = on_stack(1)
    code = codes.required_code(unit, k, report, contents)
    report.require(handle.address != 0, "the place for the model is NULL")
    report.require(threads >= 0, "threads must be at least 0, not ", threads)
    if contents.archived:
        report.require(path != 0, "the weights lie in an archive: give its path to open_weights")
    else:
        report.require(path == 0, "the library holds its weights: it takes no archive")
    model = report.zeros(made, _GLOBALS + len(contents.globals), "the model")
    with report.going():
        model[USERS] = 1
        model[CODE] = code.address
        model[workers.ROUTINE] = code[codes.WORKER]
        model[workers.WANTED] = threads if contents.is_parallel else 1
        for n, word in enumerate(contents.globals.values()):
            model[_GLOBALS + n] = word
        workers.start_workers(unit, k, model)
        if contents.archived:
            call(_LOAD, model.address, path, report.address)
            with k.when(~report.is_clear):
                call(DROP, model.address)
                made[0] = 0
    with k.when(handle.address != 0):
        handle[0] = made[0]


def _define_close(unit: Unit, contents: Contents) -> None:
    """The last of a model's users frees it."""
    with function(DROP, 1) as k:
        model = Words(k.arguments[0])
        with k.when(model.fetch_add(USERS, -1) == 1):
            workers.end_workers(unit, k, model)
            for slot in k.count(0, _MOST_IDLE):
                call(codes.FREE_FRAME, model[_IDLE + slot])
            unit.unmap(k, model[_PACKED], model[_PACKED_BYTES])
            unit.libc("free", model.address)
    with function(exported("close"), 1) as k, k.when(k.arguments[0] != 0):
        call(DROP, k.arguments[0])


def _define_seed(unit: Unit, contents: Contents) -> None:
    with function(exported("seed"), 2) as k:
        model, seed = Words(k.arguments[0]), k.arguments[1].bitcast(U64)
        with k.when(model.address != 0), unit.locked(model.at(TURN_MUTEX)):
            for n, name in enumerate(contents.globals):
                if name in contents.counters:
                    model[_GLOBALS + n] = first_count(seed).bitcast(I64)


def define_models(unit: Unit, contents: Contents) -> None:
    workers.define_workers(unit)
    _define_close(unit, contents)
    _define_seed(unit, contents)
    if contents.archived:
        _define_load(unit, contents)
    with routine(unit, _OPEN, 3) as (k, report):
        _open(unit, k, report, contents)
    with fallible(unit, "open", 2) as (k, report):
        call(_OPEN, *k.arguments, 0, report.address)
    with fallible(unit, "open_weights", 3) as (k, report):
        call(_OPEN, *k.arguments, report.address)
