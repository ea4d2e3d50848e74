"""Rewrites forms that other tools' Linalg has, and ours does not, into ones that can be read."""

from __future__ import annotations

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin_ir.maths.expansion import expand_math


def normalize(function: ir.Operation) -> None:
    """Turns arithmetic on whole tensors into Linalg, and expands the functions of ``math``."""
    PassManager.parse("func.func(convert-elementwise-to-linalg)").run(function)
    expand_math(function, ["arith.mulf"])
