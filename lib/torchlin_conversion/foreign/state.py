"""Mutable globals that are tensors of one element, such as torch-mlir's seed, as scalars."""

from __future__ import annotations

from collections.abc import Sequence

from torch_mlir import ir

from torchlin_ir import emit

_ACCESSES = ("ml_program.global_load", "ml_program.global_store")


def _as_scalar(op: ir.Operation) -> bool:
    """Changes the type of a global that is one element, and tells whether it is."""
    kind = op.attributes["type"].value
    if "is_mutable" not in op.attributes or "value" not in op.attributes:
        return False
    if not isinstance(kind, ir.RankedTensorType) or not set(kind.shape) <= {1}:
        return False
    if not isinstance(op.attributes["value"], ir.DenseElementsAttr):
        return False
    op.attributes["value"] = op.attributes["value"].get_splat_value()
    op.attributes["type"] = ir.TypeAttr.get(kind.element_type)
    return True


def _access_scalar(op: ir.Operation) -> None:
    name = {"global": op.attributes["global"]}
    if len(op.results):
        element = emit.value(op.name, op.result.type.element_type, **name)
        op.result.replace_all_uses_with(emit.value("tensor.from_elements", op.result.type, element))
    else:
        (tensor,) = op.operands
        zeros = [emit.index(0)] * tensor.type.rank
        element = emit.value("tensor.extract", tensor.type.element_type, tensor, *zeros)
        emit.op(op.name, [element], **name)


def scalarize_globals(ops: Sequence[ir.Operation]) -> bool:
    """Rewrites those among ``ops``, and tells whether there was one."""
    declared = (op for op in ops if op.name == "ml_program.global")
    names = {op.attributes["sym_name"].value for op in declared if _as_scalar(op)}
    for op in [op for op in ops if names and op.name in _ACCESSES]:
        if op.attributes["global"].value in names:
            with ir.InsertionPoint(op), op.location:
                _access_scalar(op)
            op.erase()
    return bool(names)
