"""Emits an op that Linalg has no name for as a composite: a named call with a portable body."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from torch_mlir import ir

from torchlin_conversion.builders.control import draft
from torchlin_conversion.builders.extents import assume_room, limited_extents, require_room
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir import emit
from torchlin_ir.composites import COMPOSITE, Setting, enclosing_module, to_attribute
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import (
    MAX_SIZE,
    Atom,
    Dim,
    Size,
    bounds,
    leaves,
    maximum,
    minimum,
    product,
    terms,
    to_index,
)

Operand = Tensor | Scalar | Size

_OPS: dict[str, Callable[[Any, Any], Size]] = {
    "divui": operator.floordiv,
    "floordivsi": operator.floordiv,
    "remui": operator.mod,
    "minsi": minimum,
    "maxsi": maximum,
}


def _dim(tensor: ir.Value, axis: int) -> ir.Value:
    return emit.value("tensor.dim", ir.IndexType.get(), tensor, emit.index(axis))


def _value(x: Operand) -> ir.Value:
    return x.value if isinstance(x, (Tensor, Scalar)) else to_index(x)


class _Body:
    """The block of a composite, and how the values inside it relate to the caller's."""

    def __init__(self, block: ir.Block, passed: list[ir.Value]) -> None:
        self.block = block
        self.passed = passed
        #: What stands inside for a value of the caller, and for one of its sizes.
        self._values: dict[ir.Value, ir.Value] = {}
        self._sizes: dict[Size, Size] = {}

    def _size(self, size: Size, read: Callable[[], ir.Value]) -> Size:
        """A size that is one symbol stays that, so that the body may also close over it."""
        if isinstance(size, Dim) and size not in self._sizes:
            if size.atom is not None and size.atom.kind == "value":
                self._values[size.atom.args[0]] = read()
                self._sizes[size] = size
            else:
                self._sizes[size] = Dim.of(read(), *bounds(size))
        return self._sizes.get(size, size)

    def receive(self, x: Operand, argument: ir.Value) -> Operand:
        if isinstance(x, Scalar):
            return Scalar(argument, x.dtype)
        if not isinstance(x, Tensor):
            return self._size(x, lambda: argument)
        shape = [
            self._size(size, lambda axis=axis: _dim(argument, axis))  # type: ignore[misc]
            for axis, size in enumerate(x.shape)
        ]
        assume_room(shape)
        return Tensor(argument, shape, x.dtype)

    def isolate(self) -> set[ir.Value]:
        """Makes further arguments of what the body has closed over. Gives the values inside."""
        ops = [inner for op in emit.operations(self.block) for inner in emit.walk(op)]
        blocks = [self.block, *(b for op in ops for region in op.regions for b in region.blocks)]
        own = {x for op in ops for x in op.results} | {x for b in blocks for x in b.arguments}
        for op in ops:
            for position, value in enumerate(list(op.operands)):
                if value not in own:
                    if value not in self._values:
                        self._values[value] = self.block.add_argument(value.type, value.location)
                        self.passed.append(value)
                    op.operands[position] = self._values[value]
        return own

    def results(self, inner: Sequence[Any], call: ir.Operation, own: set[ir.Value]) -> list[Any]:
        """Gives the results of ``call`` the sizes of ``inner``, in the caller's terms."""
        outer = {new.atom: old for old, new in self._sizes.items() if isinstance(new, Dim)}
        found: dict[Size, Size] = {}

        def of_atom(atom: Atom) -> Size:
            if atom.kind == "value":
                return outer.get(atom, Dim({(atom,): 1}))
            return _OPS[atom.kind](*map(translated, atom.args))

        def translated(size: Size) -> Size:
            return sum(n * product(map(of_atom, atoms)) for atoms, n in terms(size).items())

        def of_axis(size: Size, result: ir.Value, axis: int) -> Size:
            if all(atom in outer or atom.args[0] not in own for atom in leaves(size)):
                return translated(size)
            if size not in found:  # It depends on the data.
                low, high = bounds(size)
                found[size] = Dim.of(_dim(result, axis), max(low, 0), min(high, MAX_SIZE))
            return found[size]

        results: list[Tensor | Scalar] = []
        for x, result in zip(inner, call.results, strict=True):
            if not isinstance(x, Tensor):
                results.append(Scalar(result, x.dtype))
                continue
            shape = [of_axis(size, result, axis) for axis, size in enumerate(x.shape)]
            require_room(shape)
            kind = Tensor(None, shape, x.dtype).type
            value = result if result.type == kind else emit.value("tensor.cast", kind, result)
            results.append(Tensor(value, shape, x.dtype))
        return results


def composite(
    name: str,
    body: Callable[..., Sequence[Tensor | Scalar]],
    /,
    *operands: Operand,
    **settings: Setting | None,
) -> list[Any]:
    """Gives ``body(*operands)``, as a call of a function with this name and these attributes.

    A back end may replace the call, with the checks inside it. So check the operands before the
    call, and have the body return a flag for what only it can find. The name, the attributes and
    the MLIR types must say all that the body does: those types do not tell a signed integer from
    an unsigned one. An attribute that is None is left out.

    The body knows no operand's elements. A size becomes an ``index``, and stays an ``int`` inside
    if it is one. Run-time values that the body closes over become further operands.
    """
    module = enclosing_module(ir.InsertionPoint.current.block.owner.operation)
    if module is None:
        return list(body(*operands))
    passed = list(map(_value, operands))
    with draft(*(x.type for x in passed)) as block:
        inside = _Body(block, passed)
        with ir.InsertionPoint(block), limited_extents(block):
            results = list(body(*map(inside.receive, operands, list(block.arguments))))
            returned = [x.value for x in results]
            emit.op("func.return", returned)
        own = inside.isolate()
        kind = ir.FunctionType.get([x.type for x in passed], [x.type for x in returned])
        attributes = {key: to_attribute(x) for key, x in settings.items() if x is not None}
        attributes[COMPOSITE] = attributes["sym_name"] = ir.StringAttr.get(name)
        attributes["sym_visibility"] = ir.StringAttr.get("private")
        attributes["function_type"] = ir.TypeAttr.get(kind)
        symbols = ir.SymbolTable(module)
        with ir.InsertionPoint(module.regions[0].blocks[0]):
            function = emit.op("func.func", (), (), 1, **attributes)
        block.append_to(function.regions[0])
    callee = ir.FlatSymbolRefAttr.get(symbols.insert(function).value)
    return inside.results(results, emit.op("func.call", passed, kind.results, callee=callee), own)
