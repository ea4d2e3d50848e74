"""Reads single values of the IR: their types, and the constants and sizes that they are."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import Size, bounds, maximum, minimum
from torchlin_schedule.graph.elements import BYTES, COMPLEX
from torchlin_schedule.graph.plan import here

_ARITHMETIC: dict[str, Callable[[Size, Size], Size]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.minsi": minimum,
    "arith.maxsi": maximum,
}
_DIVISIONS: dict[str, Callable[[Size, Size], Size]] = {
    "arith.divui": operator.floordiv,
    "arith.floordivsi": operator.floordiv,
    "arith.remui": operator.mod,
}
SIZE_OPS = {*_ARITHMETIC, *_DIVISIONS}

#: The ops that give a constant tensor: from the module, or from an archive.
CONSTANT_TENSORS = ("arith.constant", "ml_program.global_load_const")


class Unsupported(Exception):
    """Says what could not be read."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        #: Where in the model, if an op was being planned.
        self.place = here()


def producer(value: ir.Value) -> ir.Operation | None:
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


def is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def is_index(value: ir.Value) -> bool:
    return isinstance(value.type, ir.IndexType)


def element_of(value: ir.Value) -> str:
    """Gives the type of a scalar, or of a tensor's elements. An index is an i64, a ui8 an i8."""
    kind = value.type
    if isinstance(kind, ir.RankedTensorType) and kind.encoding is None:
        kind = kind.element_type
    element = "i64" if isinstance(kind, ir.IndexType) else emit.name_of(kind)
    if isinstance(kind, ir.IntegerType) and not kind.is_signless:
        element = element[1:]
    if element not in BYTES:
        raise Unsupported(f"the type {value.type}")
    return element


def number_of(value: ir.Value) -> float | None:
    """Gives the value of a scalar constant that is real, or a complex 0."""
    op = producer(value)
    if op is not None and op.name == "complex.create":
        return 0 if all(repr(number_of(part)) == "0.0" for part in op.operands) else None
    if op is None or op.name != "arith.constant" or is_tensor(value):
        return None
    return None if element_of(value) in COMPLEX else op.attributes["value"].value


def size_arithmetic(name: str, operands: Sequence[Size]) -> Size | None:
    """Computes the result of one of ``SIZE_OPS``, if a size can express it."""
    a, b = operands
    if name in _ARITHMETIC:
        return _ARITHMETIC[name](a, b)
    if bounds(b)[0] > 0 and (name == "arith.floordivsi" or bounds(a)[0] >= 0):
        return _DIVISIONS[name](a, b)
    return None
