"""Reads scalar code of any kind: a region's block, or one op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import Size
from torchlin_schedule.graph.code import Block, Code, Defined, Instruction
from torchlin_schedule.graph.expression import Load, Variable
from torchlin_schedule.reading.values import (
    Unsupported,
    element_of,
    is_index,
    is_tensor,
    number_of,
    producer,
)

Capture = Callable[[ir.Value], Load | Size | Variable]
#: They need no library, for any type. Those of f32 alone are expanded by ``tiles.arithmetic``.
_KNOWN = {
    "scf.for", "scf.if", "scf.while", "scf.condition", "scf.yield", "linalg.yield", "tensor.yield",
    "linalg.index", "tensor.extract", "ub.poison", "math.absf", "math.absi", "math.copysign",
    "math.ctlz", "math.cttz", "math.ctpop", "math.sqrt", "math.rsqrt", "complex.add", "complex.sub",
    "complex.mul", "complex.div", "complex.neg", "complex.conj", "complex.create", "complex.re",
    "complex.im", "complex.constant", "complex.eq", "complex.neq",
}  # fmt: skip
_BY_TYPE = {
    **dict.fromkeys(("math.exp", "math.erf", "math.tanh"), ("f32",)),
    **dict.fromkeys(
        ("math.floor", "math.ceil", "math.roundeven", "math.fma", "arith.mulf"), ("f32", "f64")
    ),
}
_CONSTANTS = ("arith.constant", "complex.constant")


def is_known(op: ir.Operation) -> bool:
    """Tells whether the scalar op ``op`` can be emitted."""
    name = op.name
    if "roundingmode" in op.attributes:
        return False
    if name in _BY_TYPE:
        return element_of(op.result) in _BY_TYPE[name]
    return name in _KNOWN or (name.startswith("arith.") and name != "arith.remf")


class _CodeReader:
    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self.numbers: dict[ir.Value, int] = {}
        self.captured: dict[int, Load | Size | Variable] = {}
        #: The constants from outside, which come first.
        self.constants: list[Instruction] = []

    def define(self, value: ir.Value) -> Defined:
        self.numbers[value] = len(self.numbers)
        return Defined(self.numbers[value], element_of(value))

    def use(self, value: ir.Value) -> int:
        if value not in self.numbers:
            op = producer(value)
            if op is not None and op.name in _CONSTANTS and not is_tensor(value):
                self.constants += self.op(op)
            else:
                self.captured[self.define(value).number] = self.capture(value)
        return self.numbers[value]

    def op(self, op: ir.Operation) -> list[Instruction]:
        if op.name == "tensor.dim" and (axis := number_of(op.operands[1])) is not None:
            source = self.capture(op.operands[0])
            assert isinstance(source, Load)
            self.captured[self.define(op.result).number] = source.view.shape[int(axis)]
            return []
        if not is_known(op) or any(map(is_tensor, op.results)):
            mode = " with a rounding mode" * ("roundingmode" in op.attributes)
            raise Unsupported(f"the op {op.name}{mode} in scalar code")
        attributes = tuple((name, str(op.attributes[name])) for name in op.attributes)
        if op.name == "arith.constant" and is_index(op.result):
            attributes = (("value", f"{op.attributes['value'].value} : i64"),)
        operands = tuple(map(self.use, op.operands))
        regions = tuple(self.block(x.blocks[0]) if len(x.blocks) else None for x in op.regions)
        results = tuple(map(self.define, op.results))
        return [Instruction(op.name, operands, results, attributes, regions)]

    def block(self, block: ir.Block) -> Block:
        arguments = tuple(self.define(x) for x in block.arguments if x not in self.numbers)
        return Block(arguments, tuple(x for op in emit.operations(block) for x in self.op(op)))

    def code(self, arguments: Sequence[Defined], instructions: Sequence[Instruction]) -> Code:
        return Code(Block(tuple(arguments), (*self.constants, *instructions)), self.captured)


def read_block(block: ir.Block, capture: Capture, scalars: Mapping[int, ir.Value]) -> Code:
    """Reads a region's block as code.

    ``scalars`` are the values from outside that some arguments, by position, stand for.
    """
    reader = _CodeReader(capture)
    for position, value in scalars.items():
        reader.captured[reader.define(block.arguments[position]).number] = capture(value)
    return reader.code(*reader.block(block))


def read_op(op: ir.Operation, capture: Capture) -> Code:
    """Reads one op as code that yields its results."""
    reader = _CodeReader(capture)
    instructions = reader.op(op)
    end = Instruction("scf.yield", tuple(map(reader.use, op.results)), ())
    return reader.code((), [*instructions, end])
