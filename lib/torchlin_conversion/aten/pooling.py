"""Pooling. The input may lack its batch axis."""

import dataclasses

from torchlin_conversion.builders.patches import unpool
from torchlin_conversion.builders.pooling import (
    adaptive_max,
    adaptive_mean,
    fractional_max,
    window_argmax,
    window_max,
    window_mean,
)
from torchlin_conversion.builders.reshape import squeeze, unsqueeze
from torchlin_conversion.builders.scatter import REPLACE
from torchlin_conversion.builders.slicing import flip
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.builders.window import Window, per_axis
from torchlin_conversion.operands import Ints, Sizes
from torchlin_conversion.registry import lowers


def pool_window(
    rank: int, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Ints, ceil_mode: bool
) -> Window:
    steps = [int(step) for step in stride or kernel]
    return Window.symmetric(rank, kernel, steps, padding, dilation, ceil_mode)


@lowers("aten.avg_pool1d", rank=1)
@lowers("aten.avg_pool2d", rank=2)
@lowers("aten.avg_pool3d", rank=3)
def avg_pool(
    x: Tensor,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
    *,
    rank: int,
) -> Tensor:
    """torch-mlir's ONNX conversion appends dilations to the stride, and end pads to the padding."""
    dilation = [1]
    if len(stride) == 2 * rank:
        stride, dilation = stride[:rank], [int(n) for n in stride[rank:]]
    uneven = len(padding) == 2 * rank
    window = pool_window(
        rank, kernel, stride, padding[:rank] if uneven else padding, dilation, ceil_mode
    )
    if uneven:
        window = dataclasses.replace(window, after=padding[rank:])
    return window_mean(x, window, count_include_pad, divisor_override)


@lowers("aten.max_pool1d", rank=1, indices=False)
@lowers("aten.max_pool2d", rank=2, indices=False)
@lowers("aten.max_pool3d", rank=3, indices=False)
@lowers("aten.max_pool1d_with_indices", rank=1, indices=True)
@lowers("aten.max_pool2d_with_indices", rank=2, indices=True)
@lowers("aten.max_pool3d_with_indices", rank=3, indices=True)
def max_pool(
    x: Tensor,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Ints,
    ceil_mode: bool,
    *,
    rank: int,
    indices: bool,
) -> Tensor | tuple[Tensor, Tensor]:
    window = pool_window(rank, kernel, stride, padding, dilation, ceil_mode)
    maxima = window_max(x, window)
    return (maxima, window_argmax(x, window, maxima)) if indices else maxima


@lowers("aten.adaptive_avg_pool1d", rank=1)
@lowers("aten.adaptive_avg_pool2d", "aten._adaptive_avg_pool2d", rank=2)
@lowers("aten.adaptive_avg_pool3d", "aten._adaptive_avg_pool3d", rank=3)
def adaptive_avg_pool(x: Tensor, output_size: Sizes, *, rank: int) -> Tensor:
    return adaptive_mean(x, per_axis(output_size, rank, "output_size"))


@lowers("aten.adaptive_max_pool1d", rank=1)
@lowers("aten.adaptive_max_pool2d", rank=2)
@lowers("aten.adaptive_max_pool3d", rank=3)
def adaptive_max_pool(x: Tensor, output_size: Sizes, *, rank: int) -> tuple[Tensor, Tensor]:
    return adaptive_max(x, per_axis(output_size, rank, "output_size"))


@lowers("aten.fractional_max_pool2d", rank=2)
@lowers("aten.fractional_max_pool3d", rank=3)
def fractional_max_pool(
    x: Tensor, kernel: Sizes, output_size: Sizes, samples: Tensor, *, rank: int
) -> tuple[Tensor, ...]:
    kernel, counts = per_axis(kernel, rank, "kernel_size"), per_axis(output_size, rank, "the size")
    phases = flip(samples, [-1]) if rank == 2 else samples  # Only in 2-D the width comes first.
    if x.rank == rank + 2:
        return fractional_max(x, kernel, counts, phases)
    return tuple(squeeze(y, 0) for y in fractional_max(unsqueeze(x, 0), kernel, counts, phases))


@lowers("aten.max_unpool2d", "aten.max_unpool3d")
def max_unpool(
    x: Tensor, indices: Tensor, output_size: Sizes, *_stride_and_padding: Ints
) -> Tensor:
    """The stride and the padding have already gone into ``output_size``."""
    lead = x.rank - len(output_size)
    return unpool(x, indices, [*x.shape[:lead], *output_size], lead, REPLACE)
