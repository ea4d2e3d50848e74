"""Moves the rounding of a GEMM's A to 16 bits into the kernel that makes it.

A job asks for a step of the kind "round". Then:

- Equal ones, such as those of queries, keys and values, become one.
- bf16 needs no scale. So the tensor is stored as that, by the epilogue that writes it.
- int16 needs whole rows. A kernel that writes those, such as a norm, rounds them at once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeGuard

from torchlin_schedule.graph.expression import Buffer, Expr, Load, load, widened
from torchlin_schedule.graph.plan import Body, Function, Item, Step
from torchlin_schedule.graph.template import rebuilt
from torchlin_schedule.graph.traits import ByRows
from torchlin_schedule.kernels.in_turns import InTurns
from torchlin_schedule.passes.recoding import recodable, recoded


def _rounds(item: Item) -> TypeGuard[Step]:
    return isinstance(item, Step) and item.kind == "round"


def _reading(item: Item, instead: Mapping[Buffer, Buffer]) -> Item:
    """Points a step at other buffers."""

    def change(node: Any) -> Any:
        is_moved = isinstance(node, Load) and node.buffer in instead
        return load(instead[node.buffer], node.view) if is_moved else node

    if not isinstance(item, Step) or instead.keys().isdisjoint(item.reads):
        return item
    return replace(item, kernel=rebuilt(item.kernel, change))


def _share(body: Body) -> None:
    """Drops a rounding if an equal one came before, and nothing has written its source since."""
    done: dict[object, dict[object, Buffer]] = {}
    instead: dict[Buffer, Buffer] = {}
    items = []
    for item in body.items:
        if _rounds(item):
            out = item.writes[0].buffer
            key = item.template.key, *(x for x in item.template.arguments if x is not out)
            first = done.setdefault(item.reads[0], {}).setdefault(key, out)
            if first is not out:
                instead[out] = first
                continue
        for slot in item.defines():
            done.pop(slot, None)
        items.append(_reading(item, instead))
    body.items = items


def _narrowed(x: Expr) -> Expr:
    if x.op == "arith.extf" and x.args[0].element == "bf16":
        return x.args[0]
    return Expr("arith.truncf", "bf16", (x,))


def _store_as_bf16(function: Function) -> None:
    """Keeps only the bf16 copy of a temporary. Its other readers, such as a residual, widen it."""
    copies = {
        step.writes[0].buffer: step.reads[0]
        for step in function.steps
        if _rounds(step) and step.writes[0].element == "bf16"
    }
    free = recodable(function, set(copies.values()), lambda _: None)
    homes = {source: copy for copy, source in copies.items() if source in free}
    instead = {copy: homes[source] for copy, source in copies.items() if source in free}
    for body in function.body.nested() if homes else ():
        items = []
        for item in body.items:
            if _rounds(item) and item.writes[0].buffer in instead:
                continue
            if isinstance(item, Step) and any(x in homes for x in item.template.arguments):
                item = recoded(item, homes, _narrowed, widened)
            items.append(_reading(item, instead))
        body.items = items


def _joined(writer: Item, rounding: Step) -> Step | None:
    """Makes one step of both, if ``rounding`` reads just the rows that ``writer`` makes."""
    first = writer.kernel if isinstance(writer, Step) else None
    second = rounding.kernel
    if not (isinstance(writer, Step) and isinstance(first, ByRows) and isinstance(second, ByRows)):
        return None
    written, read = first.rows_written(), second.rows_read()
    if written is None or read is None or written.view != read.view:
        return None
    return replace(
        writer,
        kernel=InTurns(first, second, written.view.shape[0]),
        writes=[*writer.writes, *rounding.writes],
        choices=[*writer.choices, "rounds its rows"],
    )


def _join_with_writers(body: Body) -> None:
    counts = Counter(slot for item in body.items for slot in item.defines())
    places: dict[object, int] = {}
    items: list[Item] = []
    for item in body.items:
        place = places.get(item.reads[0]) if _rounds(item) else None
        if _rounds(item) and place is not None and (both := _joined(items[place], item)):
            items[place] = both
            continue
        places |= {slot: len(items) for slot in item.defines() if counts[slot] == 1}
        items.append(item)
    body.items = items


def fuse_roundings(function: Function) -> None:
    if not any(map(_rounds, function.steps)):
        return
    _store_as_bf16(function)
    for body in function.body.nested():
        _share(body)
        _join_with_writers(body)
