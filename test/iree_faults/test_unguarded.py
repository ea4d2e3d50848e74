"""The faults that no guard covers, since the conversion never emits what meets them."""

import numpy as np
import pytest

from support.plain import check_plain, counting, fails_in_iree

pytestmark = [pytest.mark.full, fails_in_iree]

PRODUCT = """
func.func @main(%a: tensor<2x0xf32>, %b: tensor<0x3xf32>) -> tensor<2x3xf32> {
  %start = arith.constant dense<0.0> : tensor<2x3xf32>
  %0 = linalg.matmul ins(%a, %b : tensor<2x0xf32>, tensor<0x3xf32>)
    outs(%start : tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}"""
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


def test_a_product_over_no_terms():
    check_plain(PRODUCT, [counting(2, 0), counting(0, 3)], [np.zeros((2, 3), "f4")])


def test_rounding_to_bf16_between_two_ops():
    check_plain(THROUGH_BF16, [np.float32([1 + 2**-7, 1, 2, 3])], [np.float32([2**-7, 0, 2, 6])])


def test_a_function_of_f64():
    check_plain(ONE_OP.format(op="math.sin", kind="f64"), [np.zeros(4)], [np.zeros(4)])


def test_a_function_of_a_small_f32():
    x = np.float32([1e-10, 1e-20, -1e-12, 0])
    check_plain(ONE_OP.format(op="math.sinh", kind="f32"), [x], [x])


def test_arithmetic_on_subnormals():
    x = np.float32([1e-40, 1e-45, 0, 1])
    check_plain(ONE_OP.format(op="arith.addf %x,", kind="f32"), [x], [x + x])
