"""Accumulates in f64 the f32 sums of a dynamic number of terms, such as that of a softmax.

IREE adds the terms in order, so the total stalls as it grows. The conversion leaves a softmax in
f32 because the CPU schedule keeps its digits, and makes attention of it.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.builders.reduce import SUM
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.iree_faults.reading import is_constant, producer
from torchlin_ir import emit
from torchlin_ir.dtypes import F32, F64, DType
from torchlin_ir.scalar import Scalar

#: On the op that rounds a widened sum to f32.
_ROUNDS = "torchlin.rounds_long_sum"


def _addition(op: ir.Operation) -> tuple[ir.Operation, int] | None:
    """If ``op`` is one sum from zero: its addition, and which operand of that is the term."""
    if op.name != "linalg.generic" or len(op.results) != 1:
        return None
    start, block = op.operands[len(op.operands) - 1], op.regions[0].blocks[0]
    if producer(start) != "linalg.fill" or not is_constant(start.owner.operands[0], 0.0):
        return None
    uses, total = list(list(block.arguments)[-1].uses), emit.operations(block)[-1].operands[0]
    if len(uses) != 1 or producer(total) != "arith.addf" or len(list(total.uses)) != 1:
        return None
    adding = total.owner.operation
    return (adding, 1 - uses[0].operand_number) if uses[0].owner.operation == adding else None


def _has_dynamic_length(op: ir.Operation) -> bool:
    kinds = enumerate(op.attributes["iterator_types"])
    reduced = [ir.AffineDimExpr.get(n) for n, kind in kinds if "reduction" in str(kind)]
    return any(
        index in reduced and x.type.is_dynamic_dim(axis)
        for x, indices in zip(op.operands, op.attributes["indexing_maps"], strict=True)
        for axis, index in enumerate(indices.value.results)
    )


def _accumulate_in(dtype: DType, op: ir.Operation, adding: ir.Operation) -> None:
    last = len(op.operands) - 1
    with ir.InsertionPoint(op):
        start = SUM.start(Tensor.wrap(op.operands[last]).shape, dtype).value
    op.operands[last] = start
    op.result.set_type(start.type)
    for total in op.regions[0].blocks[0].arguments[last], adding.result:
        total.set_type(start.type.element_type)


def guard_long_sums(root: ir.Operation) -> None:
    for op in emit.walk(root):
        if not (found := _addition(op)) or not _has_dynamic_length(op):
            continue
        adding, position = found
        term, uses = adding.operands[position], list(op.result.uses)
        if str(term.type) != "f32" or producer(term) == "arith.mulf":  # Products stay in f32.
            continue
        with op.location:
            _accumulate_in(F64, op, adding)
            with ir.InsertionPoint(adding):
                adding.operands[position] = Scalar(term, F32).to(F64).value
            with ir.InsertionPoint.after(op):
                rounded = Tensor.wrap(op.result).to(F32).value
        rounded.owner.attributes[_ROUNDS] = ir.UnitAttr.get()
        for user, number in [(use.owner, use.operand_number) for use in uses]:
            user.operands[number] = rounded


def lift_long_sums(root: ir.Operation) -> None:
    """Takes the guard back, except where a later pass has changed what it made."""
    for rounding in [op for op in emit.walk(root) if _ROUNDS in op.attributes]:
        total = rounding.operands[0]
        if not producer(total) or not (found := _addition(op := total.owner.operation)):
            continue
        adding, position = found
        term = adding.operands[position]
        users = [use.owner.operation for use in total.uses]
        is_alone = all(user == rounding or user.name == "tensor.dim" for user in users)
        if is_alone and producer(term) == "arith.extf" and _is_plain_rounding(rounding):
            with op.location:
                _accumulate_in(F32, op, adding)
            adding.operands[position] = term.owner.operands[0]
            rounding.result.replace_all_uses_with(total)
            rounding.erase()


def _is_plain_rounding(op: ir.Operation) -> bool:
    body = emit.operations(op.regions[0].blocks[0])
    return [x.name for x in body] == ["arith.truncf", "linalg.yield"]
