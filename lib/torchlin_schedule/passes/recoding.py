"""Stores a temporary in another form: its writers encode it, and its other readers decode it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from torchlin_schedule.graph.expression import Buffer, Expr, Load, load, loads, nodes, replaced
from torchlin_schedule.graph.kernel import Store
from torchlin_schedule.graph.plan import Function, Item, Step, slots_in
from torchlin_schedule.graph.traits import Storing


def _needed_as_they_are(item: Item, excepted: Buffer | None) -> Iterator[object]:
    """Yields the buffers that an item reads or writes outside its elementwise expressions."""
    if isinstance(item, Step) and isinstance(item.kernel, Storing):
        yield from item.kernel.operands() - {excepted}
        every = (node for store in item.kernel.stores() for node in nodes(store.expr))
        yield from (node.detail.buffer for node in every if node.op == "extract")
    else:
        yield from (*item.uses(), *item.defines())
        yield from (x for body in item.bodies() for x in (*body.parameters, *body.results))


def recodable(
    function: Function, wanted: set[Buffer], adapts_to: Callable[[Item], Buffer | None]
) -> set[Buffer]:
    """Finds those of ``wanted`` whose form is free. An item may adapt to one operand itself."""
    if not wanted:
        return wanted
    items = list(function.body.walk())
    written = wanted & {x for item in items for x in item.defines()}
    fixed = {x for item in items for x in _needed_as_they_are(item, adapts_to(item))}
    outside = *function.outside, *function.aliases, *function.state.values()
    return written - fixed - {*outside, *slots_in(*function.body.results)}


def recoded(
    step: Step,
    homes: Mapping[Buffer, Buffer],
    encode: Callable[[Expr], Expr],
    decode: Callable[[Expr], Expr],
) -> Step:
    """Gives the step whose expressions find each buffer of ``homes`` encoded, in its new home."""

    def moved(x: Load) -> Load:
        return load(homes[x.buffer], x.view) if x.buffer in homes else x

    assert isinstance(step.kernel, Storing)
    stores = []
    for store in step.kernel.stores():
        reads = (x for x in loads(store.expr) if x.buffer in homes)
        expr = replaced(store.expr, {x: decode(moved(x)) for x in reads})
        stores.append(Store(encode(expr) if store.out.buffer in homes else expr, moved(store.out)))
    return replace(step, kernel=step.kernel.with_stores(stores), writes=[*map(moved, step.writes)])
