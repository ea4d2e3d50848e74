"""The plan of a function: its kernels, and all that happens between them. It holds no IR."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.size import Atom, Dim, Size, minimum, product
from torchlin_schedule.graph.code import Code
from torchlin_schedule.graph.expression import Buffer, Expr, Load, Variable
from torchlin_schedule.graph.kernel import Kernel, Store
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.template import Template
from torchlin_schedule.machine import Machine
from torchlin_schedule.options import ScheduleOptions

#: What an item defines, and what it uses. As a condition, a size holds if it is above 0.
Slot: TypeAlias = Buffer | Variable
Value: TypeAlias = Buffer | Variable | Size

_place = ContextVar("place", default="unknown place")
here = _place.get


@contextmanager
def at(place: str) -> Iterator[None]:
    """Assigns all that is planned inside to ``place`` in the user's model."""
    token = _place.set(place)
    try:
        yield
    finally:
        _place.reset(token)


def slots_in(*values: Value | Atom) -> Iterator[Slot]:
    """Yields the buffers and variables that ``values`` are, or are computed from."""
    pending = list(values)
    seen = set()
    while pending:
        value = pending.pop()
        if isinstance(value, (Buffer, Variable)):
            yield value
        elif isinstance(value, Dim):
            pending += [atom for monomial in value.terms for atom in monomial]
        elif isinstance(value, Atom) and value not in seen:
            seen.add(value)
            pending += value.args


class Item:
    """One thing that a function does."""

    def uses(self) -> Sequence[Value | Atom]:
        """Lists what it reads. Its bodies do not count."""
        return ()

    def defines(self) -> Sequence[Slot]:
        return ()

    def bodies(self) -> Sequence[Body]:
        return ()


@dataclass(eq=False)
class Step(Item):
    """One run of a kernel, as ``tasks`` tasks. Several steps may write parts of one buffer."""

    kind: str
    kernel: Kernel
    writes: list[Load]
    tasks: Size
    #: For people: what was chosen, such as the tile; and the ops that were fused in.
    choices: Sequence[str] = ()
    fused: Sequence[Expr] = ()
    #: The arithmetic that the model asks for, whether or not the kernel needs all of it.
    flops: Size = 0
    place: str = field(default_factory=here)

    @functools.cached_property
    def template(self) -> Template:
        return Template((self.kernel, self.tasks))

    @functools.cached_property
    def launched_tasks(self) -> Size:
        """Counts the tasks that run: none for an empty result, however long its other axes."""
        return self.tasks * minimum(sum(product(x.view.shape) for x in self.writes), 1)

    @property
    def reads(self) -> list[Buffer]:
        written = self.defines()
        return [x for x in self.template.arguments if isinstance(x, Buffer) and x not in written]

    def uses(self) -> Sequence[Value | Atom]:
        sizes = (x.buffer.size for x in self.writes)
        return [*self.template.arguments, self.launched_tasks, self.flops, *sizes]

    def defines(self) -> Sequence[Slot]:
        return [x.buffer for x in self.writes]


@dataclass(eq=False)
class Overwrite(Item):
    """Starts ``new`` as ``old``: in its memory if nothing else holds that, else by ``copy``."""

    old: Buffer
    new: Buffer
    copy: Step

    def uses(self) -> Sequence[Value | Atom]:
        return self.copy.uses()

    def defines(self) -> Sequence[Slot]:
        return [self.new]


@dataclass(eq=False)
class Alias(Item):
    """Makes ``new`` stand for ``old`` from here on: memory that the caller has given up."""

    old: Buffer
    new: Buffer

    def uses(self) -> Sequence[Value | Atom]:
        return [self.old]

    def defines(self) -> Sequence[Slot]:
        return [self.new]


@dataclass(eq=False)
class Compute(Item):
    """Runs scalar code between kernels."""

    code: Code
    results: list[Variable]

    @functools.cached_property
    def _template(self) -> Template:
        return Template(self.code.captured)

    def uses(self) -> Sequence[Value | Atom]:
        return self._template.arguments

    def defines(self) -> Sequence[Slot]:
        return self.results


@dataclass(eq=False)
class Put(Item):
    """Writes one element."""

    buffer: Buffer
    address: Size
    value: Variable | Size

    def uses(self) -> Sequence[Value | Atom]:
        return [self.buffer, self.buffer.size, self.address, self.value]

    def defines(self) -> Sequence[Slot]:
        return [self.buffer]


@dataclass(eq=False)
class Check(Item):
    """Fails the call with ``message`` unless ``condition`` holds."""

    condition: Variable | Size
    message: str
    #: For the error: the condition as text, such as ``{0} == 512``, and the numbers that fill it.
    formula: str = ""
    numbers: Sequence[Variable | Size] = ()
    place: str = field(default_factory=here)

    def uses(self) -> Sequence[Value | Atom]:
        return [self.condition, *self.numbers]


@dataclass(eq=False)
class Body:
    parameters: list[Slot]
    items: list[Item]
    results: list[Value]

    def walk(self) -> Iterator[Item]:
        """Yields all items, each before those inside it."""
        for item in self.items:
            yield item
            for body in item.bodies():
                yield from body.walk()

    def nested(self) -> list[Body]:
        """Lists this body, and all inside it."""
        return [self, *(body for item in self.walk() for body in item.bodies())]


