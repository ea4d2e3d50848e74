"""Says when each temporary takes memory and gives it back.

A body owns a reference to each buffer that it is given, or that one of its items defines. It gives
that up after the last use. Where a buffer goes on, into a loop or out of the body or to be
overwritten, its reference goes along if that is the last use, and else a new one is taken.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.plan import Body, Function, Hold, Item, Loop, Overwrite, Put, Step


def _buffers(values: Iterable[object]) -> list[Buffer]:
    return [value for value in values if isinstance(value, Buffer)]


def _used_inside(item: Item) -> set[Buffer]:
    used: set[Buffer] = set()
    for body in (inner for outer in item.bodies() for inner in outer.nested()):
        used.update(_buffers(body.results))
        used.update(x for each in body.items for x in _buffers(each.uses()))
    return used


def last_uses(body: Body) -> dict[Buffer, int]:
    """Finds for each buffer the number of the last item that needs it."""
    last = dict.fromkeys(_buffers(body.parameters), -1)
    for n, item in enumerate(body.items):
        used = [*item.uses(), *item.defines(), *_used_inside(item)]
        last.update(dict.fromkeys(_buffers(used), n))
    return last | dict.fromkeys(_buffers(body.results), len(body.items))


class _Placer:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.outside = {*function.outside, *function.aliases, *function.state.values()}
        self.in_use = 0

    def _handed_on(
        self, values: Sequence[object], ending: set[Buffer], owned: dict[Buffer, None]
    ) -> list[Item]:
        """Passes on the reference to each buffer whose use ends here, and retains the others."""
        holds: list[Item] = []
        for buffer in _buffers(values):
            if buffer in ending and buffer in owned:
                self._disown(buffer, owned)
            elif buffer.array is None and buffer not in self.outside:
                holds.append(Hold("retain", buffer))
        return holds

    def _own(self, buffer: Buffer, owned: dict[Buffer, None]) -> None:
        owned[buffer] = None
        if isinstance(buffer.bytes, int):
            self.in_use += buffer.bytes
            self.function.memory = max(self.function.memory, self.in_use)
        else:
            self.function.has_dynamic_memory = True

    def _disown(self, buffer: Buffer, owned: dict[Buffer, None]) -> None:
        del owned[buffer]
        self.in_use -= buffer.bytes if isinstance(buffer.bytes, int) else 0

    def place(self, body: Body) -> None:
        last = last_uses(body)
        owned: dict[Buffer, None] = {}
        items: list[Item] = []

        def release(n: int) -> None:
            for buffer in [x for x in owned if last[x] == n]:
                items.append(Hold("release", buffer))
                self._disown(buffer, owned)

        for buffer in _buffers(x for x in body.parameters if x not in self.outside):
            self._own(buffer, owned)
        release(-1)
        for n, item in enumerate(body.items):
            if isinstance(item, (Loop, Overwrite)):
                passed = item.initial if isinstance(item, Loop) else [item.old]
                ending = {x for x in _buffers(passed) if last[x] == n} - _used_inside(item)
                items += self._handed_on(passed, ending, owned)
            for inner in item.bodies():
                self.place(inner)
            for buffer in _buffers(item.defines()):
                if buffer not in owned and buffer not in self.outside:
                    self._own(buffer, owned)
                    if isinstance(item, (Step, Put)):
                        items.append(Hold("allocate", buffer))
            items.append(item)
            release(n)
        body.items = items + self._handed_on(body.results, set(owned), owned)


def place_memory(function: Function) -> None:
    _Placer(function).place(function.body)
