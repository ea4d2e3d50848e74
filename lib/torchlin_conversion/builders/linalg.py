"""The one place where a structured Linalg op is put together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.dtypes import DType
from torchlin_ir.scalar import Scalar

#: For each axis of an operand: the number of a loop, None for index 0, or an affine expression.
Access: TypeAlias = Sequence[Any]
Body: TypeAlias = Callable[..., Scalar | Sequence[Scalar]]


class Operand(Protocol):
    dtype: DType

    @property
    def value(self) -> ir.Value: ...


def _affine_map(loops: int, access: Access) -> ir.Attribute:
    results = [ir.AffineConstantExpr.get(0) if a is None else a for a in access]
    results = [ir.AffineDimExpr.get(a) if isinstance(a, int) else a for a in results]
    return ir.AffineMapAttr.get(ir.AffineMap.get(loops, 0, results))


def structured_op(
    name: str, inputs: Sequence[Operand], outputs: Sequence[Operand], body: Body, **attributes: Any
) -> list[ir.Value]:
    """The results of ``linalg.<name>``, whose ``body`` takes one element of each operand."""
    operands = [*inputs, *outputs]
    values = [x.value for x in operands]
    op = emit.op(f"linalg.{name}", values, [x.type for x in values[len(inputs) :]], 1, **attributes)
    with emit.body(op, [emit.type_(x.dtype.storage) for x in operands]) as arguments:
        results = body(*(Scalar(a, x.dtype) for a, x in zip(arguments, operands, strict=True)))
        results = [results] if isinstance(results, Scalar) else results
        emit.op(
            "linalg.yield",
            [Scalar.of(r, x.dtype).value for r, x in zip(results, outputs, strict=True)],
        )
    return list(op.results)


def generic_op(
    loops: int,
    inputs: Sequence[tuple[Operand, Access]],
    outputs: Sequence[tuple[Operand, Access]],
    body: Body,
) -> list[ir.Value]:
    """A ``linalg.generic``. A loop that the first output does not use is a reduction."""
    parallel = {a for a in outputs[0][1] if isinstance(a, int)}
    kinds = ["parallel" if n in parallel else "reduction" for n in range(loops)]
    return structured_op(
        "generic",
        [x for x, _ in inputs],
        [x for x, _ in outputs],
        body,
        indexing_maps=ir.ArrayAttr.get([_affine_map(loops, a) for _, a in [*inputs, *outputs]]),
        iterator_types=ir.ArrayAttr.get(
            [ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]
        ),
        **emit.segments(len(inputs), len(outputs)),
    )
