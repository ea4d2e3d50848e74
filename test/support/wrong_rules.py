"""Deliberately wrong rules, for ``torchlin check`` to find."""

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.pooling import window_mean
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.builders.window import Window
from torchlin_conversion.operands import Ints
from torchlin_conversion.registry import lowers


def average_instead_of_max_pool():
    @lowers("onnx.MaxPool")
    def from_onnx(
        x: Tensor, *, kernel_shape: Ints, strides: Ints, pads: Ints, ceil_mode: bool = False,
        auto_pad: str = "", dilations: Ints | None = None, storage_order: int = 0,
    ):  # fmt: skip
        return window_mean(x, Window.symmetric(2, kernel_shape, strides, pads[:2]), False)

    @lowers("aten.max_pool2d")
    def from_torch(x: Tensor, kernel: Ints, strides: Ints, pads: Ints, *_rest):
        return window_mean(x, Window.symmetric(2, kernel, strides, pads), False)


def wrong_unary(op, element):
    @lowers(op)
    def rule(x: Tensor):
        return elementwise(element, x)
