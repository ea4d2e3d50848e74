"""Removes the items whose results nothing needs."""

from __future__ import annotations

from torchlin_schedule.graph.plan import Body, Check, Declined, Function, Item, Slot, slots_in


def remove_dead_items(function: Function) -> None:
    sizes = (size for port in function.outputs for size in port.shape or ())
    needed: set[Slot] = {*function.state.values(), *function.aliases, *slots_in(*sizes)}

    def matters(item: Item) -> bool:
        if isinstance(item, Check) or not needed.isdisjoint(item.defines()):
            return True
        return any(matters(inner) for body in item.bodies() for inner in body.items)

    def sweep(body: Body) -> None:
        needed.update(slots_in(*body.results))
        kept = []
        for item in reversed(body.items):
            if isinstance(item, Declined) or matters(item):
                for inner in item.bodies():
                    sweep(inner)
                needed.update(slots_in(*item.uses()))
                kept.append(item)
        body.items = kept[::-1]

    sweep(function.body)
