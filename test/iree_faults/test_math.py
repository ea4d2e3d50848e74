"""Functions that IREE lacks or computes badly, and rounding to bf16."""

import numpy as np
import pytest

from support.plain import check_plain, with_and_without

pytestmark = pytest.mark.full

ONE_OP = """
func.func @main(%x: tensor<4x{kind}>) -> tensor<4x{kind}> {{
  %0 = {op} %x : tensor<4x{kind}>
  return %0 : tensor<4x{kind}>
}}"""
THROUGH_BF16 = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %short = arith.truncf %x : tensor<4xf32> to tensor<4xbf16>
  %wide = arith.extf %short : tensor<4xbf16> to tensor<4xf32>
  %square = arith.mulf %wide, %wide : tensor<4xf32>
  %rounded = arith.truncf %square : tensor<4xf32> to tensor<4xbf16>
  %again = arith.extf %rounded : tensor<4xbf16> to tensor<4xf32>
  %less = arith.subf %again, %wide : tensor<4xf32>
  %last = arith.truncf %less : tensor<4xf32> to tensor<4xbf16>
  %0 = arith.extf %last : tensor<4xbf16> to tensor<4xf32>
  return %0 : tensor<4xf32>
}"""


@with_and_without
def test_rounding_to_bf16_between_two_ops(guarded):
    x, wanted = np.float32([1 + 2**-7, 1, 2, 3]), np.float32([2**-7, 0, 2, 6])
    check_plain(THROUGH_BF16, [x], [wanted], "math", guarded)


@with_and_without
def test_a_function_of_f64(guarded):
    source = ONE_OP.format(op="math.sin", kind="f64")
    check_plain(source, [np.zeros(4)], [np.zeros(4)], "math", guarded)


@with_and_without
def test_a_function_of_a_small_f32(guarded):
    x = np.float32([1e-10, 1e-20, -1e-12, 0])
    check_plain(ONE_OP.format(op="math.sinh", kind="f32"), [x], [x], "math", guarded)


@pytest.mark.parametrize("guarded", [True, False])
@pytest.mark.parametrize(("name", "at_zero"), [("exp", 1), ("tanh", 0)])
def test_a_function_of_f64_needs_no_flag(name, at_zero, guarded):
    """By default, IREE then takes and gives f32."""
    source, flags = ONE_OP.format(op=f"math.{name}", kind="f64"), ["--iree-input-demote-f64-to-f32"]
    x, wanted = np.zeros(4, "f4"), np.full(4, at_zero, "f4")
    check_plain(source, [x], [wanted], "math", guarded, flags)
