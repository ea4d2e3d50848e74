"""Keeps chosen ops out of the conversion, as calls of functions that the user supplies."""

from __future__ import annotations

import re
from collections.abc import Collection

from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin_conversion.driver import op_name
from torchlin_ir import emit

_SETTINGS = ("torch.constant.none", "torch.constant.str", "torch.constant.device")


def _flatten(value: ir.Value, passed: list[ir.Value]) -> ir.Attribute:
    """Adds what a call can carry of ``value`` to ``passed``, and says how to read that."""
    maker = value.owner.operation if isinstance(value, ir.OpResult) else None
    if maker is not None and maker.name in _SETTINGS:
        return maker.attributes["value"] if "value" in maker.attributes else ir.UnitAttr.get()
    if maker is not None and maker.name == "torch.prim.ListConstruct":
        return ir.ArrayAttr.get([_flatten(item, passed) for item in maker.operands])
    passed.append(value)
    return emit.integer(len(passed) - 1)


def _module_of(op: ir.Operation) -> ir.Operation:
    while op.name != "builtin.module":
        op = op.parent
    return op


def keep_as_calls(root: ir.Operation, names: Collection[str]) -> None:
    """Replaces each op in ``names`` with a call. Ops that are alike share one declaration."""
    declared: dict[tuple[object, ...], ir.Attribute] = {}
    for op in emit.walk(root):
        if not op.name.startswith("torch.") or (name := op_name(op)) not in names:
            continue
        if len(op.regions):
            raise ModelError(f"{name} has a body, and so cannot become a call")
        module, results = _module_of(op), [result.type for result in op.results]
        passed: list[ir.Value] = []
        with op.location:
            notes = {key: op.attributes[key] for key in op.attributes if "torch.onnx." in key}
            notes = {key.replace("torch.onnx.", "onnx."): value for key, value in notes.items()}
            notes["torchlin.op"] = ir.StringAttr.get(name)
            notes["torchlin.operands"] = ir.ArrayAttr.get(
                [_flatten(x, passed) for x in op.operands]
            )
            notes["function_type"] = ir.TypeAttr.get(
                ir.FunctionType.get([x.type for x in passed], results)
            )
            key = (module, ir.DictAttr.get(notes))
            if key not in declared:
                notes["sym_name"] = ir.StringAttr.get(re.sub(r"\W", "_", name))
                notes["sym_visibility"] = ir.StringAttr.get("private")
                symbols = ir.SymbolTable(module)
                with ir.InsertionPoint(module.regions[0].blocks[0]):
                    function = emit.op("func.func", (), (), 1, **notes)
                declared[key] = ir.FlatSymbolRefAttr.get(symbols.insert(function).value)
            with ir.InsertionPoint(op):
                call = emit.op("func.call", passed, results, callee=declared[key])
        for old, new in zip(op.results, call.results, strict=True):
            old.replace_all_uses_with(new)
        op.erase()