@dataclass(eq=False)
class Branch(Item):
    condition: Variable | Size
    then: Body
    otherwise: Body
    results: list[Slot]
    place: str = field(default_factory=here)

    def uses(self) -> Sequence[Value | Atom]:
        return [self.condition]

    def defines(self) -> Sequence[Slot]:
        return self.results

    def bodies(self) -> Sequence[Body]:
        return [self.then, self.otherwise]


@dataclass(eq=False)
class Loop(Item):
    """Repeats ``body`` while ``test`` holds.

    ``test`` takes ``initial``, or the results of ``body``. Its first result is a condition. While
    that holds its other results go to ``body``, and then they become ``results``.
    """

    initial: list[Value]
    test: Body
    body: Body
    results: list[Slot]
    place: str = field(default_factory=here)

    def uses(self) -> Sequence[Value | Atom]:
        return self.initial

    def defines(self) -> Sequence[Slot]:
        return self.results

    def bodies(self) -> Sequence[Body]:
        return [self.test, self.body]


@dataclass(eq=False)
class Declined(Item):
    """Why a faster kernel was not chosen. It does nothing."""

    kind: str
    reason: str
    place: str = field(default_factory=here)


@dataclass(eq=False)
class Hold(Item):
    """Takes memory for ``buffer``, takes one more reference to it, or gives one up."""

    action: str
    buffer: Buffer


@dataclass(eq=False)
class Port:
    """An argument or a result. A scalar has no shape."""

    value: Value
    shape: tuple[Size, ...] | None = None
    #: For a result: whether its sizes follow from the inputs' sizes, so that it can be made ahead.
    is_early: bool = False


@dataclass(eq=False)
class Function:
    name: str
    body: Body
    inputs: list[Port]
    outputs: list[Port]
    #: For each scalar global that the function uses, a buffer of one element that stands for it.
    state: dict[str, Buffer]
    #: The most bytes that temporaries of static size take at one time, and if there are others.
    memory: int = 0
    has_dynamic_memory: bool = False
    #: If it is timed: a last result, with the clock's ticks and the flops of each of ``steps``.
    clock: Buffer | None = None
    #: The buffers that lie in the memory of an input. A result that does has that input's value.
    aliases: list[Buffer] = field(default_factory=list)

    @property
    def steps(self) -> list[Step]:
        return [item for item in self.body.walk() if isinstance(item, Step)]

    @property
    def outside(self) -> list[Buffer]:
        """Lists the buffers whose memory comes from the caller."""
        ports = [*self.inputs, *(port for port in self.outputs if port.is_early)]
        return list(dict.fromkeys(x.value for x in ports if isinstance(x.value, Buffer)))


@dataclass(eq=False)
class PackFunction(Function):
    """Runs at load. Its inputs are an archive's weights, and it writes the deferred constants."""

    #: Where each lies, from the end of the module's own constants, and the bytes of them all.
    places: dict[Buffer, int] = field(default_factory=dict)
    size: int = 0


def called(functions: Sequence[Function]) -> list[Function]:
    """Lists the functions that are the user's."""
    return [x for x in functions if not isinstance(x, PackFunction)]


def _constant_bytes(value: object) -> int:
    return value.array.nbytes if isinstance(value, Buffer) and value.array is not None else 0


def constants_of(functions: Sequence[Function]) -> list[Buffer]:
    """Lists the constants in the order of their use, so a prefetch past one starts on the next.

    A step's small constants come first, since it does not fetch those ahead itself.
    """
    used: list[object] = []
    for function in functions:
        used += [
            x for item in function.body.walk() for x in sorted(item.uses(), key=_constant_bytes)
        ]
        used += [x for body in function.body.nested() for x in body.results]
    return list(dict.fromkeys(x for x in used if isinstance(x, Buffer) and x.array is not None))


@dataclass(frozen=True)
class Weights:
    """Where each constant lies in the one block of them all. Equal ones share a place.

    The module holds ``size`` bytes. Those that a ``PackFunction`` writes come after them.
    """

    offsets: dict[Buffer, int]
    size: int

    def pieces(self) -> Iterator[Array]:
        """Yields the bytes of the block.

        Each array is given up in turn, so that none is held twice.
        """
        end = 0
        for buffer, offset in self.offsets.items():
            if offset >= self.size:
                continue
            assert buffer.array is not None
            data = buffer.array.view(np.uint8)
            buffer.array = buffer.array[:0].copy()
            if offset >= end:
                yield from (np.zeros(offset - end, np.uint8), data)
                end = offset + data.size
        yield np.zeros(self.size - end, np.uint8)


class Plan:
    """The items of one block, while they are being chosen."""

    def __init__(self, machine: Machine, options: ScheduleOptions) -> None:
        self.machine = machine
        self.options = options
        self.items: list[Item] = []
        #: Copies in another layout, by source buffer, view and layout.
        self.copies: dict[tuple[Buffer, View, View], Load] = {}
        #: Where each expression that waited for a job has been stored.
        self.stored: dict[Expr, Expr] = {}
        #: For each node of a reduction by rows: what lets its step store that node too.
        self.statistics: dict[Expr, Callable[[Store], None]] = {}

    def add(self, item: Item) -> None:
        self.items.append(item)

    def decline(self, kind: str, reason: str) -> Any:
        """Notes the reason, and gives None."""
        self.add(Declined(kind, reason))

    def inner(self) -> Plan:
        """Makes the plan of a block inside this one."""
        plan = Plan(self.machine, self.options)
        plan.copies = dict(self.copies)
        return plan
