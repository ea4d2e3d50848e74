"""Recognizes the tensors that come from weights in an archive, and from nothing that a call gives.

Their values are not known here, but they are computed only once, when the model loads. So a builder
should give them the form that it gives to constants, in a way that holds for any values.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir import emit

_LOAD = "ml_program.global_load_const"
_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")
#: A longer computation is taken to depend on the call.
_MOST_OPS = 64


def is_archived(x: Tensor) -> bool:
    if x.known is not None or not x.is_static:
        return False
    seen: set[ir.Operation] = set()
    waiting = [x.value]
    while waiting:
        owner = waiting.pop().owner
        if isinstance(owner, ir.Block) or len(seen) > _MOST_OPS:
            return False
        if (op := owner.operation) not in seen:
            if op.name != _LOAD and not op.name.startswith(("arith.", "linalg.", "tensor.")):
                return False
            seen.add(op)
            waiting += op.operands
    return any(op.name == _LOAD for op in seen)


def is_fixed(x: Tensor) -> bool:
    """Tells whether ``x`` is the same in every call: constant, or archived."""
    return x.is_constant or is_archived(x)


def archived_name(x: Tensor) -> str | None:
    """Gives the name of the archived weight that ``x`` is, in any shape."""
    if x.known is not None:
        return None
    value = x.value
    while not isinstance(value.owner, ir.Block) and value.owner.operation.name in _RESHAPES:
        value = value.owner.operands[0]
    load = emit.made_by(value, _LOAD)
    return None if load is None else str(load.attributes["global"])
