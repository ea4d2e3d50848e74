"""A session from C: it keeps a tensor for each state, and feeds it from call to call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from torchlin.errors import UsageError
from torchlin.interface.signature import listed
from torchlin.interface.state import (
    FIRST_ROOM,
    SPOILT,
    State,
    changed_size,
    deciding_axes,
    next_room,
    truncatable_axes,
)
from torchlin.library import calls, models
from torchlin.library.contents import BLOCK, Contents
from torchlin.library.tensors import (
    CHECK,
    COPY,
    DATA,
    MAKE,
    NAME,
    NO_AXIS,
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
    stored_port,
    tensor_at,
    wanted_text,
)
from torchlin.library.unit import (
    MUTEX_WORDS,
    Report,
    Text,
    Unit,
    exported,
    fallible,
    on_stack,
    routine,
)
from torchlin_ir.scalar import Scalar, maximum, minimum
from torchlin_schedule.emitting.words import Routine, Words, address_of, call, function

#: The words of a session, after its mutex. There follow the sizes that its first call has decided,
#: whether each state keeps its value, the lengths, and a tensor for each input and each result.
_MODEL, _IS_DECIDED, _IS_SPOILT, _DECIDED = range(MUTEX_WORDS, MUTEX_WORDS + 4)
#: The row of a state. Its tensor, its flag and its length are words of the session.
_PORT, _WANTED, _TENSOR, _IS_KEPT, _AXIS, _LENGTH, _ROW_WORDS = range(7)
_START, _GROW, _RESET = "host_start", "host_grow", "host_reset"


class _Sessions:
    def __init__(self, unit: Unit, contents: Contents) -> None:
        self.unit, self.contents = unit, contents
        self.ports = contents.signature.inputs
        self.deciding = deciding_axes(contents.states)
        self.first_flag = _DECIDED + len(self.deciding)
        self.first_length = self.first_flag + len(contents.states)
        self.first_input = self.first_length + len(contents.growing)
        self.first_result = self.first_input + TENSOR_WORDS * len(self.ports)
        self.words = self.first_result + TENSOR_WORDS * len(contents.signature.outputs)

    def input(self, session: Words, number: int) -> Words:
        return tensor_at(session.at(self.first_input), number)

    def result(self, session: Words, number: int) -> Words:
        return tensor_at(session.at(self.first_result), number)

    def size(self, session: Words, number: int, axis: int | None) -> Scalar:
        return sizes_of(self.input(session, number))[axis or 0]

    def flag(self, state: State) -> int:
        """Gives the word that says whether a call or the user has given ``state`` its value."""
        return self.first_flag + self.contents.states.index(state)

    def length(self, state: State) -> int:
        return self.first_length + self.contents.growing.index(state)

    def set_flags(self, session: Words, value: int) -> None:
        for state in self.contents.states:
            session[self.flag(state)] = value
        session[_IS_DECIDED] = value

    def resize(self, report: Report, session: Words, state: State, axis: int, size: Scalar) -> None:
        port, tensor = port_at(self.unit, self.ports[state.input]), self.input(session, state.input)
        call(RESIZE, port, tensor.address, tensor.address, axis, size, report.address)

    def _start_state(self, report: Report, session: Words, state: State, sizes: Words) -> None:
        unit, port, tensor = self.unit, self.ports[state.input], self.input(session, state.input)
        for axis, size in enumerate(state.sizes or port.shape or ()):
            if isinstance(size, list):
                sizes[axis] = session[_DECIDED + self.deciding.index((size[0], size[1]))]
            else:
                sizes[axis] = int(size)
        if state.axis is not None:
            session[self.length(state)] = sizes[state.axis]
            sizes[state.axis] += FIRST_ROOM
        call(RELEASE, tensor.address, 1)
        call(MAKE, port_at(unit, port), sizes.address, tensor.address, report.address)
        with report.going():
            if state.input in self.contents.buffers:
                place, data = self.contents.buffers[state.input]
                unit.libc("memcpy", tensor[DATA], unit.symbol(BLOCK) + place, len(data))
            else:
                unit.libc("memset", tensor[DATA], 0, bytes_of(port_at(unit, port), tensor[SIZES]))

    def define_start(self) -> None:
        """Gives each state that keeps no value its first one, with the decided sizes."""
        with routine(self.unit, _START, 1) as (k, report):
            session = Words(k.arguments[0])
            sizes = on_stack(max((len(port.shape or ()) for port in self.ports), default=0))
            for state in self.contents.states:
                with report.going(session[self.flag(state)] == 0):
                    self._start_state(report, session, state, sizes)

    def define_grow(self) -> None:
        """Makes room in the state that is full, and in all that are as full."""
        with routine(self.unit, _GROW, 2) as (k, report):
            session, full = Words(k.arguments[0]), k.arguments[1] - 1
            length, room = k.vars([Scalar.of(0)] * 2)
            for state in self.contents.growing:
                with k.when(full == state.input):
                    length.value = session[self.length(state)]
                    room.value = self.size(session, state.input, state.axis)
            report.require(room.value > 0, "the model stopped: a state has no room")
            appended = Scalar.of(0)  # A guess: the largest dynamic size of the inputs.
            for n in self.contents.inputs:
                for axis, size in enumerate(self.ports[n].shape or ()):
                    if isinstance(size, str):
                        appended = maximum(appended, self.size(session, n, axis))
            wanted = next_room(room.value, length.value + appended, maximum)
            for state in self.contents.growing:
                has_room = self.size(session, state.input, state.axis) == room.value
                with report.going(has_room & (session[self.length(state)] == length.value)):
                    self.resize(report, session, state, state.axis or 0, wanted)

    def _check_state(self, report: Report, session: Words) -> None:
        for n, (number, axis) in enumerate(self.deciding):
            size, first = self.size(session, number, axis), session[_DECIDED + n]
            report.require(size == first, *changed_size(self.ports[number].name, axis, size, first))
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
        results = len(self.contents.signature.outputs)
        if count := len(self.contents.growing):
            lengths = self.result(session, results - 1)
            own = session.at(self.first_length)
            self.unit.libc("memcpy", own.address, lengths[DATA], 8 * count)
            call(RELEASE, lengths.address, 1)
        clear(self.unit, self.result(session, 0), results)
        self.set_flags(session, 1)

    def define_call(self) -> None:
        unit, contents = self.unit, self.contents
        with fallible(unit, "session_call", 5) as (k, report):
            outcome = on_stack(calls.OUTCOME_WORDS)
            session, inputs, outputs = calls.check_arguments(unit, k, report, contents, "session")
            with report.going(), unit.locked(session):
                report.require(session[_IS_SPOILT] == 0, SPOILT)
                for place, n in enumerate(contents.inputs):
                    copy_record(unit, self.input(session, n), tensor_at(inputs, place))
                with k.when(session[_IS_DECIDED] == 0):
                    for n, source in enumerate(self.deciding):
                        session[_DECIDED + n] = self.size(session, *source)
                    call(_START, session.address, report.address)
                self._check_state(report, session)
                self._run(k, report, session, outcome)
                with report.going():
                    self._deliver(k, session, outputs)
                with k.otherwise():
                    has_written = outcome[calls.HAS_WRITTEN]
                    for state in contents.states:
                        if state.overwrites:
                            session[_IS_SPOILT] |= has_written & session[self.flag(state)]

    @contextmanager
    def _locked(self, report: Report, session: Words) -> Iterator[None]:
        report.require(session.address != 0, "the session is NULL")
        with report.going(), self.unit.locked(session):
            yield

    @contextmanager
    def _changing(self, name: str, inputs: int) -> Iterator[tuple[Routine, Report, Words]]:
        with fallible(self.unit, name, inputs) as (k, report):
            session = Words(k.arguments[0])
            with self._locked(report, session):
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
            report.require(session[_IS_SPOILT] == 0, SPOILT)
            with report.going():
                for state in contents.growing:
                    session[self.length(state)] = minimum(session[self.length(state)], length)
                for state, grows in zip(contents.states, axes, strict=True):
                    for axis in () if state.in_place else grows:
                        with (
                            report.going(session[self.flag(state)] != 0),
                            k.when(self.size(session, state.input, axis) > length),
                        ):
                            self.resize(report, session, state, axis, length)
                session[_IS_SPOILT] = (~report.is_clear).to(length.dtype)

    def _row(self, state: State) -> list[int | str]:
        port, word = self.ports[state.input], self.first_input + TENSOR_WORDS * state.input
        room = (NO_AXIS, 0) if state.axis is None else (state.axis, self.length(state))
        texts = stored_port(self.unit, port), wanted_text(self.unit, port, "state")
        return [*texts, word, self.flag(state), *room]

    @contextmanager
    def _state_named(self, k: Routine, report: Report) -> Iterator[Words]:
        """Checks a function's session, name and tensor. Gives that state's row, under the lock."""
        unit, states = self.unit, self.contents.states
        session, name, tensor = map(Words, k.arguments)
        rows = Words(address_of(unit.table([word for x in states for word in self._row(x)])))
        report.require(name.address != 0, "the name is NULL")
        report.require(tensor.address != 0, "the tensor is NULL")
        with self._locked(report, session):
            found = k.var(Scalar.of(0))
            for n in k.count(0, len(states)):
                row = rows.at(n * _ROW_WORDS)
                with k.when(unit.succeeds("strcmp", Words(row[_PORT])[NAME], name.address)):
                    found.value = row.address
            names = listed([self.ports[state.input].name for state in states]) or "none"
            missing = "there is no state '", Text(name.address), f"': the model has {names}"
            report.require(found.value != 0, *missing)
            report.require(session[_IS_SPOILT] == 0, SPOILT)
            with report.going():
                yield Words(found.value)

    def define_get(self) -> None:
        """Copies a state out. A size that the first call will decide is 0 until then."""
        with fallible(self.unit, "session_get_state", 3) as (k, report):
            session, _, tensor = map(Words, k.arguments)
            with k.when(tensor.address != 0):
                clear(self.unit, tensor)
            with self._state_named(k, report) as row:
                with k.when(session[row[_IS_KEPT]] == 0):
                    for n in range(len(self.deciding)):
                        session[_DECIDED + n] = 0
                    call(_START, session.address, report.address)
                with report.going():
                    places = row[_PORT], session.at(row[_TENSOR]).address, tensor.address
                    call(COPY, *places, row[_AXIS], session[row[_LENGTH]], report.address)

    def define_set(self) -> None:
        """Copies a state in. The next call then decides the sizes anew."""
        with (
            fallible(self.unit, "session_set_state", 3) as (k, report),
            self._state_named(k, report) as row,
        ):
            session, _, tensor = map(Words, k.arguments)
            call(CHECK, row[_PORT], row[_WANTED], tensor.address, report.address)
            length = k.var(Scalar.of(0))
            with report.going(row[_AXIS] != NO_AXIS):
                length.value = sizes_of(tensor)[row[_AXIS]]
            with report.going():
                places = row[_PORT], tensor.address, session.at(row[_TENSOR]).address
                call(RESIZE, *places, row[_AXIS], length.value + FIRST_ROOM, report.address)
            with report.going():
                session[row[_IS_KEPT]] = 1
                session[_IS_DECIDED] = 0
                with k.when(row[_AXIS] != NO_AXIS):
                    session[row[_LENGTH]] = length.value

    def define_lifetime(self) -> None:
        unit = self.unit
        with function(_RESET, 1) as k:
            session = Words(k.arguments[0])
            for state in self.contents.states:
                call(RELEASE, self.input(session, state.input).address, 1)
            self.set_flags(session, 0)
            session[_IS_SPOILT] = 0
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
                    if growing := self.contents.growing:
                        lengths = self.input(session, len(self.ports) - 1)
                        lengths[SIZES] = address_of(unit.table([len(growing)]))
                        lengths[DATA] = session.at(self.first_length).address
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
    sessions.define_get()
    sessions.define_set()
    sessions.define_lifetime()
