"""Ops that choose or move each element by its own index."""

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.diagonals import triangle
from torchlin_conversion.builders.gather import lane, look_up, require_all
from torchlin_conversion.builders.reshape import checked_size, flatten, unsqueeze
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Int64
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Misfit
from torchlin_ir.scalar import Number, Scalar, equal, minimum, where
from torchlin_ir.size import Size


@lowers("onnx.Trilu")
def trilu(x: Tensor, k: Int64 = 0, *, upper: bool = True) -> Tensor:
    return triangle(x, k, upper)


@lowers("onnx.OneHot")
def one_hot(indices: Tensor, depth: Number, values: Tensor, *, axis: int = -1) -> Tensor:
    require(equal(values.numel, 2), "the values must be one for off and one for on")
    size = checked_size(Scalar.of(depth, I64).size, "the depth")
    spread, choices = unsqueeze(indices, axis), flatten(values)
    axis = spread.axis(axis)
    shape = [*indices.shape[:axis], size, *indices.shape[axis:]]

    def element(at: list[Size], given: Scalar) -> Scalar:
        index = given.to(I64)
        return where((index == at[axis]) | (index == at[axis] - size), choices[1], choices[0])

    inputs = [(indices, [n for n in range(len(shape)) if n != axis])]
    return look_up(shape, values.dtype, inputs, element)


@lowers("onnx.ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    if {batch_axis, time_axis} != {0, 1} or x.rank < 2 or lengths.rank != 1:
        raise Misfit("batch and time must be the first two axes, and the lengths a vector")
    batch, steps = x.shape[batch_axis], x.shape[time_axis]
    same_size(lengths.shape[0], batch, "the numbers of lengths and of sequences")
    require_all(lambda n: (n >= 0) & (n <= steps), lengths, message="a length is out of range")

    def element(at: list[Size], length: Scalar) -> Scalar:
        time = Scalar.of(at[time_axis])
        return lane(x, at, time_axis)(where(time < length, minimum(length, steps) - 1 - time, time))

    return look_up(x.shape, x.dtype, [(lengths.sized([batch]), [batch_axis])], element)
