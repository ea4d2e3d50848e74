"""The heads of attention, as [batch, heads, length, depth]."""

from __future__ import annotations

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.elementwise import broadcast_to
from torchlin_conversion.builders.reshape import reshape, swap_axes
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_ir.errors import Misfit
from torchlin_ir.scalar import equal
from torchlin_ir.size import Size


def split_heads(x: Tensor, heads: Size) -> Tensor:
    if x.rank != 3 or (isinstance(heads, int) and heads < 1):
        raise Misfit(f"{x} cannot be split into {heads} heads")
    depth = x.shape[2] // heads
    require(equal(depth * heads, x.shape[2]), "the number of heads must divide the features")
    return swap_axes(reshape(x, [*x.shape[:2], heads, depth]), 1, 2)


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, length, depth = x.shape
    return reshape(swap_axes(x, 1, 2), [batch, length, heads * depth])


def fitted_bias(bias: Tensor, shape: Shape) -> Tensor:
    """``bias`` as a term for scores of ``shape``. Only its batch and its heads may broadcast."""
    if bias.rank != 4:
        raise Misfit(f"the attention bias must have rank 4, but is {bias}")
    for given, wanted in zip(bias.shape[2:], shape[2:], strict=True):
        same_size(given, wanted, "the sizes of the attention bias and of the scores")
    lead = [1 if n == 1 else m for n, m in zip(bias.shape[:2], shape, strict=False)]
    bias = bias.sized([*bias.shape[:2], *shape[2:]])
    return broadcast_to(bias, [*lead, *shape[2:]])
