"""Emits ``Code``, in a kernel or between kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import Size
from torchlin_schedule.graph.code import Block, Code, Instruction
from torchlin_schedule.graph.expression import Buffer, Load, Variable
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles import arithmetic, llvm
from torchlin_schedule.tiles.indices import Indices
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.vector import splat


class Emitter(Protocol):
    machine: Machine
    index: Indices

    def memory(self, buffer: Buffer) -> Memory: ...

    def variable(self, variable: Variable) -> ir.Value: ...


class _CodeEmitter:
    """The type ``index`` becomes i64."""

    def __init__(self, outside: Emitter, code: Code, loops: Sequence[Size]) -> None:
        self.outside, self.captured, self.loops = outside, code.captured, loops
        # Before any region is entered, so that the values can serve all.
        self.values = {
            number: outside.variable(x) if isinstance(x, Variable) else outside.index(x)
            for number, x in code.captured.items()
            if not isinstance(x, Load)
        }

    def block(self, block: Block, arguments: Sequence[ir.Value]) -> list[ir.Value]:
        """Emits all but the terminator, and gives that one's operands."""
        self.values.update(zip((x.number for x in block.arguments), arguments, strict=True))
        *instructions, end = block.instructions
        for each in instructions:
            self.values.update(zip((x.number for x in each.results), self._op(each), strict=True))
        return [self.values[n] for n in end.operands]

    def _extract(self, source: Load, indices: Sequence[ir.Value]) -> ir.Value:
        word, offset = llvm.word(), self.outside.index(source.view.offset)
        for axis, index in enumerate(indices):
            if (stride := source.view.stride(axis)) != 0:
                step = emit.value("arith.muli", word, index, self.outside.index(stride))
                offset = emit.value("arith.addi", word, offset, step)
        return self.outside.memory(source.buffer).read(offset)

    def _op(self, op: Instruction) -> Sequence[ir.Value]:
        if op.name == "tensor.extract":
            source = self.captured[op.operands[0]]
            assert isinstance(source, Load)
            return [self._extract(source, [self.values[n] for n in op.operands[1:]])]
        operands = [self.values[n] for n in op.operands]
        attributes = {name: ir.Attribute.parse(text) for name, text in op.attributes}
        if op.name == "linalg.index":
            return [self.outside.index(self.loops[attributes["dim"].value])]
        types = [emit.type_(x.type) for x in op.results]
        if op.name.startswith("arith.index_cast"):
            return [_resized(operands[0], types[0], op.name.endswith("ui"))]
        if op.name in arithmetic.SPECIAL:
            vectors = (splat(x, 1) for x in operands)
            return [arithmetic.operation(self.outside.machine, op.name, *vectors).scalar()]
        made = emit.op(op.name, operands, types, len(op.regions), **attributes)
        for n, block in enumerate(op.regions):
            if block is not None:
                kinds = [emit.type_(x.type) for x in block.arguments]
                with self.outside.index.scope(), emit.body(made, kinds, n) as arguments:
                    emit.op(block.instructions[-1].name, self.block(block, arguments))
        return list(made.results)


def _resized(x: ir.Value, kind: ir.Type, unsigned: bool) -> ir.Value:
    if x.type == kind:
        return x
    grown = "arith.extui" if unsigned else "arith.extsi"
    return emit.value("arith.trunci" if kind.width < x.type.width else grown, kind, x)


def emit_code(
    outside: Emitter,
    code: Code,
    arguments: Sequence[ir.Value] = (),
    loops: Sequence[Size] = (),
) -> list[ir.Value]:
    """The results of ``code``. ``loops`` are what ``linalg.index`` gives."""
    return _CodeEmitter(outside, code, loops).block(code.block, arguments)
