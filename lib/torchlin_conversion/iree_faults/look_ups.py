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
from torchlin_ir import emit

_VIEWS = ("tensor.extract_slice", "tensor.collapse_shape", "tensor.expand_shape", "tensor.cast")
#: A tensor with this many elements fits the stack.
_SMALL = 256


def _producer(value: ir.Value) -> str:
    return "" if isinstance(value.owner, ir.Block) else value.owner.operation.name


def _is_at_risk(read: ir.Operation, kernel: ir.Operation) -> bool:
    source = value = read.operands[0]
    while _producer(value) in _VIEWS:
        if _producer(value) == "tensor.extract_slice":
            return True
        value = value.owner.operands[0]
    if _producer(value) != "linalg.generic" or (value == source and read.parent == kernel):
        return False
    return not value.type.has_static_shape or math.prod(value.type.shape) > _SMALL


def _hidden(value: ir.Value) -> ir.Value:
    x = Tensor.wrap(value)
    return reshape(reshape_by_shape(x, [1, *x.shape]), x.shape).value


def guard_look_ups(root: ir.Operation) -> None:
    for kernel in [op for op in emit.walk(root) if op.name == "linalg.generic"]:
        hidden: dict[ir.Value, ir.Value] = {}
        for read in emit.walk(kernel):
            if read.name == "tensor.extract" and _is_at_risk(read, kernel):
                source = read.operands[0]
                if source not in hidden:
                    with ir.InsertionPoint(kernel), kernel.location:
                        hidden[source] = _hidden(source)
                read.operands[0] = hidden[source]
