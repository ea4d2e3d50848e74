"""Gives a tensor result to each loop or branch that works on tensors but would have none.

Several of IREE's passes skip the body of an op without one, and later passes then fail on what is
in it. A result whose elements nothing needs does not count, since IREE drops it.
"""

from __future__ import annotations

from collections import defaultdict

from torch_mlir import ir

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.tensor import Tensor, filled
from torchlin_conversion.iree_faults.opaque import Opaque
from torchlin_conversion.iree_faults.reading import (
    CONTROL,
    host_ops,
    is_tensor,
)
from torchlin_ir import emit
from torchlin_ir.dtypes import I32


def _receivers(op: ir.Operation) -> list[list[ir.Value]]:
    """The lists of values that the last operands of ``op`` become, if it only hands them over."""
    owner = op if op.name in CONTROL else op.parent
    if op.name not in ("scf.for", "scf.while", "scf.yield", "scf.condition"):
        return []
    arguments = [list(block.arguments) for region in owner.regions for block in region.blocks]
    if owner.name == "scf.while":
        return [arguments[1], list(owner.results)] if op.name == "scf.condition" else arguments[:1]
    return [list(owner.results), arguments[0][1:]]


def _needed(ops: list[ir.Operation]) -> set[ir.Value]:
    """The tensors whose elements reach a result of the function, or a number."""
    sources: dict[ir.Value, list[ir.Value]] = defaultdict(list)
    pending: list[ir.Value] = []
    for op in ops:
        if receivers := _receivers(op):
            for values in receivers:
                for value, source in zip(values[::-1], list(op.operands)[::-1], strict=False):
                    sources[value].append(source)
        elif op.name not in ("scf.if", "tensor.dim"):
            read = [x for inner in emit.walk(op) for x in inner.operands if is_tensor(x)]
            if len(op.results) and all(map(is_tensor, op.results)):
                sources.update(dict.fromkeys(op.results, read))
            else:
                pending += read
    needed: set[ir.Value] = set()
    while pending:
        if (value := pending.pop()) not in needed:
            needed.add(value)
            pending += sources[value]
    return needed


def _anchor(op: ir.Operation, opaque: Opaque) -> None:
    def zeros() -> ir.Value:
        return filled([1], opaque.zero().to(I32))

    is_loop, kind = op.name != "scf.if", emit.type_("tensor<1xi32>")
    with ir.InsertionPoint(op), op.location:
        operands = [*op.operands, zeros()] if is_loop else list(op.operands)
        attributes = {name: op.attributes[name] for name in op.attributes}
        types = [*(x.type for x in op.results), kind]
        new = emit.op(op.name, operands, types, len(op.regions), **attributes)
        for old, region in zip(op.regions, new.regions, strict=True):
            if not len(old.blocks):
                with ir.InsertionPoint(old.blocks.append()):
                    emit.op("scf.yield")
            old.blocks[0].append_to(region)
            block = region.blocks[0]
            given = block.add_argument(kind, op.location) if is_loop else None
            end = emit.operations(block)[-1]
            with ir.InsertionPoint(end):
                emit.op(end.name, [*end.operands, given if end.name != "scf.yield" else zeros()])
            end.erase()
        require(Tensor.wrap(new.results[len(op.results)])[0] == 0, "unreachable")
    for old, result in zip(op.results, new.results, strict=False):
        old.replace_all_uses_with(result)
    op.erase()


def anchor_control(function: ir.Operation, opaque: Opaque) -> None:
    ops = host_ops(function)
    needed = _needed(ops)
    idle = [op for op in ops if op.name in CONTROL and needed.isdisjoint(op.results)]
    for op in [op for op in idle if any(is_tensor(x) for o in host_ops(op) for x in o.results)]:
        _anchor(op, opaque)
