"""Conversions to and from the types that are stored as a byte: 8- and 4-bit floats, int4, int2."""

from __future__ import annotations

from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar


def convert(x: Scalar, dtype: DType) -> Scalar:
    raise Refusal(f"there is no conversion from {x.dtype} to {dtype}")
