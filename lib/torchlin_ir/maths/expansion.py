"""Expands the ops of ``math`` into plain arithmetic, for a back end that links no libm.

The conversion writes ``math.log``, ``arith.remf`` and ``arith.truncf``. The CPU schedule and the
guards for IREE both run this pass, so they compute the same functions to the same accuracy.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin_ir import emit, floats
from torchlin_ir.dtypes import BF16, F32, U16, U32, stored_as
from torchlin_ir.maths import division, error_functions
from torchlin_ir.maths import exponential as e
from torchlin_ir.maths import trigonometry as t
from torchlin_ir.scalar import Scalar, where

_HALVES = ("f16", "bf16")
_FLOATS = (*_HALVES, "f32", "f64")


def _round_half_away(x: Scalar) -> Scalar:
    whole = floats.truncate(x)
    return where(abs(x - whole) >= 0.5, whole + floats.copy_sign(x.like(1), x), whole)


def _cube_root(x: Scalar) -> Scalar:
    """Takes one step of Newton's method from the power, whose exponent is rounded."""
    root = e.power(abs(x), x.like(1 / 3))
    better = root + (abs(x) / (root * root) - root) / 3
    return floats.copy_sign(where((root > 0) & (root < math.inf), better, root), x)


#: Each takes and gives f32 or f64.
_EXPANSIONS: dict[str, Callable[..., Scalar]] = {
    "math.exp": e.exp,
    "math.exp2": e.exp2,
    "math.expm1": e.expm1,
    "math.log": e.log,
    "math.log2": e.log2,
    "math.log10": e.log10,
    "math.log1p": e.log1p,
    "math.powf": e.power,
    "math.cbrt": _cube_root,
    "math.sin": t.sin,
    "math.cos": t.cos,
    "math.tan": t.tan,
    "math.asin": t.asin,
    "math.acos": t.acos,
    "math.atan": t.atan,
    "math.atan2": t.atan2,
    "math.sinh": e.sinh,
    "math.cosh": e.cosh,
    "math.tanh": e.tanh,
    "math.asinh": e.asinh,
    "math.acosh": e.acosh,
    "math.atanh": e.atanh,
    "math.erf": error_functions.erf,
    "math.erfc": error_functions.erfc,
    "math.ceil": floats.ceiling,
    "math.trunc": floats.truncate,
    "math.round": _round_half_away,
    "arith.remf": division.long_division_remainder,
}
#: Both back ends have these for f32.
_NATIVE_F32 = ("math.exp", "math.erf", "math.tanh", "math.ceil")
#: They need no expansion, except that a half type is computed in f32.
_NATIVE = ("math.floor", "math.roundeven", "math.sqrt", "math.rsqrt")
_CASTS = ("arith.truncf", "arith.sitofp", "arith.uitofp")


def _rounded_to_bf16(x: Scalar) -> Scalar:
    """Rounds on the bits: IREE drops a ``truncf`` between two ops that work on bf16 values."""
    raw = x.bitcast(U32)
    rounded = (raw + 0x7FFF + ((raw >> 16) & 1)) >> 16
    return where(x != x, 0x7FC0, rounded).to(U16).bitcast(BF16)


def _is_expanded(op: ir.Operation) -> bool:
    element = emit.name_of(op.result.type)
    if "roundingmode" in op.attributes:
        return False
    if op.name in _CASTS:
        return element == "bf16"
    if element in _HALVES:
        return True
    is_native = op.name in _NATIVE_F32 and element == "f32"
    return element in _FLOATS and op.name in _EXPANSIONS and not is_native


def _in_wide_type(op: ir.Operation) -> Scalar:
    """Computes the result of ``op`` as an f32 or f64."""
    x, *others = map(Scalar.wrap, op.operands)
    if op.name in _CASTS:
        return x if x.dtype is F32 else x.apply(op.name, dtype=F32)
    x, *others = (each.to(x.dtype.accumulator) for each in (x, *others))
    if op.name not in _EXPANSIONS:
        return x.apply(op.name, *others)
    return _EXPANSIONS[op.name](x, *others)


def _expand(op: ir.Operation) -> None:
    dtype = stored_as(emit.name_of(op.result.type))
    with ir.InsertionPoint(op), op.location:
        wide = _in_wide_type(op)
        result = _rounded_to_bf16(wide) if dtype is BF16 else wide.to(dtype)
        op.result.replace_all_uses_with(result.value)
    op.erase()


def expand_math(root: ir.Operation, widened: Container[str] = ()) -> None:
    """Rewrites the scalar ops in ``root``. Those named in ``widened`` compute halves in f32 too."""
    names = {*_EXPANSIONS, *_NATIVE, *_CASTS}
    with emit.stage(root.context):
        found = [op for op in emit.walk(root) if op.name in names or op.name in widened]
        found = list(filter(_is_expanded, found))
        for op in found:
            _expand(op)
        if found:  # Two functions of one argument share their range reduction.
            passes = PassManager.parse(f"{root.name}(canonicalize,cse)")
            passes.enable_verifier(False)
            passes.run(root)
