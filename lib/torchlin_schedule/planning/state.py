"""Lets the writes to a state happen in the memory that the caller has given up."""

from __future__ import annotations

from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.job import FusedJob
from torchlin_schedule.graph.plan import Alias, Item, Loop, Overwrite, Value

_Way = tuple[list[tuple[list[Item], Overwrite]], list[Buffer]]


def _way(items: list[Item], first: Value, last: Value) -> _Way | None:
    """The overwrites that lead from ``first`` to ``last``, and all buffers in between."""
    overwrites, buffers = [], []
    for item in reversed(items):
        if last is first:
            break
        if isinstance(item, Overwrite) and item.new is last:
            overwrites.append((items, item))
            buffers.append(item.new)
            last = item.old
        elif isinstance(item, Loop) and isinstance(last, Buffer) and last in item.results:
            n, body = item.results.index(last), item.body
            inside = _way(body.items, body.parameters[n], body.results[n])
            if inside is None or item.test.results[n + 1] is not item.test.parameters[n]:
                return None
            carried = item.results[n], body.parameters[n], item.test.parameters[n]
            overwrites += inside[0]
            buffers += [*inside[1], *(x for x in carried if isinstance(x, Buffer))]
            last = item.initial[n]
    return (overwrites, buffers) if last is first else None


def written_in_place(items: list[Item], state: Buffer, result: Buffer) -> list[Buffer] | None:
    """Makes ``result`` lie in ``state`` if it can. Gives the buffers that now share its memory."""
    if (found := _way(items, state, result)) is None:
        return None
    overwrites, buffers = found
    for home, write in overwrites:
        home[home.index(write)] = Alias(write.old, write.new)
    for buffer in buffers:
        buffer.name = state.name
    for item in items:
        if isinstance(item, FusedJob):
            item.job.note_state([state, *buffers])
    return buffers
