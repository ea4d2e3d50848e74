"""Plans branches, loops and calls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.composites import is_composite
from torchlin_ir.size import Dim, bounds
from torchlin_schedule.graph.expression import Buffer, Variable
from torchlin_schedule.graph.plan import Body, Branch, Loop, Slot, Value, here
from torchlin_schedule.planning.scope import Scope
from torchlin_schedule.reading.values import Unsupported, is_index, is_tensor


def _store_captured(scope: Scope, op: ir.Operation) -> None:
    """Computes what the regions of ``op`` take from outside before it, once."""
    inside = emit.walk(op)[1:]
    own = {x for each in inside for x in each.results}
    blocks = (b for each in (op, *inside) for region in each.regions for b in region.blocks)
    own.update(x for block in blocks for x in block.arguments)
    for each in inside:
        for operand in each.operands:
            if is_tensor(operand) and operand not in own and not scope.tensor(operand).is_quantized:
                scope.tensor(operand).stored(scope.plan)


def _finished(inner: Scope, parameters: list[Slot], results: Sequence[ir.Value]) -> Body:
    sent = inner.send(results)
    return Body(parameters, inner.plan.items, sent)


def _body(scope: Scope, region: ir.Region) -> Body:
    if not len(region.blocks):
        return Body([], [], [])
    inner = scope.inner()
    block = region.blocks[0]
    parameters = inner.receive(list(block.arguments))
    return _finished(inner, parameters, scope.shared.walk(inner, block))


def _if(scope: Scope, op: ir.Operation) -> None:
    _store_captured(scope, op)
    condition = scope.scalar(op.operands[0])
    then, otherwise = (_body(scope, region) for region in op.regions)
    scope.plan.add(Branch(condition, then, otherwise, scope.receive(list(op.results))))


def plan_select(scope: Scope, op: ir.Operation) -> None:
    """Plans the choice of one of two whole tensors."""
    condition, *choices = op.operands
    then, otherwise = (Body([], [], scope.send([x])) for x in choices)
    scope.plan.add(Branch(scope.scalar(condition), then, otherwise, scope.receive([op.result])))


def _while(scope: Scope, op: ir.Operation) -> None:
    _store_captured(scope, op)
    initial = scope.send(list(op.operands))
    test, body = (_body(scope, region) for region in op.regions)
    scope.plan.add(Loop(initial, test, body, scope.receive(list(op.results))))


def _like(slot: Slot) -> Slot:
    """Makes a slot of the same type, for a block that only hands it on."""
    return Buffer(slot.element, 0) if isinstance(slot, Buffer) else Variable(slot.type)


def _for(scope: Scope, op: ir.Operation) -> None:
    if not is_index(op.operands[0]) or "unsignedCmp" in op.attributes:
        raise Unsupported("a loop whose counter is no index")
    _store_captured(scope, op)
    start, stop, step = map(scope.size, op.operands[:3])
    initial = scope.send(list(op.operands)[3:])
    inner = scope.inner()
    block = op.regions[0].blocks[0]
    counter = Variable("index")
    turn = Dim.of(counter, bounds(start)[0], bounds(stop)[1] - 1)
    inner[block.arguments[0]] = turn
    parameters = [counter, *inner.receive(list(block.arguments)[1:])]
    body = _finished(inner, parameters, scope.shared.walk(inner, block))
    body.results.insert(0, turn + step)
    tested = list(map(_like, parameters))
    outcome: list[Value] = [stop - Dim.of(tested[0], -math.inf, math.inf), *tested]
    results = [Variable("index"), *scope.receive(list(op.results))]
    scope.plan.add(Loop([start, *initial], Body(tested, [], outcome), body, results))


def _call(scope: Scope, op: ir.Operation) -> None:
    """Plans the callee in place of the call."""
    name = op.attributes["callee"].value
    shared = scope.shared
    blocks = shared.symbols[name].regions[0].blocks
    if len(blocks) != 1 or name in shared.calling:
        raise Unsupported(f"the call of '{name}'")
    place = here() if is_composite(shared.symbols[name]) else shared.place
    inner = Scope(scope.plan, replace(shared, place=place, calling=[*shared.calling, name]))
    for argument, operand in zip(blocks[0].arguments, op.operands, strict=True):
        if is_tensor(operand):
            scope.tensor(operand).share(scope.plan)
        inner[argument] = scope[operand]
    for result, returned in zip(op.results, shared.walk(inner, blocks[0]), strict=True):
        scope[result] = inner[returned]


PLANNERS = {"scf.if": _if, "scf.for": _for, "scf.while": _while, "func.call": _call}
