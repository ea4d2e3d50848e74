"""Pooling."""

from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.pooling import window_argmax, window_max, window_mean
from torchlin_conversion.builders.reduce import MAX, mean, reduce
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_conversion.onnx.window import decode_window
from torchlin_conversion.operands import Ints, Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import product


@lowers("onnx.AveragePool")
def average_pool(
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
    window = decode_window(x.shape, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    return window_mean(x, window, count_include_pad)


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
    window = decode_window(x.shape, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    maxima = window_max(x, window)
    if len(site.results) == 1:
        return maxima
    return maxima, _in_whole_tensor(window_argmax(x, window, maxima), x.shape, storage_order)


@lowers("onnx.GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return mean(x, range(2, x.rank), keep=True)


@lowers("onnx.GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return reduce(x, range(2, x.rank), MAX, keep=True)
