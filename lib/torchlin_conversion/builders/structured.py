"""Generic and named Linalg ops on tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch_mlir import ir

from torchlin_conversion.builders.linalg import Access, Body, generic_op, structured_op
from torchlin_conversion.builders.tensor import Shape, Tensor, empty
from torchlin_ir import emit
from torchlin_ir.dtypes import DType
from torchlin_ir.size import Dim, Size, bounds


def loop(number: int) -> ir.AffineExpr:
    """A loop as an affine expression, for accesses such as ``loop(2) * stride + loop(5)``."""
    return ir.AffineDimExpr.get(number)


def loop_index(number: int, size: Size | None = None) -> Size:
    """Inside a body: the position along a loop, which has ``size`` steps."""
    if size == 1:
        return 0
    value = emit.value("linalg.index", ir.IndexType.get(), dim=emit.integer(number))
    return Dim.of(value) if size is None else Dim.of(value, 0, bounds(size)[1] - 1)


def blank(shape: Shape, dtype: DType) -> Tensor:
    """An output whose contents do not matter."""
    return Tensor(empty(shape, dtype), shape, dtype)


def _like(outputs: Sequence[Tensor], values: Sequence[ir.Value]) -> list[Tensor]:
    return [Tensor(value, x.shape, x.dtype) for value, x in zip(values, outputs, strict=True)]


def _build(
    name: str, inputs: Sequence[Tensor], output: Tensor, body: Body, **attributes: Any
) -> Tensor:
    return _like([output], structured_op(name, inputs, [output], body, **attributes))[0]


def generic(
    loops: int,
    inputs: Sequence[tuple[Tensor, Access]],
    outputs: Sequence[tuple[Tensor, Access]],
    body: Body,
) -> list[Tensor]:
    """A ``linalg.generic``. A loop that the first output does not use is a reduction.

    ``body`` takes one element of each input and output, and returns one for each output.
    """
    if any(0 in x.shape for x, _ in [*inputs, *outputs]):
        return [x for x, _ in outputs]  # No step runs.
    return _like([x for x, _ in outputs], generic_op(loops, inputs, outputs, body))


def named(
    name: str, inputs: Sequence[Tensor], output: Tensor, body: Body, **steps: Sequence[int]
) -> Tensor:
    """The named op ``linalg.<name>``. ``body`` must be the one that the name implies."""
    if any(0 in x.shape for x in [*inputs, output]):
        return output
    attributes = {key: ir.DenseElementsAttr.get(np.array(v, np.int64)) for key, v in steps.items()}
    attributes |= emit.segments(len(inputs), 1)
    return _build(name, inputs, output, body, **attributes)


def copied(x: Tensor, destination: Tensor) -> Tensor:
    return _build("copy", [x], destination, lambda a, _: a, **emit.segments(1, 1))


def transposed(x: Tensor, order: Sequence[int]) -> Tensor:
    out = blank([x.shape[axis] for axis in order], x.dtype)
    return _build("transpose", [x], out, lambda a, _: a, permutation=emit.i64s(order))
