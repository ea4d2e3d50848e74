"""Guards the loops and branches outside kernels against faults in IREE, most of them silent.

- Its analysis of integer ranges does not update an aligned size once it may overflow. So a size in
  or after a loop stays what it was in the first step; and of several tensors that share an
  allocation, all are taken to be at offset 0 after a branch.
- It merges blocks that do the same to different values, which makes these values arguments. With
  arguments of both 32 and 64 bits, a branch overwrites registers before it has read them.
- It writes in place into a tensor that a later step, or another name, still needs.
- It may batch kernels from before and after a loop together, and then fails.

The cures are calls of functions that give 0, which IREE cannot know. Added to a size, it hides the
size. As the condition of a copy, it gives the copy an allocation of its own. From a function that
no other block calls, it keeps blocks apart. In an assertion, it ends a batch.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.builders.checks import require
from torchlin_conversion.iree_faults.anchors import anchor_control
from torchlin_conversion.iree_faults.loop_form import in_safe_form
from torchlin_conversion.iree_faults.opaque import Opaque, is_opaque
from torchlin_conversion.iree_faults.reading import (
    CONTROL,
    behind_views,
    functions,
    host_ops,
    is_tensor,
    producer,
)
from torchlin_ir import emit


def _has_dynamic_sizes(function: ir.Operation) -> bool:
    types = {x.type for op in emit.walk(function) for x in (*op.operands, *op.results)}
    return any(isinstance(t, ir.RankedTensorType) and not t.has_static_shape for t in types)


def _destinations(op: ir.Operation) -> list[int]:
    """The positions of the operands that IREE updates in place."""
    if op.name in ("tensor.insert_slice", "tensor.insert"):
        return [1]
    if not op.name.startswith("linalg.") or not len(op.regions):
        return []
    arguments, count = list(op.regions[0].blocks[0].arguments), len(op.results)
    if len(arguments) != len(op.operands):
        return []
    outputs = range(len(arguments) - count, len(arguments))
    read = [n for n in outputs if next(iter(arguments[n].uses), None) is not None]
    # A fill moves into the kernel.
    return [n for n in read if producer(op.operands[n]) != "linalg.fill"]


class _FunctionGuard:
    def __init__(self, opaque: Opaque, function: ir.Operation) -> None:
        self.opaque = opaque
        #: Whether tensors are copied on their way to another block.
        self.copying = _has_dynamic_sizes(function)
        #: The tensors that were written in place, and so have memory of their own.
        self.written: set[ir.Value] = set()

    def _copy(self, op: ir.Operation, position: int) -> None:
        if 0 not in op.operands[position].type.shape:
            with ir.InsertionPoint(op), op.location:
                op.operands[position] = self.opaque.copy(op.operands[position])

    def _hand_over(self, op: ir.Operation) -> None:
        """For an op whose operands go to another block."""
        with ir.InsertionPoint(op):
            for position, value in enumerate(list(op.operands)):
                if is_tensor(value) and self.copying:
                    self._copy(op, position)
                elif str(value.type) in ("i64", "index"):
                    op.operands[position] = self.opaque.number(value)
            self.opaque.mark()

    def _is_shared(self, tensor: ir.Value, user: ir.Operation, in_loop: bool) -> bool:
        """In a loop, that is also what IREE may hoist out of it."""
        memory = behind_views(tensor)
        if isinstance(memory.owner, ir.Block):
            return in_loop and not (self.copying and memory.owner == user.block)
        is_near = memory.owner.operation.block == user.block
        if producer(memory) in CONTROL:
            return not (self.copying and is_near)
        return in_loop and not (is_near and memory in self.written)

    def _guard_control(self, op: ir.Operation, in_loop: bool) -> None:
        with ir.InsertionPoint(op):
            require(self.opaque.zero() == 0, "unreachable")
        if is_loop := op.name != "scf.if":
            op = in_safe_form(op)
            self._hand_over(op)
        for region in list(op.regions)[is_loop:]:
            for block in region.blocks:
                self.guard_block(block, in_loop or is_loop)
                self._hand_over(emit.operations(block)[-1])

    def guard_block(self, block: ir.Block, in_loop: bool) -> None:
        for op in emit.operations(block):
            if op.name in CONTROL:
                with op.location:
                    self._guard_control(op, in_loop)
            elif places := _destinations(op):
                for position in places:
                    if self._is_shared(op.operands[position], op, in_loop):
                        self._copy(op, position)
                self.written.update(op.results)


def guard_control_flow(root: ir.Operation) -> None:
    opaque = Opaque(root)
    for function in functions(root):
        if not is_opaque(function) and any(op.name in CONTROL for op in host_ops(function)):
            anchor_control(function, opaque)
            guard = _FunctionGuard(opaque, function)
            for block in function.regions[0].blocks:
                guard.guard_block(block, in_loop=False)
