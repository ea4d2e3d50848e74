"""A session from C: it keeps a tensor for each state, and feeds it from call to call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from torchlin.errors import UsageError
from torchlin.interface.state import State, truncatable_axes
from torchlin.library import calls, models
from torchlin.library.contents import BLOCK, Contents
from torchlin.library.tensors import (
    DATA,
    MAKE,
    RELEASE,
    RESIZE,
    SIZES,
    TENSOR_WORDS,
    bytes_of,
    check_input,
    clear,
    copy_record,
    port_at,
    sizes_of,
    tensor_at,
)
from torchlin.library.unit import MUTEX_WORDS, Report, Unit, exported, fallible, on_stack, routine
from torchlin.runtime.state import FIRST_ROOM
from torchlin_ir.scalar import Scalar, maximum, minimum
from torchlin_schedule.emitting.words import Routine, Words, call, function

#: The words of a session, after its mutex. The sizes that its first call has decided follow, and
#: then a tensor for each input and each result of the function.
_MODEL, _HAS_VALUES, _IS_SPOILT, _DECIDED = range(MUTEX_WORDS, MUTEX_WORDS + 4)
_START, _GROW, _RESET = "host_start", "host_grow", "host_reset"


class _Sessions:
    def __init__(self, unit: Unit, contents: Contents) -> None:
        self.unit, self.contents = unit, contents
        self.ports = contents.signature.inputs
        sizes = (size for state in contents.states for size in state.sizes or ())
        #: Each input and axis that decides a size of the state.
        self.deciding = sorted({(x[0], x[1]) for x in sizes if isinstance(x, list)})
        self.first_input = _DECIDED + len(self.deciding)
        self.first_result = self.first_input + TENSOR_WORDS * len(self.ports)
        self.words = self.first_result + TENSOR_WORDS * len(contents.signature.outputs)

    def input(self, session: Words, number: int) -> Words:
        return tensor_at(session.at(self.first_input), number)

    def result(self, session: Words, number: int) -> Words:
        return tensor_at(session.at(self.first_result), number)

    def size(self, session: Words, number: int, axis: int | None) -> Scalar:
        return sizes_of(self.input(session, number))[axis or 0]

    def lengths(self, session: Words) -> Words:
        return Words(self.input(session, len(self.ports) - 1)[DATA])

    def resize(self, report: Report, session: Words, state: State, axis: int, size: Scalar) -> None:
        port, tensor = port_at(self.unit, self.ports[state.input]), self.input(session, state.input)
        call(RESIZE, port, tensor.address, axis, size, report.address)

    def define_start(self) -> None:
        """Gives each state its first value, for the inputs of the first call."""
        unit = self.unit
        with routine(unit, _START, 1) as (k, report):
            session = Words(k.arguments[0])
            sizes = on_stack(max((len(port.shape or ()) for port in self.ports), default=0))
            for n, source in enumerate(self.deciding):
                session[_DECIDED + n] = self.size(session, *source)
            for state in self.contents.states:
                port, tensor = self.ports[state.input], self.input(session, state.input)
                for axis, size in enumerate(state.sizes or port.shape or ()):
                    first = self.size(session, *size) if isinstance(size, list) else int(size)
                    sizes[axis] = first + FIRST_ROOM * (axis == state.axis)
                call(MAKE, port_at(unit, port), sizes.address, tensor.address, report.address)
                with report.going():
                    if state.input in self.contents.buffers:
                        place, data = self.contents.buffers[state.input]
                        unit.libc("memcpy", tensor[DATA], unit.symbol(BLOCK) + place, len(data))
                    else:
                        total = bytes_of(port_at(unit, port), tensor[SIZES])
                        unit.libc("memset", tensor[DATA], 0, total)
            with report.going():
                for place, state in enumerate(self.contents.growing):
                    room = self.size(session, state.input, state.axis)
                    self.lengths(session)[place] = room - FIRST_ROOM

    def define_grow(self) -> None:
        """Makes room in the state that is full, and in all that are as full."""
        with routine(self.unit, _GROW, 2) as (k, report):
            session, full = Words(k.arguments[0]), k.arguments[1] - 1
            growing = list(enumerate(self.contents.growing))
            length, room = k.vars([Scalar.of(0)] * 2)
            for place, state in growing:
                with k.when(full == state.input):
                    length.value = self.lengths(session)[place]
                    room.value = self.size(session, state.input, state.axis)
            report.require(room.value > 0, "the model stopped: a state has no room")
            appended = Scalar.of(0)  # A guess: the largest dynamic size of the inputs.
            for n in self.contents.inputs:
                for axis, size in enumerate(self.ports[n].shape or ()):
                    if isinstance(size, str):
                        appended = maximum(appended, self.size(session, n, axis))
            wanted = maximum(2 * room.value, length.value + appended + FIRST_ROOM)
            for place, state in growing:
                has_room = self.size(session, state.input, state.axis) == room.value
                with report.going(has_room & (self.lengths(session)[place] == length.value)):
                    self.resize(report, session, state, state.axis or 0, wanted)

    def _require_whole(self, report: Report, session: Words) -> None:
        spoilt = "an earlier call ended while it changed the state: reset the session"
        report.require(session[_IS_SPOILT] == 0, spoilt)

    def _check_state(self, report: Report, session: Words) -> None:
        for n, (number, axis) in enumerate(self.deciding):
            size, first = self.size(session, number, axis), session[_DECIDED + n]
            what = f"axis {axis} of input {self.ports[number].name!r} is "
            hint = " in the session's first call: reset the session to change it"
            report.require(size == first, what, size, ", but was ", first, hint)
        for state in self.contents.states:
            if not state.in_place:
                tensor = self.input(session, state.input)
                check_input(self.unit, report, self.ports[state.input], tensor)

    def _run(self, k: Routine, report: Report, session: Words, outcome: Words) -> None:
        """Calls the function, with more room for as long as it asks for that."""
        outcome[calls.HAS_WRITTEN] = 0
        goes_on = k.var(report.is_clear)
        for _ in k.while_(lambda: goes_on.value):
            places = (x.address for x in (self.input(session, 0), self.result(session, 0), outcome))
            call(calls.RUN, session[_MODEL], *places, report.address)
            with report.going(outcome[calls.FULL] != 0):
                call(_GROW, session.address, outcome[calls.FULL], report.address)
            goes_on.value = report.is_clear & (outcome[calls.FULL] != 0)

    def _deliver(self, k: Routine, session: Words, outputs: Words) -> None:
        """Moves each result to the caller or to its state. One that lies in place has no value."""
        for place, n in enumerate(self.contents.outputs):
            copy_record(self.unit, tensor_at(outputs, place), self.result(session, n))
        for state in self.contents.states:
            old, new = self.input(session, state.input), self.result(session, state.output)
            with k.when(new[SIZES] != 0):
                call(RELEASE, old.address, 1)
                copy_record(self.unit, old, new)
        clear(self.unit, self.result(session, 0), len(self.contents.signature.outputs))
        session[_HAS_VALUES] = 1

    def define_call(self) -> None:
        unit, contents = self.unit, self.contents
        with fallible(unit, "session_call", 5) as (k, report):
            outcome = on_stack(calls.OUTCOME_WORDS)
            session, inputs, outputs = calls.check_arguments(unit, k, report, contents, "session")
            with report.going(), unit.locked(session):
                self._require_whole(report, session)
                for place, n in enumerate(contents.inputs):
                    copy_record(unit, self.input(session, n), tensor_at(inputs, place))
                with k.when(session[_HAS_VALUES] == 0):
                    call(_START, session.address, report.address)
                self._check_state(report, session)
                self._run(k, report, session, outcome)
                with report.going():
                    self._deliver(k, session, outputs)
                with k.otherwise():
                    if any(state.overwrites for state in contents.states):
                        session[_IS_SPOILT] |= outcome[calls.HAS_WRITTEN]
                    with k.when(session[_HAS_VALUES] == 0):
                        call(_RESET, session.address)

    @contextmanager
    def _changing(self, name: str, inputs: int) -> Iterator[tuple[Routine, Report, Words]]:
        with fallible(self.unit, name, inputs) as (k, report):
            session = Words(k.arguments[0])
            report.require(session.address != 0, "the session is NULL")
            with report.going(), self.unit.locked(session):
                yield k, report, session

    def define_truncate(self) -> None:
        contents = self.contents
        with self._changing("session_truncate", 2) as (k, report, session):
            length = k.arguments[1]
            try:
                axes = truncatable_axes(contents.signature, contents.states)
            except UsageError as error:
                report.say(str(error))
                return
            report.require(length >= 0, "the length must be at least 0, not ", length)
            self._require_whole(report, session)
            with report.going(session[_HAS_VALUES] != 0):
                for place in range(len(contents.growing)):
                    self.lengths(session)[place] = minimum(self.lengths(session)[place], length)
                for state, grows in zip(contents.states, axes, strict=True):
                    for axis in () if state.in_place else grows:
                        with report.going(self.size(session, state.input, axis) > length):
                            self.resize(report, session, state, axis, length)
                session[_IS_SPOILT] = (~report.is_clear).to(length.dtype)

    def define_lifetime(self) -> None:
        unit = self.unit
        with function(_RESET, 1) as k:
            session = Words(k.arguments[0])
            for state in self.contents.states:
                call(RELEASE, self.input(session, state.input).address, 1)
            session[_HAS_VALUES] = session[_IS_SPOILT] = 0
        with self._changing("session_reset", 1) as (k, _, session):
            call(_RESET, session.address)
        with fallible(unit, "session_open", 2) as (k, report):
            handle, model = map(Words, k.arguments)
            report.require(handle.address != 0, "the place for the session is NULL")
            report.require(model.address != 0, "the model is NULL")
            with k.when(handle.address != 0):
                session = report.zeros(handle, self.words, "the session")
                with report.going():
                    session[_MODEL] = model.address
                    model.fetch_add(models.USERS, 1)
        with function(exported("session_close"), 1) as k, k.when(k.arguments[0] != 0):
            call(_RESET, k.arguments[0])
            call(models.DROP, Words(k.arguments[0])[_MODEL])
            unit.libc("free", k.arguments[0])


def define_sessions(unit: Unit, contents: Contents) -> None:
    sessions = _Sessions(unit, contents)
    sessions.define_start()
    sessions.define_grow()
    sessions.define_call()
    sessions.define_truncate()
    sessions.define_lifetime()
