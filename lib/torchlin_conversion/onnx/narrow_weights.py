"""ONNX Runtime's MatMulNBits, MatMulBnb4 and GatherBlockQuantized. Their weights stay packed."""

import math

import numpy as np

from torchlin_conversion.builders.archived import is_fixed
from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.contraction import matmul, scaled_sum
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise
from torchlin_conversion.builders.gather import take
from torchlin_conversion.builders.quantization.blocks import (
    dequantize_blocks,
    fields_per_byte,
    packed_in_bytes,
    product_in_bytes,
    unpack,
)
from torchlin_conversion.builders.quantization.convert import per_block
from torchlin_conversion.builders.reshape import flatten, reshape, swap_axes
from torchlin_conversion.builders.slicing import cut, narrow, pad
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.registry import lowers
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import F32, I4, I64, U4, U8
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Scalar, equal, where
from torchlin_ir.size import ceil_div

#: The ``accuracy_level`` that allows 8-bit activations.
INT8_ACCURACY = 4
_FP4 = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
#: What each code of bitsandbytes stands for, by ``quant_type``: FP4, and NF4.
_BNB_LEVELS = {
    0: (*_FP4, *(-level for level in _FP4)),
    1: (
        -1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0,
        0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
    ),
}  # fmt: skip


def _shaped(x: Tensor, shape: list[int], name: str) -> Tensor:
    same_size(x.numel, int(np.prod(shape)), f"the size of {name} and what K and N imply")
    return reshape(x, shape)


