"""What a kernel for ``torchlin.kernel`` is written with. ``docs/plugins.md`` describes each name.

Only these names are public, and of their classes only what that page lists.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from torchlin_ir.errors import Decline, KernelError
from torchlin_ir.size import Size, ceil_div, maximum, minimum, product
from torchlin_schedule.extensions import GemmShape
from torchlin_schedule.graph.layout import View
from torchlin_schedule.kernels.gemm.matmul import matmul
from torchlin_schedule.tiles.arithmetic import erf, exp, tanh
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import (
    Vector,
    at_least,
    at_most,
    concat,
    fma,
    full,
    intrinsic,
    sum_each,
    transpose,
    where,
    zeros,
)

__all__ = [
    "Decline", "GemmShape", "KernelBuilder", "Lanes", "Size", "Tensor", "Vector", "at_least",
    "at_most", "ceil_div", "concat", "erf", "exp", "flat", "fma", "full", "intrinsic", "matmul",
    "maximum", "minimum", "rows", "sqrt", "sum_each", "tanh", "transpose", "where", "zeros",
]  # fmt: skip


def _reshaped(x: Tensor, shape: Sequence[Size]) -> Tensor:
    if x.view.axes != View.dense(x.shape).axes:
        raise KernelError("only a dense tensor can change its shape, and not a transposed one")
    return replace(x, view=View(View.dense(shape).axes, x.view.offset))


def flat(x: Tensor) -> Tensor:
    """Views a dense tensor as one axis."""
    return _reshaped(x, [product(x.shape)])


def rows(x: Tensor) -> Tensor:
    """Views a dense tensor as a matrix: its last axis, for each index of all the others."""
    return _reshaped(x, [product(x.shape[:-1]), x.shape[-1]])


def sqrt(x: Vector) -> Vector:
    return x.apply("math.sqrt")
