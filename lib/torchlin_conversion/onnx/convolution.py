"""Convolution."""

from dataclasses import replace

from torchlin_conversion.builders.convolution import convolution, transposed_convolution
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_conversion.builders.window import Window, per_axis
from torchlin_conversion.onnx.window import decode_window, kernel_of, split_padding
from torchlin_conversion.operands import Ints
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Refusal
from torchlin_ir.size import maximum, minimum


@lowers("onnx.Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    kernel = kernel_of(weight, kernel_shape)
    window = decode_window(x.shape, kernel, auto_pad, pads, strides, dilations)
    return convolution(x, weight, bias, window, group)


@lowers("onnx.ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    kernel = kernel_of(weight, kernel_shape)
    window = decode_window(x.shape, kernel, auto_pad, pads, strides, dilations)
    extra = per_axis(output_padding or [0], window.rank, "output_padding")
    if output_shape or auto_pad.startswith("SAME"):
        window = _cropped_to(x, window, extra, output_shape, auto_pad)
    return transposed_convolution(x, weight, bias, window, extra, group)


def _cropped_to(
    x: Tensor, window: Window, extra: Ints, output_shape: Ints | None, auto_pad: str
) -> Window:
    """``window`` with the pads that give ``output_shape``, or else the input's size times the stride.

    A larger output than the convolution fills is extended at the end, as in ONNX Runtime.
    """
    steps = list(zip(x.shape[2:], window.strides, strict=True))
    whole = [(n - 1) * s + window.span(axis) + extra[axis] for axis, (n, s) in enumerate(steps)]
    wanted: Shape = [minimum(n * s, most) for (n, s), most in zip(steps, whole, strict=True)]
    if output_shape:
        if len(output_shape) not in (window.rank, x.rank):
            raise Refusal(f"output_shape {output_shape} does not fit {x}")
        wanted = output_shape[-window.rank :]
    totals = [a - b for a, b in zip(whole, wanted, strict=True)]
    before, _ = split_padding([maximum(total, 0) for total in totals], auto_pad)
    return replace(
        window, before=before, after=[t - b for t, b in zip(totals, before, strict=True)]
    )
