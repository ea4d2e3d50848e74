"""What several guards ask about the IR."""

from __future__ import annotations

import math

from torch_mlir import ir

from torchlin_ir import emit

CONTROL = ("scf.for", "scf.while", "scf.if")
VIEWS = {"tensor.cast", "tensor.extract_slice", "tensor.reshape"}
VIEWS |= {"tensor.collapse_shape", "tensor.expand_shape"}


def functions(root: ir.Operation) -> list[ir.Operation]:
    """The functions of a module that have a body, or ``root`` if it is such a function."""
    ops = emit.operations(root.regions[0].blocks[0]) if root.name == "builtin.module" else [root]
    return [op for op in ops if op.name == "func.func" and len(op.regions[0].blocks)]


def host_ops(outer: ir.Operation) -> list[ir.Operation]:
    """The ops in ``outer``, and in its loops and branches, but not those in kernels."""
    found: list[ir.Operation] = []
    for block in [block for region in outer.regions for block in region.blocks]:
        for op in emit.operations(block):
            found += [op, *host_ops(op)] if op.name in CONTROL else [op]
    return found


def is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def producer(value: ir.Value) -> str:
    """The name of the op that gives ``value``, which is empty for an argument."""
    return "" if isinstance(value.owner, ir.Block) else str(value.owner.operation.name)


def is_constant(value: ir.Value, number: float) -> bool:
    """Whether ``value`` is the float ``number``, with the same sign if that is zero."""
    found = value.owner.attributes["value"] if producer(value) == "arith.constant" else None
    return isinstance(found, ir.FloatAttr) and (
        (found.value, math.copysign(1, found.value)) == (number, math.copysign(1, number))
    )


def behind_views(value: ir.Value) -> ir.Value:
    while producer(value) in VIEWS:
        value = value.owner.operands[0]
    return value
