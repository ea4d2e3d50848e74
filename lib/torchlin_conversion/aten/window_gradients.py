"""The backward ops of convolution, pooling and resizing."""

from typing import Any

from torchlin_conversion.aten.pooling import pool_window
from torchlin_conversion.aten.resize import filter_samplings, nearest_samplings
from torchlin_conversion.builders.convolution import (
    convolution,
    transposed_convolution,
    weight_gradient,
)
from torchlin_conversion.builders.patches import unpool, window_mean_gradient
from torchlin_conversion.builders.pooling import adaptive_mean_gradient
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.resample import (
    LINEAR,
    Filter,
    cubic,
    interpolate_gradient,
    lanczos,
    nearest_cells,
)
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.scatter import Update, scatter
from torchlin_conversion.builders.slicing import extract
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.builders.window import Window
from torchlin_conversion.builders.window_gradients import (
    convolution_gradient,
    filter_gradient,
    max_pool_gradient,
    shrinking_mean_gradient,
)
from torchlin_conversion.operands import Ints, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.scalar import Scalar


@lowers("aten.convolution_backward")
def convolution_backward(
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    _bias_sizes: Any,
    stride: Ints,
    padding: Sizes,
    dilation: Ints,
    transposed: bool,
    _output_padding: Any,
    groups: int,
    _output_mask: Any,
) -> tuple[Tensor, Tensor, Tensor]:
    """The operands' shapes imply the sizes. A result that the mask leaves out is dead code."""
    window = Window.symmetric(weight.rank - 2, weight.shape[2:], stride, padding, dilation)
    if transposed:
        for_x = extract(convolution(gradient, weight, None, window, groups), [0] * x.rank, x.shape)
        for_weight = weight_gradient(gradient, x, window, groups)
    else:
        exact = convolution_gradient(gradient, weight, x.shape, window, groups)
        unread = [
            size + 2 * window.before[a] - (count - 1) * window.strides[a] - window.span(a)
            for a, (size, count) in enumerate(zip(x.shape[2:], gradient.shape[2:], strict=True))
        ]
        for_x = (
            transposed_convolution(gradient, weight, None, window, unread, groups)
            if exact is None
            else exact
        )
        for_weight = filter_gradient(x, gradient, window, groups)
    return for_x, for_weight, reduce(gradient, [0, *range(2, x.rank)], SUM)


@lowers("aten.avg_pool2d_backward", rank=2)
@lowers("aten.avg_pool3d_backward", rank=3)
def avg_pool_backward(
    gradient: Tensor,
    x: Tensor,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
    *,
    rank: int,
) -> Tensor:
    window = pool_window(rank, kernel, stride, padding, [1], ceil_mode)
    return window_mean_gradient(gradient, x.shape, window, count_include_pad, divisor_override)


@lowers("aten._adaptive_avg_pool2d_backward", rank=2)
@lowers("aten._adaptive_avg_pool3d_backward", rank=3)
def adaptive_avg_pool_backward(gradient: Tensor, x: Tensor, *, rank: int) -> Tensor:
    sizes = x.shape[-rank:]
    return shrinking_mean_gradient(gradient, sizes) or adaptive_mean_gradient(gradient, sizes)


@lowers("aten.max_pool2d_with_indices_backward", rank=2)
@lowers("aten.max_pool3d_with_indices_backward", rank=3)
def max_pool_backward(
    gradient: Tensor,
    x: Tensor,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Ints,
    ceil_mode: bool,
    indices: Tensor,
    *,
    rank: int,
) -> Tensor:
    """As on PyTorch's GPUs, each index must lie in its own window, as those of the pool do."""
    found = None
    if all(isinstance(n, int) for n in stride or kernel):
        window = pool_window(rank, kernel, stride, padding, dilation, ceil_mode)
        found = max_pool_gradient(gradient, indices, x.shape, window)
    return irregular_max_pool_backward(gradient, x, indices, rank=rank) if found is None else found


@lowers("aten.adaptive_max_pool2d_backward", rank=2)
@lowers("aten.adaptive_max_pool3d_backward", rank=3)
@lowers("aten.fractional_max_pool2d_backward", rank=2)
@lowers("aten.fractional_max_pool3d_backward", rank=3)
def irregular_max_pool_backward(gradient: Tensor, x: Tensor, *rest: Any, rank: int) -> Tensor:
    """``rest`` ends with the indices, which make the description of the window needless."""
    return unpool(gradient, rest[-1], x.shape, x.rank - rank, Update("sum"))


@lowers(*(f"aten.upsample_nearest{rank}d_backward" for rank in (1, 2, 3)), exact=False)
@lowers(*(f"aten._upsample_nearest_exact{rank}d_backward" for rank in (1, 2, 3)), exact=True)
def upsample_nearest_backward(
    gradient: Tensor, output_size: Sizes, input_size: Sizes, *scales: float | None, exact: bool
) -> Tensor:
    factors, dtype = [scale or 0.0 for scale in scales], gradient.dtype
    total = gradient.to(dtype.accumulator)
    for s in nearest_samplings(input_size[2:], output_size, factors, dtype, exact, Scalar.of(True)):
        axis, size = s.axis, input_size[s.axis]
        lane = [s.count if n == axis else 1 for n in range(total.rank)]
        zeros = full([*total.shape[:axis], size, *total.shape[axis + 1 :]], 0, total.dtype)
        total = scatter(zeros, axis, reshape(nearest_cells(s, size), lane), total, Update("sum"))
    return total.to(dtype)


@lowers("aten.upsample_linear1d_backward", kernel=LINEAR, antialias=False)
@lowers("aten.upsample_bilinear2d_backward", kernel=LINEAR, antialias=False)
@lowers("aten.upsample_trilinear3d_backward", kernel=LINEAR, antialias=False)
@lowers("aten.upsample_bicubic2d_backward", kernel=cubic(-0.75), antialias=False)
@lowers("aten._upsample_bilinear2d_aa_backward", kernel=LINEAR, antialias=True)
@lowers("aten._upsample_bicubic2d_aa_backward", kernel=cubic(-0.5), antialias=True)
@lowers("aten._upsample_lanczos2d_aa_backward", kernel=lanczos(3), antialias=True)
def upsample_backward(
    gradient: Tensor,
    output_size: Sizes,
    input_size: Sizes,
    align_corners: bool,
    *scales: float | None,
    kernel: Filter,
    antialias: bool,
) -> Tensor:
    factors, dtype = [[scale or 0.0 for scale in scales]], gradient.dtype
    axes = filter_samplings(
        input_size[2:], output_size, factors, dtype, align_corners, kernel, antialias
    )
    return interpolate_gradient(gradient, input_size, axes, kernel, antialias)
