"""Guards the scalars outside kernels, which IREE's virtual machine computes.

It lacks half types and most float conversions, and it rounds where ``fptosi`` should truncate. It
also mixes up the arguments of a block if some have 32 bits and others 64.
"""

from __future__ import annotations

from collections.abc import Iterator

from torch_mlir import ir

from torchlin_conversion.builders.elementwise import generate
from torchlin_ir import emit
from torchlin_ir.dtypes import F32, I32, I64, DType, stored_as
from torchlin_ir.scalar import Scalar

_CONTROL = ("scf.if", "scf.for", "scf.while")
_LACKING = {"arith.extf", "arith.truncf", "arith.fptosi", "arith.uitofp"}
_LACKING |= {"math.roundeven", "math.exp", "math.erf", "math.tanh", "math.copysign"}
_SCALARS = ("i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64")
#: For an op that hands values to another block: the position of the first of them.
_HANDS_OVER = {"scf.for": 3, "scf.while": 0, "scf.yield": 0, "scf.condition": 1}


def _blocks(op: ir.Operation) -> list[ir.Block]:
    return [block for region in op.regions for block in region.blocks]


def _inside(outer: ir.Operation) -> Iterator[ir.Operation]:
    for op in [op for block in _blocks(outer) for op in emit.operations(block)]:
        yield op
        if op.name in _CONTROL:
            yield from _inside(op)


def _host_ops(root: ir.Operation) -> list[ir.Operation]:
    if root.name == "builtin.module":
        return [op for inner in _inside(root) for op in _host_ops(inner)]
    return list(_inside(root)) if root.name == "func.func" else []


def _is_lacking(op: ir.Operation) -> bool:
    if op.name == "arith.sitofp":
        found = str(op.operands[0].type) != "i64"
    elif op.name == "arith.bitcast":
        found = str(op.result.type) in ("f16", "bf16")
    else:
        found = op.name in _LACKING
    return found and str(op.result.type) in _SCALARS


def _move_into_kernel(op: ir.Operation) -> None:
    dtype = stored_as(str(op.result.type))
    with ir.InsertionPoint(op), op.location:
        holder = generate([], dtype, lambda: Scalar(op.clone().operation.result, dtype))
        op.result.replace_all_uses_with(holder.item().value)
    op.erase()


def guard_host_scalars(root: ir.Operation) -> None:
    """Each op that the virtual machine cannot do becomes a ``linalg.generic`` of rank 0."""
    for op in filter(_is_lacking, _host_ops(root)):
        _move_into_kernel(op)


def _short_dtype(value: ir.Value) -> DType | None:
    name = str(value.type)
    return stored_as(name) if name in _SCALARS and not name.endswith("64") else None


def _as_i64(x: Scalar) -> Scalar:
    return (x.to(F32).bitcast(I32) if x.dtype.is_float else x).to(I64)


def _from_i64(x: Scalar, dtype: DType) -> Scalar:
    return (x.to(I32).bitcast(F32) if dtype.is_float else x).to(dtype)


def _receive_wide(value: ir.Value, before: ir.Operation, handing: set[ir.Operation]) -> None:
    if (dtype := _short_dtype(value)) is None:
        return
    uses = [(use.owner.operation, use.operand_number) for use in value.uses]
    reads = [(op, n) for op, n in uses if op not in handing or n < _HANDS_OVER[op.name]]
    value.set_type(emit.type_("i64"))
    if reads:
        with ir.InsertionPoint(before), before.location:
            short = _from_i64(Scalar(value, I64), dtype).value
        for op, n in reads:
            op.operands[n] = short


def guard_carried_scalars(root: ir.Operation) -> None:
    """Each scalar that crosses from one block to another does so as an i64."""
    ops = _host_ops(root)
    handing = [op for op in ops if op.name in _HANDS_OVER]
    among = set(handing)
    for op in [op for op in ops if op.name in _CONTROL]:
        for block in _blocks(op):
            for argument in list(block.arguments)[op.name == "scf.for" :]:
                _receive_wide(argument, block.operations[0].operation, among)
        if any(map(_short_dtype, op.results)):
            siblings = emit.operations(op.block)
            for result in op.results:
                _receive_wide(result, siblings[siblings.index(op) + 1], among)
    for op in handing:
        for n in range(_HANDS_OVER[op.name], len(op.operands)):
            if (dtype := _short_dtype(op.operands[n])) is not None:
                with ir.InsertionPoint(op), op.location:
                    op.operands[n] = _as_i64(Scalar(op.operands[n], dtype)).value
