"""Moves each assertion up to where its condition can first be computed.

IREE may fuse an op into a producer that stands before the assertion which protects that op. The
kernel then runs with sizes that were about to be rejected, and writes outside its buffers.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.builders.extents import uses_tensors
from torchlin_conversion.iree_faults.reading import functions, host_ops, producer
from torchlin_ir import emit


def _may_move(op: ir.Operation) -> bool:
    """Whether ``op`` gives a number, and is harmless even if an earlier assertion would fail."""
    if op.name == "tensor.extract":
        is_fixed = all(producer(x) == "arith.constant" for x in list(op.operands)[1:])
        return is_fixed and op.operands[0].type.has_static_shape
    if "div" in op.name or "rem" in op.name:
        return producer(op.operands[1]) in ("arith.constant", "arith.maxsi")
    return (op.name.startswith("arith.") or op.name == "tensor.dim") and not uses_tensors(op)


def _hoist_in(block: ir.Block) -> None:
    ops = emit.operations(block)
    # For each position, that of the first op from there on that works on tensors.
    barriers = [len(ops)] * (len(ops) + 1)
    for n in reversed(range(len(ops))):
        barriers[n] = n if uses_tensors(ops[n]) else barriers[n + 1]
    earliest: dict[ir.Value, int] = {}
    moves: list[tuple[ir.Operation, int]] = []
    for n, op in enumerate(ops):
        place = barriers[n + 1]
        if op.name == "cf.assert" or _may_move(op):
            place = max((earliest.get(x, barriers[0]) for x in op.operands), default=barriers[0])
            if place < n:
                moves.append((op, place))
        earliest.update(dict.fromkeys(op.results, place))
    wanted: set[ir.Value] = set()
    needed = []
    for op, place in reversed(moves):
        if op.name == "cf.assert" or not wanted.isdisjoint(op.results):
            wanted.update(op.operands)
            needed.append((op, place))
    for op, place in reversed(needed):
        op.move_before(ops[place])


def guard_late_checks(root: ir.Operation) -> None:
    ops = [op for function in functions(root) for op in host_ops(function)]
    for block in dict.fromkeys(op.block for op in ops if op.name == "cf.assert"):
        _hoist_in(block)
