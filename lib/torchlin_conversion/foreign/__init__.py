"""Rewrites what only other tools' Linalg holds into the forms that the conversion writes.

So both back ends need to know only those. A rule that declines leaves its op, and the CPU schedule
then refuses it by name. ``docs/any-linalg.md`` lists the rules.
"""

from __future__ import annotations

from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin_conversion.foreign import control, generics, integers, scalars, tensors, tm_tensor
from torchlin_conversion.foreign.qdq import fuse_quantized, is_quantizing
from torchlin_conversion.foreign.rewriting import Rule, applied, inner_first, is_tensor
from torchlin_conversion.foreign.state import scalarize_globals
from torchlin_ir import emit

_RULES: dict[str, Rule] = {
    **control.RULES,
    **generics.RULES,
    **integers.RULES,
    **scalars.RULES,
    **tensors.RULES,
    **tm_tensor.RULES,
}
_BRANCHES = ("cf.br", "cf.cond_br", "cf.switch")
_SCALAR_DIALECTS = ("arith.", "math.", "complex.")


def _is_on_tensors(op: ir.Operation) -> bool:
    return (
        op.name.startswith(_SCALAR_DIALECTS) and len(op.operands) > 0 and is_tensor(op.operands[0])
    )


def _is_on_buffers(op: ir.Operation) -> bool:
    return not len(op.results) and not op.name.startswith("scf.")


def _passes_for(ops: Sequence[ir.Operation], for_schedule: bool) -> list[str]:
    """Lists those of MLIR's own passes that have work to do."""
    names = {op.name for op in ops}
    passes = []
    if for_schedule and not names.isdisjoint(_BRANCHES):
        passes.append("lift-cf-to-scf")
    if any(name.startswith("affine.") for name in names):
        passes += ["affine-expand-index-ops", "lower-affine"]
    if any(map(_is_on_tensors, ops)):
        passes.append("convert-elementwise-to-linalg")
    if not names.isdisjoint(("scf.execute_region", "tensor.rank")):
        passes.append("canonicalize")
    return passes


def _run(root: ir.Operation, passes: Sequence[str]) -> None:
    PassManager.parse(f"{root.name}({','.join(passes)})").run(root)


def _apply_rules(ops: Sequence[ir.Operation]) -> bool:
    """Offers each op to its rule once, and tells whether any was rewritten."""
    known = [op for op in ops if op.name in _RULES and not _is_on_buffers(op)]
    return sum(applied(_RULES[op.name], op) for op in known) > 0


def normalize(root: ir.Operation, for_schedule: bool = False) -> bool:
    """Rewrites Linalg on tensors in place, and tells whether it had any foreign form.

    The values stay the same. With ``for_schedule``, branches between blocks become ``scf``. And ops
    between a dequantization and a quantization work on the integers, and so round less.
    """
    with emit.stage(root.context):
        ops = inner_first(root)
        if for_schedule and scalarize_globals(ops):
            ops = inner_first(root)
        passes = _passes_for(ops, for_schedule)
        if passes:
            _run(root, passes)
            ops = inner_first(root)
        is_quantized = for_schedule and any(map(is_quantizing, ops))
        is_changed = bool(passes)
        while _apply_rules(ops):
            is_changed = True
            ops = inner_first(root)
        if is_quantized:
            fuse_quantized(ops)
        if is_changed or is_quantized:
            _run(root, ["canonicalize", "cse"])
    return is_changed or is_quantized
