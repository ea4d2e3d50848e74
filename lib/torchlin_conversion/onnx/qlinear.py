"""The operator form of quantized models, with the ops that ONNX Runtime's quantizer adds.

Each op that has scales is dequantize, its float op and quantize, and fuses as those do.
"""

import operator
from collections.abc import Callable

from torchlin_conversion.builders.contraction import matmul, scaled_sum
from torchlin_conversion.builders.convolution import convolution
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.normalization import softmax
from torchlin_conversion.builders.pooling import window_mean
from torchlin_conversion.builders.quantization.convert import (
    dequantize,
    parameter,
    per_axis,
    quantize,
)
from torchlin_conversion.builders.quantization.form import combine, minus, varies_along
from torchlin_conversion.builders.quantization.products import integer_correlation, integer_matmul
from torchlin_conversion.builders.reduce import mean
from torchlin_conversion.builders.reshape import move_axis, reshape, squeeze, swap_axes, unsqueeze
from torchlin_conversion.builders.slicing import concat
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.onnx.quantization import dynamic_quantize_linear
from torchlin_conversion.onnx.window import Convolving, decode_window
from torchlin_conversion.operands import Ints
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, I8, I32, U8, DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths import activations
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import product


def _real(x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """``x`` dequantized with one scale and one zero point."""
    return dequantize(x, reshape(scale, []), zero and reshape(zero, []))


def _stored(x: Tensor, scale: Tensor, zero: Tensor | None, default: DType) -> Tensor:
    dtype = default if zero is None else zero.dtype
    return quantize(x, reshape(scale, []), zero and reshape(zero, []), dtype)


def _channels_first(x: Tensor, channels_last: bool, op: Callable[[Tensor], Tensor]) -> Tensor:
    return move_axis(op(move_axis(x, -1, 1)), 1, -1) if channels_last else op(x)


def _bias(bias: Tensor | None, a_scale: Tensor, b_scale: Tensor) -> Tensor | None:
    """An i32 bias has the scale of the sums that it is added to."""
    scale = combine(operator.mul, parameter(a_scale, F32), parameter(b_scale, F32))
    return bias and dequantize(bias, scale, None)


def _require_bytes(*operands: Tensor) -> None:
    if any(x.dtype not in (I8, U8) for x in operands):
        raise Refusal("the operands must be int8 or uint8")


# Convolution


@lowers("onnx.QLinearConv", "com.microsoft.QLinearConv")
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    *,
    how: Convolving,
    channels_last: bool = False,
) -> Tensor:
    weight = dequantize(w, per_axis(w_scale, w, 0), per_axis(w_zero, w, 0))
    offsets = _bias(bias, x_scale, w_scale)

    def op(x: Tensor) -> Tensor:
        window = how.window(x, w)
        result = convolution(_real(x, x_scale, x_zero), weight, offsets, window, how.group)
        return _stored(result, y_scale, y_zero, x.dtype)

    return _channels_first(x, channels_last, op)


@lowers("onnx.ConvInteger")
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    how: Convolving,
) -> Tensor:
    _require_bytes(x, w)
    window = how.window(x, w)
    x_zero = parameter(x_zero and reshape(x_zero, []), I32)
    w_zero = parameter(w_zero and per_axis(w_zero, w, 0), I32)
    return elementwise(minus, *integer_correlation(x, x_zero, w, w_zero, window, how.group))


# Matrix products


def _per_row(values: Tensor) -> Tensor:
    """A parameter of the left operand. A vector holds one value for each row."""
    return unsqueeze(values, 1) if values.rank == 1 and values.numel != 1 else values


