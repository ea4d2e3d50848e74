"""A call from C: checks the inputs, and then is a host as ``torchlin_ir.abi`` describes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import nullcontext

from torchlin.errors import described_check
from torchlin.library.contents import Contents, Version
from torchlin.library.models import NEW_ARENA, TURN_MUTEX, borrowed_frame
from torchlin.library.tensors import (
    DATA,
    MAKE,
    RELEASE,
    check_input,
    clear,
    port_at,
    sizes_of,
    tensor_at,
)
from torchlin.library.unit import Report, Unit, fallible, on_stack, routine
from torchlin.runtime.ports import carrier_of
from torchlin_conversion.report import printable
from torchlin_ir import abi
from torchlin_ir.names import NAME_CONTRADICTED, NO_ROOM
from torchlin_ir.scalar import Scalar
from torchlin_schedule.emitting import threads
from torchlin_schedule.emitting.words import Routine, Words, address_of, call

#: Takes a model, a tensor for each input and each result of the function, an outcome and a report.
#: The results must have no value, and have none after a failure.
RUN = "host_run"
#: The words of an outcome. FULL is 1 more than the number of an input that lacks room, which is no
#: failure. HAS_WRITTEN stays 1 once an input has been written.
FULL, HAS_WRITTEN, OUTCOME_WORDS = range(3)

_SUPPLY = "host_supply"
#: The row of a check: its FULL, whether the general version may pass it, and its text. That is
#: pairs of a format and the frame's word for it, and then 0.
_FULL, _IS_ABOUT_NAMES, _TEXT = range(3)


def _check_row(unit: Unit, message: str, place: str, formula: str) -> str:
    marks = [f"\0{word}\0" for word in range(abi.NUMBERS, abi.NUMBERS + abi.MOST_NUMBERS)]
    text = described_check(printable(message), printable(place), printable(formula).format(*marks))
    *parts, last = f"the model stopped: {text}".replace("%", "%%").split("\0")
    full = re.match(rf"{NO_ROOM}(\d+)", message)
    row: list[int | str] = [int(full[1]) + 1 if full else 0, int(NAME_CONTRADICTED in message)]
    for words, word in zip(parts[::2], parts[1::2], strict=True):
        row += [unit.text(f"{words}%lld"), int(word)]
    return unit.table([*row, unit.text(last), abi.STATUS, 0])


def _define_supply(unit: Unit) -> None:
    """Makes a result, if its descriptor asks for it."""
    with routine(unit, _SUPPLY, 4) as (k, report):
        port, descriptor, word, result = map(Words, k.arguments)
        with report.going(descriptor[abi.WANTED] > 0):
            call(RELEASE, result.address, 1)
            sizes = descriptor.at(abi.SIZES)
            call(MAKE, port.address, sizes.address, result.address, report.address)
            word[0] = result[DATA]
            descriptor[abi.WANTED] = 0


def _describe(unit: Unit, contents: Contents, frame: Words, inputs: Words) -> None:
    layout = contents.layout
    for n, port in enumerate(contents.signature.inputs):
        tensor = tensor_at(inputs, n)
        if port.shape is None:
            size = carrier_of(port.dtype).itemsize
            unit.libc("memcpy", frame.at(layout.inputs[n]).address, tensor[DATA], size)
        else:
            frame[layout.inputs[n]] = tensor[DATA]
            for axis in range(len(port.shape)):
                frame[layout.input_sizes[n] + axis] = sizes_of(tensor)[axis]


def _define_attempt(unit: Unit, contents: Contents, version: Version) -> None:
    """Enters one version until it lacks nothing. The frame then has its status."""
    layout, ports = contents.layout, contents.signature.outputs
    made = [n for n, source in enumerate(version.manifest.in_place) if source is None]
    tensors = [n for n in made if ports[n].shape is not None]
    with routine(unit, f"host_{version.program}", 2) as (k, report):
        frame, results = map(Words, k.arguments)
        frame[abi.STATUS] = abi.DONE
        for n in tensors:
            frame[layout.descriptors[n] + abi.WANTED] = abi.UNSUPPLIED
        goes_on = k.var(report.is_clear)
        for _ in k.while_(lambda: goes_on.value):
            call(threads.CALL, frame.address, unit.symbol(version.program, 1))
            status = frame[abi.STATUS]
            lacks = (status == abi.WANTS_MEMORY) | (status == abi.WANTS_LATE_RESULTS)
            with k.when(frame[abi.ARENA_LEAST] != 0):
                call(NEW_ARENA, frame.address, report.address)
            with k.when(lacks):
                for n in tensors:
                    words = frame.at(layout.descriptors[n]), frame.at(layout.results[n])
                    places = (x.address for x in (*words, tensor_at(results, n)))
                    call(_SUPPLY, port_at(unit, ports[n]), *places, report.address)
            goes_on.value = lacks & report.is_clear
        for n in (n for n in made if ports[n].shape is None):
            result, size = tensor_at(results, n), carrier_of(ports[n].dtype).itemsize
            call(MAKE, port_at(unit, ports[n]), frame.address, result.address, report.address)
            with report.going():
                unit.libc("memcpy", result[DATA], frame.at(layout.results[n]).address, size)


def _names_hold(report: Report, contents: Contents, inputs: Words) -> Scalar:
    """Compares the sizes that share a name. With no general version, they must agree."""
    first: dict[str, tuple[Scalar, str]] = {}
    holds, held = Scalar.of(True), contents.held
    for n, port in enumerate(contents.signature.inputs):
        for axis, name in enumerate(port.shape or () if n not in held else ()):
            if not (name and isinstance(name, str)):
                continue
            size = sizes_of(tensor_at(inputs, n))[axis]
            if name not in first:
                first[name] = size, port.name
                continue
            other, owner = first[name]
            holds &= size == other
            if len(contents.versions) == 1:
                here, there = f"{name!r} is ", f" in input {port.name!r}, but "
                report.require(size == other, here, size, there, other, f" in input {owner!r}")
    return holds


def _define_run(unit: Unit, contents: Contents) -> None:
    with routine(unit, RUN, 4) as (k, report):
        model, inputs, results, outcome = map(Words, k.arguments)
        count = len(contents.signature.outputs)
        outcome[FULL] = 0
        chosen = k.var(Scalar.of(0))
        with k.when(~_names_hold(report, contents, inputs)):
            chosen.value = Scalar.of(1)
        turn = unit.locked(model.at(TURN_MUTEX)) if contents.globals else nullcontext()
        with turn, borrowed_frame(unit, k, report, contents, model) as frame:
            _describe(unit, contents, frame, inputs)
            for number, version in enumerate(contents.versions):
                checks = unit.table([_check_row(unit, *x) for x in version.manifest.checks])
                with report.going(chosen.value == number):
                    call(f"host_{version.program}", frame.address, results.address, report.address)
                    with report.going(frame[abi.STATUS] >= abi.FIRST_CHECK):
                        row = Words(Words(address_of(checks))[frame[abi.STATUS] - abi.FIRST_CHECK])
                        call(RELEASE, results.address, count)
                        outcome[FULL] = row[_FULL]
                        has_next = number + 1 < len(contents.versions)
                        with k.when((row[_IS_ABOUT_NAMES] != 0) & has_next):
                            chosen.value = Scalar.of(number + 1)
                        with k.otherwise(), k.when(row[_FULL] == 0):
                            _say_check(k, report, frame, row)
            outcome[HAS_WRITTEN] |= frame.exchange(abi.HAS_WRITTEN, 0)
        with k.when(~report.is_clear):
            call(RELEASE, results.address, count)


def _say_check(k: Routine, report: Report, frame: Words, row: Words) -> None:
    at = k.var(row.at(_TEXT).address)
    for _ in k.while_(lambda: Words(at.value)[0] != 0):
        report.append(Words(at.value)[0], frame[Words(at.value)[1]])
        at.value += 16


def _check_ranges(report: Report, contents: Contents, inputs: Words) -> None:
    """Holds the sizes of a PyTorch model to those for which it was exported."""
    for limits in contents.signature.interface.get("torch", {}).get("ranges", ()):
        if limits["input"] not in contents.inputs:
            continue
        port, axis = contents.signature.inputs[limits["input"]], limits["axis"]
        tensor = tensor_at(inputs, contents.inputs.index(limits["input"]))
        low, high = limits["min"], limits["max"]
        with report.going():
            size = Words(tensor[DATA])[0] if axis is None else sizes_of(tensor)[axis]
            for limit, how in (low, "least"), (high, "most"):
                if limit is not None and abs(limit) < 2**63:
                    what = "" if axis is None else f"axis {axis} of "
                    wanted = f"{what}input {port.name!r} must be at {how} {limit}, not "
                    report.require(size >= limit if how == "least" else size <= limit, wanted, size)


def check_arguments(
    unit: Unit, k: Routine, report: Report, contents: Contents, handle: str
) -> Sequence[Words]:
    """Checks what ``call`` and ``session_call`` take. Gives the handle, the inputs, the outputs."""
    owner, inputs, input_count, outputs, output_count = k.arguments
    with k.when(outputs != 0):
        for output in k.count(0, output_count):
            clear(unit, tensor_at(Words(outputs), output))
    report.require(owner != 0, f"the {handle} is NULL")
    for side, array, given, count in (
        ("inputs", inputs, input_count, len(contents.inputs)),
        ("outputs", outputs, output_count, len(contents.outputs)),
    ):
        report.require(given == count, f"the number of {side} must be {count}, not ", given)
        report.require((array != 0) | (count == 0), f"the {side} are NULL")
    with report.going():
        for place, n in enumerate(contents.inputs):
            check_input(unit, report, contents.signature.inputs[n], tensor_at(Words(inputs), place))
    _check_ranges(report, contents, Words(inputs))
    return [*map(Words, (owner, inputs, outputs))]


def define_calls(unit: Unit, contents: Contents) -> None:
    _define_supply(unit)
    for version in {version.program: version for version in contents.versions}.values():
        _define_attempt(unit, contents, version)
    _define_run(unit, contents)
    with fallible(unit, "call", 5) as (k, report):
        outcome = on_stack(OUTCOME_WORDS)
        outcome[HAS_WRITTEN] = 0
        if contents.states:
            report.say("the model has state: call it through a session")
        arguments = (*check_arguments(unit, k, report, contents, "model"), outcome)
        with report.going():
            call(RUN, *(x.address for x in arguments), report.address)
