"""Reads the assertions that say which sizes of a function's arguments are equal."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import TypeAlias

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_schedule.reading.values import number_of, producer

#: The numbers of an argument and of its axis.
Axis: TypeAlias = tuple[int, int]
_Term: TypeAlias = int | Axis
_EQUAL = 0  # A predicate of arith.cmpi.
#: The ops of a function's prologue, which looks at the sizes of its arguments and its state.
_PROLOGUE = ("arith.", "cf.assert", "tensor.dim", "tensor.extract")


def _size_of_slice(tensor: ir.Value, axis: int) -> ir.Value | None:
    """Finds the operand that gives a slice a dynamic size. A state that grows is read as one."""
    op = emit.made_by(tensor, "tensor.extract_slice")
    if op is None or op.operands[0].type.rank != tensor.type.rank:
        return None
    offsets, sizes = (list(op.attributes[f"static_{x}"]) for x in ("offsets", "sizes"))
    earlier = [*offsets, *sizes[:axis]].count(emit.DYNAMIC)
    return op.operands[1 + earlier] if sizes[axis] == emit.DYNAMIC else None


def _term(value: ir.Value) -> _Term | None:
    while (op := producer(value)) is not None and op.name == "arith.index_cast":
        value = op.operands[0]
    if (number := number_of(value)) is not None:
        return int(number)
    if op is None or op.name != "tensor.dim" or (axis := number_of(op.operands[1])) is None:
        return None
    tensor = op.operands[0]
    if isinstance(tensor.owner, ir.Block):
        return ir.BlockArgument(tensor).arg_number, int(axis)
    size = _size_of_slice(tensor, int(axis))
    return None if size is None else _term(size)


def _parts(condition: ir.Value, joint: str) -> list[ir.Value]:
    op = emit.made_by(condition, joint)
    return [condition] if op is None else [x for part in op.operands for x in _parts(part, joint)]


def _equality(condition: ir.Value) -> tuple[_Term, _Term] | None:
    op = emit.made_by(condition, "arith.cmpi")
    if op is None or op.attributes["predicate"].value != _EQUAL:
        return None
    a, b = map(_term, op.operands)
    return None if a is None or b is None else (a, b)


def _equalities(condition: ir.Value) -> Iterator[tuple[_Term, _Term]]:
    """Finds the sizes that must be equal, or equal unless one is 1 and broadcasts."""
    for part in _parts(condition, "arith.andi"):
        choices = [_equality(x) for x in _parts(part, "arith.ori")]
        if len(choices) > 1:
            choices = [pair for pair in choices if pair is None or 1 not in pair]
        if len(choices) == 1 and choices[0] is not None:
            yield choices[0]


def required_sizes(
    function: ir.Operation, known: Collection[int]
) -> dict[int, dict[int, int | list[int]]]:
    """Finds what every call requires of the arguments' dynamic sizes, by argument and axis.

    That is a number, or else one of the ``known`` arguments and its axis.
    """
    classes: dict[_Term, set[_Term]] = {}
    for op in emit.operations(function.regions[0].blocks[0]):
        for a, b in _equalities(op.operands[0]) if op.name == "cf.assert" else ():
            both = classes.get(a, {a}) | classes.get(b, {b})
            classes |= dict.fromkeys(both, both)
    required: dict[int, dict[int, int | list[int]]] = defaultdict(dict)
    for term, equal in classes.items():
        numbers = [x for x in equal if isinstance(x, int)]
        axes = sorted(list(x) for x in equal if isinstance(x, tuple) and x[0] in known)
        if isinstance(term, tuple) and (numbers or axes):
            required[term[0]][term[1]] = numbers[0] if numbers else axes[0]
    return required


def equal_axes(block: ir.Block) -> Iterator[tuple[ir.Operation, Axis, Axis]]:
    """Finds each assertion of a function's prologue that holds two axes to one size."""
    for op in itertools.takewhile(lambda op: op.name.startswith(_PROLOGUE), emit.operations(block)):
        match _equality(op.operands[0]) if op.name == "cf.assert" else None:
            case tuple() as first, tuple() as second:
                yield op, first, second
