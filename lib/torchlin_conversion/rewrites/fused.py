"""The op that stands for a match in the Torch dialect, until the conversion reaches it.

Only there are the operands' dtypes, symbolic sizes and constants known, so the user's function
runs as this op's rule. Its region holds the matched ops, which are converted if that declines.

    %y = torch.operator "rewrite.fuse.linear_relu"(%x, %w, %b) {torchlin.captures = [...]} { ... }
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from torch_mlir import ir

from torchlin_conversion.names import ONNX_ATTRIBUTE
from torchlin_conversion.registry import Rule
from torchlin_ir import emit
from torchlin_ir.composites import to_attribute
from torchlin_ir.extensions import Table

#: The name of each operand. What was captured from attributes is in attributes again.
CAPTURES = "torchlin.captures"
#: The rule of each fused op, by its name.
RULES: Table[Rule] = Table("rewrites")


def is_fused(op: ir.Operation) -> bool:
    return op.name == "torch.operator" and CAPTURES in op.attributes


def root_of(op: ir.Operation) -> ir.Operation:
    """Finds the op that a fused op has replaced."""
    while is_fused(op):
        op = emit.operations(op.regions[0].blocks[0])[-2]
    return op


def fuse(name: str, ops: Sequence[ir.Operation], captures: Mapping[str, Any]) -> ir.Operation:
    """Emits a fused op with copies of ``ops``, of which the last is the root."""
    values = {key: x for key, x in captures.items() if isinstance(x, ir.Value)}
    notes = {
        ONNX_ATTRIBUTE + key: to_attribute(x)
        for key, x in captures.items()
        if key not in values and x is not None
    }
    notes[CAPTURES] = to_attribute(list(values))
    types = [result.type for result in ops[-1].results]
    fused = emit.op("torch.operator", values.values(), types, 1, name=to_attribute(name), **notes)
    copies: dict[ir.Value, ir.Value] = {}
    with emit.body(fused, []):
        for op in ops:
            copy = op.clone().operation
            for position, operand in enumerate(list(copy.operands)):
                copy.operands[position] = copies.get(operand, operand)
            copies.update(zip(op.results, copy.results, strict=True))
        emit.op("torch.operator_terminator", copy.results)
    return fused
