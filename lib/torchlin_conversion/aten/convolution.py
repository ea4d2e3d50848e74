"""Convolution."""

from collections.abc import Callable
from dataclasses import replace

from torchlin_conversion.builders.convolution import convolution, transposed_convolution
from torchlin_conversion.builders.patches import from_columns, to_columns
from torchlin_conversion.builders.reshape import permute, squeeze, unsqueeze
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.builders.window import Window, per_axis
from torchlin_conversion.operands import Ints, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Refusal


def _batched(x: Tensor, rank: int, apply: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies a function of a batch to ``x``, which may lack the batch axis."""
    return apply(x) if x.rank == rank else squeeze(apply(unsqueeze(x, 0)), 0)


@lowers("aten.convolution")
def general(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Sizes,
    dilation: Ints,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Tensor:
    rank = weight.rank - 2
    window = Window.symmetric(rank, weight.shape[2:], stride, padding, dilation)
    if not transposed:
        return _batched(x, weight.rank, lambda b: convolution(b, weight, bias, window, groups))
    extra = per_axis(output_padding, rank, "output_padding")
    return _batched(
        x, weight.rank, lambda b: transposed_convolution(b, weight, bias, window, extra, groups)
    )


@lowers("aten._convolution", "aten._convolution.deprecated")
def with_backend_flags(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Sizes,
    dilation: Ints,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    *_cudnn_flags: bool,
) -> Tensor:
    return general(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups)


@lowers("aten.conv1d", "aten.conv2d", "aten.conv3d")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Sizes,
    dilation: Ints,
    groups: int,
) -> Tensor:
    return general(x, weight, bias, stride, padding, dilation, False, [0], groups)


@lowers("aten.conv1d.padding", "aten.conv2d.padding", "aten.conv3d.padding")
def conv_with_named_padding(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: str,
    dilation: Ints,
    groups: int,
) -> Tensor:
    window = Window.symmetric(weight.rank - 2, weight.shape[2:], stride, [0], dilation)
    if padding == "same" and set(stride) == {1}:
        totals = [window.span(axis) - 1 for axis in range(window.rank)]
        window = replace(
            window, before=[n // 2 for n in totals], after=[n - n // 2 for n in totals]
        )
    elif padding != "valid":
        raise Refusal(f"the padding {padding!r} is not defined for the stride {stride}")
    return _batched(x, weight.rank, lambda b: convolution(b, weight, bias, window, groups))


@lowers("aten.conv_transpose1d", "aten.conv_transpose2d.input", "aten.conv_transpose3d.input")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Ints,
) -> Tensor:
    return general(x, weight, bias, stride, padding, dilation, True, output_padding, groups)


@lowers("aten.conv_tbc")
def conv_time_batch_channel(x: Tensor, weight: Tensor, bias: Tensor, padding: int) -> Tensor:
    y = conv(permute(x, [1, 2, 0]), permute(weight, [2, 1, 0]), bias, [1], [padding], [1], 1)
    return permute(y, [2, 0, 1])


@lowers("aten.im2col")
def im2col(x: Tensor, kernel: Sizes, dilation: Ints, padding: Sizes, stride: Ints) -> Tensor:
    return to_columns(x, Window.symmetric(2, kernel, stride, padding, dilation))


@lowers("aten.col2im")
def col2im(
    x: Tensor, output_size: Sizes, kernel: Sizes, dilation: Ints, padding: Sizes, stride: Ints
) -> Tensor:
    window = Window.symmetric(2, kernel, stride, padding, dilation)
    return from_columns(x, per_axis(output_size, 2, "output_size"), window)
