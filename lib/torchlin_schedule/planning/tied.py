"""Stores a table once if it is both looked up and multiplied by, as a language model's is."""

from __future__ import annotations

import numpy as np
from torch_mlir import ir

from torchlin_ir import constants, emit
from torchlin_ir.dtypes import F32
from torchlin_ir.size import Dim, Size, maximum, minimum, to_index
from torchlin_schedule.emitting.executables import PackedMatrix

#: A look-up in the packed copy is strided and so slower. That pays only for a large table.
_LEAST_ELEMENTS = 1 << 16


def _position(packed: PackedMatrix, row: Size, feature: Size) -> Size:
    """Where an element of the table is in the packed copy, whose last vector steps back."""
    depth, count = packed.weights.shape
    whole = count // packed.width * packed.width
    row = row + minimum(maximum(row - whole + 1, 0), 1) * (-count % packed.width)
    return (row // packed.columns * depth + feature) * packed.columns + row % packed.columns


def share_tables(ops: list[ir.Operation], matrices: list[PackedMatrix]) -> None:
    """Points the look-ups in each constant of ``ops`` that is also in ``matrices`` at that copy."""
    for op in ops:
        kind = op.result.type if op.name == "arith.constant" else None
        if not isinstance(kind, ir.RankedTensorType) or str(kind.element_type) != "f32":
            continue
        users = [use.owner.operation for use in op.result.uses]
        alike = [
            m
            for m in matrices
            if list(m.weights.T.shape) == kind.shape and m.weights.size >= _LEAST_ELEMENTS
        ]
        if not alike or any(user.name != "tensor.extract" for user in users):
            continue
        table = constants.to_array(op.attributes["value"], F32)
        packed = next((m for m in alike if np.array_equal(m.weights.T, table)), None)
        if packed is None or packed.buffer.value is None:
            continue
        with ir.InsertionPoint(op), op.location:
            copy = constants.emit_constant(packed.buffer.value.owner.attributes["value"])
        for user in users:
            with ir.InsertionPoint(user), user.location:
                position = to_index(_position(packed, *map(Dim.of, user.operands[1:])))
                user.result.replace_all_uses_with(
                    emit.value(user.name, user.result.type, copy, position)
                )
            user.erase()
