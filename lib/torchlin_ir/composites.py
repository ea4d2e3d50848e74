"""Composites: calls of private functions that say, by name and attributes, what they compute.

A consumer may inline such a call, or put its own code in its place.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from torch_mlir import ir

from torchlin_ir import emit

#: On a private function: the name of the op that it computes.
COMPOSITE = "torchlin.composite"
#: On a user's composite: it stays a call in the Linalg that we write. IREE heeds this spelling.
KEEP = "noinline"
OF_ANY_FUNCTION = ("sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs", KEEP)

Setting: TypeAlias = "bool | int | float | str | Sequence[Setting]"


def to_attribute(setting: Setting | ir.Attribute) -> ir.Attribute:
    if isinstance(setting, ir.Attribute):
        return setting
    if isinstance(setting, bool):
        return ir.BoolAttr.get(setting)
    if isinstance(setting, float):
        return ir.FloatAttr.get_f64(setting)
    if isinstance(setting, str):
        return ir.StringAttr.get(setting)
    if isinstance(setting, Sequence):
        return ir.ArrayAttr.get(list(map(to_attribute, setting)))
    return emit.integer(int(setting))


def _setting(attribute: ir.Attribute) -> Any:
    if isinstance(attribute, ir.ArrayAttr):
        return tuple(map(_setting, attribute))
    return getattr(attribute, "value", attribute)


def settings_of(function: ir.Operation) -> dict[str, Any]:
    """Reads a composite's attributes as Python values. A list becomes a tuple."""
    names = (x for x in function.attributes if x not in (COMPOSITE, *OF_ANY_FUNCTION))
    return {name: _setting(function.attributes[name]) for name in names}


def is_composite(op: ir.Operation) -> bool:
    return bool(op.name == "func.func" and COMPOSITE in op.attributes)


def enclosing_module(op: ir.Operation | None) -> ir.Operation | None:
    while op is not None and op.name != "builtin.module":
        op = op.parent
    return op


def composites_of(module: ir.Operation) -> dict[str, ir.Operation]:
    """Finds a module's composite functions that have a body, by their symbols."""
    ops = emit.operations(module.regions[0].blocks[0])
    found = (op for op in ops if is_composite(op) and len(op.regions[0].blocks) == 1)
    return {op.attributes["sym_name"].value: op for op in found}


def calls_in(root: ir.Operation, symbols: dict[str, ir.Operation]) -> list[ir.Operation]:
    """Lists the calls of ``symbols`` inside ``root``, in order."""
    ops = emit.walk(root) if symbols else []
    return [op for op in ops if op.name == "func.call" and op.attributes["callee"].value in symbols]


def inline_call(call: ir.Operation, function: ir.Operation) -> None:
    """Puts the body of ``function`` in the place of ``call``."""
    block = function.regions[0].blocks[0]
    *ops, terminator = emit.operations(block)
    copies = dict(zip(block.arguments, call.operands, strict=True))
    for op in ops:
        clone = op.clone(ir.InsertionPoint(call)).operation
        for inner in emit.walk(clone):
            inner.location = call.location
            for position, value in enumerate(list(inner.operands)):
                inner.operands[position] = copies.get(value, value)
        copies.update(zip(op.results, clone.results, strict=True))
    for result, returned in zip(call.results, terminator.operands, strict=True):
        result.replace_all_uses_with(copies[returned])
    call.erase()
