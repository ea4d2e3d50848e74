"""The attributes that ONNX's convolutions and pools have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_conversion.builders.window import Window
from torchlin_conversion.operands import Attributes, Ints
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.size import Size, ceil_div, maximum


def split_padding(totals: Shape, auto_pad: str) -> tuple[list[Size], list[Size]]:
    """The padding before and after. An odd cell goes last for SAME_UPPER, and otherwise first."""
    less = [total // 2 for total in totals]
    more = [total - total // 2 for total in totals]
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def decode_window(
    shape: Shape,
    kernel: Shape,
    auto_pad: str = "NOTSET",
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    ceil_mode: bool = False,
) -> Window:
    """The window over an input of ``shape``, which is [batch, channels, spatial axes...]."""
    rank = len(kernel)
    if rank != len(shape) - 2 or rank < 1:
        raise Misfit(f"a kernel of rank {rank} does not fit an input of rank {len(shape)}")
    if auto_pad not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Refusal(f"auto_pad is {auto_pad!r}")
    pads = pads if pads and auto_pad in ("", "NOTSET") else [0] * (2 * rank)
    if min(pads) < 0:
        raise Refusal(f"the pads {list(pads)} are negative")
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    window = Window(kernel, strides, dilations, pads[:rank], pads[rank:], ceil_mode)
    if not auto_pad.startswith("SAME"):
        return window
    totals = [
        maximum((ceil_div(size, stride) - 1) * stride + window.span(axis) - size, 0)
        for axis, (size, stride) in enumerate(zip(shape[2:], strides, strict=True))
    ]
    return Window(kernel, strides, dilations, *split_padding(totals, auto_pad))


@dataclass(frozen=True)
class Convolving(Attributes):
    """The attributes that all convolutions have."""

    auto_pad: str = "NOTSET"
    dilations: Ints | None = None
    group: int = 1
    kernel_shape: Ints | None = None
    pads: Ints | None = None
    strides: Ints | None = None

    def window(self, x: Tensor, weight: Tensor) -> Window:
        """Gives the window of ``weight`` over ``x``. ``kernel_shape`` may repeat its sizes."""
        kernel = weight.shape[2:]
        if self.kernel_shape and len(self.kernel_shape) != len(kernel):
            raise Misfit(f"kernel_shape {self.kernel_shape} does not fit the weight {weight}")
        for given, size in zip(self.kernel_shape or (), kernel, strict=False):
            same_size(given, size, "kernel_shape and the weight's sizes")
        return decode_window(
            x.shape, kernel, self.auto_pad, self.pads, self.strides, self.dilations
        )
