"""The experimental ops that ONNX dropped at opset 10, and that ONNX Runtime still runs."""

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.normalization import scale_channels
from torchlin_conversion.builders.slicing import narrow
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.onnx.slicing import slice_of
from torchlin_conversion.operands import Int64, Ints, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Misfit
from torchlin_ir.maths.activations import softplus
from torchlin_ir.maths.functions import tanh
from torchlin_ir.scalar import Scalar


@lowers("onnx.Affine")
def affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return elementwise(lambda a: a * alpha + beta, x)


@lowers("onnx.Scale")
def scaled(x: Tensor, *, scale: float = 1.0) -> Tensor:
    return elementwise(lambda a: a * scale, x)


@lowers("onnx.ScaledTanh")
def scaled_tanh(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return elementwise(lambda a: tanh(a * beta) * alpha, x)


@lowers("onnx.ParametricSoftplus")
def parametric_softplus(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return elementwise(lambda a: softplus(a * beta) * alpha, x)


def _require_images(x: Tensor) -> None:
    if x.rank != 4:
        raise Misfit(f"the input must have rank 4, but is {x}")


@lowers("onnx.ImageScaler")
def image_scaler(x: Tensor, *, scale: float = 1.0, bias: list[float] | None = None) -> Tensor:
    _require_images(x)
    if not bias:
        return scaled(x, scale=scale)
    channels = same_size(x.shape[1], len(bias), "the numbers of channels and of biases")
    x = x.sized([x.shape[0], channels, *x.shape[2:]])
    return scale_channels(scaled(x, scale=scale), None, Tensor.constant(bias, x.dtype), x.dtype)


@lowers("onnx.Crop")
def crop(x: Tensor, *, border: Ints, scale: Ints | None = None) -> Tensor:
    """``border`` is left, top, right and bottom. ``scale`` is the result's height and width."""
    _require_images(x)
    if len(border) != 4 or (scale and len(scale) != 2) or min(*border, *scale or ()) < 0:
        raise Misfit("it needs four borders, and two sizes or none, of which none is negative")
    left, top, right, bottom = border
    for axis, before, after in (2, top, bottom), (3, left, right):
        room = x.shape[axis] - before
        length = scale[axis - 2] if scale else room - after
        require(Scalar.of(room) >= after, "the borders are wider than the image")
        require(Scalar.of(room) >= length, "the cropped part does not lie within the image")
        x = narrow(x, axis, before, length)
    return x


@lowers("onnx.DynamicSlice")
def dynamic_slice(
    x: Tensor, starts: list[Int64], ends: list[Int64], axes: Sizes | None = None
) -> Tensor:
    return slice_of(x, starts, ends, axes)
