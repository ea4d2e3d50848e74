"""Takes back the guards that hide values, for a compiler that has none of IREE's faults."""

from __future__ import annotations

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin_conversion.iree_faults import APPLIED
from torchlin_conversion.iree_faults.long_sums import lift_long_sums
from torchlin_conversion.iree_faults.opaque import is_opaque
from torchlin_conversion.iree_faults.reading import is_constant
from torchlin_ir import emit

_FOLD = "canonicalize,linalg-inline-scalar-operands,canonicalize,cse,symbol-dce"


def _plain(op: ir.Operation, zeros: set[str]) -> ir.Value | None:
    if op.name == "func.call" and op.attributes["callee"].value in zeros:
        return emit.value("arith.constant", op.result.type, value=emit.integer(0))
    if op.name == "math.fma":
        a, b, c = op.operands
        if is_constant(c, -0.0):
            return emit.value("arith.mulf", a.type, a, b)
        if is_constant(b, 1.0):
            return emit.value("arith.addf", a.type, a, c)
    return None


def lift_guards(root: ir.Operation) -> None:
    """Rewrites a guarded module in place. Its values stay the same, and it can be guarded again."""
    if APPLIED not in root.attributes:
        return
    del root.attributes[APPLIED]
    ops = emit.walk(root)
    zeros = {x.attributes["sym_name"].value for x in ops if x.name == "func.func" and is_opaque(x)}
    with root.context:
        for op in [op for op in ops if op.name in ("func.call", "math.fma")]:
            with ir.InsertionPoint(op), op.location:
                plain = _plain(op, zeros)
            if plain is not None:
                op.result.replace_all_uses_with(plain)
                op.erase()
        lift_long_sums(root)
        PassManager.parse(f"builtin.module({_FOLD})").run(root)
