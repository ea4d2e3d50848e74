"""Stores a table once if it is both looked up and multiplied by, as a language model's is."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from torchlin_ir.size import ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.addresses import divided, stepped_back, weighted
from torchlin_schedule.graph.expression import Buffer, Expr, load
from torchlin_schedule.graph.job import PackedBytes, PackedMatrix
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Function, Step
from torchlin_schedule.graph.template import rebuilt

#: Rows that are compared at a time, while both copies are in the cache.
_BLOCK = 64

Twin: TypeAlias = PackedMatrix | PackedBytes


def _packed_read(packed: Twin, read: Expr) -> Expr:
    (depth, count), view = packed.weights.shape, read.detail.view
    if isinstance(packed, PackedBytes):
        steps = [view.offset, *map(view.stride, range(len(read.args)))]
        if all(isinstance(n, int) for n in steps):
            return packed.read(weighted(zip(read.args, steps[1:], strict=True), steps[0]))
    elif view == View.dense([count, depth]):
        panel, lane = divided(stepped_back(read.args[0], count, packed.width), packed.nr)
        panels = load(packed.buffer, View.dense([ceil_div(count, packed.nr), depth, packed.nr]))
        return Expr("extract", read.element, (panel, read.args[1], lane), panels)
    return read


def _twin(table: Buffer, matrices: Sequence[Twin]) -> Twin | None:
    if table.array is None or table.array.size < tuning.LEAST_TIED_ELEMENTS:
        return None
    for packed in matrices:
        rows, bits = packed.weights.T, f"u{table.array.itemsize}"
        if (rows.size, packed.buffer.element) == (table.array.size, table.element) and len(
            rows
        ) >= _BLOCK:
            given = table.array.reshape(rows.shape)
            blocks = (slice(n, n + _BLOCK) for n in range(0, len(rows), _BLOCK))
            if all(
                np.array_equal(rows[each].view(bits), given[each].view(bits)) for each in blocks
            ):
                return packed
    return None


def share_tables(functions: Sequence[Function], matrices: Sequence[Twin]) -> None:
    """Points the look-ups in each table that is also in ``matrices`` at that copy."""
    packed = {matrix.buffer for matrix in matrices}
    read = {buffer for f in functions for step in f.steps for buffer in step.reads}
    twins = {x: twin for x in read - packed if (twin := _twin(x, matrices))}

    def change(in_lines: bool, node: Any) -> Any:
        """A kernel that reads whole lines needs one stride along them, which bytes do not have."""
        twin = (
            twins.get(node.detail.buffer)
            if isinstance(node, Expr) and node.op == "extract"
            else None
        )
        if twin is None or (in_lines and isinstance(twin, PackedBytes)):
            return node
        return _packed_read(twin, node)

    for body in (body for function in functions for body in function.body.nested()):
        for n, item in enumerate(body.items):
            if isinstance(item, Step) and not twins.keys().isdisjoint(item.reads):
                changed = rebuilt(item.kernel, partial(change, item.kind == "look_up"))
                body.items[n] = dataclasses.replace(item, kernel=changed)
