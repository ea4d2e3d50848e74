"""Cuts off the trailing cells that no window of a convolution or a pool reads.

IREE drops a loop of one step from an index such as ``2 * position + tap``. It then rejects the op,
since the loop that is left is shorter than the axis that it indexes.
"""

from __future__ import annotations

from torch_mlir import ir
from torch_mlir._mlir_libs._mlirDialectsLinalg import get_indexing_maps

from torchlin_conversion.builders.slicing import extract
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.iree_faults.assembly import has_dtype
from torchlin_ir import emit
from torchlin_ir.size import Size, maximum


def _last(index: ir.AffineExpr, loops: dict[int, Size]) -> Size | None:
    """The greatest value of an index that is a sum of positive multiples of loops."""
    if isinstance(index, ir.AffineDimExpr):
        return loops[index.position] - 1 if index.position in loops else None
    if isinstance(index, ir.AffineConstantExpr):
        return int(index.value) if index.value >= 0 else None
    if not isinstance(index, (ir.AffineAddExpr, ir.AffineMulExpr)):
        return None
    a, b = _last(index.lhs, loops), _last(index.rhs, loops)
    if a is None or b is None:
        return None
    return a + b if isinstance(index, ir.AffineAddExpr) else a * b


def _cut(op: ir.Operation, accesses: list[list[ir.AffineExpr]]) -> None:
    operands = [Tensor.wrap(x) for x in op.operands]
    loops = {
        index.position: size
        for x, access in zip(operands, accesses, strict=True)
        for index, size in zip(access, x.shape, strict=True)
        if isinstance(index, ir.AffineDimExpr)
    }
    for position in range(len(operands) - len(op.results)):
        x, read = operands[position], list(operands[position].shape)
        for axis, index in enumerate(accesses[position]):
            last = _last(index, loops) if isinstance(index, ir.AffineAddExpr) else None
            if last is None:
                continue
            # Only an index that is left with one plain loop is rejected, and a slice is slow.
            if last + 1 in loops.values() if isinstance(last, int) else "*" in str(index):
                read[axis] = maximum(last + 1, 0)
        op.operands[position] = extract(x, [0] * x.rank, read).value


def _is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType) and has_dtype(value)


def guard_windows(root: ir.Operation) -> None:
    for op in emit.walk(root):
        if not op.name.startswith(("linalg.generic", "linalg.pooling")) and "conv_" not in op.name:
            continue
        maps = get_indexing_maps(op)
        if maps is None or "+" not in str(maps) or not all(map(_is_tensor, op.operands)):
            continue
        with ir.InsertionPoint(op), op.location:
            _cut(op, [list(each.value.results) for each in maps])
