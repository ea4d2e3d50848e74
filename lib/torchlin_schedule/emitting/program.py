"""Emits all of a function that is not in a kernel: sizes, checks, loops, memory and the calls.

    ask the host for the results whose sizes follow from the inputs'; divide the arena
    run the plan's items
    ask for the other results, and copy them out of the arena; write the globals back

A program that lacks memory stops, and starts again once it has more. That is harmless: results are
new buffers, globals are written last, and an input that is written in place gets the same writes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import singledispatchmethod
from typing import Any

from torch_mlir import ir

from torchlin_ir import abi, emit
from torchlin_ir.abi import ARGUMENT_BYTES
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar, maximum
from torchlin_ir.size import Atom, Dim
from torchlin_schedule.emitting import heap, threads
from torchlin_schedule.emitting.basic_blocks import BasicBlocks
from torchlin_schedule.emitting.manifest import inputs_in_place, layout_of, report_of, reports_of
from torchlin_schedule.emitting.processor import read_clock
from torchlin_schedule.emitting.words import Word, Words
from torchlin_schedule.graph.elements import BYTES
from torchlin_schedule.graph.expression import Buffer, Load, Variable
from torchlin_schedule.graph.plan import (
    Alias,
    Body,
    Branch,
    Check,
    Compute,
    Declined,
    Function,
    Hold,
    Item,
    Loop,
    Overwrite,
    Put,
    Slot,
    Step,
    Value,
    slots_in,
)
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles import llvm
from torchlin_schedule.tiles.indices import Indices
from torchlin_schedule.tiles.memory import Memory, read_scalar, write_scalar
from torchlin_schedule.tiles.scalar_code import emit_code

#: LLVM takes more than linear time over a long function, so a program with more items is not
#: optimized. Its stack frame would then grow with its length, so it is cut into parts of this many.
_MOST_ITEMS = 400
#: Memory that is never touched costs nothing, so the arena is generous from the start.
_FOR_DYNAMIC_SIZES = 256 << 20


def _type_of(slot: Slot) -> str:
    return "i64" if isinstance(slot, Buffer) or slot.type == "index" else slot.type


def _length(items: Sequence[Item]) -> int:
    return len(items) + sum(_length(body.items) for item in items for body in item.bodies())


def _parts(items: Sequence[Item]) -> Iterator[list[Item]]:
    """Cuts ``items`` into runs of at most ``_MOST_ITEMS``. A longer loop or branch is alone."""
    part: list[Item] = []
    total = 0
    for item in items:
        total += (length := _length([item]))
        if part and total > _MOST_ITEMS:
            yield part
            part, total = [], length
        part.append(item)
    yield part


def _define_launcher(name: str, positions: Sequence[int]) -> None:
    """Stores the arguments that are words, and runs a kernel. So a step is one op of a program.

    LLVM inlines it, except into a program that is too long to optimize.
    """
    with llvm.function(name, ["i64"] * (3 + len(positions))) as (frame, kernel, tasks, *words):
        arguments = Words(Scalar(frame, I64))[abi.LOCALS].value
        for n, word in zip(positions, words, strict=True):
            write_scalar(llvm.offset(llvm.as_pointer(arguments), n * ARGUMENT_BYTES), word)
        llvm.call(threads.RUN, None, frame, kernel, arguments, tasks)


class Program:
    """A function that takes a frame's address. ``global_names`` are the module's, in their order.

    The support functions do nothing once the program has stopped. So it looks at its status only
    before it touches memory itself, and in each turn of a loop.

    Its locals lie in the arena: a kernel's arguments, a copy of each global that it uses, and the
    values that go from one part of a long program to another.
    """

    def __init__(
        self,
        machine: Machine,
        function: Function,
        global_names: Sequence[str],
        offsets: Mapping[Buffer, int],
        kernel_of: Callable[[Step], str],
    ) -> None:
        self.machine = machine
        self._function, self._offsets, self._kernel_of = function, offsets, kernel_of
        self._layout = layout_of(function)
        self._statuses = {x: n for n, x in enumerate(reports_of(function), abi.FIRST_CHECK)}
        self._numbers = {step: n for n, step in enumerate(function.steps)}
        self._launchers: dict[str, list[int]] = {}
        items = [x.copy if isinstance(x, Overwrite) else x for x in function.body.walk()]
        self._is_long = len(items) > _MOST_ITEMS
        counts = (len(x.template.arguments) for x in items if isinstance(x, Step))
        self._local_count = max(counts, default=0)
        #: For each global: its word in the host's memory, and its local.
        self._globals = {
            buffer: (global_names.index(name), self._new_local())
            for name, buffer in function.state.items()
        }
        self._ports = self._port_words()
        #: What the items have defined, each with the function that holds it.
        self._values: dict[Slot, tuple[BasicBlocks, ir.Value]] = {}
        self._passed_on: dict[ir.Value, int] = {}
        self._part_count = 0
        #: The function that is being emitted, and the sizes that it has computed.
        self._code: Any = None
        self.index = Indices(self._atom)
        self._may_have_stopped = False

    def define(self, name: str, part_stem: str) -> None:
        self._part_stem = part_stem
        self._top = ir.InsertionPoint.current
        with self._inside(name):
            delivery = self._code.new_block()
            self._resume_at(delivery)
            with self.index.scope():
                self._request_results(is_early=True)
                locals_bytes = self._open_arena()
                self._body(self._function.body)
                self._request_results(is_early=False)
                self._code.jump(delivery)
            self._code.enter(delivery)
            self._deliver()
        locals_bytes.attributes["value"] = emit.integer(self._local_count * ARGUMENT_BYTES)
        for launcher, positions in self._launchers.items():
            _define_launcher(launcher, positions)

    @contextmanager
    def _inside(self, name: str) -> Iterator[None]:
        """Emits a new function, and then goes on with the present one."""
        outer = self._code, self.index
        flags = ["optimize_none"] if self._is_long else []
        with self._top:
            function = llvm.declare(name, ["i64"], "void", "no_inline", *flags)
        self.index = Indices(self._atom)
        with BasicBlocks(function) as self._code:
            yield
        self._code, self.index = outer

    # The frame and the locals

    def _word(self, word: int) -> ir.Value:
        """Points to a word of the frame."""
        return llvm.offset(llvm.as_pointer(self._code.argument), 8 * word)

    def _read(self, word: int) -> Scalar:
        return Scalar(read_scalar(self._word(word), "i64"), I64)

    def _write(self, word: int, value: Word) -> None:
        write_scalar(self._word(word), Scalar.of(value).value)

    def _new_local(self) -> int:
        self._local_count += 1
        return self._local_count - 1

    @staticmethod
    def _local(code: BasicBlocks, number: int) -> ir.Value:
        start = Words(Scalar(code.argument, I64))[abi.LOCALS]
        return llvm.offset(llvm.as_pointer(start.value), number * ARGUMENT_BYTES)

    def _port_words(self) -> dict[Slot, int]:
        """Finds the word of each address, size and number that the host supplies."""
        function, layout = self._function, self._layout
        results = zip(function.outputs, layout.results, strict=True)
        words = {x: word for port, word in results if port.is_early for x in slots_in(port.value)}
        for port, word, first in zip(
            function.inputs, layout.inputs, layout.input_sizes, strict=True
        ):
            words |= dict.fromkeys(slots_in(port.value), word)
            for axis, size in enumerate(port.shape or ()):
                words |= dict.fromkeys(slots_in(size), first + axis)
        return words

    # The start and the end of a call

    def _resume_at(self, delivery: ir.Block) -> None:
        is_resumed = self._read(abi.STATUS) == abi.WANTS_LATE_RESULTS
        self._write(abi.STATUS, abi.DONE)
        self._code.fork(is_resumed.value, delivery, start := self._code.new_block())
        self._code.enter(start)

    def _request_results(self, is_early: bool) -> None:
        """Describes the early results or the others, and returns if the host must supply any."""
        self._settle()
        function, layout = self._function, self._layout
        for number, source in enumerate(inputs_in_place(function)):
            port, descriptor = function.outputs[number], layout.descriptors[number]
            if port.is_early != is_early or source is not None:
                continue
            with self.index.scope():
                if port.shape is None:
                    write_scalar(self._word(layout.results[number]), self._value(port.value))
                    continue
                assert isinstance(port.value, Buffer)
                if not is_early:
                    write_scalar(self._word(descriptor + abi.SOURCE), self._value(port.value))
                has_changed = Scalar.of(False)
                for word, size in enumerate(port.shape, descriptor + abi.SIZES):
                    # It can be negative only for inputs that a check of the program turns down.
                    length = maximum(Scalar(self.index(size), I64), 0)
                    if isinstance(size, Dim):
                        has_changed |= self._read(word) != length
                    self._write(word, length)
                status = abi.WANTS_MEMORY if is_early else abi.WANTS_LATE_RESULTS
                facts = len(port.shape), BYTES[port.value.element], has_changed.to(I64), status
                place = llvm.as_address(self._word(descriptor))
                self._support(heap.REQUEST, place, *(Scalar.of(x).value for x in facts))
        self._settle()

    def _open_arena(self) -> ir.Operation:
        """Gives the constant for the bytes of the locals, which are not all known yet."""
        function, locals_bytes = self._function, llvm.constant(0)
        expected = 2 * function.memory + _FOR_DYNAMIC_SIZES * function.has_dynamic_memory
        self._support(heap.OPEN, locals_bytes, self.index(min(expected, 2**62)))
        self._settle()
        for word, local in self._globals.values():
            value = Words(self._read(abi.GLOBALS))[word]
            write_scalar(self._local(self._code, local), value.value)
        if function.clock is not None:
            for n in range(int(function.clock.size)):
                self.memory(function.clock).write(n, self.index(0))
        return locals_bytes.owner.operation

    def _deliver(self) -> None:
        function, layout = self._function, self._layout
        for port, word, at in zip(
            function.outputs, layout.results, layout.descriptors, strict=True
        ):
            if port.shape is not None and not port.is_early:
                descriptor = llvm.as_address(self._word(at))
                llvm.call(heap.DELIVER, None, descriptor, self._read(word).value)
        for word, local in self._globals.values():
            value = read_scalar(self._local(self._code, local), "i64")
            Words(self._read(abi.GLOBALS))[word] = Scalar(value, I64)

    # Values

    def _define(self, slots: Sequence[Slot], values: Sequence[ir.Value]) -> None:
        for slot, value in zip(slots, values, strict=True):
            self._values[slot] = self._code, value

    def _from_another_part(self, home: BasicBlocks, value: ir.Value) -> ir.Value:
        if value not in self._passed_on:
            self._passed_on[value] = self._new_local()
            with BasicBlocks.after(value):
                write_scalar(self._local(home, self._passed_on[value]), value)
        local = self._local(self._code, self._passed_on[value])
        return read_scalar(local, emit.name_of(value.type))

    def _slot(self, slot: Slot) -> ir.Value:
        if slot in self._values:
            home, value = self._values[slot]
            if home is self._code:
                return value
            return self.index.once(("passed", value), lambda: self._from_another_part(home, value))
        if slot in self._ports:
            word = self._ports[slot]
            return self.index.once(slot, lambda: read_scalar(self._word(word), _type_of(slot)))
        assert isinstance(slot, Buffer)
        if slot in self._globals:
            return llvm.as_address(self._local(self._code, self._globals[slot][1]))
        weights = self.index.once("weights", lambda: self._read(abi.WEIGHTS).value)
        return emit.value("arith.addi", weights.type, weights, self.index(self._offsets[slot]))

    def _atom(self, atom: Atom) -> ir.Value:
        return self._slot(atom.args[0])

    def _value(self, value: Value | Atom) -> ir.Value:
        if isinstance(value, (Buffer, Variable)):
            return self._slot(value)
        return self.index(Dim({(value,): 1}) if isinstance(value, Atom) else value)

    def variable(self, variable: Variable) -> ir.Value:
        return self._slot(variable)

    def memory(self, buffer: Buffer) -> Memory:
        return Memory(self.index, llvm.as_pointer(self._value(buffer)), buffer.element)

    def _condition(self, condition: Value) -> ir.Value:
        value = self._value(condition)
        return value if isinstance(condition, Variable) else (Scalar(value, I64) > 0).value

    # Blocks

    def _new_block(self, slots: Sequence[Slot] = ()) -> ir.Block:
        return self._code.new_block(*map(_type_of, slots))

    def _enter(self, block: ir.Block, slots: Sequence[Slot] = ()) -> None:
        self._code.enter(block)
        self._define(slots, list(block.arguments))

    def _jump(self, block: ir.Block, values: Sequence[Value] = ()) -> None:
        self._code.jump(block, *map(self._value, values))

    @contextmanager
    def _arm(self, block: ir.Block, slots: Sequence[Slot] = ()) -> Iterator[None]:
        self._enter(block, slots)
        with self.index.scope():
            yield

    def _settle(self) -> None:
        """Returns if the program has stopped."""
        if self._may_have_stopped:
            is_going = threads.is_going(Words(Scalar(self._code.argument, I64)))
            self._code.fork(is_going.value, following := self._new_block(), self._code.exit)
            self._enter(following)
            self._may_have_stopped = False

    def _body(self, body: Body) -> None:
        if not self._is_long or _length(body.items) <= _MOST_ITEMS:
            for item in body.items:
                self._item(item)
            return
        for part in _parts(body.items):
            self._settle()
            self._part_count += 1
            with self._inside(name := f"{self._part_stem}_{self._part_count}"):
                for item in part:
                    self._item(item)
            llvm.call(name, None, self._code.argument)
            self._may_have_stopped = True
        self._settle()

    def _support(self, name: str, *operands: ir.Value) -> ir.Value:
        result = llvm.word() if name in (heap.ALLOCATE, heap.IS_UNIQUE) else None
        self._may_have_stopped |= name not in (heap.RETAIN, heap.RELEASE, heap.IS_UNIQUE)
        return llvm.call(name, result, self._code.argument, *operands)

    # Each kind of item

    @singledispatchmethod
    def _item(self, item: Item) -> None:
        assert isinstance(item, Declined)

    @_item.register
    def _step(self, step: Step) -> None:
        words = {}
        for n, value in enumerate(map(self._value, step.template.arguments)):
            if value.type == llvm.word():
                words[n] = value
            else:
                write_scalar(self._local(self._code, n), value)
        launcher = f"torchlin_launch_{sum(1 << n for n in words):x}"
        self._launchers[launcher] = list(words)
        name = self._kernel_of(step)
        kernel = self.index.once(name, lambda: llvm.address_of(name))
        head = self._code.argument, kernel, self.index(step.launched_tasks)
        with self._timing(step):
            llvm.call(launcher, None, *head, *words.values())
        self._may_have_stopped = True

    @contextmanager
    def _timing(self, step: Step) -> Iterator[None]:
        if self._function.clock is None or step not in self._numbers:
            yield
            return
        started = read_clock()
        yield
        amounts = [(read_clock() - started).value, self.index(step.flops)]
        clock = self.memory(self._function.clock)
        for n, amount in enumerate(amounts, 2 * self._numbers[step]):
            clock.write(n, emit.value("arith.addi", amount.type, clock.read(n), amount))

    @_item.register
    def _hold(self, item: Hold) -> None:
        if item.action == "allocate":
            self._define(
                [item.buffer], [self._support(heap.ALLOCATE, self.index(item.buffer.bytes))]
            )
        else:
            name = heap.RETAIN if item.action == "retain" else heap.RELEASE
            self._support(name, self._value(item.buffer))

    @_item.register
    def _overwrite(self, item: Overwrite) -> None:
        same, other, after = self._new_block(), self._new_block(), self._new_block([item.new])
        is_unique = Scalar(self._support(heap.IS_UNIQUE, self._value(item.old)), I64)
        self._code.fork((is_unique != 0).value, same, other)
        with self._arm(same):
            self._jump(after, [item.old])
        with self._arm(other):
            self._hold(Hold("allocate", item.new))
            self._step(item.copy)
            self._hold(Hold("release", item.old))
            self._jump(after, [item.new])
        self._enter(after, [item.new])

    @_item.register
    def _alias(self, item: Alias) -> None:
        self._settle()
        self._write(abi.HAS_WRITTEN, 1)
        self._define([item.new], [self._value(item.old)])

    @_item.register
    def _compute(self, item: Compute) -> None:
        if any(isinstance(x, Load) for x in item.code.captured.values()):
            self._settle()
        self._define(item.results, emit_code(self, item.code))

    @_item.register
    def _put(self, item: Put) -> None:
        self._settle()
        self.memory(item.buffer).write(item.address, self._value(item.value))

    @_item.register
    def _check(self, item: Check) -> None:
        self._settle()
        holds, fails = self._new_block(), self._new_block()
        self._code.fork(self._condition(item.condition), holds, fails)
        with self._arm(fails):
            for word, number in enumerate(item.numbers[: abi.MOST_NUMBERS], abi.NUMBERS):
                write_scalar(self._word(word), self._value(number))
            self._write(abi.STATUS, self._statuses[report_of(item)])
            self._jump(self._code.exit)
        self._enter(holds)

    @_item.register
    def _branch(self, item: Branch) -> None:
        self._settle()
        blocks, after = [self._new_block(), self._new_block()], self._new_block(item.results)
        self._code.fork(self._condition(item.condition), *blocks)
        for block, body in zip(blocks, item.bodies(), strict=True):
            with self._arm(block):
                self._body(body)
                self._settle()
                self._jump(after, body.results)
        self._enter(after, item.results)

    @_item.register
    def _loop(self, item: Loop) -> None:
        test, body = self._new_block(item.test.parameters), self._new_block(item.body.parameters)
        after, again, leave = self._new_block(item.results), self._new_block(), self._new_block()
        self._jump(test, item.initial)
        with self._arm(test, item.test.parameters):
            self._support(threads.TICK)
            self._settle()
            self._body(item.test)
            self._settle()
            condition, *passed = item.test.results
            self._code.fork(self._condition(condition), again, leave)
            for block, target in (again, body), (leave, after):
                with self._arm(block):
                    self._jump(target, passed)
        with self._arm(body, item.body.parameters):
            self._body(item.body)
            self._jump(test, item.body.results)
        self._enter(after, item.results)
        self._may_have_stopped = False
