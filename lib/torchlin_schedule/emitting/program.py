"""Emits all of a function that is not in a kernel: sizes, checks, loops, memory and the calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import singledispatchmethod

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Atom, Dim
from torchlin_schedule.emitting import control_block as c
from torchlin_schedule.emitting import heap, threads
from torchlin_schedule.emitting.memory import Memory, read_scalar, write_scalar
from torchlin_schedule.emitting.scalar_code import emit_code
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

#: LLVM takes more than linear time over a long function, so one with more items is left as it is.
_MOST_OPTIMIZED = 400


def messages_of(function: Function) -> list[str]:
    """The messages of the checks, in the order of their statuses."""
    checks = (item.message for item in function.body.walk() if isinstance(item, Check))
    return list(dict.fromkeys(checks))


def _type_of(slot: Slot) -> str:
    return "i64" if isinstance(slot, Buffer) or slot.type == "index" else slot.type


def _define_launcher(name: str, positions: Sequence[int]) -> None:
    """Stores the arguments that are words, and runs a kernel. So a step is one op of a program.

    LLVM inlines it, except into a program that is too long to optimize.
    """
    inputs = ["i64", "i64", "!llvm.ptr", "i64", *["i64"] * len(positions)]
    with llvm.function(name, inputs) as given:
        control, kernel, arguments, tasks, *words = given
        for n, word in zip(positions, words, strict=True):
            write_scalar(llvm.offset(arguments, n * c.ARGUMENT_BYTES), word)
        llvm.call(threads.RUN, None, control, kernel, llvm.as_address(arguments), tasks)


class Program:
    """A function that takes the control block's address.

    The support functions do nothing once the program has stopped. So it looks at its status only
    before it touches memory itself, and in each turn of a loop.
    """

    def __init__(
        self,
        machine: Machine,
        function: Function,
        offsets: Mapping[Buffer, int],
        kernel_of: Callable[[Step], str],
    ) -> None:
        self.machine = machine
        self.index = Indices(lambda atom: self._values[atom.args[0]])
        self._function, self._offsets, self._kernel_of = function, offsets, kernel_of
        self._ports = c.Ports.of(function)
        self._statuses = {text: n for n, text in enumerate(messages_of(function), c.FIRST_CHECK)}
        self._numbers = {step: n for n, step in enumerate(function.steps)}
        self._values: dict[Slot, ir.Value] = {}
        self._launchers: dict[str, list[int]] = {}
        self._may_have_stopped = False

    def define(self, name: str) -> None:
        items = list(self._function.body.walk())
        flags = ["optimize_none"] if len(items) > _MOST_OPTIMIZED else []
        region = llvm.declare(name, ["i64"], "void", "no_inline", *flags).regions[0]
        self._block = region.blocks.append(llvm.word())
        self._exit = region.blocks.append()
        self._control = self._block.arguments[0]
        with ir.InsertionPoint(self._exit):
            emit.op("llvm.return")
        self._point = ir.InsertionPoint(self._block).__enter__()
        try:
            self._begin([x.copy if isinstance(x, Overwrite) else x for x in items])
            self._body(self._function.body)
            self._end()
        finally:
            self._point.__exit__(None, None, None)
        for launcher, positions in self._launchers.items():
            _define_launcher(launcher, positions)

    # The arguments and the results

    def _field(self, offset: int) -> ir.Value:
        return llvm.offset(self._control_pointer, offset)

    def _begin(self, items: Sequence[Item]) -> None:
        most = max((len(x.template.arguments) for x in items if isinstance(x, Step)), default=1)
        self._arguments = llvm.stack(most * c.ARGUMENT_BYTES)
        self._control_pointer = llvm.as_pointer(self._control)
        self._weights = read_scalar(self._field(c.WEIGHTS), "i64")
        for buffer, offset in self._ports.bindings.items():
            self._values[buffer] = read_scalar(self._field(offset), "i64")
        for buffer, offset in self._ports.state.items():
            self._values[buffer] = llvm.as_address(self._field(offset))
        for port, offsets in zip(self._function.inputs, self._ports.inputs, strict=True):
            slots = (next(slots_in(x), None) for x in port.shape or ())
            given = slots_in(port.value) if port.shape is None else filter(None, slots)
            for slot, offset in zip(given, offsets, strict=True):
                self._values[slot] = read_scalar(self._field(offset), _type_of(slot))
        if (clock := self._function.clock) is not None:
            for n in range(int(clock.size)):
                self.memory(clock).write(n, self.index(0))

    def _end(self) -> None:
        for port, offsets in zip(self._function.outputs, self._ports.outputs, strict=True):
            if port.is_early:
                continue
            values = [self._value(port.value)]
            if port.shape is not None:
                arena = read_scalar(self._field(c.ARENA), "i64")
                values = [emit.value("arith.subi", arena.type, values[0], arena)]
                values += [self.index(size) for size in port.shape if isinstance(size, Dim)]
            for offset, value in zip(offsets, values, strict=True):
                write_scalar(self._field(offset), value)
        self._jump(self._exit)

    # Values

    def _value(self, value: Value | Atom) -> ir.Value:
        if isinstance(value, Buffer) and value.array is not None:
            offset = self.index(self._offsets[value])
            return emit.value("arith.addi", offset.type, self._weights, offset)
        if isinstance(value, (Buffer, Variable)):
            return self._values[value]
        return self.index(Dim({(value,): 1}) if isinstance(value, Atom) else value)

    def variable(self, variable: Variable) -> ir.Value:
        return self._values[variable]

    def memory(self, buffer: Buffer) -> Memory:
        return Memory(self.index, llvm.as_pointer(self._value(buffer)), buffer.element)

    def _condition(self, condition: Value) -> ir.Value:
        value = self._value(condition)
        return value if isinstance(condition, Variable) else (Scalar(value, I64) > 0).value

    # Blocks

    def _new_block(self, slots: Sequence[Slot] = ()) -> ir.Block:
        return self._exit.create_before(*(emit.type_(_type_of(slot)) for slot in slots))

    def _enter(self, block: ir.Block, slots: Sequence[Slot] = ()) -> None:
        self._point.__exit__(None, None, None)
        self._point = ir.InsertionPoint(block).__enter__()
        self._values.update(zip(slots, block.arguments, strict=True))

    def _jump(self, block: ir.Block, values: Sequence[Value] = ()) -> None:
        operands = list(map(self._value, values))
        ir.Operation.create("cf.br", operands=operands, successors=[block])

    def _fork(self, condition: ir.Value, yes: ir.Block, no: ir.Block) -> None:
        ir.Operation.create("cf.cond_br", [], [condition], emit.segments(1, 0, 0), [yes, no])

    @contextmanager
    def _arm(self, block: ir.Block, slots: Sequence[Slot] = ()) -> Iterator[None]:
        self._enter(block, slots)
        with self.index.scope():
            yield

    def _settle(self) -> None:
        """Returns if the program has stopped."""
        if self._may_have_stopped:
            following = self._new_block()
            self._fork(threads.is_going(Scalar(self._control, I64)).value, following, self._exit)
            self._enter(following)
            self._may_have_stopped = False

    def _body(self, body: Body) -> None:
        for item in body.items:
            self._item(item)

    def _support(self, name: str, *operands: ir.Value) -> ir.Value:
        result = llvm.word() if name in (heap.ALLOCATE, heap.IS_UNIQUE) else None
        self._may_have_stopped |= name == heap.ALLOCATE
        return llvm.call(name, result, self._control, *operands)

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
                write_scalar(llvm.offset(self._arguments, n * c.ARGUMENT_BYTES), value)
        launcher = f"torchlin_launch_{sum(1 << n for n in words):x}"
        self._launchers[launcher] = list(words)
        name = self._kernel_of(step)
        kernel = self.index.once(name, lambda: llvm.address_of(name))
        head = self._control, kernel, self._arguments, self.index(step.tasks)
        with self._timing(step):
            llvm.call(launcher, None, *head, *words.values())
        self._may_have_stopped = True

    @contextmanager
    def _timing(self, step: Step) -> Iterator[None]:
        if self._function.clock is None or step not in self._numbers:
            yield
            return
        started = threads.read_clock()
        yield
        amounts = [(threads.read_clock() - started).value, self.index(step.flops)]
        clock = self.memory(self._function.clock)
        for n, amount in enumerate(amounts, 2 * self._numbers[step]):
            clock.write(n, emit.value("arith.addi", amount.type, clock.read(n), amount))

    @_item.register
    def _hold(self, item: Hold) -> None:
        if item.action == "allocate":
            self._values[item.buffer] = self._support(heap.ALLOCATE, self.index(item.buffer.bytes))
        else:
            name = heap.RETAIN if item.action == "retain" else heap.RELEASE
            self._support(name, self._value(item.buffer))

    @_item.register
    def _overwrite(self, item: Overwrite) -> None:
        same, other, after = self._new_block(), self._new_block(), self._new_block([item.new])
        is_unique = Scalar(self._support(heap.IS_UNIQUE, self._value(item.old)), I64)
        self._fork((is_unique != 0).value, same, other)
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
        self._values[item.new] = self._value(item.old)

    @_item.register
    def _compute(self, item: Compute) -> None:
        if any(isinstance(x, Load) for x in item.code.captured.values()):
            self._settle()
        self._values.update(zip(item.results, emit_code(self, item.code), strict=True))

    @_item.register
    def _put(self, item: Put) -> None:
        self._settle()
        self.memory(item.buffer).write(item.address, self._value(item.value))

    @_item.register
    def _check(self, item: Check) -> None:
        self._settle()
        holds, fails = self._new_block(), self._new_block()
        self._fork(self._condition(item.condition), holds, fails)
        with self._arm(fails):
            write_scalar(self._field(c.STATUS), self.index(self._statuses[item.message]))
            self._jump(self._exit)
        self._enter(holds)

    @_item.register
    def _branch(self, item: Branch) -> None:
        self._settle()
        blocks, after = [self._new_block(), self._new_block()], self._new_block(item.results)
        self._fork(self._condition(item.condition), *blocks)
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
            self._may_have_stopped = True
            self._settle()
            self._body(item.test)
            self._settle()
            condition, *passed = item.test.results
            self._fork(self._condition(condition), again, leave)
            for block, target in (again, body), (leave, after):
                with self._arm(block):
                    self._jump(target, passed)
        with self._arm(body, item.body.parameters):
            self._body(item.body)
            self._jump(test, item.body.results)
        self._enter(after, item.results)
        self._may_have_stopped = False
