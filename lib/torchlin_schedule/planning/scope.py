"""What each value of a block stands for while the block is planned."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch_mlir import ir

from torchlin_ir import constants, emit
from torchlin_ir.dtypes import stored_as
from torchlin_ir.size import MAX_SIZE, Dim, Size, product
from torchlin_schedule.graph.expression import Buffer, Load, Variable, constant, load
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Compute, Plan, Slot, Value
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.code import read_op
from torchlin_schedule.reading.values import (
    Unsupported,
    element_of,
    is_index,
    is_tensor,
    number_of,
    producer,
)

Meaning = Lazy | Size | Variable


@dataclass
class Surroundings:
    """What all blocks of a function share."""

    symbols: Mapping[str, ir.Operation]
    #: Plans a block in a scope, and gives the operands of its terminator.
    walk: Callable[[Scope, ir.Block], list[ir.Value]]
    #: Shared by the whole module, so that equal attributes are one buffer.
    constants: dict[ir.Attribute, Load]
    state: dict[str, Buffer] = field(default_factory=dict)
    #: The functions whose calls are being planned.
    calling: list[str] = field(default_factory=list)
    #: The assertions that were planned where the arguments were received.
    checked: set[ir.Operation] = field(default_factory=set)
    #: While the body of a composite is planned, which several ops may share: the call's place.
    place: str = ""
    #: Is offered each op first, with its form in vectors, and tells whether it has planned it.
    intercept: Callable[[Scope, ir.Operation, Any], bool] | None = None


def uniform(element: str, shape: Shape, number: complex = 0) -> Load:
    """Makes a constant tensor whose elements are all ``number``."""
    one = constant(np.array(number, stored_as(element).numpy))
    return one.through(View.strided(shape, [0] * len(shape)))


class Scope:
    def __init__(self, plan: Plan, shared: Surroundings, outer: Scope | None = None) -> None:
        self.plan = plan
        self.shared = shared
        self._outer = outer
        self._meanings: dict[ir.Value, Meaning] = {}

    def inner(self) -> Scope:
        """Makes the scope of a block inside.

        The tensors that it takes from outside must have been stored.
        """
        return Scope(self.plan.inner(), self.shared, self)

    def __setitem__(self, value: ir.Value, meaning: Meaning) -> None:
        self._meanings[value] = meaning

    def __getitem__(self, value: ir.Value) -> Meaning:
        if value not in self._meanings:
            op = producer(value)
            if op is not None and op.name in ("arith.constant", "complex.constant"):
                self._define_constant(op)
            else:
                assert self._outer is not None
                found = self._outer[value]
                self[value] = Lazy(found.shape, found.expr) if isinstance(found, Lazy) else found
        return self._meanings[value]

    def _define_constant(self, op: ir.Operation) -> None:
        if is_tensor(op.result):
            self[op.result] = self.elements(op.attributes["value"], op.result)
        elif is_index(op.result):
            self[op.result] = int(number_of(op.result) or 0)
        else:
            self.compute(op)

    def elements(self, attribute: ir.Attribute, value: ir.Value) -> Lazy:
        is_plain = attribute in self.shared.constants or constants.is_elements(attribute)
        if not is_plain or str(value.type.element_type) == "index":
            if not isinstance(attribute, ir.DenseIntElementsAttr):
                raise Unsupported("a constant whose elements are not in the module")
            array = np.array(list(attribute), np.int64).reshape(value.type.shape)
            return Lazy(array.shape, constant(array))
        if attribute not in self.shared.constants:
            array = constants.to_array(attribute, stored_as(element_of(value)))
            self.shared.constants[attribute] = (
                constant(array)
                if constants.is_splat(array)
                else load(Buffer.constant(array), View.dense(array.shape))
            )
        return Lazy(tuple(value.type.shape), self.shared.constants[attribute])

    def compute(self, op: ir.Operation) -> None:
        """Plans a scalar op."""
        code = read_op(op, self.captured)
        self.plan.add(Compute(code, [self._new_variable(result) for result in op.results]))

    def _new_variable(self, value: ir.Value) -> Variable:
        variable = Variable("index" if is_index(value) else element_of(value))
        self[value] = Dim.of(variable, -math.inf, math.inf) if is_index(value) else variable
        return variable

    # The meaning of a value, by its type

    def tensor(self, value: ir.Value) -> Lazy:
        found = self[value]
        assert isinstance(found, Lazy)
        return found

    def scalar(self, value: ir.Value) -> Size | Variable:
        found = self[value]
        assert not isinstance(found, Lazy)
        return found

    def size(self, value: ir.Value) -> Size:
        found = self[value]
        assert isinstance(found, (int, Dim))
        return found

    def captured(self, value: ir.Value) -> Load | Size | Variable:
        """Gives ``value`` to scalar code: a tensor in memory, with one stride along each axis."""
        found = self[value]
        return found.strided(self.plan) if isinstance(found, Lazy) else found

    def mixed(self, static: Iterable[int], dynamic: Iterable[ir.Value]) -> list[Size]:
        """Joins a static attribute or shape with the operands that fill its gaps."""
        operands = iter(dynamic)
        return [self.size(next(operands)) if n == emit.DYNAMIC else n for n in static]

    # Values that cross from one block to another: a tensor as its dynamic sizes and a dense buffer

    def receive(self, values: Sequence[ir.Value]) -> list[Slot]:
        """Defines ``values`` as coming from another block, and gives the slots that take them."""
        slots: list[Slot] = []
        for value in values:
            if not is_tensor(value):
                slots.append(self._new_variable(value))
                continue
            sizes = [Variable("index") if n == emit.DYNAMIC else n for n in value.type.shape]
            shape = tuple(Dim.of(n, 0, MAX_SIZE) if isinstance(n, Variable) else n for n in sizes)
            buffer = Buffer(element_of(value), product(shape))
            self[value] = Lazy(shape, load(buffer, View.dense(shape)))
            slots += [*(n for n in sizes if isinstance(n, Variable)), buffer]
        return slots

    def send(self, values: Sequence[ir.Value]) -> list[Value]:
        """Prepares ``values`` to go to another block, in the order that ``receive`` expects."""
        sent: list[Value] = []
        for value in values:
            if not is_tensor(value):
                sent.append(self.scalar(value))
                continue
            x = self.tensor(value)
            pairs = zip(x.shape, value.type.shape, strict=True)
            sent += [size for size, static in pairs if static == emit.DYNAMIC]
            sent.append(x.stored_in_order(self.plan, range(len(x.shape))).buffer)
        return sent


def typed_shape(value: ir.Value, shape: Iterable[Size]) -> tuple[Size, ...]:
    """Gives ``shape``, except that the static sizes of the value's type win."""
    pairs = zip(value.type.shape, shape, strict=True)
    return tuple(size if static == emit.DYNAMIC else static for static, size in pairs)
