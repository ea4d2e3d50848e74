"""The code of each target: choosing the best that the CPU runs, and entering it as a host does."""

from __future__ import annotations

import re
from collections.abc import Iterator

from torchlin.errors import described_check
from torchlin.library.contents import Code, Contents
from torchlin.library.features import ask_cpu
from torchlin.library.unit import Report, Unit, exported, routine
from torchlin_conversion.report import printable
from torchlin_ir import abi
from torchlin_ir.names import NAME_CONTRADICTED, NO_ROOM
from torchlin_ir.scalar import Scalar, where
from torchlin_schedule.emitting import threads
from torchlin_schedule.emitting.words import Routine, Word, Words, address_of, call, function, give

#: The row of a target's code. Each entry has two words: its program, and the rows of its checks.
_NAME, _CALL, WORKER, PACKING, _ENTRIES = range(5)
#: The row of its packing, if it has one. For each input there follow the number of its weight, and
#: the frame's word for it.
PACKED_BYTES, FRAME_WORDS, INPUT_COUNT, INPUTS = range(4)
#: The row of a check. FULL is 1 more than the number of an input that lacks room. The general
#: version may pass one that is about names. The text is pairs of a format and the frame's word for
#: it, and then 0.
FULL, IS_ABOUT_NAMES, _TEXT = range(3)

_NEW_ARENA, FREE_FRAME = "host_new_arena", "host_free_frame"


def _check_row(unit: Unit, message: str, place: str, formula: str) -> str:
    marks = [f"\0{word}\0" for word in range(abi.NUMBERS, abi.NUMBERS + abi.MOST_NUMBERS)]
    text = described_check(printable(message), printable(place), printable(formula).format(*marks))
    *parts, last = text.replace("%", "%%").split("\0")
    full = re.match(rf"{NO_ROOM}(\d+)", message)
    row: list[int | str] = [int(full[1]) + 1 if full else 0, int(NAME_CONTRADICTED in message)]
    for words, word in zip(parts[::2], parts[1::2], strict=True):
        row += [unit.text(f"{words}%lld"), int(word)]
    return unit.table([*row, unit.text(last), abi.STATUS, 0])


def _packing_row(unit: Unit, contents: Contents, packing: abi.Packing) -> str:
    numbers = {name: n for n, name in enumerate(contents.archived)}
    layout = abi.FrameLayout.of([1] * len(packing.names), [])
    row = [packing.size, layout.words, len(packing.names)]
    for name, word in zip(packing.names, layout.inputs, strict=True):
        row += [numbers[name], word]
    return unit.table(row)


def _code_row(unit: Unit, contents: Contents, code: Code) -> Scalar:
    row: list[int | str] = [unit.text(code.target.name)]
    row += [unit.declared(name + code.suffix) for name in (threads.CALL, threads.WORKER)]
    row += [_packing_row(unit, contents, code.packing) if code.packing else 0]
    for program, manifest in code.entries:
        checks = [_check_row(unit, *check) for check in manifest.checks]
        row += [unit.declared(program + code.suffix), unit.table(checks)]
    return address_of(unit.table(row))


def _best(unit: Unit, contents: Contents, has: dict[str, Scalar]) -> Scalar:
    best = Scalar.of(0)
    for code in contents.codes:
        runs = Scalar.of(True)
        for name in code.target.required_features:
            runs &= has[name]
        best = where(runs, _code_row(unit, contents, code), best)
    return best


def required_code(unit: Unit, k: Routine, report: Report, contents: Contents) -> Words:
    """Gives the row of the best code, or fails with a list of what the CPU lacks."""
    has = ask_cpu(unit, k, [code.target for code in contents.codes])
    best, least = _best(unit, contents, has), contents.codes[0].target
    with report.going(best == 0):
        for name in least.required_features:
            with k.when(~has[name]):
                with k.when(report.is_clear):
                    report.say(f"the library was compiled for another CPU: this one lacks {name}")
                with k.otherwise():
                    report.say(f", {name}")
        if len(contents.codes) > 1:
            report.say(f" for {least.name}, the least of its targets")
    return Words(best)


def entering(k: Routine, report: Report, code: Words, entry: Word, frame: Words) -> Iterator[None]:
    """Enters a program until it lacks nothing. The body of the loop supplies results."""
    frame[abi.STATUS] = abi.DONE
    goes_on = k.var(report.is_clear)
    for _ in k.while_(lambda: goes_on.value):
        call(code[_CALL], frame.address, code[_ENTRIES + 2 * entry])
        status = frame[abi.STATUS]
        lacks = (status == abi.WANTS_MEMORY) | (status == abi.WANTS_LATE_RESULTS)
        with k.when(frame[abi.ARENA_LEAST] != 0):
            call(_NEW_ARENA, frame.address, report.address)
        with k.when(lacks):
            yield
        goes_on.value = lacks & report.is_clear


def failed_check(code: Words, entry: Word, frame: Words) -> Words:
    """Gives the row of the check that the frame's status names."""
    return Words(Words(code[_ENTRIES + 2 * entry + 1])[frame[abi.STATUS] - abi.FIRST_CHECK])


def say_check(k: Routine, report: Report, frame: Words, row: Words) -> None:
    at = k.var(row.at(_TEXT).address)
    for _ in k.while_(lambda: Words(at.value)[0] != 0):
        report.append(Words(at.value)[0], frame[Words(at.value)[1]])
        at.value += 16


def _define_arenas(unit: Unit) -> None:
    """A new arena has what a frame wants, or else the least that it needs."""
    with routine(unit, _NEW_ARENA, 1) as (k, report):
        frame = Words(k.arguments[0])
        unit.unmap(k, frame[abi.ARENA], frame[abi.ARENA_BYTES])
        frame[abi.ARENA] = 0
        least = frame[abi.ARENA_LEAST]
        for size in frame[abi.ARENA_WANTED], least:
            with k.when(frame[abi.ARENA] == 0):
                frame[abi.ARENA] = unit.map(k, size)
                frame[abi.ARENA_BYTES] = size
        with k.when(frame[abi.ARENA] == 0):
            frame[abi.ARENA_BYTES] = 0
            report.say("the model stopped: out of memory for ", least, " bytes")
        frame[abi.ARENA_LEAST] = 0
    with function(FREE_FRAME, 1) as k, k.when(k.arguments[0] != 0):
        frame = Words(k.arguments[0])
        unit.unmap(k, frame[abi.ARENA], frame[abi.ARENA_BYTES])
        unit.libc("free", frame.address)


def define_codes(unit: Unit, contents: Contents) -> None:
    _define_arenas(unit)
    with function(exported("target"), 0, "i64") as k:
        best = _best(unit, contents, ask_cpu(unit, k, [code.target for code in contents.codes]))
        name = k.var(Scalar.of(0))
        with k.when(best != 0):
            name.value = Words(best)[_NAME]
        give(name.value)
