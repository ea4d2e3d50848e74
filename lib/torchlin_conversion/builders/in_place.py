"""Ends a step of a loop with each carried tensor in the place that it came in.

MLIR's bufferization gives a carried tensor one buffer for all steps. So what a step yields must be
an update of what it received. Any other tensor is copied there, at the end of the step.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from torch_mlir import ir

from torchlin_conversion.builders.structured import blank, copied
from torchlin_conversion.builders.tensor import Tensor

_VIEWS = {"tensor.extract_slice", "tensor.collapse_shape", "tensor.expand_shape"}
_VIEWS |= {"tensor.reshape", "tensor.cast"}
#: For an op that updates operands to give its results: the position of the first such operand.
_UPDATES = {"tensor.insert_slice": 1, "scf.for": 3, "scf.while": 0}


def _in_block(op: ir.Operation, block: ir.Block) -> ir.Operation:
    while op.block != block:
        op = op.parent
    return op


def _is_needed_after(value: ir.Value, update: ir.OpOperand, yielded: Sequence[ir.Value]) -> bool:
    """Whether ``value``, or a view of it, may be read once ``update`` has begun to overwrite it."""
    writer = update.owner.operation
    for use in value.uses:
        user = use.owner.operation
        is_update = (user, use.operand_number) == (writer, update.operand_number)
        if is_update or user.name == "tensor.dim":
            continue
        if user.name == "scf.yield" or not _in_block(user, writer.block).is_before_in_block(writer):
            return True
        if user.name in _VIEWS and _is_needed_after(user.result, update, yielded):
            return True
    return value in yielded


def _is_update_of(value: ir.Value, received: ir.Value, yielded: Sequence[ir.Value]) -> bool:
    while value != received:
        if isinstance(value.owner, ir.Block):
            return False
        op = value.owner.operation
        if op.name not in _UPDATES or op.block != received.owner:
            return False
        position = _UPDATES[op.name] + ir.OpResult(value).result_number
        value = op.operands[position]
        uses = (use for use in value.uses if use.owner.operation == op)
        update = next(use for use in uses if use.operand_number == position)
        if _is_outside(value, received.owner) or _is_needed_after(value, update, yielded):
            return False
    return True


def _is_outside(value: ir.Value, block: ir.Block) -> bool:
    owner = value.owner
    return bool((owner if isinstance(owner, ir.Block) else owner.operation.block) != block)


def _may_be_carried(value: ir.Value, block: ir.Block) -> bool:
    """Whether ``value`` may lie in the buffer of a tensor that the step received."""
    if _is_outside(value, block):
        return False
    if isinstance(value.owner, ir.Block):
        return True
    op = value.owner.operation
    if op.name in _VIEWS:
        return _may_be_carried(op.operands[0], block)
    return op.name in _UPDATES or op.name == "scf.if"


def kept_in_place(values: Sequence[ir.Value], received: Mapping[int, Tensor]) -> list[ir.Value]:
    """What to yield for ``values``. ``received`` has the carried tensors that keep their sizes."""
    results, sources = list(values), {}
    for n, old in received.items():
        if 0 in old.shape:
            results[n] = old.value
        elif not _is_update_of(values[n], old.value, values):
            sources[n] = Tensor(values[n], old.shape, old.dtype)
    for n, new in sources.items():
        if _may_be_carried(new.value, received[n].value.owner):
            sources[n] = copied(new, blank(new.shape, new.dtype))
    for n, new in sources.items():
        results[n] = copied(new, received[n]).value
    return results
