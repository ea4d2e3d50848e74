"""Keeps scalar ops that IREE's virtual machine cannot do off the host.

Outside a Linalg body, scalars are computed by that machine. It lacks half types and most float
conversions, and it rounds where ``fptosi`` should truncate.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir import emit

_LACKING = {"arith.extf", "arith.truncf", "arith.fptosi", "arith.uitofp"}
_LACKING |= {"math.roundeven", "math.exp", "math.erf", "math.tanh"}


def _on_host() -> bool:
    owner = ir.InsertionPoint.current.block.owner.operation
    while owner.name in ("scf.if", "scf.for", "scf.while"):
        owner = owner.parent
    return bool(owner.name == "func.func")


def _is_lacking(name: str, result: ir.Type, operand: ir.Type) -> bool:
    if name == "arith.sitofp":
        return str(operand) != "i64"
    return name in _LACKING or (name == "arith.bitcast" and str(result) in ("f16", "bf16"))


def scalar_op(name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    """The op ``name``; where the host could not run it, as a ``linalg.generic`` of rank 0."""
    if not (_is_lacking(name, result, operands[0].type) and _on_host()):
        return emit.value(name, result, *operands)
    out = emit.value("tensor.empty", ir.RankedTensorType.get([], result))
    generic = emit.op(
        "linalg.generic",
        [out],
        [out.type],
        1,
        indexing_maps=ir.ArrayAttr.get([ir.AffineMapAttr.get(ir.AffineMap.get(0, 0, []))]),
        iterator_types=ir.ArrayAttr.get([]),
        **emit.segments(0, 1),
    )
    with emit.body(generic, [result]):
        emit.op("linalg.yield", [emit.value(name, result, *operands)])
    return emit.value("tensor.extract", result, generic.result)
