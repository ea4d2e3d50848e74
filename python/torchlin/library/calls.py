"""A call from C: checks the inputs, and then is a host as ``torchlin_ir.abi`` describes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from torchlin.interface.state import model_signature
from torchlin.interface.torch_calls import size_ranges
from torchlin.library import codes
from torchlin.library.contents import Contents
from torchlin.library.models import CODE, TURN_MUTEX, borrowed_frame
from torchlin.library.tensors import (
    DATA,
    MAKE,
    RELEASE,
    TENSOR_WORDS,
    check_input,
    clear,
    port_at,
    sizes_of,
    tensor_at,
)
from torchlin.library.unit import Report, Unit, fallible, on_stack, routine
from torchlin.runtime.ports import carrier_of
from torchlin_ir import abi
from torchlin_ir.scalar import Scalar, where
from torchlin_schedule.emitting.words import Routine, Words, call

#: Takes a model, a tensor for each input and each result of the function, an outcome and a report.
#: The results must have no value, and have none after a failure.
RUN = "host_run"
#: The words of an outcome. FULL is 1 more than the number of an input that lacks room, which is no
#: failure. HAS_WRITTEN stays 1 once an input has been written.
FULL, HAS_WRITTEN, OUTCOME_WORDS = range(3)

_SUPPLY, _ATTEMPT = "host_supply", "host_attempt"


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


def _define_attempt(unit: Unit, contents: Contents) -> None:
    """Runs one version of the function. The frame then has its status."""
    layout, ports = contents.layout, contents.signature.outputs
    tensors = [n for n, port in enumerate(ports) if port.shape is not None]
    with routine(unit, _ATTEMPT, 4) as (k, report):
        code, frame, results = map(Words, k.arguments[:3])
        for n in tensors:
            frame[layout.descriptors[n] + abi.WANTED] = abi.UNSUPPLIED
        for _ in codes.entering(k, report, code, k.arguments[3], frame):
            for n in tensors:
                words = frame.at(layout.descriptors[n]), frame.at(layout.results[n])
                places = (x.address for x in (*words, tensor_at(results, n)))
                call(_SUPPLY, port_at(unit, ports[n]), *places, report.address)
        for n in (n for n, port in enumerate(ports) if port.shape is None):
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
            if not contents.has_general:
                here, there = f"{name!r} is ", f" in input {port.name!r}, but "
                report.require(size == other, here, size, there, other, f" in input {owner!r}")
    return holds


def _define_run(unit: Unit, contents: Contents) -> None:
    with routine(unit, RUN, 4) as (k, report):
        model, inputs, results, outcome = map(Words, k.arguments)
        count = len(contents.signature.outputs)
        outcome[FULL] = 0
        code, entry = Words(model[CODE]), k.var(where(_names_hold(report, contents, inputs), 0, 1))
        turn = unit.locked(model.at(TURN_MUTEX)) if contents.globals else nullcontext()
        with turn, borrowed_frame(unit, k, report, contents, model) as frame:
            _describe(unit, contents, frame, inputs)
            goes_on = k.var(Scalar.of(True))
            for _ in k.while_(lambda: goes_on.value):
                places = (x.address for x in (code, frame, results))
                call(_ATTEMPT, *places, entry.value, report.address)
                goes_on.value = Scalar.of(False)
                with report.going(frame[abi.STATUS] >= abi.FIRST_CHECK):
                    check = codes.failed_check(code, entry.value, frame)
                    call(RELEASE, results.address, count)
                    outcome[FULL] = check[codes.FULL]
                    has_next = (entry.value == 0) & contents.has_general
                    goes_on.value = has_next & (check[codes.IS_ABOUT_NAMES] != 0)
                    with k.when(~goes_on.value & (outcome[FULL] == 0)):
                        report.say("the model stopped: ")
                        codes.say_check(k, report, frame, check)
                entry.value += 1
            outcome[HAS_WRITTEN] |= frame.exchange(abi.HAS_WRITTEN, 0)
        with k.when(~report.is_clear):
            call(RELEASE, results.address, count)


def _check_ranges(report: Report, contents: Contents, inputs: Words) -> None:
    """Holds the sizes of a PyTorch model to those for which it was exported."""
    for limit in size_ranges(model_signature(contents.signature)):
        if limit.input in contents.inputs:
            tensor = tensor_at(inputs, contents.inputs.index(limit.input))
            with report.going():
                size = (
                    Words(tensor[DATA])[0] if limit.axis is None else sizes_of(tensor)[limit.axis]
                )
                report.require((size >= limit.low) & (size <= limit.high), limit.refusal, size)


def check_arguments(
    unit: Unit, k: Routine, report: Report, contents: Contents, handle: str
) -> Sequence[Words]:
    """Checks what ``call`` and ``session_call`` take. Gives the handle, the inputs, the outputs.

    The inputs' records are a copy, so that the caller may pass one array for both.
    """
    owner, inputs, input_count, outputs, output_count = k.arguments
    words = TENSOR_WORDS * len(contents.inputs)
    copy = on_stack(words)
    with k.when((inputs != 0) & (input_count == len(contents.inputs))):
        unit.libc("memcpy", copy.address, inputs, 8 * words)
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
            check_input(unit, report, contents.signature.inputs[n], tensor_at(copy, place))
    _check_ranges(report, contents, copy)
    return Words(owner), copy, Words(outputs)


def define_calls(unit: Unit, contents: Contents) -> None:
    _define_supply(unit)
    _define_attempt(unit, contents)
    _define_run(unit, contents)
    with fallible(unit, "call", 5) as (k, report):
        outcome = on_stack(OUTCOME_WORDS)
        outcome[HAS_WRITTEN] = 0
        if contents.states:
            report.say("the model has state: call it through a session")
        arguments = (*check_arguments(unit, k, report, contents, "model"), outcome)
        with report.going():
            call(RUN, *(x.address for x in arguments), report.address)
