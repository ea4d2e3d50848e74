"""Keeps IREE from fusing two pads into the kernel that makes the inner one's source.

That kernel would write into a part of a part of its result, which IREE cannot divide among threads.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.iree_faults.assembly import has_dtype
from torchlin_conversion.iree_faults.look_ups import hidden
from torchlin_conversion.iree_faults.reading import producer
from torchlin_ir import emit

_PLACING = ("tensor.pad", "tensor.insert_slice", "tensor.concat")


def guard_pads(root: ir.Operation) -> None:
    for pad in [op for op in emit.walk(root) if op.name == "tensor.pad"]:
        if producer(source := pad.operands[0]) in _PLACING and has_dtype(source):
            with ir.InsertionPoint(pad), pad.location:
                pad.operands[0] = hidden(source)
