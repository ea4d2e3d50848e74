"""Conversions that a plain cast cannot express: saturation, complex parts, and raw bits."""

from __future__ import annotations

import functools
import operator

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.composite import composite
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.reshape import reshape, unsqueeze
from torchlin_conversion.builders.slicing import select
from torchlin_conversion.builders.structured import blank, generic, loop_index
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir import narrow
from torchlin_ir.dtypes import BOOL, C64, F32, F64, DType
from torchlin_ir.scalar import Scalar, equal, make_complex, where
from torchlin_ir.size import Size


def cast_with_rounding(
    x: Tensor, dtype: DType, saturate: bool, round_mode: str = "nearest"
) -> Tensor:
    """A cast. The options are those of ``narrow.convert``, and affect small floats only."""
    if not dtype.is_narrow or dtype is x.dtype:
        return x.to(dtype)
    return elementwise(narrow.convert, x, dtype, saturate, round_mode, dtype=dtype, widen=False)


def part_type(dtype: DType) -> DType:
    return F32 if dtype is C64 else F64


def complex_parts(x: Tensor) -> tuple[Tensor, Tensor]:
    return elementwise(lambda z: z.real, x), elementwise(lambda z: z.imag, x)


def as_pairs(x: Tensor) -> Tensor:
    """A complex tensor with a last axis for the real and the imaginary part."""

    def part(z: Scalar, _: Scalar) -> Scalar:
        return where(equal(loop_index(x.rank, 2), 0), z.real, z.imag)

    def body(x: Tensor) -> list[Tensor]:
        out = blank([*x.shape, 2], part_type(x.dtype))
        return generic(out.rank, [(x, range(x.rank))], [(out, range(out.rank))], part)

    return composite("view_as_real", body, x)[0]


def from_pairs(x: Tensor) -> Tensor:
    """The inverse of ``as_pairs``."""
    require(x.rank > 0 and x.dtype in (F32, F64), f"{x} cannot be viewed as complex numbers")
    require(equal(x.shape[-1], 2), "the last axis must hold a real and an imaginary part")
    return elementwise(make_complex, select(x, x.rank - 1, 0), select(x, x.rank - 1, 1))


def byte_size(dtype: DType) -> int:
    return max(dtype.bits // 8, 1)


def _unsigned(dtype: DType) -> DType:
    return DType.named(f"uint{8 * byte_size(dtype)}")


def _recast(x: Scalar, dtype: DType) -> Scalar:
    if BOOL in (x.dtype, dtype):
        return x.to(dtype) if dtype is BOOL else x.to(_unsigned(dtype)).bitcast(dtype)
    return x.bitcast(dtype)


def reinterpret(x: Tensor, dtype: DType) -> Tensor:
    """The same little-endian bytes as ``dtype``. Where widths differ, the last axis takes it up."""
    old, new = byte_size(x.dtype), byte_size(dtype)
    if dtype is x.dtype:
        return x
    require(x.rank > 0 or old == new, "a tensor of rank 0 cannot change its element's width")
    if x.dtype.is_complex or dtype.is_complex:
        return (
            _reinterpret_complex(x, dtype)
            if x.rank
            else reshape(reinterpret(unsqueeze(x, 0), dtype), [])
        )
    if old == new:
        if x.is_constant and x.splat is None and dtype is not BOOL:
            return Tensor.constant(x.array.view(dtype.numpy), dtype)
        return elementwise(_recast, x, dtype, dtype=dtype, widen=False)
    *lead, last = x.shape
    require(equal(last * old % new, 0), f"the last axis does not hold a whole number of {dtype}")
    raw, wanted = reinterpret(x, _unsigned(x.dtype)), _unsigned(dtype)

    def element(*at: Size) -> Scalar:
        *row, i = at
        if old > new:
            shift = Scalar.of(i % (old // new) * (8 * new), raw.dtype)
            return (raw[[*row, i // (old // new)]] >> shift).to(wanted)
        count = new // old
        parts = (raw[[*row, i * count + n]].to(wanted) << (8 * old * n) for n in range(count))
        return functools.reduce(operator.or_, parts)

    return reinterpret(generate([*lead, last * old // new], wanted, element), dtype)


def _reinterpret_complex(x: Tensor, dtype: DType) -> Tensor:
    *lead, last = x.shape
    if x.dtype.is_complex:
        return reinterpret(reshape(as_pairs(x), [*lead, 2 * last]), dtype)
    parts = reinterpret(x, part_type(dtype))
    return from_pairs(reshape(parts, [*lead, parts.shape[-1] // 2, 2]))
