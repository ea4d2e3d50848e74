"""Stores bytes as the instruction that multiplies them reads them: signed, or unsigned.

The two differ in the top bit. A product can flip that as it goes, but then does so for each use.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from torchlin_schedule.graph.expression import (
    Buffer,
    Expr,
    Load,
    literal,
    load,
    loads,
    new_tensor,
    nodes,
    replaced,
)
from torchlin_schedule.graph.layout import View, estimate
from torchlin_schedule.graph.plan import Body, Function, Item, Step, at, slots_in
from torchlin_schedule.kernels.channelwise import Lines
from torchlin_schedule.kernels.elementwise import Part, Parts, parts_step
from torchlin_schedule.kernels.product_loops import Loops

#: The products that each byte must take part in, for a pass of its own to pay.
_WORTH_A_PASS = 32


def _flipped(x: Expr) -> Expr:
    if x.op == "literal":
        return literal(int(x.detail) % 256 - 128, "i8")
    if x.op == "arith.xori" and x.args[1].is_literal(-128):
        return x.args[0]
    return Expr("arith.xori", "i8", (x, literal(-128, "i8")))


def _flipping(item: Item) -> Loops | None:
    """The loops of a product that flips its left operand."""
    body = item.body if isinstance(item, Step) else None
    if isinstance(body, Loops) and body.dot.takes == "i8" and body.dot.shift(body.signed):
        return body
    return None


def _stores(item: Item) -> list[tuple[Expr, Load]] | None:
    """What a step stores, and where. None unless it can do so for flipped buffers too."""
    body = item.body if isinstance(item, Step) else None
    if isinstance(body, Parts):
        return [(part.expr, part.out) for part in body.parts]
    return [(body.epilogue.expr, body.epilogue.out)] if isinstance(body, (Loops, Lines)) else None


def _read_as_they_are(item: Item) -> Iterator[object]:
    if (stores := _stores(item)) is None:
        yield from (*item.uses(), *item.defines())
        yield from (x for body in item.bodies() for x in (*body.parameters, *body.results))
        return
    assert isinstance(item, Step)
    if isinstance(item.body, Lines):
        yield item.body.windows.source.buffer
    elif isinstance(item.body, Loops):
        yield item.body.right.buffer
    yield from (x.detail.buffer for expr, _ in stores for x in nodes(expr) if x.op == "extract")


def _with_flipped(step: Step, buffers: Collection[Buffer]) -> Step:
    def stored(expr: Expr, out: Load) -> Expr:
        expr = replaced(expr, {x: _flipped(x) for x in loads(expr) if x.buffer in buffers})
        return _flipped(expr) if out.buffer in buffers else expr

    if isinstance(body := step.body, Parts):
        parts = tuple(Part(stored(part.expr, part.out), part.out) for part in body.parts)
        return replace(step, body=replace(body, parts=parts))
    assert isinstance(body, (Loops, Lines))
    epilogue = replace(body.epilogue, expr=stored(body.epilogue.expr, body.epilogue.out))
    if isinstance(body, Loops) and body.left.buffer in buffers:
        body = replace(body, signed=not body.signed)
    return replace(step, body=replace(body, epilogue=epilogue))


def _with_own_pass(item: Item) -> list[Item]:
    if (loops := _flipping(item)) is None:
        return [item]
    assert isinstance(item, Step)
    whole = load(loops.left.buffer, View.dense([loops.left.buffer.size]))
    if estimate(item.flops) < 2 * _WORTH_A_PASS * estimate(whole.buffer.size):
        return [item]
    out = new_tensor("i8", whole.view)
    with at(item.place):
        flip = parts_step("elementwise", [Part(_flipped(whole), out)])
    body = replace(loops, left=out.through(loops.left.view), signed=not loops.signed)
    return [flip, replace(item, body=body)]


def _flip_in(body: Body, buffers: Collection[Buffer]) -> None:
    items: list[Item] = []
    for item in body.items:
        if isinstance(item, Step) and any(x in buffers for x in item.template.arguments):
            item = _with_flipped(item, buffers)
        items += _with_own_pass(item)
    body.items = items


def store_bytes_as_read(function: Function) -> None:
    """Whoever writes such a temporary flips it, and its other readers flip it back."""
    items = list(function.body.walk())
    wanted = {loops.left.buffer for loops in filter(None, map(_flipping, items))}
    if not wanted:
        return
    wanted &= {x for item in items for x in item.defines()}
    wanted -= {x for item in items for x in _read_as_they_are(item)}
    wanted -= {*function.outside, *function.aliases, *slots_in(*function.body.results)}
    for body in function.body.nested():
        _flip_in(body, wanted)
