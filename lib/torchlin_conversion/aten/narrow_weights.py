"""PyTorch's product with weights of four bits, and torchao's dequantization. They stay packed."""

from typing import Any

import numpy as np

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.quantization.blocks import (
    dequantize_blocks,
    packed_in_bytes,
    unpack,
)
from torchlin_conversion.builders.quantization.form import compact
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import flatten, permute, reshape, swap_axes
from torchlin_conversion.builders.slicing import concat, narrow, select
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, I8, U8
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar


def _by_rows(packed: Tensor, panel: int, by_halves: bool) -> Tensor:
    """Undoes PyTorch's packing, in which each panel of rows is stored column by column.

    A byte holds two rows: neighbours, or with ``by_halves`` one from each half of a whole panel.
    """
    rows, depth = int(packed.shape[0]), int(packed.shape[1]) * 2
    whole, parts = rows - rows % panel, []
    for first, count, height in (0, whole, panel), (whole, rows - whole, rows - whole):
        if count:
            fields = unpack(flatten(narrow(packed, 0, first, count)), 4, count * depth)
            panels = reshape(fields, [count // height, depth, height // 2, 2])
            order = [0, 3, 2, 1] if by_halves and height == panel else [0, 2, 3, 1]
            parts.append(packed_in_bytes(reshape(permute(panels, order), [count, depth]), 4))
    if all(part.is_constant for part in parts):
        return Tensor.constant(np.concatenate([part.array for part in parts]))
    return concat(parts, 0)


@lowers("aten._weight_int4pack_mm_for_cpu")
def weight_int4_mm(
    x: Tensor,
    packed: Tensor,
    group: int,
    parameters: Tensor,
    panel: int | None = None,
    by_halves: bool = False,
) -> Tensor:
    """A weight is ``(field - 8) * scale + offset``. The front end adds the last two operands."""
    if panel is None or panel < 2 or panel % 2:
        hint = "compile the module or its .pt2 file, so that PyTorch can be asked"
        raise Refusal("the order of its weights depends on the CPU that packed them", hint)
    if packed.dtype is not U8 or not packed.is_static or packed.rank != 2 or x.rank != 2:
        raise Refusal("it needs a matrix, and a matrix of bytes with static sizes")
    rows, depth = int(packed.shape[0]), int(packed.shape[1]) * 2
    if min(group, rows, depth) < 1 or group % 2 or rows % 2 or depth % group:
        raise Refusal("it needs an even number of rows, each of whole groups of an even size")
    same_size(x.shape[1], depth, "the inner sizes of the matrix product")
    parameters = reshape(parameters, [depth // group, rows, 2])
    scales, offsets = (select(parameters, 2, n) for n in (0, 1))
    blocks = reshape(_by_rows(packed, panel, by_halves), [rows, depth // group, group // 2])
    weights = dequantize_blocks(blocks, 4, swap_axes(scales, 0, 1), full([], 8, U8))
    totals = reduce(reshape(x.to(F32), [x.shape[0], depth // group, group]), [2], SUM)
    products = matmul(x.to(F32), swap_axes(weights, 0, 1)), matmul(totals, offsets.to(F32))
    return elementwise(lambda a, b: a + b, *products, dtype=x.dtype)


def _packed_rows(x: Tensor, block: int, scale: Tensor, zero: Tensor) -> Tensor:
    """Constant bytes, with ``block`` of them in each row. Four bits each, if that is enough."""
    least, most = int(x.array.min()), int(x.array.max())
    is_narrow = most - least < 16 and not block % 2
    fields = Tensor.constant((x.array.astype(np.int16) - least).astype(np.uint8))
    shifted = zero.array.astype(np.float32) - least
    are_bytes = zero.dtype.is_integer and shifted.min() >= 0 and shifted.max() < 256
    points = compact(shifted.astype(np.uint8) if are_bytes else shifted)
    if is_narrow:
        return dequantize_blocks(packed_in_bytes(fields, 4), 4, scale, points)
    return dequantize_blocks(fields, 8, scale, points)


@lowers("torchao.dequantize_affine")
def dequantize_affine(
    x: Tensor, block: Sizes, scale: Tensor, zero: Tensor | None, *_notes: Any, site: Site
) -> Tensor:
    require(len(block) == x.rank, "it needs a block size for each axis")
    counts = [
        1 if size == each else size // each for size, each in zip(x.shape, block, strict=True)
    ]
    scale, zero = reshape(scale, counts), reshape(zero or full(counts, 0, I8), counts)
    in_rows = x.rank > 1 and all(each == 1 for each in block[:-1]) and 0 not in x.shape
    if in_rows and x.is_constant and zero.is_constant and x.dtype in (I8, U8):
        blocks = reshape(x, [*counts, block[-1]])
        return _packed_rows(blocks, int(block[-1]), scale, zero).to(site.dtype)

    def element(number: Scalar, factor: Scalar, point: Scalar) -> Scalar:
        return (number.to(site.dtype).to(F32) - point.to(site.dtype).to(F32)) * factor.to(F32)

    blocks = reshape(x, [size for pair in zip(counts, block, strict=True) for size in pair])
    spread = (reshape(each, [size for n in counts for size in (n, 1)]) for each in (scale, zero))
    return reshape(elementwise(element, blocks, *spread, dtype=site.dtype), x.shape)
