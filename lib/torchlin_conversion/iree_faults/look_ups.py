"""Keeps IREE from moving the source of a ``tensor.extract`` into the kernel that reads it.

IREE copies slices, and widening ops such as a cast from bool to i64, into each kernel that uses
them. It then fails to compile a vector gather from a slice with gaps. And it needs the whole result
of a cast on the stack, if the read is in a loop or behind a view. IREE does not look through
``tensor.reshape``, which is free.
"""

from __future__ import annotations

import math

from torch_mlir import ir

from torchlin_conversion.builders.reshape import reshape, reshape_by_shape
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.iree_faults.reading import (
    producer,
)
from torchlin_ir import emit

_VIEWS = ("tensor.extract_slice", "tensor.collapse_shape", "tensor.expand_shape", "tensor.cast")
#: A tensor with this many elements fits the stack.
_SMALL = 256


def _is_at_risk(read: ir.Operation, kernel: ir.Operation) -> bool:
    source = value = read.operands[0]
    while producer(value) in _VIEWS:
        if producer(value) == "tensor.extract_slice":
            return True
        value = value.owner.operands[0]
    if producer(value) != "linalg.generic" or (value == source and read.parent == kernel):
        return False
    return not value.type.has_static_shape or math.prod(value.type.shape) > _SMALL


def hidden(value: ir.Value) -> ir.Value:
    """The same tensor, which IREE does not fuse with what made it."""
    x = Tensor.wrap(value)
    return reshape(reshape_by_shape(x, [1, *x.shape]), x.shape).value


def guard_look_ups(root: ir.Operation) -> None:
    for kernel in [op for op in emit.walk(root) if op.name == "linalg.generic"]:
        made: dict[ir.Value, ir.Value] = {}
        for read in emit.walk(kernel):
            if read.name == "tensor.extract" and _is_at_risk(read, kernel):
                source = read.operands[0]
                if source not in made:
                    with ir.InsertionPoint(kernel), kernel.location:
                        made[source] = hidden(source)
                read.operands[0] = made[source]
