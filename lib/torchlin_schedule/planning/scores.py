"""Turns the score function of an attention composite into one expression.

The usual planning stores a tensor that is shared, large or gathered. Here no matrix of queries by
keys is ever stored: each op on one joins the expression, which the kernels compute block by block.
"""

from __future__ import annotations

from dataclasses import replace

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.composites import COMPOSITE
from torchlin_schedule.graph.expression import Expr, nodes, viewed
from torchlin_schedule.graph.layout import Shape
from torchlin_schedule.graph.plan import here
from torchlin_schedule.planning import fusion, linalg, movement, scalars
from torchlin_schedule.planning.call import Call
from torchlin_schedule.planning.scope import Scope
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.reading.structured import Access, Structured
from torchlin_schedule.reading.values import Unsupported, is_tensor, producer

_SCORES = "attention_scores"


class _Inliner:
    """Takes over the ops whose results are matrices, or are computed from ``dots``."""

    def __init__(self, dots: ir.Value, dot: Expr) -> None:
        self._dot = dot
        self._inlined = {dots}

    def __call__(self, scope: Scope, op: ir.Operation, found: Structured | str | None) -> bool:
        own = [x for inner in emit.walk(op) for x in inner.operands if x in self._inlined]
        result = None
        if isinstance(found, Structured) and found.kind == "map":
            shape = scope.tensor(found.output).shape
            is_matrix = sum(size != 1 for size in shape) > 1
            if (own or is_matrix) and set(own) <= {*found.inputs, found.output}:
                result = self._mapped(scope, found, shape)
        elif own and op.name in movement.RESHAPES:
            result = self._reshaped(scope, op)
        if result is not None:
            scope[op.result] = result
            self._inlined.add(op.result)
        elif op.name != "tensor.dim" and any(self._dot in nodes(scope.tensor(x).expr) for x in own):
            raise Unsupported(found if isinstance(found, str) else op.name)
        return result is not None

    def _indexed(self, scope: Scope, value: ir.Value, access: Access, shape: Shape) -> Expr | None:
        x = scope.tensor(value)
        x.plain(scope.plan)
        if value in self._inlined:
            return viewed(x.expr, lambda view: view.indexed(access, shape))
        return fusion.indexed(scope.plan, x, access, shape)

    def _mapped(self, scope: Scope, op: Structured, shape: Shape) -> Lazy | None:
        body = linalg.resolved(scope, op.body, shape)
        operands = {}
        for n in sorted({node.detail for node in nodes(body) if node.op == "argument"}):
            if (expr := self._indexed(scope, op.inputs[n], op.accesses[n], shape)) is None:
                return None
            operands[n] = expr
        return Lazy(tuple(shape), fusion.applied(body, operands))

    def _reshaped(self, scope: Scope, op: ir.Operation) -> Lazy | None:
        source = scope.tensor(op.operands[0])
        shape = movement.reshaped_shape(scope, op, source.shape)
        expr = viewed(source.expr, lambda view: view.reshaped(shape))
        return None if expr is None else Lazy(shape, expr)


def _pass_on(scope: Scope, value: ir.Value) -> None:
    """Plans a number that the body of a composite computes from its arguments."""
    op = producer(value)
    if op is not None and op.name != "arith.constant":
        if is_tensor(value):
            raise Unsupported(op.name)
        for operand in op.operands:
            _pass_on(scope, operand)
        scalars.PLANNERS.get(op.name, scalars.plan_scalar)(scope, op)


def _callee(scope: Scope, call: ir.Operation) -> ir.Operation:
    return scope.shared.symbols[call.attributes["callee"].value]


def score_of(call: Call, shape: Shape, dot: Expr) -> Expr:
    """Gives the scores of ``call``, over ``shape``, from ``dot``. May raise ``Unsupported``."""
    shared = replace(call.scope.shared, place=here())
    block = _callee(call.scope, call.op).regions[0].blocks[0]
    calls = (op for op in emit.operations(block) if op.name == "func.call")
    marked = (op for op in calls if _callee(call.scope, op).attributes[COMPOSITE].value == _SCORES)
    if (scoring := next(marked, None)) is None:
        raise Unsupported("a body without a score function")
    outer = Scope(call.plan, shared)
    for argument, operand in zip(block.arguments, call.op.operands, strict=True):
        outer[argument] = call.scope[operand]

    body = _callee(call.scope, scoring).regions[0].blocks[0]
    dots, *others = body.arguments
    inner = Scope(call.plan, replace(shared, intercept=_Inliner(dots, dot)))
    inner[dots] = Lazy(tuple(shape), dot)
    for argument, operand in zip(others, list(scoring.operands)[1:], strict=True):
        _pass_on(outer, operand)
        inner[argument] = outer[operand]
    (scores,) = shared.walk(inner, body)
    result = inner.tensor(scores)
    ones = [1] * len(shape)
    # The sizes are equal when the model runs, even if the body has given them other names.
    expr = viewed(result.plain(call.plan), lambda x: x.sliced([0] * len(shape), shape, ones))
    if expr is None:
        raise Unsupported("scores of another shape")
    return expr
