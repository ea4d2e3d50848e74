"""Reads and moves the checks that concern a function's state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import TypeAlias

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.composites import calls_in, composites_of, enclosing_module
from torchlin_ir.locations import place
from torchlin_schedule.reading.values import number_of, producer

#: A constant, or the numbers of an argument and of its axis.
_Term: TypeAlias = int | tuple[int, int]
_EQUAL = 0  # A predicate of arith.cmpi.
_WITH_EFFECTS = ("cf.assert", "func.call", "ml_program.global_load", "ml_program.global_store")


def _term(value: ir.Value) -> _Term | None:
    while (op := producer(value)) is not None and op.name == "arith.index_cast":
        value = op.operands[0]
    if (number := number_of(value)) is not None:
        return int(number)
    if op is None or op.name != "tensor.dim" or not isinstance(op.operands[0].owner, ir.Block):
        return None
    axis = number_of(op.operands[1])
    return None if axis is None else (ir.BlockArgument(op.operands[0]).arg_number, int(axis))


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


def name_states_in_checks(function: ir.Operation, writes: Mapping[ir.Operation, int]) -> None:
    """Names a state in each check that precedes a write to it, and comes from the same place.

    ``writes`` has the number of the argument for each op that writes one.
    """
    names: dict[str, str] = {}
    inputs = function.attributes.get("arg_attrs", ())
    for op in reversed(emit.walk(function)):
        notes = inputs[writes[op]] if op in writes and inputs else {}
        if "torchlin.name" in notes:
            names[place(op.location)] = notes["torchlin.name"].value_bytes.decode(errors="replace")
        elif op.name == "cf.assert" and (name := names.get(place(op.location))):
            message = op.attributes["msg"].value_bytes.decode(errors="replace")
            op.attributes["msg"] = ir.StringAttr.get(f"{message}, in a write to the state {name!r}")


def _has_effects(op: ir.Operation) -> bool:
    """A composite only computes its results."""
    found = [inner for inner in emit.walk(op) if inner.name in _WITH_EFFECTS]
    module = enclosing_module(op) if found else None
    return len(found) > (0 if module is None else len(calls_in(op, composites_of(module))))


def check_before(block: ir.Block, writes: Collection[ir.Operation]) -> None:
    """Moves checks ahead of all ``writes``, so that a call which fails one has changed nothing.

    They keep their order, since one may guard what the next computes. So this ends at the first
    check that depends on a write.
    """
    ops = emit.operations(block)
    start = next(n for n, op in enumerate(ops) if op in writes)
    later = {op: n for n, op in enumerate(ops) if n >= start}
    for check in ops[start:]:
        if check.name != "cf.assert":
            if any(inner.name == "cf.assert" for inner in emit.walk(check)):
                return
            continue
        needed = {check}
        pending = [check]
        while pending:
            for operand in (x for inner in emit.walk(pending.pop()) for x in inner.operands):
                op = producer(operand)
                if op in later and op not in needed:
                    if op in writes or _has_effects(op):
                        return
                    needed.add(op)
                    pending.append(op)
        for op in sorted(needed, key=later.__getitem__):
            op.move_before(ops[start])
            del later[op]
