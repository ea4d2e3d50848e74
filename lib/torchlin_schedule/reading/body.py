"""Reads the body of a Linalg op as an expression, which kernels can compute in vectors."""

from __future__ import annotations

from collections.abc import Sequence

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.dtypes import stored_as
from torchlin_ir.scalar import Scalar
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import COMPLEX, COMPLEX_PARTS, DIVISIONS, HALVES
from torchlin_schedule.graph.expression import Expr, While, literal
from torchlin_schedule.reading.code import is_known
from torchlin_schedule.reading.values import Unsupported, element_of, is_index, number_of

_VECTOR_OPS = {
    *DIVISIONS,
    *(
        f"arith.{name}"
        for name in (
            "addf", "subf", "mulf", "divf", "negf", "maximumf", "minimumf", "maxnumf", "minnumf",
            "cmpf", "cmpi", "select", "addi", "subi", "muli", "andi", "ori", "xori", "shli",
            "shrsi", "shrui", "maxsi", "minsi", "maxui", "minui", "extsi", "extui", "trunci",
            "sitofp", "uitofp", "fptosi", "fptoui", "bitcast", "extf", "truncf",
        )
    ),
    *(
        f"math.{name}"
        for name in (
            "absf", "absi", "ceil", "copysign", "ctlz", "erf", "exp", "floor", "fma", "roundeven",
            "rsqrt", "sqrt", "tanh",
        )
    ),
}  # fmt: skip


def _has_vector_form(op: ir.Operation, element: str) -> bool:
    source = element_of(op.operands[0]) if len(op.operands) else ""
    if op.name in ("complex.create", *COMPLEX_PARTS):
        return True
    if source not in HALVES and element not in HALVES:
        plain = op.name in _VECTOR_OPS and is_known(op)
        return plain and (element not in COMPLEX or op.name == "arith.select")
    converts = (op.name, element) == ("arith.extf", "f32") or (source, element) == ("f32", "f16")
    return (converts and is_known(op)) or op.name in ("arith.bitcast", "arith.select")


def outer_scalar(value: ir.Value) -> Expr:
    """Reads a scalar that is not computed in the body."""
    if (number := number_of(value)) is not None:
        return literal(number, element_of(value))
    if element_of(value) in COMPLEX:
        raise Unsupported("a complex number")
    return Expr("size" if is_index(value) else "scalar", element_of(value), (), value)


class _BodyReader:
    """Turns the ops of a body into nodes. Indices become i64."""

    def __init__(self) -> None:
        self.found: dict[ir.Value, Expr] = {}
        self.ops_left = tuning.MOST_BODY_OPS
        self.unrolled_ops_left = tuning.MOST_UNROLLED_OPS

    def value(self, value: ir.Value) -> Expr:
        if value not in self.found:
            self.found[value] = outer_scalar(value)
        return self.found[value]

    def block(self, block: ir.Block, arguments: Sequence[Expr]) -> list[Expr]:
        self.found.update(zip(block.arguments, arguments, strict=True))
        *ops, end = emit.operations(block)
        self.ops_left -= len(ops)
        if block.owner.name == "scf.for":
            self.unrolled_ops_left -= len(ops)
        if min(self.ops_left, self.unrolled_ops_left) < 0:
            raise Unsupported("a long body")
        for op in ops:
            if op.name == "scf.for":
                self.found.update(zip(op.results, self._unrolled(op), strict=True))
            elif op.name == "scf.while":
                self.found.update(zip(op.results, _LoopReader(self).read(op), strict=True))
            elif len(op.results) != 1 or len(op.regions):
                raise Unsupported(op.name)
            elif op.name != "arith.constant":
                self.found[op.result] = self._node(op)
        return list(map(self.value, end.operands))

    def _unrolled(self, loop: ir.Operation) -> list[Expr]:
        limits = [number_of(x) for x in loop.operands[:3]]
        steps = range(*(int(n or 0) for n in limits)) if None not in limits else None
        if (
            steps is None
            or len(steps) > tuning.MOST_UNROLLED_STEPS
            or not is_index(loop.operands[0])
        ):
            raise Unsupported("a loop")
        carried = list(map(self.value, loop.operands[3:]))
        for step in steps:
            carried = self.block(loop.regions[0].blocks[0], [literal(step, "i64"), *carried])
        return carried

    def _node(self, op: ir.Operation) -> Expr:
        element = element_of(op.result)
        if op.name == "linalg.index":
            return Expr("loop", element, (), op.attributes["dim"].value)
        if op.name == "tensor.extract":
            return Expr("extract", element, tuple(map(self.value, op.operands[1:])), op.operands[0])
        if op.name.startswith("arith.index_cast"):
            source = self.value(op.operands[0])
            grown = "arith.extui" if op.name.endswith("ui") else "arith.extsi"
            cast = grown if element == "i64" else "arith.trunci"
            return source if source.element == element else Expr(cast, element, (source,))
        if op.name in ("arith.sitofp", "arith.uitofp") and element == "f16":
            # An integer that f32 would round is infinite in f16.
            wide = Expr(op.name, "f32", (self.value(op.operands[0]),))
            return Expr("arith.truncf", element, (wide,))
        if op.name == "arith.truncf" and (number := number_of(op.operands[0])) is not None:
            return literal(Scalar.of(number, stored_as(element)).known, element)
        if not _has_vector_form(op, element):
            raise Unsupported(f"{op.name} on {element}")
        predicate = op.attributes["predicate"].value if "predicate" in op.attributes else None
        return Expr(op.name, element, tuple(map(self.value, op.operands)), predicate)


class _LoopReader(_BodyReader):
    """Reads an ``scf.while`` that only computes. What it takes from outside becomes a parameter."""

    def __init__(self, outer: _BodyReader) -> None:
        super().__init__()
        self.outer = outer
        #: Each parameter, and what it starts as.
        self.given: dict[Expr, Expr] = {}

    def _parameter(self, start: Expr) -> Expr:
        parameter = Expr("parameter", start.element, (), len(self.given))
        self.given[parameter] = start
        return parameter

    def value(self, value: ir.Value) -> Expr:
        if value not in self.found:
            outside = self.outer.value(value)
            self.found[value] = outside if outside.op == "literal" else self._parameter(outside)
        return self.found[value]

    def _node(self, op: ir.Operation) -> Expr:
        if op.name in ("linalg.index", "tensor.extract"):
            raise Unsupported("a loop that reads a tensor")
        return super()._node(op)

    def read(self, op: ir.Operation) -> list[Expr]:
        carried = [self._parameter(self.outer.value(x)) for x in op.operands]
        test, step = (region.blocks[0] for region in op.regions)
        condition, *passed = self.block(test, carried)
        if not set(passed) <= set(carried):
            raise Unsupported("a loop that computes in its condition")
        steps = self.block(step, passed)
        loop = While(tuple(self.given), condition, tuple(steps))
        args = tuple(self.given.values())
        return [Expr("while", x.element, args, (loop, x.detail)) for x in passed]


def read_body(block: ir.Block) -> list[Expr]:
    """Reads the results of ``block``, over an "argument" node for each of its arguments.

    May raise ``Unsupported``.
    """
    arguments = [Expr("argument", element_of(a), (), n) for n, a in enumerate(block.arguments)]
    return _BodyReader().block(block, arguments)
