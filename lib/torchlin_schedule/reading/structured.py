"""Reads a structured Linalg op: its loops, how it indexes its operands, and its body."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from torch_mlir import ir
from torch_mlir._mlir_libs._mlirDialectsLinalg import get_indexing_maps

from torchlin_schedule.graph.expression import HALVES, Expr, nodes, replaced
from torchlin_schedule.reading.body import DIVISIONS, Unsupported, element_of, number_of, read_body
from torchlin_schedule.reading.sizes import producer

#: For each axis of an operand, the coefficient of each loop in its index.
Access: TypeAlias = list[dict[int, int]]
Kind = Literal["map", "look_up", "reduce", "pool", "contract"]


def identity(combiner: str, element: str) -> float | None:
    """The neutral element of an op that the kernels can reduce with; None for any other op."""
    if element in ("i1", *HALVES):
        return None
    half = 0 if element[0] == "f" else 1 << (int(element[1:]) - 1)
    return {
        "arith.addf": 0.0, "arith.maximumf": -float("inf"), "arith.minimumf": float("inf"),
        "arith.addi": 0, "arith.maxsi": -half, "arith.minsi": half - 1, "arith.maxui": 0,
    }.get(combiner)  # fmt: skip


@dataclass(frozen=True)
class Structured:
    """Loops are numbered anew: first the output's axes, then the reductions."""

    kind: Kind
    inputs: list[ir.Value]
    accesses: list[Access]
    output: ir.Value
    loops: int
    #: Over "argument" nodes, one for each input. A reduction's body is the term that it combines.
    body: Expr
    combiner: str = ""


def _fill_of(tensor: ir.Value) -> float | None:
    op = producer(tensor)
    return number_of(op.operands[0]) if op is not None and op.name == "linalg.fill" else None


def _sum_of(expression: ir.AffineExpr) -> dict[int, int]:
    if isinstance(expression, ir.AffineDimExpr):
        return {expression.position: 1}
    if isinstance(expression, ir.AffineConstantExpr) and expression.value == 0:
        return {}
    if isinstance(expression, ir.AffineAddExpr):
        left, right = _sum_of(expression.lhs), _sum_of(expression.rhs)
        return {loop: left.get(loop, 0) + right.get(loop, 0) for loop in left | right}
    if isinstance(expression, ir.AffineMulExpr):
        factor = expression.rhs
        if isinstance(factor, ir.AffineConstantExpr) and factor.value > 0:
            return {loop: n * factor.value for loop, n in _sum_of(expression.lhs).items()}
    raise Unsupported


def extended_argument(term: Expr) -> int | None:
    """The position of the argument that ``term`` is, perhaps widened."""
    if term.op in ("arith.extsi", "arith.extui", "arith.extf"):
        term = term.args[0]
    return term.detail if term.op == "argument" else None


def _reduction_kind(term: Expr, combiner: str, accesses: list[Access], loops: int) -> Kind:
    used = {node.detail for node in nodes(term) if node.op == "argument"}
    if len(accesses) == 2 and term.op in ("arith.mulf", "arith.muli") and "add" in combiner:
        if {extended_argument(arg) for arg in term.args} == {0, 1}:
            return "contract"
    elif used == {0} and len(accesses) == 2:
        return "pool"
    elif used == {0} and len(accesses) == 1:
        steps = sorted(list(sums.items()) for sums in accesses[0])
        if steps == [[(loop, 1)] for loop in range(loops)]:
            return "reduce"
    raise Unsupported


def _read(op: ir.Operation) -> Structured:
    *inputs, output = op.operands
    maps = get_indexing_maps(op)
    if maps is None or not all(map(element_of, op.operands)):
        raise Unsupported
    *accesses, written = [[_sum_of(result) for result in m.value.results] for m in maps]
    if any(list(sums.values()) != [1] for sums in written):
        raise Unsupported
    loops, kept = maps[0].value.n_dims, [next(iter(sums)) for sums in written]
    if len(set(kept)) != len(kept):
        raise Unsupported
    number = {old: new for new, old in enumerate(kept + sorted(set(range(loops)) - set(kept)))}
    accesses = [[{number[n]: c for n, c in sums.items()} for sums in each] for each in accesses]
    body = read_body(op.regions[0].blocks[0])

    def is_total(node: Expr) -> bool:
        return node.op == "argument" and node.detail == len(inputs)

    steps = {node.op for node in nodes(body)}
    is_map = len(kept) == loops and not any(map(is_total, nodes(body)))
    if is_map and "extract" in steps:
        positions = [node for node in nodes(body) if node.op == "position"]
        body = replaced(body, {x: replace(x, detail=number[x.detail]) for x in positions})
        return Structured("look_up", inputs, accesses, output, loops, body)
    if steps & {"extract", "position", *DIVISIONS}:
        raise Unsupported
    if is_map:
        return Structured("map", inputs, accesses, output, loops, body)
    start, terms = identity(body.op, body.element), [a for a in body.args if not is_total(a)]
    if start is None or _fill_of(output) != start or len(terms) != 1 or len(kept) == loops:
        raise Unsupported
    if any(map(is_total, nodes(terms[0]))):
        raise Unsupported
    kind = _reduction_kind(terms[0], body.op, accesses, loops)
    if body.element == "f64" and kind != "reduce":
        raise Unsupported
    return Structured(kind, inputs, accesses, output, loops, terms[0], body.op)


def read_structured(op: ir.Operation) -> Structured | None:
    """``op`` if it is a Linalg op that the schedule understands, else None."""
    if not op.name.startswith("linalg.") or len(op.results) != 1 or len(op.regions) != 1:
        return None
    try:
        return _read(op)
    except Unsupported:
        return None
