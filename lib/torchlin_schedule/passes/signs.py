"""Stores bytes as the instruction that multiplies them reads them: signed, or unsigned.

The two differ in the top bit. A GEMM can flip that as it goes, but then does so for each use.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import (
    Buffer,
    Expr,
    literal,
    load,
    new_tensor,
)
from torchlin_schedule.graph.kernel import Store
from torchlin_schedule.graph.layout import View, estimate
from torchlin_schedule.graph.plan import Body, Function, Item, Step, at
from torchlin_schedule.graph.traits import ReadsBytes
from torchlin_schedule.kernels.elementwise import elementwise_step
from torchlin_schedule.passes.recoding import recodable, recoded


def _flipped(x: Expr) -> Expr:
    if x.op == "literal":
        return literal(int(x.detail) % 256 - 128, "i8")
    if x.op == "arith.xori" and x.args[1].is_literal(-128):
        return x.args[0]
    return Expr("arith.xori", "i8", (x, literal(-128, "i8")))


def _bytes_of(item: Item) -> Buffer | None:
    """Finds the operand that a step can take flipped or not."""
    kernel = item.kernel if isinstance(item, Step) else None
    operand = kernel.byte_operand() if isinstance(kernel, ReadsBytes) else None
    return None if operand is None else operand.buffer


def _flipped_as_read(item: Item) -> Buffer | None:
    """Finds the operand that a step flips as it reads it."""
    kernel = item.kernel if isinstance(item, Step) else None
    return _bytes_of(item) if isinstance(kernel, ReadsBytes) and kernel.flips_bytes() else None


def _with_flipped(step: Step, buffers: Collection[Buffer]) -> Step:
    """Gives the step that reads and writes ``buffers`` flipped."""
    step = recoded(step, {x: x for x in buffers}, _flipped, _flipped)
    operand = _bytes_of(step)
    if isinstance(step.kernel, ReadsBytes) and operand is not None and operand in buffers:
        return replace(step, kernel=step.kernel.reading_flipped(operand))
    return step


def _with_own_pass(item: Item) -> list[Item]:
    """Flips an operand in a step of its own, if each of its bytes is used often."""
    operand = _flipped_as_read(item)
    if operand is None:
        return [item]
    assert isinstance(item, Step) and isinstance(item.kernel, ReadsBytes)
    if estimate(item.flops) < 2 * tuning.WORTH_A_FLIPPING_PASS * estimate(operand.size):
        return [item]
    whole = load(operand, View.dense([operand.size]))
    copy = new_tensor("i8", whole.view)
    with at(item.place):
        flip = elementwise_step("elementwise", [Store(_flipped(whole), copy)])
    return [flip, replace(item, kernel=item.kernel.reading_flipped(copy.buffer))]


def _flip_in(body: Body, buffers: Collection[Buffer]) -> None:
    items: list[Item] = []
    for item in body.items:
        if isinstance(item, Step) and any(x in buffers for x in item.template.arguments):
            item = _with_flipped(item, buffers)
        items += _with_own_pass(item)
    body.items = items


def store_bytes_as_read(function: Function) -> None:
    """Lets the writer of such a temporary flip it. Its other readers flip it back."""
    wanted = set(filter(None, map(_flipped_as_read, function.body.walk())))
    free = recodable(function, wanted, _bytes_of)
    for body in function.body.nested() if wanted else ():
        _flip_in(body, free)
