"""Gives a module that draws random numbers a second function, which seeds them."""

from __future__ import annotations

from torch_mlir import ir

from torchlin.artifact import SEED_FUNCTION
from torchlin_conversion.builders.random import counters, restart
from torchlin_ir import emit
from torchlin_ir.dtypes import U64
from torchlin_ir.scalar import Scalar


def add_seed_function(module: ir.Module) -> None:
    names = counters(module.operation)
    if not names or SEED_FUNCTION in ir.SymbolTable(module.operation):
        return
    with module.context, ir.Location.unknown(), ir.InsertionPoint(module.body):
        inputs = [emit.type_("i64")]
        function = emit.op(
            "func.func",
            regions=1,
            sym_name=ir.StringAttr.get(SEED_FUNCTION),
            function_type=ir.TypeAttr.get(ir.FunctionType.get(inputs, [])),
        )
        with emit.body(function, inputs) as (seed,):
            restart(names, Scalar(seed, U64))
            emit.op("func.return")