def _scaled(ints: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    def element(number: Scalar, factor: Scalar, point: Scalar | None) -> Scalar:
        return (number.to(F32) - (0 if point is None else point.to(F32))) * factor.to(F32)

    return elementwise(element, ints, scale, zero, dtype=F32)


def _in_blocks(groups: Tensor, depth: int, block: int) -> Array | None:
    """The order of the depth in which constant ``groups`` are plain blocks, if there is one."""
    if not groups.is_constant or len(listed := groups.array.reshape(-1)[:depth]) < depth:
        return None
    order = np.argsort(listed, kind="stable")
    return order if (listed[order] == np.arange(depth) // block).all() else None


@lowers("com.microsoft.MatMulNBits")
def mat_mul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    g_idx: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Tensor:
    """``accuracy_level`` 4 rounds ``a`` to bytes. The lower ones allow what f32 exceeds."""
    each = fields_per_byte(bits)
    if b.dtype is not U8 or weight_prepacked:
        raise Refusal("B must be bytes that are not prepacked for a GPU")
    if min(K, N, block_size) < 1 or block_size % each:
        raise Refusal("K, N and block_size must be positive, and a block must fill whole bytes")
    blocks = ceil_div(K, block_size)
    b, scales = (
        _shaped(b, [N, blocks, block_size // each], "B"),
        _shaped(scales, [N, blocks], "scales"),
    )
    if zero_points is None:
        zero = full([N, blocks], 2 ** (bits - 1), U8)
    elif zero_points.dtype is U8:
        zero = unpack(
            _shaped(zero_points, [N, ceil_div(blocks, each)], "zero_points"), bits, blocks
        )
    else:
        zero = _shaped(zero_points, [N, blocks], "zero_points")
    if not a.rank:
        raise Misfit("a matrix product needs operands of rank 1 or more")
    same_size(a.shape[-1], K, "the inner sizes of the matrix product")
    x = a.sized([*a.shape[:-1], K]).to(F32)
    if (
        g_idx is not None
        and (order := _in_blocks(g_idx, K, block_size)) is not None
        and is_fixed(b)
    ):
        fields = unpack(reshape(b, [N, -1]), bits, blocks * block_size)
        columns = Tensor.constant([*order, *range(K, blocks * block_size)], I64)
        b = reshape(packed_in_bytes(take(fields, columns, 1), bits), b.shape)
        x, g_idx = take(x, Tensor.constant(order), -1), None
    if g_idx is None:
        weights = dequantize_blocks(b, bits, scales, zero)
        if missing := blocks * block_size - K:
            x = pad(x, [0] * x.rank, [*[0] * (x.rank - 1), missing])
        if accuracy_level == INT8_ACCURACY:
            return scaled_sum(product_in_bytes(x, weights, block_size), 1, bias, 1, a.dtype)
    else:
        ints = narrow(dequantize_blocks(b, bits, full([], 1, F32), full([], 0, U8)), 1, 0, K)
        groups = cut(flatten(g_idx), 0, 0, K)
        weights = _scaled(ints, *(take(x, groups, 1, negative=False) for x in (scales, zero)))
    return scaled_sum(matmul(x, swap_axes(weights, 0, 1)), 1, bias, 1, a.dtype)


def _low_bits_first(packed: Tensor) -> Tensor:
    if packed.is_constant:
        return Tensor.constant(packed.array << 4 | packed.array >> 4)
    return elementwise(lambda byte: byte << 4 | byte >> 4, packed)


@lowers("com.microsoft.MatMulBnb4")
def mat_mul_bnb4(
    a: Tensor,
    b: Tensor,
    absmax: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: bool = True,
    training_mode: bool = False,
) -> Tensor:
    """A block may run on into the next row. ``training_mode`` changes only the gradient."""
    if b.dtype is not U8 or quant_type not in _BNB_LEVELS or min(K, N, block_size) < 1:
        raise Refusal("it needs bytes, a quant_type of 0 or 1, and positive K, N and block_size")
    packed = _low_bits_first(_shaped(b, [ceil_div(N * K, 2)], "B"))
    block = math.gcd(K, block_size)
    blocks = [N, K // block]
    owners = Tensor.constant(np.arange(0, N * K, block).reshape(blocks) // block_size)
    absmax = _shaped(absmax, [ceil_div(N * K, block_size)], "absmax")
    scales = Tensor.constant(absmax.array[owners.array]) if absmax.is_constant else None
    codes, bits = (unpack(packed, 4, N * K), 8) if block % 2 else (packed, 4)
    weights = dequantize_blocks(
        reshape(codes, [*blocks, -1]),
        bits,
        scales or take(absmax, owners, 0),
        full([], 0, U8),
        _BNB_LEVELS[quant_type],
    )
    return matmul(a.to(F32), swap_axes(weights, 0, 1) if transB else weights).to(a.dtype)


def _rows(data: Tensor, indices: Tensor, axis: int, bits: int) -> Tensor:
    """The gathered numbers. A constant of four bits is packed, since MLIR gives each a byte."""
    if data.dtype is U8:
        if bits < 8 and axis == data.rank - 1:
            raise Refusal("it cannot gather along the axis that is packed")
        return unpack(take(data, indices, axis), bits, data.shape[-1] * fields_per_byte(bits))
    if data.dtype in (I4, U4) and data.is_constant and axis < data.rank - 1:
        offset = 8 if data.dtype is I4 else 0
        fields = (data.array.astype(np.int8) + offset).view(np.uint8)
        fields = np.pad(fields, [(0, 0)] * (data.rank - 1) + [(0, fields.shape[-1] % 2)])
        packed = packed_in_bytes(Tensor.constant(fields), 4)
        rows = unpack(take(packed, indices, axis), 4, data.shape[-1])
        return elementwise(lambda field: field.to(F32) - offset, rows)
    return take(data, indices, axis)


def _zero_points(data: Tensor, scales: Tensor, given: Tensor | None, bits: int) -> Tensor:
    if given is None:
        return full(scales.shape, 2 ** (bits - 1) if data.dtype is U8 else 0, U8)
    if given.dtype is not data.dtype or given.rank != data.rank:
        raise Refusal(f"the zero points {given} need the type and the rank of the data")
    each = fields_per_byte(bits) if data.dtype is U8 else 1
    wanted = [*scales.shape[:-1], ceil_div(scales.shape[-1], each)]
    for pair in zip(given.shape, wanted, strict=True):
        require(equal(*pair), "the zero points do not fit the scales")
    return unpack(given, bits, scales.shape[-1]) if each > 1 else given


@lowers("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
) -> Tensor:
    """Only what is gathered is dequantized. An index out of range gives zeros."""
    if not data.rank or scales.rank != data.rank or block_size < 0 or data.dtype.bits > 8:
        raise Refusal("it needs quantized data, scales of the same rank, and a valid block_size")
    axis, blocked = data.axis(gather_axis), data.axis(quantize_axis)
    shape = [*data.shape[:-1], data.shape[-1] * (fields_per_byte(bits) if data.dtype is U8 else 1)]
    length, block = shape[axis], block_size or int(shape[blocked])
    require(length > 0, "the data is empty")
    wanted = [ceil_div(n, block) if at == blocked else n for at, n in enumerate(shape)]
    same_size(scales.shape[blocked], wanted[blocked], "the numbers of scales and of blocks")
    zero = _zero_points(data, scales, zero_points, bits)
    inside = elementwise(lambda i: (i.to(I64) >= -length) & (i.to(I64) < length), indices)
    at = elementwise(lambda i, ok: where(ok, i.to(I64) % length, 0), indices, inside)
    of_block = elementwise(lambda i: i // block, at) if axis == blocked else at
    factor, point = (take(broadcast_to(x, wanted), of_block, axis) for x in (scales, zero))
    rows = _rows(data, at, axis, bits)
    if axis == blocked:
        values = _scaled(rows, factor, point)
    else:
        moved = blocked + (indices.rank - 1 if blocked > axis else 0)
        values = per_block(_scaled, rows, factor, point, moved, block)
    inside = reshape(inside, [*inside.shape, *[1] * (data.rank - 1 - axis)])
    return elementwise(lambda ok, x: where(ok, x, 0), inside, values, dtype=scales.dtype)
