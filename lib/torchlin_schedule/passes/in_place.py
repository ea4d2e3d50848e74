"""Lets a kernel write its result over the residual that it adds, if nothing needs that later.

Memory for a new tensor must first be fetched, which costs as much as reading the residual.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Buffer, Expr, load, loads, nodes, replaced
from torchlin_schedule.graph.kernel import Store
from torchlin_schedule.graph.layout import View
from torchlin_schedule.graph.plan import Body, Function, Item, Overwrite, Step, at
from torchlin_schedule.graph.traits import WritesOnce
from torchlin_schedule.kernels.elementwise import elementwise_step
from torchlin_schedule.passes.memory import last_uses


def _residual(kernel: WritesOnce, ending: set[Buffer]) -> Buffer | None:
    """Finds one of ``ending`` of which the kernel reads each element as it writes that place."""
    out = kernel.epilogue.out
    expr = kernel.epilogue.expr
    if not isinstance(out.buffer.bytes, int) or out.buffer.bytes < tuning.IN_PLACE_LEAST_BYTES:
        return None
    if any(node.op == "extract" for node in nodes(expr)):
        return None
    for buffer in (x.buffer for x in loads(expr) if x.buffer in ending):
        is_alike = (buffer.element, buffer.size) == (out.buffer.element, out.buffer.size)
        views = {x.view for x in loads(expr) if x.buffer is buffer}
        if is_alike and views == {out.view} and buffer not in kernel.operands():
            return buffer
    return None


def _in_place(step: Step, kernel: WritesOnce, old: Buffer) -> list[Item]:
    expr = kernel.epilogue.expr
    out = kernel.epilogue.out
    whole = View.dense([old.size])
    moved: dict[Expr, Expr] = {x: load(out.buffer, x.view) for x in loads(expr) if x.buffer is old}
    with at(step.place):
        copy = elementwise_step("copy", [Store(load(old, whole), load(out.buffer, whole))])
    kernel = kernel.with_stores([Store(replaced(expr, moved), out)])
    return [Overwrite(old, out.buffer, copy), replace(step, kernel=kernel)]


def _overwrite(body: Body, outside: set[Buffer]) -> None:
    last = last_uses(body)
    writers = Counter(x for item in body.items for x in item.defines())
    items: list[Item] = []
    for n, item in enumerate(body.items):
        instead = [item]
        if isinstance(item, Step) and isinstance(item.kernel, WritesOnce):
            kernel = item.kernel.without_overlap()
            new = item.kernel.epilogue.out.buffer
            ending = {x for x in item.reads if last[x] == n and x in writers} - outside
            is_own = writers[new] == 1 and new not in outside
            if kernel is not None and is_own:
                old = _residual(kernel, ending)
                if old is not None:
                    instead = _in_place(item, kernel, old)
        items += instead
    body.items = items


def overwrite_residuals(function: Function) -> None:
    outside = {*function.outside, *function.aliases, *function.state.values()}
    for body in function.body.nested():
        _overwrite(body, outside)
