"""Reads the body of a Linalg op as an expression."""

from __future__ import annotations

from collections.abc import Sequence

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_schedule.graph.expression import ELEMENTS, HALVES, Expr, literal
from torchlin_schedule.reading.sizes import producer

_MOST_OPS = 100
#: A loop of at most this many steps is unrolled.
_MOST_STEPS = 8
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
#: What a long sum and its mean need.
_F64_OPS = {f"arith.{name}" for name in ("extf", "truncf", "addf", "mulf", "divf", "sitofp")}
_SIZE_OPS = {"arith.addi", "arith.subi", "arith.muli"}
#: These trap on 0, which is what an unused lane holds. So they may compute only indices.
DIVISIONS = {"arith.divui", "arith.remui", "arith.floordivsi"}


class Unsupported(Exception):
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
    if op is None or op.name != "arith.constant" or str(value.type) not in (*ELEMENTS, "index"):
        return None
    return op.attributes["value"].value


def _has_vector_form(op: ir.Operation, element: str) -> bool:
    source = str(op.operands[0].type) if len(op.operands) else ""
    if "f64" in (source, element):
        return op.name in _F64_OPS and source not in HALVES and element not in HALVES
    if source not in HALVES and element not in HALVES:
        return op.name in _VECTOR_OPS
    converts = (op.name, element) in (("arith.extf", "f32"), ("arith.truncf", "f16"))
    return converts or op.name in ("arith.bitcast", "arith.select")


class _Reader:
    """Indices become i64."""

    def __init__(self) -> None:
        self.found: dict[ir.Value, Expr] = {}
        self.ops_left = _MOST_OPS

    def value(self, value: ir.Value) -> Expr:
        if value not in self.found:
            if str(value.type) == "index":
                self.found[value] = Expr("size", "i64", (), value)
            elif (number := number_of(value)) is not None:
                self.found[value] = literal(number, str(value.type))
            else:
                raise Unsupported
        return self.found[value]

    def block(self, block: ir.Block, arguments: Sequence[Expr]) -> list[Expr]:
        self.found.update(zip(block.arguments, arguments, strict=True))
        *ops, end = emit.operations(block)
        self.ops_left -= len(ops)
        if self.ops_left < 0:
            raise Unsupported
        for op in ops:
            if op.name == "scf.for":
                self.found.update(zip(op.results, self._unrolled(op), strict=True))
            elif len(op.results) != 1:
                raise Unsupported
            elif op.name != "arith.constant" and not self._is_size(op):
                self.found[op.result] = self._node(op)
        return list(map(self.value, end.operands))

    def _is_size(self, op: ir.Operation) -> bool:
        """Whether ``op`` only combines sizes from outside the body."""
        if op.name not in _SIZE_OPS or str(op.result.type) != "index":
            return False
        return all(self.value(x).op == "size" and self.value(x).detail == x for x in op.operands)

    def _unrolled(self, loop: ir.Operation) -> list[Expr]:
        limits = [number_of(x) for x in loop.operands[:3]]
        if None in limits or str(loop.operands[0].type) != "index":
            raise Unsupported
        steps = range(*(int(n or 0) for n in limits))
        if len(steps) > _MOST_STEPS:
            raise Unsupported
        carried = list(map(self.value, loop.operands[3:]))
        for step in steps:
            carried = self.block(loop.regions[0].blocks[0], [literal(step, "i64"), *carried])
        return carried

    def _node(self, op: ir.Operation) -> Expr:
        kind = str(op.result.type)
        element = "i64" if kind == "index" else kind
        if element not in ELEMENTS:
            raise Unsupported
        if op.name == "linalg.index":
            return Expr("position", element, (), op.attributes["dim"].value)
        if op.name == "tensor.extract" and element_of(source := op.operands[0]):
            return Expr("extract", element, tuple(map(self.value, op.operands[1:])), source)
        args = tuple(map(self.value, op.operands))
        if op.name == "arith.index_cast":
            cast = "arith.extsi" if element == "i64" else "arith.trunci"
            return args[0] if args[0].element == element else Expr(cast, element, args)
        if not _has_vector_form(op, element) and not (kind == "index" and op.name in DIVISIONS):
            raise Unsupported
        predicate = op.attributes["predicate"].value if "predicate" in op.attributes else None
        return Expr(op.name, element, args, predicate)


def read_body(block: ir.Block) -> Expr:
    """Over an "argument" node for each argument of ``block``. May raise ``Unsupported``."""
    arguments = [Expr("argument", str(a.type), (), n) for n, a in enumerate(block.arguments)]
    return _Reader().block(block, arguments)[0]
