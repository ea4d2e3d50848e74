"""A function as basic blocks, for code that may return from anywhere: a program."""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_schedule.tiles import llvm


class BasicBlocks:
    """Fills in a function of one word and no result. Ops go to its present block meanwhile."""

    def __init__(self, function: ir.Operation) -> None:
        first = function.regions[0].blocks.append(llvm.word())
        self.argument = first.arguments[0]
        #: The block that returns.
        self.exit = function.regions[0].blocks.append()
        with ir.InsertionPoint(self.exit):
            emit.op("llvm.return")
        self._point = ir.InsertionPoint(first)

    def __enter__(self) -> BasicBlocks:
        self._point.__enter__()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self.jump(self.exit)
        self._point.__exit__(None, None, None)

    def new_block(self, *types: str) -> ir.Block:
        return self.exit.create_before(*map(emit.type_, types))

    def enter(self, block: ir.Block) -> None:
        self._point.__exit__(None, None, None)
        self._point = ir.InsertionPoint(block).__enter__()

    def jump(self, block: ir.Block, *values: ir.Value) -> None:
        ir.Operation.create("cf.br", operands=list(values), successors=[block])

    def fork(self, condition: ir.Value, yes: ir.Block, no: ir.Block) -> None:
        ir.Operation.create("cf.cond_br", [], [condition], emit.segments(1, 0, 0), [yes, no])

    @staticmethod
    def after(value: ir.Value) -> ir.InsertionPoint:
        """Gives the first place at which ``value`` is defined."""
        if isinstance(value.owner, ir.Block):
            return ir.InsertionPoint.at_block_begin(value.owner)
        return ir.InsertionPoint.after(value.owner.operation)
