"""Weights of 2, 4 or 8 bits that are packed into bytes, low bits first, and scaled in blocks."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchlin_conversion.builders.contraction import multiply_add
from torchlin_conversion.builders.elementwise import broadcast_access, elementwise
from torchlin_conversion.builders.quantization.convert import saturate
from torchlin_conversion.builders.reduce import MAX, SUM, reduce
from torchlin_conversion.builders.reshape import reshape, unsqueeze
from torchlin_conversion.builders.slicing import narrow
from torchlin_conversion.builders.structured import blank, generic, loop_index
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.dtypes import F32, I8, I32, U8
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Size, product

#: The most elements of a row that are rounded to bytes with one scale.
_LARGEST_GROUP = 32


def fields_per_byte(bits: int) -> int:
    if bits not in (2, 4, 8):
        raise Refusal(f"bits must be 2, 4 or 8, not {bits}")
    return 8 // bits


def _field(byte: Scalar, number: Size, bits: int) -> Scalar:
    if bits == 8:
        return byte.to(I32)
    return (byte.to(I32) >> Scalar.of(number).to(I32) * bits) & (2**bits - 1)


def unpack(packed: Tensor, bits: int, count: Size) -> Tensor:
    """The first ``count`` fields along the last axis, in a byte each. A constant stays one."""
    each, length = fields_per_byte(bits), packed.shape[-1]
    if packed.is_constant:
        shifts = np.arange(0, 8, bits, dtype=np.uint8)
        fields = Tensor.constant(packed.array[..., None] >> shifts & (2**bits - 1), U8)
    else:
        numbers = Tensor.constant(np.arange(each), I32)
        fields = elementwise(_field, unsqueeze(packed, -1), numbers, bits, dtype=U8)
    return narrow(reshape(fields, [*packed.shape[:-1], length * each]), -1, 0, count)


def packed_in_bytes(fields: Tensor, bits: int) -> Tensor:
    """The inverse of ``unpack``, for fields that fill whole bytes. A constant stays one."""
    each = fields_per_byte(bits)
    parts = [narrow(fields, -1, n, fields.shape[-1] // each, each) for n in range(each)]

    def joined(*numbers: Any) -> Any:
        return functools.reduce(operator.or_, (x << n * bits for n, x in enumerate(numbers)))

    if fields.is_constant:
        return Tensor.constant(joined(*(part.array for part in parts)), U8)
    return elementwise(joined, *parts)


def _level(field: Scalar, levels: Sequence[float], first: int = 0) -> Scalar:
    """``levels[field - first]``, found by bisection: it stays arithmetic on the field alone."""
    if len(levels) == 1:
        return Scalar.of(levels[0], F32)
    half = len(levels) // 2
    low, high = _level(field, levels[:half], first), _level(field, levels[half:], first + half)
    return where(field < first + half, low, high)


def dequantize_blocks(
    packed: Tensor, bits: int, scale: Tensor, zero: Tensor, levels: Sequence[float] = ()
) -> Tensor:
    """``(field - zero) * scale`` in f32, with the last two axes of [..., blocks, bytes] merged.

    ``scale`` and ``zero`` broadcast to [..., blocks]. This is one ``linalg.generic`` that reads
    the bytes and is never evaluated here, so that the weights stay packed in the IR. With
    ``levels``, a weight is ``levels[field] * scale``.
    """
    shape = [*packed.shape, fields_per_byte(bits)]
    inputs = [
        broadcast_access(packed, shape[:-1]),
        *(broadcast_access(x, shape[:-2]) for x in (scale, zero) if x.splat is None),
    ]

    def element(byte: Scalar, *rest: Scalar) -> Scalar:
        given = iter(rest)
        factor, point = (next(given) if x.splat is None else x.splat for x in (scale, zero))
        field = _field(byte, loop_index(packed.rank, shape[-1]), bits)
        if levels:
            return _level(field, levels) * factor.to(F32)
        if point.dtype.is_float:
            return (field.to(F32) - point.to(F32)) * factor.to(F32)
        return (field - point.to(I32)).to(F32) * factor.to(F32)

    (values,) = generic(len(shape), inputs, [(blank(shape, F32), range(len(shape)))], element)
    return reshape(values, [*shape[:-3], shape[-3] * shape[-2] * shape[-1]])


def _as_byte(element: Scalar, peak: Scalar) -> Scalar:
    """The nearest multiple of ``peak / 127``. An infinite peak gives NaN."""
    step = peak / 127 + (peak - peak)
    return saturate(element / step, step.like(0), (-127, 127), I8).to(F32) * step


def product_in_bytes(x: Tensor, weights: Tensor, block: int) -> Tensor:
    """``x @ weights.T``, with ``x`` first rounded to bytes in groups that divide ``block``."""
    size, (columns, depth) = math.gcd(block, _LARGEST_GROUP), weights.shape
    rows = product(x.shape[:-1])
    groups = reshape(x, [rows, depth // size, size])
    rounded = elementwise(_as_byte, groups, reduce(elementwise(abs, groups), [2], MAX, True))
    inputs = [(rounded, [0, 2, 3]), (reshape(weights, [columns, depth // size, size]), [1, 2, 3])]
    (sums,) = generic(4, inputs, [(SUM.start([rows, columns], F32), [0, 1])], multiply_add)
    return reshape(sums, [*x.shape[:-1], columns])
