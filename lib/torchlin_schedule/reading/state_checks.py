"""Names and moves the checks that concern a function's state."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.composites import calls_in, composites_of, enclosing_module
from torchlin_ir.locations import place
from torchlin_schedule.reading.values import producer

_WITH_EFFECTS = ("cf.assert", "func.call", "ml_program.global_load", "ml_program.global_store")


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
