"""Reads a structured Linalg op: its loops, how it indexes its operands, and its body."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from torch_mlir import ir
from torch_mlir._mlir_libs._mlirDialectsLinalg import get_indexing_maps

from torchlin_schedule.graph.elements import identity
from torchlin_schedule.graph.expression import Expr, nodes, replaced
from torchlin_schedule.graph.layout import Affine
from torchlin_schedule.reading.body import outer_scalar, read_body
from torchlin_schedule.reading.values import Unsupported, is_tensor, number_of, producer

#: For each axis of an operand, the coefficient of each loop in its index.
Access: TypeAlias = list[dict[int, int]]
#: "reduce" combines along axes of one operand. "fold" is any other reduction.
Kind = Literal["map", "reduce", "pool", "contract", "fold"]
_AFFINE = {
    ir.AffineAddExpr: "+",
    ir.AffineMulExpr: "*",
    ir.AffineModExpr: "%",
    ir.AffineFloorDivExpr: "//",
}


@dataclass(frozen=True)
class Structured:
    """An op that has a form in vectors.

    Loops are numbered anew: first the output's axes, then the reductions.
    """

    kind: Kind
    inputs: list[ir.Value]
    accesses: list[Access]
    output: ir.Value
    loops: int
    #: Over "argument" nodes, one for each input. A reduction's body is the term that it combines.
    body: Expr
    combiner: str = ""
    #: Whether the output holds other values than the combiner's neutral one to start from.
    has_start: bool = False
    #: Whether a product stays in f32 at any precision: see ``sized``.
    is_exact: bool = False

    @property
    def reduces_last_axes(self) -> bool:
        return self.kind == "reduce" and self.accesses[0] == [{n: 1} for n in range(self.loops)]


def _affine(expression: ir.AffineExpr) -> Affine:
    if isinstance(expression, ir.AffineDimExpr):
        return ("loop", expression.position)
    if isinstance(expression, ir.AffineConstantExpr):
        return ("number", expression.value)
    if type(expression) not in _AFFINE:
        raise Unsupported(f"the index {expression}")
    return (_AFFINE[type(expression)], _affine(expression.lhs), _affine(expression.rhs))


def indexing_of(op: ir.Operation) -> tuple[int, list[list[Affine]]]:
    """Gives the number of loops, and the indices of each operand."""
    maps = get_indexing_maps(op)
    if maps is None or not len(op.results):
        raise Unsupported(f"the op {op.name}")
    return maps[0].value.n_dims, [list(map(_affine, m.value.results)) for m in maps]


def _fill_of(tensor: ir.Value) -> float | None:
    op = producer(tensor)
    return number_of(op.operands[0]) if op is not None and op.name == "linalg.fill" else None


def _sum_of(index: Affine) -> dict[int, int]:
    """Reads an index as the coefficient of each loop in it."""
    match index:
        case ("loop", loop):
            return {loop: 1}
        case ("number", 0):
            return {}
        case ("+", a, b):
            left, right = _sum_of(a), _sum_of(b)
            return {loop: left.get(loop, 0) + right.get(loop, 0) for loop in left | right}
        case ("*", a, ("number", factor)) if factor > 0:
            return {loop: n * factor for loop, n in _sum_of(a).items()}
    raise Unsupported("an index that is no sum of loops")


def extended_argument(term: Expr) -> int | None:
    """Gives the position of the argument that ``term`` is, perhaps widened."""
    if term.op in ("arith.extsi", "arith.extui", "arith.extf"):
        term = term.args[0]
    return term.detail if term.op == "argument" else None


def _reduction_kind(term: Expr, combiner: str, accesses: list[Access], loops: int) -> Kind:
    used = {node.detail for node in nodes(term) if node.op == "argument"}
    is_plain = all(node.op not in ("loop", "extract", "size", "scalar") for node in nodes(term))
    if used == {0} and len(accesses) == 1 and is_plain:
        steps = sorted(list(sums.items()) for sums in accesses[0])
        kept = [loop for sums in accesses[0] for loop in sums]
        if steps == [[(loop, 1)] for loop in range(loops)] and kept:
            return "reduce"
    if len(accesses) != 2 or not is_plain:
        return "fold"
    if term.op in ("arith.mulf", "arith.muli") and "add" in combiner:
        return "contract" if set(map(extended_argument, term.args)) == {0, 1} else "fold"
    return "pool" if used == {0} and term.element != "f64" else "fold"


def read_structured(op: ir.Operation) -> Structured:
    """Reads ``op`` in its vector form. Raises ``Unsupported`` with the reason if it has none."""
    if len(op.results) != 1:
        raise Unsupported("several results")
    loops, indexing = indexing_of(op)
    *accesses, written = [list(map(_sum_of, indices)) for indices in indexing]
    kept = [next(iter(sums)) for sums in written if list(sums.values()) == [1]]
    if len(set(kept)) != len(written):
        raise Unsupported("an output that is not indexed by loops")
    number = {old: new for new, old in enumerate(kept + sorted(set(range(loops)) - set(kept)))}
    *operands, output = op.operands
    (body,) = read_body(op.regions[0].blocks[0])

    tensors = [n for n, operand in enumerate(operands) if is_tensor(operand)]
    changes = {}
    total = None
    for node in nodes(body):
        if node.op == "loop":
            changes[node] = replace(node, detail=number[node.detail])
        elif node.op == "argument" and node.detail == len(operands):
            total = replace(node, detail=len(tensors))
            changes[node] = total
        elif node.op == "argument" and node.detail in tensors:
            changes[node] = replace(node, detail=tensors.index(node.detail))
        elif node.op == "argument":
            changes[node] = outer_scalar(operands[node.detail])
    body = replaced(body, changes)
    inputs = [operands[n] for n in tensors]
    accesses = [[{number[n]: c for n, c in sums.items()} for sums in accesses[n]] for n in tensors]

    if len(kept) == loops:
        if total is not None:
            inputs = [*inputs, output]
            accesses = [*accesses, [{n: 1} for n in range(loops)]]
        return Structured("map", inputs, accesses, output, loops, body)
    start = identity(body.op, body.element)
    terms = [a for a in body.args if a is not total]
    if start is None or len(terms) != 1 or total in nodes(terms[0]):
        raise Unsupported(f"a reduction by {body.op} on {body.element}")
    kind = _reduction_kind(terms[0], body.op, accesses, loops)
    has_start = _fill_of(output) != start
    return Structured(kind, inputs, accesses, output, loops, terms[0], body.op, has_start)
