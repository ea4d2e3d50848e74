"""Stores a table once if it is both looked up and multiplied by, as a language model's is."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchlin_schedule.graph.expression import Buffer, Expr, literal, load
from torchlin_schedule.graph.job import PackedMatrix
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Function, Step
from torchlin_schedule.graph.template import rebuilt

#: A look-up in the packed copy is strided and so slower. That pays only for a large table.
_LEAST_ELEMENTS = 1 << 16
#: Rows that are compared at a time, while both copies are in the cache.
_BLOCK = 64


def _with(name: str, x: Expr, y: Expr | int) -> Expr:
    return Expr(f"arith.{name}", "i64", (x, literal(y, "i64") if isinstance(y, int) else y))


def _packed_read(packed: PackedMatrix, row: Expr, feature: Expr) -> Expr:
    """The last vector of the packed copy steps back."""
    depth, count = packed.weights.shape
    if count % packed.width:
        is_last = _with("divui", row, count // packed.width * packed.width)
        row = _with("addi", row, _with("muli", is_last, -count % packed.width))
    panels = View.dense([-(-count // packed.columns), depth, packed.columns])
    indices = _with("divui", row, packed.columns), feature, _with("remui", row, packed.columns)
    return Expr("extract", "f32", indices, load(packed.buffer, panels))


def _twin(table: Buffer, matrices: Sequence[PackedMatrix]) -> PackedMatrix | None:
    if table.array is None or table.element != "f32" or table.array.size < _LEAST_ELEMENTS:
        return None
    for packed in matrices:
        rows = packed.weights.T
        if rows.size == table.array.size and len(rows) >= 2 * packed.width:
            given = table.array.reshape(rows.shape)
            blocks = (slice(n, n + _BLOCK) for n in range(0, len(rows), _BLOCK))
            if all(np.array_equal(rows[each], given[each]) for each in blocks):
                return packed
    return None


def share_tables(functions: Sequence[Function], matrices: Sequence[PackedMatrix]) -> None:
    """Points the look-ups in each table that is also in ``matrices`` at that copy."""
    packed = {matrix.buffer for matrix in matrices}
    read = {buffer for f in functions for step in f.steps for buffer in step.reads}
    twins = {x: twin for x in read - packed if (twin := _twin(x, matrices))}

    def change(node: Any) -> Any:
        if isinstance(node, Expr) and node.op == "extract" and node.detail.buffer in twins:
            twin = twins[node.detail.buffer]
            if node.detail.view == View.dense(twin.weights.T.shape):
                return _packed_read(twin, *node.args)
        return node

    for body in (body for function in functions for body in function.body.nested()):
        for n, item in enumerate(body.items):
            if isinstance(item, Step) and not twins.keys().isdisjoint(item.reads):
                body.items[n] = dataclasses.replace(item, body=rebuilt(item.body, change))
