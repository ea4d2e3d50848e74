"""Finds the inputs of a function on whose values an op depends."""

from __future__ import annotations

from collections.abc import Sequence

from torch_mlir import ir

from torchlin_ir import emit


class Origins:
    """One pass over a function's Torch ops. Each set of inputs is the bits of an integer."""

    def __init__(self, block: ir.Block, inputs: Sequence[ir.Value]) -> None:
        self._count = len(inputs)
        self._values = {value: 1 << position for position, value in enumerate(inputs)}
        self._ops: dict[ir.Operation, int] = {}
        self._visit(block, 0)

    def _visit(self, block: ir.Block, control: int) -> int:
        total = 0
        for op in emit.operations(block):
            if not op.name.startswith("torch."):
                continue
            bits = control
            for operand in op.operands:
                bits |= self._values.get(operand, 0)
            for inner in [inner for region in op.regions for inner in region.blocks]:
                self._values.update(dict.fromkeys(inner.arguments, bits))
                bits |= self._visit(inner, bits)
            self._ops[op] = bits
            self._values.update(dict.fromkeys(op.results, bits))
            total |= bits
        return total

    def of(self, op: ir.Operation) -> tuple[int, ...]:
        """The positions of the inputs behind ``op``."""
        bits = self._ops.get(op, 0)
        return tuple(position for position in range(self._count) if bits >> position & 1)
