"""Stores a table once if it is both looked up and multiplied by, as a language model's is."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from torchlin_ir.size import ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.addresses import divided, stepped_back, weighted
from torchlin_schedule.graph.deferred import Deferred
from torchlin_schedule.graph.expression import Buffer, Expr, load
from torchlin_schedule.graph.job import PackedBytes, PackedMatrix
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Function, Step
from torchlin_schedule.graph.template import rebuilt

Twin: TypeAlias = PackedMatrix | PackedBytes


def _packed_read(packed: Twin, read: Expr) -> Expr:
    """Gives ``read`` from the packed copy of its table, or unchanged if that cannot be done."""
    k, n = packed.weights.shape
    view = read.detail.view
    if isinstance(packed, PackedBytes):
        steps = [view.offset, *map(view.stride, range(len(read.args)))]
        if all(isinstance(step, int) for step in steps):
            return packed.read(weighted(zip(read.args, steps[1:], strict=True), steps[0]))
    elif view == View.dense([n, k]):
        panel, lane = divided(stepped_back(read.args[0], n, packed.width), packed.nr)
        count = ceil_div(n, packed.nr)
        together = packed.together
        steps_in_panel = packed.buffer.size // (count * packed.nr * together)
        panels = load(packed.buffer, View.dense([count, steps_in_panel, packed.nr * together]))
        step = read.args[1]
        if together > 1:
            step, within = divided(step, together)
            lane = weighted([(lane, together), (within, 1)])
        return Expr("extract", read.element, (panel, step, lane), panels)
    return read


def _twin(table: Buffer, matrices: Sequence[Twin]) -> Twin | None:
    """Finds the packed weights whose transpose has the same bits as ``table``."""
    if table.array is None or table.array.size < tuning.LEAST_TIED_ELEMENTS:
        return None
    bits = f"u{table.array.itemsize}"
    for packed in matrices:
        rows = packed.weights.T
        is_alike = rows.size == table.array.size and packed.buffer.element == table.element
        if not is_alike or len(rows) < tuning.TIED_COMPARED_ROWS:
            continue
        given = table.array.reshape(rows.shape)
        if isinstance(given, Deferred) or isinstance(rows, Deferred):
            if isinstance(given, Deferred) and given.is_same(rows):
                return packed
            continue
        blocks = (
            slice(n, n + tuning.TIED_COMPARED_ROWS)
            for n in range(0, len(rows), tuning.TIED_COMPARED_ROWS)
        )
        if all(np.array_equal(rows[each].view(bits), given[each].view(bits)) for each in blocks):
            return packed
    return None


def share_tables(functions: Sequence[Function], matrices: Sequence[Twin]) -> None:
    """Points the look-ups in each table that is also in ``matrices`` at that copy."""
    packed = {matrix.buffer for matrix in matrices}
    read = {buffer for f in functions for step in f.steps for buffer in step.reads}
    candidates = {table: _twin(table, matrices) for table in read - packed}
    twins = {table: twin for table, twin in candidates.items() if twin is not None}

    def change(node: Any) -> Any:
        """Points one look-up at its table's twin."""
        is_read = isinstance(node, Expr) and node.op == "extract"
        twin = twins.get(node.detail.buffer) if is_read else None
        return node if twin is None else _packed_read(twin, node)

    for body in (body for function in functions for body in function.body.nested()):
        for n, item in enumerate(body.items):
            if isinstance(item, Step) and not twins.keys().isdisjoint(item.reads):
                body.items[n] = dataclasses.replace(item, kernel=rebuilt(item.kernel, change))
