"""Convolution."""

from torchlin_conversion.builders.convolution import convolution, transposed_convolution
from torchlin_conversion.builders.reshape import squeeze, unsqueeze
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.builders.window import Window, per_axis
from torchlin_conversion.operands import Ints, Sizes
from torchlin_conversion.registry import lowers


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
    batch = x if x.rank == weight.rank else unsqueeze(x, 0)
    if transposed:
        extra = per_axis(output_padding, rank, "output_padding")
        result = transposed_convolution(batch, weight, bias, window, extra, groups)
    else:
        result = convolution(batch, weight, bias, window, groups)
    return result if batch is x else squeeze(result, 0)
