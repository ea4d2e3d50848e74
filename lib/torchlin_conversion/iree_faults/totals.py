"""Keeps IREE from fusing what makes a dynamic tensor into the kernel that reduces all of it.

For a GPU, IREE does not divide such a kernel. It would hold the whole tensor in the memory of one
thread, whose size must be static.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.iree_faults.assembly import has_dtype
from torchlin_conversion.iree_faults.look_ups import hidden
from torchlin_conversion.iree_faults.reading import behind_views, producer
from torchlin_ir import emit


def _is_total(op: ir.Operation) -> bool:
    if op.name != "linalg.generic" or "reduction" not in str(op.attributes["iterator_types"]):
        return False
    return len(op.results) > 0 and all(
        size == 1 for result in op.results for size in result.type.shape
    )


def guard_totals(root: ir.Operation) -> None:
    for op in filter(_is_total, emit.walk(root)):
        for position, x in enumerate(list(op.operands)[: -len(op.results)]):
            is_computed = producer(behind_views(x)) == "linalg.generic"
            if is_computed and has_dtype(x) and not x.type.has_static_shape:
                with ir.InsertionPoint(op), op.location:
                    op.operands[position] = hidden(x)
