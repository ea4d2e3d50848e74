"""Convolution and pooling for users' rules, with the arguments that the frameworks give them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from torchlin_conversion.builders import convolution as convolving
from torchlin_conversion.builders.pooling import window_max, window_mean
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.builders.window import Window, per_axis
from torchlin_ir.errors import Misfit
from torchlin_ir.size import Size

#: One number for all spatial axes, or one for each. None or an empty list is the default.
Steps: TypeAlias = int | Sequence[int] | None
Lengths: TypeAlias = Size | Sequence[Size] | None


def _listed(given: Any, default: Sequence[Size]) -> list[Any]:
    found = list(given) if isinstance(given, Sequence) else [] if given is None else [given]
    return found or list(default)


def _spatial_rank(x: Tensor) -> int:
    if x.rank < 3:
        raise Misfit(f"{x} must have a batch axis, a channel axis and spatial axes")
    return x.rank - 2


def _window(
    x: Tensor,
    kernel: Lengths,
    stride: Steps,
    padding: Lengths,
    dilation: Steps,
    ceil_mode: bool = False,
) -> Window:
    """Twice as many pads as axes are all the starts and then all the ends, as in ONNX."""
    rank = _spatial_rank(x)
    pads = _listed(padding, [0])
    before, after = (pads[:rank], pads[rank:]) if len(pads) == 2 * rank else (pads, pads)
    return Window(
        per_axis(_listed(kernel, []), rank, "kernel"),
        per_axis(_listed(stride, [1]), rank, "stride"),
        per_axis(_listed(dilation, [1]), rank, "dilation"),
        per_axis(before, rank, "padding"),
        per_axis(after, rank, "padding"),
        bool(ceil_mode),
    )


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Steps = 1,
    padding: Lengths = 0,
    dilation: Steps = 1,
    groups: int = 1,
) -> Tensor:
    """Convolves [batch, in, ...] with a ``weight`` of [out, in / groups, ...]."""
    window = _window(x, weight.shape[2:], stride, padding, dilation)
    return convolving.convolution(x, weight, bias, window, groups)


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Steps = 1,
    padding: Lengths = 0,
    output_padding: Lengths = 0,
    groups: int = 1,
    dilation: Steps = 1,
) -> Tensor:
    """The transposed convolution with a ``weight`` of [in, out / groups, ...]."""
    window = _window(x, weight.shape[2:], stride, padding, dilation)
    extra = per_axis(_listed(output_padding, [0]), window.rank, "output_padding")
    return convolving.transposed_convolution(x, weight, bias, window, extra, groups)


def max_pool(
    x: Tensor,
    kernel: Lengths,
    stride: Steps = None,
    padding: Lengths = 0,
    dilation: Steps = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The greatest cell of each window of [batch, channels, ...]."""
    return window_max(x, _window(x, kernel, _stride(kernel, stride), padding, dilation, ceil_mode))


def avg_pool(
    x: Tensor,
    kernel: Lengths,
    stride: Steps = None,
    padding: Lengths = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The average of each window of [batch, channels, ...]."""
    window = _window(x, kernel, _stride(kernel, stride), padding, 1, ceil_mode)
    return window_mean(x, window, count_include_pad)


def _stride(kernel: Lengths, stride: Steps) -> list[int]:
    """As in PyTorch, a pool without a stride steps by its kernel."""
    return list(map(int, _listed(stride, _listed(kernel, []))))
