"""Finds the part of a model that comes before a size which it computes from a product's floats.

A speech model does so: it predicts how long each sound lasts, and stretches its features to that.
The least change in such a number can change the result's shape, and move all that follows it. And
an error in a feature that is stretched recurs at every position, so it does not average out.

A threshold is different. It only adds or drops the elements that lie next to it.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_schedule.reading.values import is_index

_TO_INTEGER = ("arith.fptosi", "arith.fptoui")


def before_computed_sizes(
    ops: Sequence[ir.Operation], products: Container[ir.Operation]
) -> list[ir.Operation]:
    """Lists the ops that give or read such early features; none if a block has no such size."""
    inside = {op: emit.walk(op) if len(op.regions) else [op] for op in ops}
    casts = {op for op in ops if any(each.name in _TO_INTEGER for each in inside[op])}
    if not casts:
        return []
    used = {op: {x for each in inside[op] for x in each.operands} for op in ops}
    read = {
        op: {x for each in inside[op] if each.name != "tensor.dim" for x in each.operands}
        for op in ops
    }
    counted: set[ir.Value] = set()  # What an index is computed from.
    for op in reversed(ops):
        if any(x in counted or is_index(x) for x in op.results):
            counted |= read[op]
    multiplied: set[ir.Value] = set()
    sized: set[ir.Value] = set()
    for op in ops:
        if op in products or not multiplied.isdisjoint(read[op]):
            multiplied.update(op.results)
        is_size = op in casts and any(x in counted and x in multiplied for x in op.results)
        if is_size or not sized.isdisjoint(used[op]):
            sized.update(op.results)
    early = multiplied - sized
    return [op for op in ops if not early.isdisjoint([*op.results, *read[op]])] if sized else []
