"""Recovers symbolic sizes from the IR, so that kernels can be laid out for dynamic shapes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import Dim, Size, bounds, maximum, minimum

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


def producer(value: ir.Value) -> ir.Operation | None:
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


class Sizes:
    """The sizes in one block. A new symbol is emitted at the current insertion point."""

    def __init__(self) -> None:
        self._indices: dict[ir.Value, Size] = {}
        self._shapes: dict[ir.Value, tuple[Size, ...]] = {}

    def index(self, value: ir.Value) -> Size:
        if value not in self._indices:
            self._indices[value] = self._read_index(value)
        return self._indices[value]

    def remember(self, value: ir.Value, size: Size) -> ir.Value:
        """Records that ``value``, which was emitted for ``size``, is that size."""
        self._indices[value] = size
        return value

    def _read_index(self, value: ir.Value) -> Size:
        op = producer(value)
        if op is not None and op.name == "arith.constant":
            return int(op.attributes["value"].value)
        if op is not None and op.name in _ARITHMETIC:
            return _ARITHMETIC[op.name](*map(self.index, op.operands))
        if op is not None and op.name in _DIVISIONS:
            a, b = map(self.index, op.operands)
            if bounds(b)[0] > 0 and (op.name == "arith.floordivsi" or bounds(a)[0] >= 0):
                return _DIVISIONS[op.name](a, b)
        if op is not None and op.name == "tensor.dim":
            axis = self.index(op.operands[1])
            if isinstance(axis, int):
                return self.shape(op.operands[0])[axis]
        return Dim.of(value, -math.inf, math.inf)

    def mixed(self, static: Iterable[int], dynamic: Iterable[ir.Value]) -> list[Size]:
        """Joins a static attribute or shape with the operands that fill its gaps."""
        operands = iter(dynamic)
        return [self.index(next(operands)) if n == emit.DYNAMIC else n for n in static]

    def shape(self, tensor: ir.Value) -> tuple[Size, ...]:
        if tensor not in self._shapes:
            self.define(tensor, self._read_shape(tensor))
        return self._shapes[tensor]

    def define(self, tensor: ir.Value, shape: Iterable[Size]) -> tuple[Size, ...]:
        """Records the shape of ``tensor``, unless it has one. Its type's static sizes win."""
        pairs = zip(tensor.type.shape, shape, strict=True)
        known = tuple(size if static == emit.DYNAMIC else static for static, size in pairs)
        return self._shapes.setdefault(tensor, known)

    def _read_shape(self, tensor: ir.Value) -> Iterable[Size]:
        op, static = producer(tensor), tensor.type.shape
        if emit.DYNAMIC in static and op is not None:
            if op.name == "tensor.empty":
                return self.mixed(static, op.operands)
            if op.name.startswith("linalg."):
                return self.shape(op.operands[tensor.result_number - len(op.results)])
        kind = ir.IndexType.get()
        return [
            Dim.of(emit.value("tensor.dim", kind, tensor, emit.index(axis)))
            if size == emit.DYNAMIC
            else size
            for axis, size in enumerate(static)
        ]
