"""Reads a structured Linalg op: its loops, how it indexes its operands, and its body."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from torch_mlir import ir
from torch_mlir._mlir_libs._mlirDialectsLinalg import get_indexing_maps

from torchlin_ir import emit
from torchlin_schedule.expression import ELEMENTS, HALVES, Expr, literal, nodes
from torchlin_schedule.sizes import producer

#: For each axis of an operand, the coefficient of each loop in its index.
Access: TypeAlias = list[dict[int, int]]
Kind = Literal["map", "reduce", "pool", "contract"]

_LONGEST_BODY = 100
_VECTOR_OPS = {
    *(
        f"arith.{name}"
        for name in (
            "addf", "subf", "mulf", "divf", "negf", "maximumf", "minimumf", "maxnumf", "minnumf",
            "cmpf", "cmpi", "select", "addi", "subi", "muli", "andi", "ori", "xori", "shli",
            "shrsi", "shrui", "maxsi", "minsi", "maxui", "minui", "extsi", "extui", "trunci",
            "sitofp", "uitofp", "fptosi", "bitcast",
        )
    ),
    *(
        f"math.{name}"
        for name in (
            "absf", "ceil", "copysign", "erf", "exp", "floor", "fma", "log", "roundeven", "rsqrt",
            "sqrt", "tanh",
        )
    ),
}  # fmt: skip
_INDEX_OPS = {"arith.addi", "arith.subi", "arith.muli"}


def identity(combiner: str, element: str) -> float | None:
    """The neutral element of an op that the kernels can reduce with; None for any other op."""
    if element in ("i1", *HALVES):
        return None
    half = 0 if element == "f32" else 1 << (int(element[1:]) - 1)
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


class _Unsupported(Exception):
    pass


def element_of(value: ir.Value) -> str | None:
    """The element type of a tensor that the schedule can handle, else None."""
    kind = value.type
    if not isinstance(kind, ir.RankedTensorType) or 0 in kind.shape or kind.encoding is not None:
        return None
    element = str(kind.element_type)
    return element if element in ELEMENTS else None


def number_of(value: ir.Value) -> float | None:
    """The value of a scalar constant."""
    op = producer(value)
    if op is None or op.name != "arith.constant" or str(value.type) not in ELEMENTS:
        return None
    return op.attributes["value"].value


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
    raise _Unsupported


def _has_vector_form(op: ir.Operation, element: str) -> bool:
    source = str(op.operands[0].type) if len(op.operands) else ""
    if source not in HALVES and element not in HALVES:
        return op.name in _VECTOR_OPS
    converts = (op.name, element) in (("arith.extf", "f32"), ("arith.truncf", "f16"))
    return converts or op.name in ("arith.bitcast", "arith.select")


def _read_body(block: ir.Block) -> Expr:
    ops = emit.operations(block)
    if len(ops) > _LONGEST_BODY:
        raise _Unsupported
    found = {a: Expr("argument", str(a.type), (), n) for n, a in enumerate(block.arguments)}

    def read(value: ir.Value) -> Expr:
        if value not in found:
            if (number := number_of(value)) is None:
                raise _Unsupported
            found[value] = literal(number, str(value.type))
        return found[value]

    for op in ops[:-1]:
        element = str(op.results[0].type) if len(op.results) == 1 else ""
        if op.name == "arith.constant" or (element == "index" and op.name in _INDEX_OPS):
            continue
        if op.name == "arith.index_cast" and element in ELEMENTS:
            found[op.result] = Expr("size", element, (), op.operands[0])
        elif element in ELEMENTS and _has_vector_form(op, element):
            predicate = op.attributes["predicate"].value if "predicate" in op.attributes else None
            found[op.result] = Expr(op.name, element, tuple(map(read, op.operands)), predicate)
        else:
            raise _Unsupported
    return read(ops[-1].operands[0])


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
    raise _Unsupported


def _read(op: ir.Operation) -> Structured:
    *inputs, output = op.operands
    maps = get_indexing_maps(op)
    if maps is None or not all(map(element_of, op.operands)):
        raise _Unsupported
    *accesses, written = [[_sum_of(result) for result in m.value.results] for m in maps]
    if any(list(sums.values()) != [1] for sums in written):
        raise _Unsupported
    loops, kept = maps[0].value.n_dims, [next(iter(sums)) for sums in written]
    if len(set(kept)) != len(kept):
        raise _Unsupported
    number = {old: new for new, old in enumerate(kept + sorted(set(range(loops)) - set(kept)))}
    accesses = [[{number[n]: c for n, c in sums.items()} for sums in each] for each in accesses]
    body = _read_body(op.regions[0].blocks[0])

    def is_total(node: Expr) -> bool:
        return node.op == "argument" and node.detail == len(inputs)

    if len(kept) == loops and not any(map(is_total, nodes(body))):
        return Structured("map", inputs, accesses, output, loops, body)
    start, terms = identity(body.op, body.element), [a for a in body.args if not is_total(a)]
    if start is None or _fill_of(output) != start or len(terms) != 1 or len(kept) == loops:
        raise _Unsupported
    if any(map(is_total, nodes(terms[0]))):
        raise _Unsupported
    kind = _reduction_kind(terms[0], body.op, accesses, loops)
    return Structured(kind, inputs, accesses, output, loops, terms[0], body.op)


def read_structured(op: ir.Operation) -> Structured | None:
    """``op`` if it is a Linalg op that the schedule understands, else None."""
    if not op.name.startswith("linalg.") or len(op.results) != 1 or len(op.regions) != 1:
        return None
    try:
        return _read(op)
    except _Unsupported:
        return None
