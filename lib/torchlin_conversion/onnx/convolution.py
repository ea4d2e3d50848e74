"""Convolution."""

from dataclasses import replace

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.convolution import convolution, transposed_convolution
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.grid import deformed_convolution
from torchlin_conversion.builders.patches import from_columns
from torchlin_conversion.builders.slicing import concat, narrow
from torchlin_conversion.builders.tensor import Shape, Tensor, full
from torchlin_conversion.builders.window import Window, per_axis
from torchlin_conversion.onnx.window import Convolving, decode_window, split_padding
from torchlin_conversion.operands import Ints, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths.activations import silu
from torchlin_ir.size import bounds, maximum, minimum


@lowers("onnx.Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    how: Convolving,
) -> Tensor:
    window = how.window(x, weight)
    return convolution(x, weight, bias, window, how.group)


@lowers("onnx.ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    how: Convolving,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
) -> Tensor:
    window = how.window(x, weight)
    extra = per_axis(output_padding or [0], window.rank, "output_padding")
    if output_shape or how.auto_pad.startswith("SAME"):
        window = _cropped_to(x, window, extra, output_shape, how.auto_pad)
    return transposed_convolution(x, weight, bias, window, extra, how.group)


def _cropped_to(
    x: Tensor, window: Window, extra: Ints, output_shape: Ints | None, auto_pad: str
) -> Window:
    """``window`` with the pads that give ``output_shape``, by default the size times the stride.

    A larger output than the convolution fills is extended at the end, as in ONNX Runtime.
    """
    steps = list(zip(x.shape[2:], window.strides, strict=True))
    whole = [(n - 1) * s + window.span(axis) + extra[axis] for axis, (n, s) in enumerate(steps)]
    wanted: Shape = [minimum(n * s, most) for (n, s), most in zip(steps, whole, strict=True)]
    if output_shape:
        if len(output_shape) not in (window.rank, x.rank):
            raise Misfit(f"output_shape {output_shape} does not fit {x}")
        wanted = output_shape[-window.rank :]
    totals = [a - b for a, b in zip(whole, wanted, strict=True)]
    before, _ = split_padding([maximum(total, 0) for total in totals], auto_pad)
    return replace(
        window, before=before, after=[t - b for t, b in zip(totals, before, strict=True)]
    )


@lowers("onnx.DeformConv")
def deform_conv(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    how: Convolving,
    offset_group: int = 1,
) -> Tensor:
    window = how.window(x, weight)
    return deformed_convolution(x, weight, bias, offset, mask, window, how.group, offset_group)


@lowers("onnx.CausalConvWithState")
def causal_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    if activation not in ("none", "silu", "swish") or x.rank != 3:
        raise Refusal(f"the activation {activation!r} or the input {x} is not valid")
    window = decode_window(x.shape, weight.shape[2:], dilations=[dilation])
    history, length = window.span(0) - 1, x.shape[2]
    whole = concat([past or full([*x.shape[:2], history], 0, x.dtype), x], 2)
    same_size(whole.shape[2], history + length, "the lengths of the state and of the kernel's past")
    y = x
    if bounds(length)[1] > 0:
        # One more cell lets the window fit where the length turns out to be 0.
        window = replace(window, after=[1 - minimum(length, 1)])
        y = narrow(convolution(whole, weight, bias, window, int(weight.shape[0])), 2, 0, length)
    return y if activation == "none" else elementwise(silu, y), narrow(whole, 2, length, history)


@lowers("onnx.Col2Im")
def col2im(
    columns: Tensor,
    image_shape: Sizes,
    block_shape: Sizes,
    *,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    sizes, kernel = ([maximum(n, 0) for n in shape] for shape in (image_shape, block_shape))
    window = decode_window([1, 1, *sizes], kernel, "NOTSET", pads, strides, dilations)
    return from_columns(columns, sizes, window)
