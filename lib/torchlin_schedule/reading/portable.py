"""Undoes what Linalg has only for other consumers: flattened batches, and copies of tensors.

``linalg.batch_matmul`` has one batch axis, so attention has a reshape between each product and its
softmax. With the batch axes restored, the three are planned together.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import Dim, Size, dynamic_part, static_part


def _groups(rank: int) -> ir.Attribute:
    groups = [range(rank - 2), [rank - 2], [rank - 1]]
    return ir.ArrayAttr.get([ir.ArrayAttr.get(list(map(emit.integer, g))) for g in groups])


def _batch_of(reshape: ir.Operation | None) -> list[int] | None:
    """Gives the batch sizes, if ``reshape`` joins or splits them and does nothing else."""
    if reshape is None or reshape.name not in ("tensor.collapse_shape", "tensor.expand_shape"):
        return None
    shape = max(reshape.operands[0].type.shape, reshape.result.type.shape, key=len)
    fits = len(shape) > 3 and reshape.attributes["reassociation"] == _groups(len(shape))
    batch = shape[:-2]
    return batch if fits and 0 not in shape and batch.count(emit.DYNAMIC) < 2 else None


def sizes_of(x: ir.Value) -> list[Size]:
    def read(axis: int) -> Size:
        return Dim.of(emit.value("tensor.dim", ir.IndexType.get(), x, emit.index(axis)))

    return [read(axis) if n == emit.DYNAMIC else n for axis, n in enumerate(x.type.shape)]


def _split(x: ir.Value, batch: Sequence[int]) -> ir.Value:
    """Splits the first axis of ``x`` into ``batch``."""
    joining = emit.made_by(x, "tensor.collapse_shape")
    if joining is not None and _batch_of(joining) == batch:
        return joining.operands[0]
    count, *matrix = sizes_of(x)
    rest = math.prod(n for n in batch if n != emit.DYNAMIC)
    shape = [*(count // rest if n == emit.DYNAMIC else n for n in batch), *matrix]
    kind = ir.RankedTensorType.get(static_part(shape), x.type.element_type)
    if (fill := emit.made_by(x, "linalg.fill")) is not None:
        empty = emit.value("tensor.empty", kind, *dynamic_part(shape))
        return _like(fill, "linalg.fill", [fill.operands[0], empty], **emit.segments(1, 1))
    sizes = emit.i64s(static_part(shape))
    groups = _groups(len(shape))
    operands = x, *dynamic_part(shape)
    return emit.value(
        "tensor.expand_shape", kind, *operands, reassociation=groups, static_output_shape=sizes
    )


def _like(
    old: ir.Operation, name: str, operands: Sequence[ir.Value], **attributes: ir.Attribute
) -> ir.Value:
    """Makes a Linalg op with the body of ``old``."""
    new = emit.op(name, operands, [operands[-1].type], 1, **attributes)
    donor = old.clone()
    donor.regions[0].blocks[0].append_to(new.regions[0])
    donor.erase()
    return new.result


def _maps(rank: int) -> ir.Attribute:
    """Makes the indexing maps of a batched GEMM whose operands have ``rank`` axes."""
    n = rank - 2
    accesses = [[*range(n), n + i, n + j] for i, j in ((0, 2), (2, 1), (0, 1))]
    maps = [ir.AffineMap.get(n + 3, 0, list(map(ir.AffineDimExpr.get, a))) for a in accesses]
    return ir.ArrayAttr.get(list(map(ir.AffineMapAttr.get, maps)))


def _restore_batch(op: ir.Operation) -> None:
    """Replaces a ``linalg.batch_matmul`` with a generic op that has the original batch axes."""
    users = [use.owner.operation for use in op.result.uses]
    splitting = [user for user in users if user.name == "tensor.expand_shape"]
    reshapes = [*splitting, emit.made_by(op.operands[0], "tensor.collapse_shape")]
    batch = next(filter(None, map(_batch_of, reshapes)), None)
    if batch is None or len({x.type.shape[0] for x in op.operands}) > 1:
        return
    plain_maps = _maps(3), ir.ArrayAttr.get([])
    if "indexing_maps" in op.attributes and op.attributes["indexing_maps"] not in plain_maps:
        return
    rank = len(batch) + 2
    kinds = [*["parallel"] * rank, "reduction"]
    loops = ir.ArrayAttr.get([ir.Attribute.parse(f"#linalg.iterator_type<{k}>") for k in kinds])
    with ir.InsertionPoint(op), op.location:
        operands = [_split(x, batch) for x in op.operands]
        attributes = {"indexing_maps": _maps(rank), "iterator_types": loops, **emit.segments(2, 1)}
        result = _like(op, "linalg.generic", operands, **attributes)
        for user in splitting:
            if _batch_of(user) == batch:
                user.result.replace_all_uses_with(result)
        flat = emit.value(
            "tensor.collapse_shape", op.result.type, result, reassociation=_groups(rank)
        )
    op.result.replace_all_uses_with(flat)
    op.erase()


def _erase_dead_ops(function: ir.Operation) -> None:
    for op in reversed(emit.walk(function)):
        is_pure = op.name.startswith("tensor.") or op.name == "linalg.fill"
        if is_pure and len(op.results) == 1 and next(iter(op.result.uses), None) is None:
            op.erase()


def restore(function: ir.Operation) -> None:
    """Rewrites ``function`` in place, to Linalg with the same values."""
    found = [op for op in emit.walk(function) if op.name in ("linalg.copy", "linalg.batch_matmul")]
    for op in found:
        if len(op.results) != 1:
            continue
        if op.name == "linalg.batch_matmul":
            _restore_batch(op)
        elif op.operands[0].type == op.result.type:
            op.result.replace_all_uses_with(op.operands[0])
            op.erase()
    if found:
        _erase_dead_ops(function)
