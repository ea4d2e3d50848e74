"""Keeps chosen ops out of the conversion, as calls of functions that the user supplies."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from torch_mlir import ir

from torchlin.errors import ModelError, UsageError
from torchlin_conversion.kept_calls import OP, OPERANDS, OPSET, WITH_BODY
from torchlin_conversion.names import attributes_of, is_known, no_such_op, op_name, opset_of
from torchlin_ir import emit
from torchlin_ir.composites import enclosing_module
from torchlin_ir.extensions import events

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


def _check_names(names: Collection[str], ops: Sequence[ir.Operation]) -> None:
    """A custom op is known only by being there."""
    for name in sorted(set(names) - set(map(op_name, ops))):
        if not is_known(name, ops[0].context):
            raise UsageError(f"torchlin-keep-as-calls: {no_such_op(name)}")


def keep_as_calls(root: ir.Operation, names: Collection[str], bodies: bool = False) -> None:
    """Replaces each op in ``names`` with a call. Ops that are alike share one declaration.

    With ``bodies``, the conversion makes each function a composite.
    """
    ops = emit.walk(root)
    _check_names(names, ops)
    declared: dict[tuple[object, ...], ir.Attribute] = {}
    for op in ops:
        if not op.name.startswith("torch.") or (name := op_name(op)) not in names:
            continue
        if len(op.regions):
            raise ModelError(f"{name} has a body, and so cannot become a call")
        module, results = enclosing_module(op), [result.type for result in op.results]
        assert module is not None
        passed: list[ir.Value] = []
        with op.location:
            notes = {f"onnx.{key}": value for key, value in attributes_of(op).items()}
            notes[OP] = ir.StringAttr.get(name)
            notes[OPERANDS] = ir.ArrayAttr.get([_flatten(x, passed) for x in op.operands])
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
            if (opset := opset_of(op)) is not None:
                call.attributes[OPSET] = emit.integer(opset)
            if bodies:
                call.attributes[WITH_BODY] = ir.UnitAttr.get()
        events[f"{name}: becomes a call"] += 1
        for old, new in zip(op.results, call.results, strict=True):
            old.replace_all_uses_with(new)
        op.erase()
