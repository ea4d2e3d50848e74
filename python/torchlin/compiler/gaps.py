"""Refuses to compile a module that converts, but lacks the data or the code to run."""

from __future__ import annotations

from torch_mlir import ir

from torchlin.errors import CompileError
from torchlin_conversion.report import printable
from torchlin_ir import constants, emit
from torchlin_ir.extensions import DIALECTS
from torchlin_ir.locations import place

_IREES = ("flow.", "hal.", "io_parameters.", "iree_", "stream.", "util.", "vm.")


def _gap(op: ir.Operation, bodiless: set[str]) -> str | None:
    if op.name == "func.call" and (callee := op.attributes["callee"].value) in bodiless:
        return f"it calls '{callee}', which has no body"
    is_unknown = not op.context.is_registered_operation(op.name) and not op.name.startswith(_IREES)
    if is_unknown or op.name.partition(".")[0] in DIALECTS:
        return f"no pass has lowered {op.name} to the dialects that torchlin compiles"
    if op.name in ("arith.constant", "ml_program.global") and "value" in op.attributes:
        value = op.attributes["value"]
        if constants.resource_name(value).startswith("__elided__"):
            return "the data of a weight was left out of the file"
        if (
            op.name != "arith.constant"
            and not constants.is_elements(value)
            and str(value).startswith("#ml_program.extern")
        ):
            return f"the global '{op.attributes['sym_name'].value}' has no value"
    return None


def check_whole(module: ir.Module) -> None:
    bodiless = {
        op.attributes["sym_name"].value
        for op in emit.operations(module.body)
        if op.name == "func.func" and not len(op.regions[0].blocks)
    }
    for op in emit.walk(module.operation):
        if gap := _gap(op, bodiless):
            raise CompileError(printable(f"cannot compile {place(op.location)}: {gap}"))
