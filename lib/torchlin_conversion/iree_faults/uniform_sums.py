"""Works around a fault in MLIR's vectorizer that makes sums of equal terms wrong.

When the term of a reduction is the same in every step, IREE hoists it out of the loop, and the
vectorizer then adds it once: the sum of 15 ones is 1. This finds the sums and products where that
can happen, and makes their input depend on its index in a way that no pass sees through.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.builders.structured import blank, generic, loop_index
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.scalar import Scalar, where

_REARRANGING = {"linalg.transpose", "linalg.broadcast", "tensor.cast", "tensor.extract_slice"}
_REARRANGING |= {"tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape"}
_FILLING = {"linalg.fill", "tensor.empty", "tensor.splat"}
#: Comparisons of integers are here because range analysis may decide them.
_MAYBE_CONSTANT = {"arith.cmpi"}
_IDEMPOTENT = ("arith.max", "arith.min", "arith.ori", "arith.andi", "arith.select")


def _reduces(op: ir.Operation) -> bool:
    return "reduction" in str(op.attributes["iterator_types"])


def _yielded(op: ir.Operation) -> list[ir.Value]:
    operations = op.regions[0].blocks[0].operations
    return list(operations[len(operations) - 1].operands)


def _is_single(value: ir.Value) -> bool:
    return not isinstance(value.type, ir.RankedTensorType) or set(value.type.shape) <= {1}


def _tensor_sources(value: ir.Value) -> list[ir.Value] | None:
    if _is_single(value):
        return []
    if isinstance(value.owner, ir.Block):
        return None
    op = value.owner.operation
    if op.name == "arith.constant":
        return [] if getattr(op.attributes["value"], "is_splat", False) else None
    if op.name == "linalg.generic" and not _reduces(op):
        return [_yielded(op)[ir.OpResult(value).result_number]]
    return [] if op.name in _FILLING else [op.operands[0]] if op.name in _REARRANGING else None


def _sources(value: ir.Value) -> list[ir.Value] | None:
    """What a tensor or an element may take its variation from, or None if it has its own."""
    if isinstance(value.type, ir.RankedTensorType):
        return _tensor_sources(value)
    is_argument = isinstance(value.owner, ir.Block)
    holder = value.owner.owner.operation if is_argument else value.owner.operation.parent
    if not holder.name.startswith("linalg."):
        return []
    if is_argument:
        position = ir.BlockArgument(value).arg_number
        is_input = position < len(holder.operands) - len(holder.results)
        return [holder.operands[position]] if is_input else []
    op = value.owner.operation
    if op.name == "tensor.extract":
        return [] if _tensor_sources(op.operands[0]) == [] else list(op.operands)[1:]
    if op.name == "linalg.index" or len(op.regions):
        return None
    return [] if op.name in _MAYBE_CONSTANT else list(op.operands)


def _varies(start: ir.Value, known: dict[ir.Value, bool]) -> bool:
    """Whether ``start`` surely differs from step to step. ``known`` keeps all searches linear."""
    reached_from: dict[ir.Value, ir.Value | None] = {start: None}
    pending = [start]
    while pending:
        value = pending.pop()
        sources = _sources(value) if value not in known else None if known[value] else []
        if sources is None:
            step: ir.Value | None = value
            while step is not None:
                known[step], step = True, reached_from[step]
            return True
        fresh = [source for source in sources if source not in reached_from]
        reached_from.update(dict.fromkeys(fresh, value))
        pending += fresh
    known.update(dict.fromkeys(reached_from, False))
    return False


def _disguised(x: Tensor) -> Tensor:
    def body(element: Scalar, _: Scalar) -> Scalar:
        n = sum((Scalar.of(loop_index(axis)) for axis in range(x.rank)), Scalar.of(0))
        return where((n * (n + 1)) & 1 == 0, element, 0)  # Always true.

    axes = range(x.rank)
    return generic(x.rank, [(x, axes)], [(blank(x.shape, x.dtype), axes)], body)[0]


def guard_uniform_sums(root: ir.Operation) -> None:
    """Run this after canonicalization, which shows which terms are constant."""
    found: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        name = op.name
        if name.startswith("linalg.pooling") or (name == "linalg.generic" and _reduces(op)):
            found.append(op)
        return ir.WalkResult.ADVANCE

    root.walk(visit)
    known: dict[ir.Value, bool] = {}
    for op in found:
        total = _yielded(op)[0]
        if isinstance(total.owner, ir.Block) or total.owner.name.startswith(_IDEMPOTENT):
            continue
        if _is_single(op.operands[0]) or _varies(total, known):
            continue
        with ir.InsertionPoint(op), op.location:
            op.operands[0] = _disguised(Tensor.wrap(op.operands[0])).value
