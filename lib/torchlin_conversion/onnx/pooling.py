"""Pooling."""

import math
from dataclasses import replace
from typing import Any

from torchlin_conversion.builders.distance import vector_norm
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.patches import unpool
from torchlin_conversion.builders.pooling import window_argmax, window_max, window_mean
from torchlin_conversion.builders.reduce import MAX, SUM, mean, reduce
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.scatter import REPLACE
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_conversion.builders.window import Window, window_reduce
from torchlin_conversion.onnx.window import decode_window
from torchlin_conversion.operands import Ints, Site, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Refusal
from torchlin_ir.maths.functions import power
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import product


def _window(*attributes: Any) -> Window:
    """ONNX's shape inference and ONNX Runtime round a negative number of strides toward zero."""
    return replace(decode_window(*attributes), overhangs=True)


@lowers("onnx.AveragePool")
def average_pool(
    site: Site,
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window = _window(x.shape, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    # Until opset 19, ONNX Runtime also counts the cells by which a lone window overhangs.
    counts_all = count_include_pad and not ceil_mode and site.opset is not None and site.opset < 19
    return window_mean(
        x, window, count_include_pad, math.prod(kernel_shape) if counts_all else None
    )


def _in_whole_tensor(indices: Tensor, shape: Shape, column_major: bool) -> Tensor:
    """ONNX's indices count over batch and channels too, which come first in either order."""
    sizes = shape[2:]

    def place(index: Scalar, plane: Scalar) -> Scalar:
        if not column_major:
            return plane * product(sizes) + index
        for size in reversed(sizes):
            plane, index = plane * size + index % size, index // size
        return plane

    planes = generate(shape[:2], I64, lambda n, c: n * shape[1] + c)
    return elementwise(place, indices, reshape(planes, [*shape[:2], *[1] * len(sizes)]))


@lowers("onnx.MaxPool")
def max_pool(
    site: Site,
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    storage_order: bool = False,
    strides: Ints | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    window = _window(x.shape, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    maxima = window_max(x, window)
    if not site.asks_for(1):
        return maxima
    return maxima, _in_whole_tensor(window_argmax(x, window, maxima), x.shape, storage_order)


@lowers("onnx.GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return mean(x, range(2, x.rank), keep=True)


@lowers("onnx.GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return reduce(x, range(2, x.rank), MAX, keep=True)


@lowers("onnx.LpPool")
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints | None = None,
    p: float = 2,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    if p <= 0:
        raise Refusal(f"p is {p}, and must be positive")
    window = _window(x.shape, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    powers = elementwise(lambda cell: power(abs(cell), p), x, dtype=x.dtype.accumulator)
    return elementwise(power, window_reduce(powers, window, SUM), 1 / p, dtype=x.dtype)


@lowers("onnx.GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: float = 2) -> Tensor:
    return vector_norm(x, p, range(2, x.rank), keep=True).to(x.dtype)


@lowers("onnx.MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Sizes | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window = decode_window(x.shape, kernel_shape, pads=pads, strides=strides)
    axes = zip(x.shape[2:], window.strides, window.kernel, window.before, window.after, strict=True)
    sizes = [(n - 1) * stride + taps - before - after for n, stride, taps, before, after in axes]
    return unpool(x, indices, output_shape or [*x.shape[:2], *sizes], 0, REPLACE)
