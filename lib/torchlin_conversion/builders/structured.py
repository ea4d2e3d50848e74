"""The one place where a structured Linalg op is put together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from torch_mlir import ir

from torchlin_conversion.builders.tensor import Shape, Tensor, empty
from torchlin_ir import emit
from torchlin_ir.dtypes import DType
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Dim, Size, bounds

#: For each axis of an operand: the number of a loop, None for index 0, or an affine expression.
Access: TypeAlias = Sequence[Any]
Body: TypeAlias = Callable[..., Scalar | Sequence[Scalar]]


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


def _affine_map(loops: int, access: Access) -> ir.Attribute:
    results = [
        ir.AffineConstantExpr.get(0) if a is None else loop(a) if isinstance(a, int) else a
        for a in access
    ]
    return ir.AffineMapAttr.get(ir.AffineMap.get(loops, 0, results))


def _build(
    name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], body: Body, **attributes: Any
) -> list[Tensor]:
    operands = [*inputs, *outputs]
    op = emit.op(name, [x.value for x in operands], [x.type for x in outputs], 1, **attributes)
    with emit.body(op, [emit.type_(x.dtype.storage) for x in operands]) as arguments:
        results = body(*(Scalar(a, x.dtype) for a, x in zip(arguments, operands, strict=True)))
        results = [results] if isinstance(results, Scalar) else results
        emit.op(
            "linalg.yield",
            [Scalar.of(r, x.dtype).value for r, x in zip(results, outputs, strict=True)],
        )
    return [Tensor(value, x.shape, x.dtype) for value, x in zip(op.results, outputs, strict=True)]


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
    parallel = {a for a in outputs[0][1] if isinstance(a, int)}
    kinds = ["parallel" if n in parallel else "reduction" for n in range(loops)]
    return _build(
        "linalg.generic",
        [x for x, _ in inputs],
        [x for x, _ in outputs],
        body,
        indexing_maps=ir.ArrayAttr.get([_affine_map(loops, a) for _, a in [*inputs, *outputs]]),
        iterator_types=ir.ArrayAttr.get(
            [ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]
        ),
        **emit.segments(len(inputs), len(outputs)),
    )


def named(
    name: str, inputs: Sequence[Tensor], output: Tensor, body: Body, **steps: Sequence[int]
) -> Tensor:
    """The named op ``linalg.<name>``. ``body`` must be the one that the name implies."""
    if any(0 in x.shape for x in [*inputs, output]):
        return output
    attributes = {key: ir.DenseElementsAttr.get(np.array(v, np.int64)) for key, v in steps.items()}
    attributes |= emit.segments(len(inputs), 1)
    return _build(f"linalg.{name}", inputs, [output], body, **attributes)[0]


def copied(x: Tensor, destination: Tensor) -> Tensor:
    return _build("linalg.copy", [x], [destination], lambda a, _: a, **emit.segments(1, 1))[0]


def transposed(x: Tensor, order: Sequence[int]) -> Tensor:
    out = blank([x.shape[axis] for axis in order], x.dtype)
    return _build("linalg.transpose", [x], [out], lambda a, _: a, permutation=emit.i64s(order))[0]
