"""Lets a product write its result over the residual that it adds, if nothing needs that later.

Memory for a new tensor must first be fetched, which costs as much as reading the residual.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from torchlin_schedule.graph.expression import Buffer, Load, load, loads, nodes
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Body, Function, Item, Overwrite, Step, at
from torchlin_schedule.graph.template import Template, rebuilt
from torchlin_schedule.kernels.elementwise import Part, parts_step
from torchlin_schedule.kernels.product_loops import Loops
from torchlin_schedule.passes.memory import last_uses

#: A smaller tensor stays in the first-level cache either way.
_LEAST_BYTES = 32 * 1024


def _residual(loops: Loops, ending: set[Buffer]) -> Buffer | None:
    """One of ``ending`` of which the kernel reads each element once, as it writes that place."""
    out, expr, (_, rows, columns) = loops.epilogue.out, loops.epilogue.expr, loops.left.view.shape
    sizes = rows, columns, out.buffer.bytes
    if not all(isinstance(size, int) for size in sizes) or columns % loops.tile.columns != 0:
        return None  # The last tile would repeat a part of the one before.
    if int(out.buffer.bytes) < _LEAST_BYTES or any(node.op == "extract" for node in nodes(expr)):
        return None
    operands = Template((loops.left, loops.right)).arguments
    for buffer in (x.buffer for x in loads(expr) if x.buffer in ending):
        is_alike = (buffer.element, buffer.size) == (out.buffer.element, out.buffer.size)
        views = {x.view for x in loads(expr) if x.buffer is buffer}
        if is_alike and buffer not in operands and views == {out.view}:
            return buffer
    return None


def _in_place(step: Step, loops: Loops, old: Buffer) -> list[Item]:
    new, whole = loops.epilogue.out.buffer, View.dense([old.size])

    def moved(node: Any) -> Any:
        return load(new, node.view) if isinstance(node, Load) and node.buffer is old else node

    with at(step.place):
        copy = parts_step("copy", [Part(load(old, whole), load(new, whole))])
    body = replace(loops, epilogue=rebuilt(loops.epilogue, moved), may_overlap=False)
    return [Overwrite(old, new, copy), replace(step, body=body)]


def _overwrite(body: Body, outside: set[Buffer]) -> None:
    last, writers = last_uses(body), Counter(x for item in body.items for x in item.defines())
    items: list[Item] = []
    for n, item in enumerate(body.items):
        instead = [item]
        if isinstance(item, Step) and isinstance(loops := item.body, Loops):
            new = loops.epilogue.out.buffer
            ending = {x for x in item.reads if last[x] == n and x in writers} - outside
            if writers[new] == 1 and new not in outside and (old := _residual(loops, ending)):
                instead = _in_place(item, loops, old)
        items += instead
    body.items = items


def overwrite_residuals(function: Function) -> None:
    outside = {*function.outside, *function.aliases, *function.state.values()}
    for body in function.body.nested():
        _overwrite(body, outside)
