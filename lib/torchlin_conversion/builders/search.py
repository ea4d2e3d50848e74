"""Finds the places of values among sorted ones."""

from __future__ import annotations

import operator

from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.sort import count_leading
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir.dtypes import BOOL, F32, I32, I64
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Size, product


def search_sorted(ordered: Tensor, values: Tensor, right: bool = False) -> Tensor:
    """Where each of ``values`` would go in the last axis of ``ordered``, left or right of ties.

    ``ordered`` is a vector, or has the leading axes of ``values``. Both have one dtype.
    """
    dtype = values.dtype
    if dtype.is_complex:
        raise Refusal("complex numbers have no order")
    if 0 in (*ordered.shape, *values.shape):
        return full(values.shape, 0, I64)
    if dtype is BOOL or dtype.is_narrow:
        dtype = F32 if dtype.is_float else I32
    follows = operator.gt if right else operator.ge

    def body(rows: Tensor, wanted: Tensor) -> list[Tensor]:
        def element(row: Size, n: Size) -> Scalar:
            value = wanted[row, n]
            return count_leading(0, rows.shape[1], lambda i: ~follows(rows[row, i], value))

        return [generate(wanted.shape, I64, element)]

    lead = ordered.rank - 1
    count = product(values.shape[:lead])
    (places,) = composite(
        "search_sorted",
        body,
        reshape(ordered.to(dtype), [count, ordered.shape[-1]]),
        reshape(values.to(dtype), [count, product(values.shape[lead:])]),
        right=right,
        unsigned=dtype.kind == "uint",
    )
    return reshape(places, values.shape)
