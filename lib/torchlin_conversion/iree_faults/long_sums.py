"""Accumulates in f64 the f32 sums of many terms, or of a dynamic number of them.

IREE adds the terms in order, so the total stalls as it grows. The CPU schedule widens the plain
sums too, but not a softmax's: it keeps those digits in f32, and makes attention of it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from torch_mlir import ir

from torchlin_conversion.builders.reduce import LONG_SUM, SUM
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


def _term_count(op: ir.Operation) -> int | None:
    """Counts the terms of each sum. Gives None if their number is dynamic."""
    kinds = enumerate(op.attributes["iterator_types"])
    reduced = [ir.AffineDimExpr.get(n) for n, kind in kinds if "reduction" in str(kind)]
    sizes = {
        index: x.type.shape[axis]
        for x, indices in zip(op.operands, op.attributes["indexing_maps"], strict=True)
        for axis, index in enumerate(indices.value.results)
        if index in reduced
    }
    return None if emit.DYNAMIC in sizes.values() else math.prod(sizes.values())


def _is_long(op: ir.Operation) -> bool:
    count = _term_count(op)
    return count is None or count > LONG_SUM


def _body_names(op: ir.Operation) -> list[str]:
    return [x.name for x in emit.operations(op.regions[0].blocks[0])]


def _is_softmax(op: ir.Operation) -> bool:
    """Tells whether ``op`` sums ``exp(a - b)``. No term is negative, so partial sums suffice."""
    powers = emit.made_by(op.operands[0], "linalg.generic")
    if powers is None or "math.exp" not in _body_names(powers)[-3:-1]:
        return False
    shifted = emit.made_by(powers.operands[0], "linalg.generic")
    names = _body_names(powers)
    if names[-2] == "arith.select" and shifted is not None:  # A log-softmax leaves its maxima out.
        return (names[0], _body_names(shifted)[0]) == ("arith.cmpf", "arith.subf")
    return names[-3:-1] == ["arith.subf", "math.exp"]


def _is_long_for_schedule(op: ir.Operation) -> bool:
    """Tells whether ``op`` is a long sum of one tensor's elements, and no softmax."""
    return len(op.operands) == 2 and _is_long(op) and not _is_softmax(op)


def _accumulate_in(dtype: DType, op: ir.Operation, adding: ir.Operation) -> None:
    last = len(op.operands) - 1
    with ir.InsertionPoint(op):
        start = SUM.start(Tensor.wrap(op.operands[last]).shape, dtype).value
    op.operands[last] = start
    op.result.set_type(start.type)
    for total in op.regions[0].blocks[0].arguments[last], adding.result:
        total.set_type(start.type.element_type)


def _widen(root: ir.Operation, is_wanted: Callable[[ir.Operation], bool]) -> None:
    for op in emit.walk(root):
        if not (found := _addition(op)) or not is_wanted(op):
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


def guard_long_sums(root: ir.Operation) -> None:
    _widen(root, _is_long)


def widen_for_schedule(root: ir.Operation) -> None:
    """Widens the sums that the CPU schedule computes in f64."""
    with emit.stage(root.context):
        _widen(root, _is_long_for_schedule)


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
    return _body_names(op) == ["arith.truncf", "linalg.yield"]
