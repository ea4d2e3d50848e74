"""Rewrites forms that other tools' Linalg has, and ours does not, into ones that can be read."""

from __future__ import annotations

from collections.abc import Callable

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin_ir import emit
from torchlin_ir.dtypes import F32, stored_as
from torchlin_ir.maths import functions as f
from torchlin_ir.scalar import Scalar
from torchlin_schedule.reading.code import is_known

_FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    **{
        f"math.{name}": getattr(f, name)
        for name in (
            "acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cos", "cosh", "erf", "erfc",
            "exp", "exp2", "expm1", "floor", "log", "log10", "log1p", "log2", "sin", "sinh", "tan",
            "tanh", "trunc",
        )
    },
    "math.roundeven": f.round_even,
    "math.powf": f.power,
    "math.fpowi": f.power,
    "arith.mulf": Scalar.__mul__,
}  # fmt: skip


def _expand(op: ir.Operation) -> None:
    dtype = stored_as(str(op.result.type))
    wide = F32 if dtype.bits < 32 else dtype
    with ir.InsertionPoint(op), op.location:
        operands = (Scalar(x, stored_as(str(x.type))).to(wide) for x in op.operands)
        op.result.replace_all_uses_with(_FUNCTIONS[op.name](*operands).to(dtype).value)
    op.erase()


def normalize(function: ir.Operation) -> None:
    """Turns arithmetic on whole tensors into Linalg, and expands the functions of ``math``."""
    PassManager.parse("func.func(convert-elementwise-to-linalg)").run(function)
    for op in emit.walk(function):
        is_scalar = op.name in _FUNCTIONS and str(op.result.type) in ("f16", "bf16", "f32", "f64")
        if is_scalar and not is_known(op):
            _expand(op)