def _as_matrices(a: Tensor, b: Tensor, op: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Applies ``op`` to operands of rank 2 or more, as NumPy's ``matmul`` treats vectors."""
    if not a.rank or not b.rank:
        raise Misfit("a matrix product needs operands of rank 1 or more")
    result = op(a if a.rank > 1 else unsqueeze(a, 0), b if b.rank > 1 else unsqueeze(b, 1))
    return squeeze(result, *[-2] * (a.rank == 1), *[-1] * (b.rank == 1))


@lowers("onnx.MatMulInteger")
def mat_mul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    _require_bytes(a, b)
    rows, columns = parameter(a_zero and _per_row(a_zero), I32), parameter(b_zero, I32)
    if varies_along(rows, -1) or varies_along(columns, -2):
        raise Refusal("a zero point varies along the axis that is summed")
    return _as_matrices(a, b, lambda a, b: elementwise(minus, *integer_matmul(a, rows, b, columns)))


def _dequantized_product(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
) -> Tensor:
    def op(a: Tensor, b: Tensor) -> Tensor:
        left = dequantize(a, _per_row(a_scale), a_zero and _per_row(a_zero))
        return matmul(left, dequantize(b, b_scale, b_zero))

    return _as_matrices(a, b, op)


def _moves_onto(scale: Tensor, operand: Tensor, other: Tensor, summed: int) -> bool:
    """Whether a scale of the product may multiply ``operand``, whose axis ``summed`` is summed."""
    if scale.numel == 1:
        return True
    if min(operand.rank, other.rank) < 2 or scale.rank > operand.rank:
        return False
    kept = list(operand.shape)
    kept[summed] = 1
    return all(n in (1, m) for n, m in zip(scale.shape[::-1], kept[::-1], strict=False))


@lowers("com.microsoft.MatMulIntegerToFloat")
def mat_mul_to_float(
    a: Tensor,
    b: Tensor,
    first_scale: Tensor,
    second_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """Both scales broadcast over the product, so a vector has a value for each column.

    The schema gives the first to ``a``, but the optimizer copies them in the order of the Mul that
    it fuses. So each goes to an operand that it fits, or else multiplies the result.
    """
    rest = [first_scale, second_scale]

    def taken(operand: Tensor, other: Tensor, summed: int) -> Tensor:
        fitting = [scale for scale in rest if _moves_onto(scale, operand, other, summed)]
        if not fitting:
            return Tensor.constant(1, F32)
        rest.remove(fitting[0])
        return fitting[0]

    a_scale = taken(a, b, -1)
    result = _dequantized_product(a, a_scale, a_zero, b, taken(b, a, -2), b_zero)
    for scale in rest:
        result = elementwise(operator.mul, result, scale.to(F32))
    return scaled_sum(result, 1, bias, 1, first_scale.dtype)


@lowers("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_mat_mul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    ints, scale, zero = dynamic_quantize_linear(a)
    return mat_mul_to_float(ints, b, scale, b_scale, zero, b_zero, bias)


@lowers("onnx.QLinearMatMul")
def qlinear_mat_mul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    result = _dequantized_product(a, a_scale, a_zero, b, b_scale, b_zero)
    return quantize(result, _per_row(y_scale), _per_row(y_zero), y_zero.dtype)


@lowers("com.microsoft.QGemm")
def qgemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Tensor:
    a, b = swap_axes(a, 0, 1) if transA else a, swap_axes(b, 0, 1) if transB else b
    right = dequantize(b, per_axis(b_scale, b, 1), per_axis(b_zero, b, 1))
    total = matmul(_real(a, a_scale, a_zero), right)
    result = scaled_sum(total, alpha, _bias(c, a_scale, b_scale), alpha, F32)
    return result if y_scale is None else _stored(result, y_scale, y_zero, a.dtype)


# Pooling


@lowers("com.microsoft.QLinearGlobalAveragePool")
def global_average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    *,
    channels_last: bool = False,
) -> Tensor:
    axes = range(1, x.rank - 1) if channels_last else range(2, x.rank)
    return _stored(mean(_real(x, x_scale, x_zero), axes, keep=True), y_scale, y_zero, x.dtype)


@lowers("com.microsoft.QLinearReduceMean")
def reduce_mean(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    *,
    axes: Ints | None = None,
    keepdims: bool = True,
) -> Tensor:
    return _stored(
        mean(_real(x, x_scale, x_zero), axes or None, keepdims), y_scale, y_zero, x.dtype
    )


@lowers("com.microsoft.QLinearAveragePool")
def average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    channels_last: bool = False,
    count_include_pad: bool = False,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    def op(x: Tensor) -> Tensor:
        window = decode_window(x.shape, kernel_shape, auto_pad, pads, strides, None, ceil_mode)
        result = window_mean(_real(x, x_scale, x_zero), window, count_include_pad)
        return _stored(result, y_scale, y_zero, x.dtype)

    return _channels_first(x, channels_last, op)


# Elementwise ops, and the rest


@lowers("com.microsoft.QLinearAdd", element=operator.add)
@lowers("com.microsoft.QLinearMul", element=operator.mul)
def binary(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    *,
    element: Callable[[Scalar, Scalar], Scalar],
) -> Tensor:
    result = elementwise(element, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero))
    return _stored(result, y_scale, y_zero, a.dtype)


@lowers("com.microsoft.QLinearSigmoid")
def sigmoid(
    x: Tensor, x_scale: Tensor, x_zero: Tensor | None, y_scale: Tensor, y_zero: Tensor | None = None
) -> Tensor:
    result = elementwise(activations.sigmoid, _real(x, x_scale, x_zero))
    return _stored(result, y_scale, y_zero, x.dtype)


@lowers("com.microsoft.QLinearLeakyRelu")
def leaky_relu(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    *,
    alpha: float = 0.01,
) -> Tensor:
    result = elementwise(activations.leaky_relu, _real(x, x_scale, x_zero), alpha)
    return _stored(result, y_scale, y_zero, x.dtype)


@lowers("com.microsoft.QLinearSoftmax")
def qlinear_softmax(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor,
    *,
    opset: int,
    axis: int = -1,
) -> Tensor:
    """Before opset 13, Softmax takes all axes from ``axis`` on as one."""
    axis = x.axis(axis)
    rows = x if opset >= 13 else reshape(x, [*x.shape[:axis], product(x.shape[axis:])])
    result = softmax(_real(rows, x_scale, x_zero), axis)
    return reshape(_stored(result, y_scale, y_zero, x.dtype), x.shape)


@lowers("com.microsoft.QLinearWhere")
def qlinear_where(
    condition: Tensor,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    reals = _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)
    return elementwise(where, condition, *(_stored(x, y_scale, y_zero, a.dtype) for x in reals))


@lowers("com.microsoft.QLinearConcat")
def qlinear_concat(y_scale: Tensor, y_zero: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    if len(inputs) % 3:
        raise Refusal("each input needs a scale and a zero point")
    parts = [_real(*inputs[start : start + 3]) for start in range(0, len(inputs), 3)]
    return _stored(concat(parts, axis), y_scale, y_zero, y_zero.dtype)
